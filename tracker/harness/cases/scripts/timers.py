"""Takes the place of the built-in timers. Each hands its call over, and gives its usual answer."""

import ast
import contextlib
import functools
import inspect
import statistics
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import torch

from tracker.harness.cases.scripts import benchmark_fixture
from tracker.harness.cases.scripts.after_import import Wrap
from tracker.harness.cases.scripts.case import TimedCall
from tracker.harness.cases.scripts.values import params_of
from tracker.source.known_timers import INDUCTOR_TIMERS, TRITON_TIMERS

_TIMER = "torch.utils.benchmark.utils.timer.Timer"
_SUMMARIES: dict[str, Callable[[list[float]], Any]] = {
    "min": min,
    "max": max,
    "mean": statistics.fmean,
    "median": statistics.median,
    "all": list,
}

Timer = Callable[..., Any]


class Listener(Protocol):
    def is_listening(self) -> bool:
        """False where the real timer must run, as for Triton's autotuner."""

    def time_call(self, call: TimedCall) -> Sequence[float]:
        """Samples, in seconds."""

    def run_point(self, function: Callable[..., Any], arguments: dict[str, Any], plot: str) -> Any:
        """Runs one combination of a `perf_report`'s axes."""


def built_in_timers(listener: Listener) -> dict[str, Wrap]:
    """By dotted name, what to replace each with."""
    stand_ins = dict.fromkeys(TRITON_TIMERS, _do_bench) | dict.fromkeys(INDUCTOR_TIMERS, _inductors_timer)
    stand_ins["triton.testing.Mark._run"] = _perf_report
    for method in ("timeit", "blocked_autorange", "adaptive_autorange"):
        stand_ins[f"{_TIMER}.{method}"] = _timer_method
    for fixture in benchmark_fixture.FIXTURES:
        stand_ins[f"{fixture}.__call__"] = _fixtures_call
        stand_ins[f"{fixture}.pedantic"] = _fixtures_pedantic
    return {
        name: functools.partial(_while_listening, listener, stand_in) for name, stand_in in stand_ins.items()
    }


def _while_listening(listener: Listener, stand_in: Timer, real: Timer) -> Timer:
    @functools.wraps(real)
    def timer(*args: Any, **kwargs: Any) -> Any:
        if listener.is_listening():
            return stand_in(listener, real, *args, **kwargs)
        return real(*args, **kwargs)

    return timer


def _do_bench(listener: Listener, real: Timer, /, *args: Any, **kwargs: Any) -> Any:
    given = inspect.signature(real).bind(*args, **kwargs).arguments
    return _time(listener, given["fn"], given, as_graph="cudagraph" in real.__name__)


def _inductors_timer(listener: Listener, real: Timer, /, *args: Any, **kwargs: Any) -> Any:
    bound = inspect.signature(real).bind(*args, **kwargs)
    bound.apply_defaults()
    given = {"return_mode": "median", **bound.arguments, **kwargs}
    function = given["fn"] if "fn" in given else given["_callable"]
    if given.get("fn_args") or given.get("fn_kwargs"):
        function = functools.partial(function, *(given["fn_args"] or ()), **(given["fn_kwargs"] or {}))
    if given.get("quantiles"):  # it gives only the first
        given["quantiles"] = given["quantiles"][:1]
    return _time(listener, function, given, as_graph="cuda_graph" in real.__name__)


def _time(listener: Listener, function: Timer, given: Mapping[str, Any], *, as_graph: bool) -> Any:
    """Answers in milliseconds, as the options of `do_bench` ask."""
    gradients = given.get("grad_to_none")
    call = TimedCall(function, () if gradients is None else list(gradients), as_graph)
    milliseconds = sorted(1000 * seconds for seconds in listener.time_call(call))
    if (quantiles := given.get("quantiles")) is None:
        return _SUMMARIES[given.get("return_mode", "mean")](milliseconds)
    found = [milliseconds[round(float(share) * (len(milliseconds) - 1))] for share in quantiles]
    return found[0] if len(found) == 1 else found


def _fixtures_call(listener: Listener, real: Timer, /, *args: Any, **kwargs: Any) -> Any:
    return benchmark_fixture.call_fixture(*args, **kwargs)


def _fixtures_pedantic(listener: Listener, real: Timer, /, *args: Any, **kwargs: Any) -> Any:
    return benchmark_fixture.call_pedantically(listener.time_call, real, *args, **kwargs)


def _perf_report(listener: Listener, real: Timer, /, *args: Any, **more: Any) -> Any:
    """The points run first: Triton's own loop needs pandas and matplotlib, which only its table should."""
    mark, bench, save_path, *_ = args
    options = {name: more.pop(name) for name in inspect.signature(real).parameters if name in more}
    results = []
    for x in bench.x_vals:
        row = x if isinstance(x, list | tuple) else [x] * len(bench.x_names)
        for line in bench.line_vals:
            axes = dict(zip(bench.x_names, row, strict=True)) | {bench.line_arg: line}
            results.append(listener.run_point(mark.fn, axes | bench.args | more, bench.plot_name or ""))
    Path(save_path or ".").mkdir(parents=True, exist_ok=True)
    remaining = iter(results)
    with contextlib.suppress(ImportError):
        return real(type(mark)(lambda **_: next(remaining), bench), *args[1:], **options)
    return None


def _timer_method(listener: Listener, real: Timer, /, *args: Any, **_: Any) -> Any:
    timer = args[0]
    task = timer._task_spec
    labels = {key: getattr(task, key) for key in ("label", "sub_label", "description", "env")}
    if task.num_threads != 1:
        labels["threads"] = task.num_threads
    with _threads(task.num_threads):
        run, variables = _set_up_statement(timer)
        call = TimedCall(run, labels=params_of(labels), statement=task.stmt, timer=timer, holds=variables)
        samples = listener.time_call(call)
    measurement = inspect.getmodule(real).common.Measurement  # type: ignore[union-attr]
    return measurement(1, list(samples), task)


def _set_up_statement(timer: Any) -> tuple[Callable[[], Any], dict[str, Any]]:
    """The statement as a call, and the variables that it names. Both share one scope, as in `timeit`."""
    task, names = timer._task_spec, dict(timer._globals)
    setup = textwrap.indent(task.setup, " ")
    statement = textwrap.indent(task.stmt, "  ")
    tree = ast.parse(f"def steps():\n{setup}\n yield\n while True:\n{statement}\n  pass\n")
    _yield_the_last_value(tree.body[0].body[-1].body)  # type: ignore[attr-defined]
    exec(compile(ast.fix_missing_locations(tree), "<Timer>", "exec"), names)
    steps = names["steps"]()
    next(steps)
    variables = {name: names[name] for name in steps.gi_code.co_names if name in names}
    return functools.partial(next, steps), variables | dict(steps.gi_frame.f_locals)


def _yield_the_last_value(statements: list[ast.stmt]) -> None:
    """What the statement computes or assigns is the call's result. The `pass` at the end makes way."""
    statements.pop()
    match statements[-1:]:
        case [ast.Expr(value=value)]:
            statements[-1] = ast.Expr(ast.Yield(value))
        case [ast.Assign(targets=[ast.Name(name)])]:
            statements.append(ast.Expr(ast.Yield(ast.Name(name, ast.Load()))))
        case _:
            statements.append(ast.Expr(ast.Yield()))


@contextlib.contextmanager
def _threads(count: int) -> Iterator[None]:
    earlier = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(earlier)
