"""Gives Inductor kept times.

All of its timing passes through its benchmarker, where a call must be known by what it holds. That serves
padding, fusion and combo kernels. A generated kernel's configurations and the choice among templates are met
a step earlier, where Inductor has exact names for them.
"""

import contextlib
import functools
import math
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tracker.harness.tuning.inductor_calls import describe_call, matmul_precision
from tracker.harness.tuning.kept_times import KeptTimes
from tracker.harness.tuning.wrapped_methods import wrap_method
from tracker.source.known_timers import BENCHMARKERS, INDUCTOR_TIMERS

Method = Callable[..., Any]


class InductorTiming:
    def __init__(self, times: KeptTimes) -> None:
        self._times = times
        self._is_measuring = False

    def pin_benchmarker(self) -> None:
        from torch._inductor.runtime import benchmarking

        for timer in INDUCTOR_TIMERS:
            module, kind, method = timer.rsplit(".", 2)
            if module == BENCHMARKERS and hasattr(benchmarking, kind):
                wrap_method(getattr(benchmarking, kind), method, self._time_call)

    def pin_configs(self) -> None:
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        wrap_method(CachingAutotuner, "bench", self._time_config)
        # Coordinate descent is no race of this kind: it compiles at each step, and the card would be idle.
        wrap_method(CachingAutotuner, "benchmark_all_configs", self._race)

    def pin_templates(self) -> None:
        from torch._inductor.codecache import PersistentCache

        wrap_method(PersistentCache, "lookup", self._time_choices)

    def _time_call(self, timer: Method, benchmarker: Any, /, *args: Any, **kwargs: Any) -> Any:
        measure = functools.partial(timer, benchmarker, *args, **kwargs)
        if self._is_measuring or not _is_asked_by_the_compiler():
            return measure()
        return self._settle(describe_call(timer.__name__, args, kwargs, matmul_precision()), measure)

    def _time_config(self, bench: Method, tuner: Any, launcher: Any, /, *args: Any, **kwargs: Any) -> Any:
        measure = functools.partial(bench, tuner, launcher, *args, **kwargs)
        if "with_profiler" in kwargs:  # it reports a bandwidth, and chooses nothing
            return measure()
        return self._settle(describe_call(tuner, str(launcher.config)), measure)

    def _race(self, race: Method, /, *args: Any, **kwargs: Any) -> Any:
        with self._times.race():
            return race(*args, **kwargs)

    def _time_choices(
        self,
        lookup: Method,
        cache: Any,
        /,
        choices: Sequence[Any],
        op: str,
        inputs: str,
        benchmark: Method | None,
        **hints: Any,
    ) -> dict[Any, float]:
        """With no `benchmark`, Inductor asks whether it must compile the choices at all.

        Each choice has a time of its own: one that fails to compile is left out of some lookups, and not all.
        """
        hints = {name: hint for name, hint in hints.items() if hint is not None}
        problem = repr((op, inputs, hints, matmul_precision()))
        questions = {choice: problem + choice.hash_key() for choice in choices}
        if kept := self._recall_all(questions):
            return kept
        if not benchmark:
            return {}
        with self._times.race(), self._measuring():
            self._times.take_device()
            if kept := self._recall_all(questions):
                return kept
            times = dict(lookup(cache, choices, op, inputs, benchmark, **hints))
            if not any(map(math.isfinite, times.values())):  # the card may only have been full
                return times
            return {choice: self._times.keep(questions[choice], time) for choice, time in times.items()}

    def _recall_all(self, questions: Mapping[Any, str]) -> dict[Any, float]:
        """Empty if any is lacking."""
        kept = {choice: self._times.recall(question) for choice, question in questions.items()}
        return {} if None in kept.values() else kept

    def _settle(self, question: str | None, measure: Callable[[], Any]) -> Any:
        with self._measuring():
            return self._times.settle(question, measure)

    @contextlib.contextmanager
    def _measuring(self) -> Iterator[None]:
        earlier, self._is_measuring = self._is_measuring, True
        try:
            yield
        finally:
            self._is_measuring = earlier


def _is_asked_by_the_compiler() -> bool:
    """A benchmark may use the benchmarker too, and must get a new time."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("torch._inductor", "torch._functorch")) and module != BENCHMARKERS:
            return True
    return False
