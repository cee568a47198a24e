"""A comparison whose sides run with different interpreters or variables."""

import os
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tracker.compare.explain import environment_changes
from tracker.errors import InputError
from tracker.measure.environments import check_variables
from tracker.model.comparison import Failure
from tracker.model.facts import Attempt
from tracker.model.variables import MASK, masked
from tracker.model.work import Environment


class Experiment(NamedTuple):
    base: Environment = Environment()
    head: Environment = Environment()

    @property
    def options(self) -> list[str]:
        """Those that ask for it again, less the secrets. Empty for an ordinary comparison."""
        words = []
        for side, environment in zip(self._fields, self, strict=True):
            words += [f"--{side}-python", environment.python] if environment.python else []
            for name, value in masked(dict(environment.variables)).items():
                words += [f"--{side}-env", f"{name}={value}"]
        return words

    def debugging(self, failure: Failure) -> Failure:
        """Its command sets the variables of its side."""
        variables = masked(dict(getattr(self, failure.side).variables))
        settings = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        return replace(failure, debug=" ".join([*settings, failure.debug])) if failure.debug else failure

    def notes(self, *sides: Sequence[Attempt]) -> list[str]:
        """All that differs between the sides' attempts, failed ones too, and the secrets that they hide."""
        base, head = (dict(environment.variables) for environment in self)
        hidden = masked(base).items() & masked(head).items()
        secrets = [
            f"{name} differs: {MASK} → {MASK}." for name, _ in sorted(hidden) if base[name] != head[name]
        ]
        return secrets + environment_changes(
            *([a for a in side if "variables" in a.environment] for side in sides)
        )


def environment_of(side: str, python: str | None, settings: Sequence[str] | None) -> Environment:
    """From one side's options. Their paths start in the current folder, and a node's would not."""
    if python == "":
        raise InputError(f"--{side}-python is empty. It takes the path of an interpreter.")
    variables = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise InputError(f"--{side}-env takes NAME=VALUE, such as TRITON_DEBUG=1.")
        variables[name] = value
    check_variables(variables, f"--{side}-env")
    if folders := variables.get("PYTHONPATH"):
        variables["PYTHONPATH"] = os.pathsep.join(map(_absolute, folders.split(os.pathsep)))
    return Environment(python and _absolute(python), tuple(variables.items()))


def _absolute(path: str) -> str:
    """Links are not followed: a virtual environment's python is one."""
    return str(Path(path).absolute()) if os.path.lexists(path) else path
