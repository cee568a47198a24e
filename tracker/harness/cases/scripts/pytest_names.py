"""Names a timing call in one of pytest's tests: by the test, its parameters, and the loops on the way."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import CodeType
from typing import Any

import torch

from tracker.harness.cases.scripts.call_names import CallName, clean
from tracker.harness.cases.scripts.callers import Caller
from tracker.harness.cases.scripts.case import TimedCall
from tracker.harness.cases.scripts.inputs import spell_shapes
from tracker.harness.cases.scripts.names import Naming, call_name
from tracker.harness.cases.scripts.values import (
    Params,
    holds_tensors,
    is_label,
    params_of,
    spare_params_of,
)
from tracker.harness.process.messages import ScriptSettings


@dataclass
class RunningTest:
    name: str  # with its class, and without its parameters
    code: CodeType | None
    parameters: Mapping[str, Any]
    id: str  # pytest's text for the parameters, which may hold their places in a list
    calls: int = 0
    has_failed_call: bool = False  # its last timed call raised an error


def name_in_test(
    script: ScriptSettings,
    test: RunningTest,
    callers: Sequence[Caller],
    call: TimedCall,
    inputs: Sequence[torch.Tensor],
) -> tuple[CallName, str]:
    """Also returns the hash of the benchmark's source. With no `callers`, the test as a whole is meant."""
    if callers:
        naming = _NamingInTest(script, [_without_fixtures(caller, test) for caller in callers], call, inputs)
        return naming.name_in(test), naming.source_hash()
    params = _test_params(test)
    if test.calls:  # a namesake would rename them
        params["stage"] = "after timing"
    return call_name(script, test.name, params, _test_spares(test)), ""


def _without_fixtures(caller: Caller, test: RunningTest) -> Caller:
    """A test's arguments are its parameters, which are named apart, and fixtures, which name nothing."""
    if caller.code is not test.code:
        return caller
    incidental = caller.site.incidental | caller.arguments.keys()
    return replace(caller, site=replace(caller.site, incidental=incidental))


def _test_params(test: RunningTest) -> Params:
    params = params_of(test.parameters)
    if any(map(is_label, params.values())):
        return params
    for key, value in test.parameters.items():
        if value is None:
            params[key] = "None"
        elif not params_of({key: value}):
            return params | {"id": clean(test.id)}
    return params


def _test_spares(test: RunningTest) -> list[Params]:
    return [spare_params_of(test.parameters), {"id": clean(test.id)}]


class _NamingInTest(Naming):
    def name_in(self, test: RunningTest) -> CallName:
        """A test's only call is named as its failure would be, so that the two are one case."""
        spelled = self._params()
        if self._loops_over_inputs() and self._inputs:
            spelled.setdefault("inputs", spell_shapes(self._inputs))
        params = _test_params(test)
        for key in spelled:
            params.pop(f"{key}s", None)  # one more item in `dtypes` must not rename each `dtype`
        for key, text in spelled.items():
            if params.setdefault(key, text) != text:
                params[f"inner_{key}"] = text
        return call_name(self._script, test.name, params, [*_test_spares(test), *self._spares()])

    def _loops_over_inputs(self) -> bool:
        for caller in self._callers:
            for loop in caller.loops:
                if not params_of(loop) and any(map(holds_tensors, loop.values())):
                    return True
        return False
