"""Gives Inductor kept times.

All of its timing passes through its benchmarker, where a call must be known by what it holds. That serves
padding, fusion and combo kernels. A generated kernel's configurations and the choice among templates are met
a step earlier, where Inductor has exact names for them.
"""

import functools
import sys
import traceback
from collections.abc import Callable, Sequence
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
        self._times.begin_race()
        try:
            return race(*args, **kwargs)
        finally:
            self._times.end_race()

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
        """With no `benchmark`, Inductor asks whether it must compile the choices at all."""
        names = {choice: choice.hash_key() for choice in choices}
        hints = {name: hint for name, hint in hints.items() if hint is not None}
        question = repr((op, inputs, hints, matmul_precision(), sorted(names.values())))

        def measure() -> dict[str, float]:
            timings = lookup(cache, choices, op, inputs, benchmark, **hints)
            return {names[choice]: time for choice, time in timings.items()}

        kept = self._settle(question, measure) if benchmark else self._times.recall(question)
        if kept is None:
            return dict(lookup(cache, choices, op, inputs, None, **hints))
        return {choice: kept[name] for choice, name in names.items() if name in kept}

    def _settle(self, question: str | None, measure: Callable[[], Any]) -> Any:
        earlier, self._is_measuring = self._is_measuring, True
        try:
            return self._times.settle(question, measure)
        finally:
            self._is_measuring = earlier


def _is_asked_by_the_compiler() -> bool:
    """A benchmark may use the benchmarker too, and must get a new time."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(("torch._inductor", "torch._functorch")) and module != BENCHMARKERS:
            return True
    return False
