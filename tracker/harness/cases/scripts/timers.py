"""Stand-ins for timing functions. Each hands its call over, and returns a made-up time of the usual shape."""

import contextlib
import functools
import inspect
import textwrap
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import torch

from tracker.harness.cases.scripts.after_import import Replacements
from tracker.harness.cases.scripts.values import Params, params_of

MILLISECONDS = 1.0  # only the script sees it, and it may divide by it
_SAMPLES = 5
_TIMER = "torch.utils.benchmark.utils.timer.Timer"


@dataclass
class TimedCall:
    set_up: Callable[[], Callable[[], Any]]  # gives the call
    grad_to_none: Sequence[torch.Tensor] = ()
    as_graph: bool = False
    labels: Params = field(default_factory=dict)
    statement: str = ""
    threads: int | None = None


class Listener(Protocol):
    def is_listening(self) -> bool:
        """False where a timer is not the script's, such as an autotuner's."""

    def on_call(self, call: TimedCall) -> None: ...

    def on_point(self, function: Callable[..., Any], arguments: dict[str, Any], plot: str) -> None:
        """One combination of a `perf_report`'s axes."""


class _Captured(BaseException):
    pass


class StandIns:
    def __init__(self, listener: Listener, timers: Sequence[str]) -> None:
        self._listener = listener
        self._wrapped: TimedCall | None = None  # while one of the user's timers runs, which may call ours

        self._used_timers: weakref.WeakSet[Any] = weakref.WeakSet()
        self._replacements = replacements = Replacements()
        replacements.add("triton.testing.do_bench", self._do_bench)
        replacements.add("triton.testing.do_bench_cudagraph", self._do_bench)
        replacements.add("triton.testing.Mark._run", self._perf_report)
        for method in ("timeit", "blocked_autorange", "adaptive_autorange"):
            replacements.add(f"{_TIMER}.{method}", self._timer_method)

        for name in set(timers) - {"triton.testing.do_bench", "triton.testing.do_bench_cudagraph"}:
            replacements.add(name, self.users_timer)

    def is_missing(self, timer: str) -> bool:
        return timer in self._replacements.pending

    def _hand_over(self, call: TimedCall) -> None:
        if self._wrapped:
            self._wrapped.grad_to_none, self._wrapped.as_graph = call.grad_to_none, call.as_graph
            call.set_up()()
        else:
            self._listener.on_call(call)

    def _unless_ignored(self, real: Callable[..., Any], stand_in: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(real)
        def timer(*args: Any, **kwargs: Any) -> Any:
            return (stand_in if self._listener.is_listening() else real)(*args, **kwargs)

        return timer

    def _do_bench(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(*args: Any, **kwargs: Any) -> Any:
            given = inspect.signature(real).bind(*args, **kwargs).arguments
            as_graph = real.__name__.endswith("cudagraph")
            self._hand_over(TimedCall(lambda: given["fn"], list(given.get("grad_to_none") or ()), as_graph))
            if (quantiles := given.get("quantiles")) is not None:
                return [MILLISECONDS] * len(quantiles) if len(quantiles) != 1 else MILLISECONDS
            return [MILLISECONDS] * _SAMPLES if given.get("return_mode") == "all" else MILLISECONDS

        return self._unless_ignored(real, stand_in)

    def _perf_report(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(mark: Any, bench: Any, save_path: str, *_: Any, **more: Any) -> Any:
            options = {name: more.pop(name) for name in inspect.signature(real).parameters if name in more}
            for x in bench.x_vals:
                row = x if isinstance(x, list | tuple) else [x] * len(bench.x_names)
                for line in bench.line_vals:
                    axes = dict(zip(bench.x_names, row, strict=True)) | {bench.line_arg: line}
                    self._listener.on_point(mark.fn, axes | bench.args | more, bench.plot_name or "")
            Path(save_path or ".").mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(ImportError):  # the script may want its table, which takes pandas
                return real(
                    type(mark)(lambda **_: MILLISECONDS, bench), bench, save_path, False, False, **options
                )
            return None

        return self._unless_ignored(real, stand_in)

    def _timer_method(self, real: Callable[..., Any]) -> Callable[..., Any]:
        def stand_in(timer: Any, *_: Any, **__: Any) -> Any:
            if timer not in self._used_timers:  # a second use, as after a warm-up, is the same case
                self._used_timers.add(timer)
                self._hand_over(_timer_call(timer))
            measurement = inspect.getmodule(real).common.Measurement  # type: ignore[union-attr]
            return measurement(1, [MILLISECONDS / 1000] * _SAMPLES, timer._task_spec)

        return self._unless_ignored(real, stand_in)

    def users_timer(self, real: Callable[..., Any]) -> Callable[..., Any]:
        """The real one runs on a trivial call, to learn what it passes to that call and what it returns."""
        answers: dict[str, Any] = {}

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            if self._wrapped:
                return real(*args, **kwargs)
            bound = inspect.signature(real).bind(*args, **kwargs)
            name = next(own for own in bound.arguments if own not in ("self", "cls"))
            function, passed = bound.arguments[name], list[Callable[[], Any]]()
            gradients = list(bound.arguments.get("grad_to_none") or ())
            call = self._wrapped = TimedCall(lambda: passed[0] if passed else function, gradients)
            options = repr([(k, v) for k, v in bound.arguments.items() if _shapes_the_answer(v)])

            def trivial(*own_args: Any, **own_kwargs: Any) -> torch.Tensor:
                passed[:] = [functools.partial(function, *own_args, **own_kwargs)]
                if options in answers:
                    raise _Captured
                return torch.zeros(1, device="cuda" if torch.cuda.is_initialized() else "cpu")

            bound.arguments[name] = trivial
            try:
                with contextlib.suppress(_Captured, Exception):  # it may want more of the result than that
                    answers[options] = real(*bound.args, **bound.kwargs)
            finally:
                self._wrapped = None

            self._listener.on_call(call)
            return answers.setdefault(options, MILLISECONDS)

        return self._unless_ignored(real, stand_in)


def _shapes_the_answer(option: Any) -> bool:
    items = option if isinstance(option, list | tuple) else [option]
    return all(item is None or isinstance(item, bool | str | float) for item in items)


def _timer_call(timer: Any) -> TimedCall:
    task, names = timer._task_spec, dict(timer._globals)
    setup, statement = (
        textwrap.indent(text, " " * depth) for text, depth in ((task.setup, 1), (task.stmt, 2))
    )
    exec(f"def steps():\n{setup}\n while True:\n  yield\n{statement}\n", names)

    def set_up() -> Callable[[], None]:
        steps = names["steps"]()
        next(steps)
        return functools.partial(next, steps)

    labels = {key: getattr(task, key) for key in ("label", "sub_label", "description", "env")}
    labels |= {"threads": task.num_threads} if task.num_threads != 1 else {}
    return TimedCall(set_up, labels=params_of(labels), statement=task.stmt, threads=task.num_threads)
