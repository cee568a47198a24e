"""Gives Triton's autotuner kept times. A subclass may search as it likes: it times through `_bench`."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tracker.harness.tuning.autotune_candidates import CandidateCompiler, Note, candidate_text, settings_text
from tracker.harness.tuning.kept_times import KeptTimes
from tracker.harness.tuning.kernel_facts import kernel_facts, without_addresses
from tracker.harness.tuning.wrapped_methods import wrap_method
from tracker.machine.locks import host_lock

Method = Callable[..., Any]


class TritonTuners:
    def __init__(self, times: KeptTimes, note: Note) -> None:
        self._times, self._note = times, note
        self.cores = 1
        self.has_tuned = False  # since the reset
        self._used: dict[tuple[str, int], Any] = {}
        # By the tuner's id, until its launch ends.
        self._pruned: dict[int, list[Any]] = {}
        self._races: dict[int, _Race] = {}
        self._timing: set[int] = set()
        self._earlier_keys: dict[Any, set[Any]] = {}  # of the tuners that have raced since the reset

    def forget_choices(self) -> None:
        """Those made since the reset. A tuner's key may be coarser than ours, and then order would decide."""
        for tuner, keys in self._earlier_keys.items():
            for key in tuner.cache.keys() - keys:
                del tuner.cache[key]

    def reset(self) -> None:
        self._earlier_keys.clear()
        self._used.clear()
        self.has_tuned = False

    def summary(self) -> str:
        """The configurations that kernels have used since the reset."""
        used = {f"{kernel}: {settings_text(config)}" for (kernel, _), config in self._used.items()}
        return "; ".join(sorted(used))

    def pin(self) -> None:
        from triton.runtime.autotuner import Autotuner

        def pin_subclass(kind: Any, /, **options: Any) -> None:
            super(Autotuner, kind).__init_subclass__(**options)
            self._pin_class(kind)

        for kind in _with_subclasses(Autotuner):
            self._pin_class(kind)
        Autotuner.__init_subclass__ = classmethod(pin_subclass)

    def _pin_class(self, kind: type) -> None:
        wrap_method(kind, "run", self._run)
        wrap_method(kind, "prune_configs", self._prune)
        wrap_method(kind, "_bench", self._bench)

    def _run(self, run: Method, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        self._times.begin_race()
        try:
            result = run(tuner, *args, **kwargs)
        finally:
            self._pruned.pop(id(tuner), None)
            self._races.pop(id(tuner), None)
            self._times.end_race()
        if config := getattr(tuner, "best_config", None):
            self._used[tuner.base_fn.__name__, id(config)] = config
        return result

    def _prune(self, prune: Method, tuner: Any, /, *args: Any, **kwargs: Any) -> list[Any]:
        candidates = self._pruned[id(tuner)] = list(prune(tuner, *args, **kwargs))
        return list(candidates)

    def _bench(self, bench: Method, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        """A subclass's own `_bench` may call the one that it overrides. Only the outer one counts."""
        real = functools.partial(bench, tuner, *args, **kwargs)
        if id(tuner) in self._timing or "config" not in kwargs:
            return real()
        self.has_tuned = True
        if type(getattr(tuner, "cache", None)) is dict:
            self._earlier_keys.setdefault(tuner, set(tuner.cache))
        config = kwargs.pop("config")
        question = _question(tuner, dict(zip(tuner.arg_names, args, strict=False)) | kwargs)
        race = self._races.get(id(tuner))
        if not race or race.question != question:
            race = _Race(tuner, question, kwargs, self._pruned.get(id(tuner), ()), self._times, self._note)
            self._races[id(tuner)] = race
        self._timing.add(id(tuner))
        try:
            return race.time(config, real, self.cores)
        finally:
            self._timing.remove(id(tuner))


class _Race:
    def __init__(
        self,
        tuner: Any,
        question: str,
        launch: dict[str, Any],
        pruned: Sequence[Any],
        times: KeptTimes,
        note: Note,
    ) -> None:
        """`launch` has the keyword arguments of the launch that is being tuned."""
        self.question = question
        self._tuner, self._pruned, self._times, self._note = tuner, pruned, times, note
        self._compiler = CandidateCompiler(tuner, launch, note)
        self._compiles: dict[str, bool] = {}  # by candidate

    def time(self, config: Any, bench: Callable[[], Any], cores: int) -> Any:
        name = str(config)
        if self._kept(config) is None:
            self._compile([*self._pruned, config], cores)
        elif name == self._kept_winner:
            # A race's launches may spoil an output. A kept winner gets one too, so every process shows it.
            with _answering(self._tuner, self._kept(config)):
                bench()
        can_run = self._compiles.get(name, True)

        def measure() -> Any:
            self._note(candidate_text(self._tuner, config), is_compiling=not can_run)
            times = bench()
            self._note("")
            return times

        is_outdated = not can_run and self._kept(config) is not None
        return self._times.settle(None if is_outdated else self.question + name, measure)

    def _kept(self, config: Any) -> Any:
        return self._times.recall(self.question + str(config))

    @functools.cached_property
    def _kept_winner(self) -> str:
        """The quickest that still compiles: an edit that the question misses may have made one too large."""
        timed = [config for config in self._pruned or self._tuner.configs if self._kept(config) is not None]
        for config in sorted(timed, key=self._kept):
            self._compile([config], 1)
            if self._compiles[str(config)]:
                return str(config)
        return ""

    def _compile(self, candidates: Sequence[Any], cores: int) -> None:
        """While other processes do, so that the card is held only for the timing."""
        wanted = {str(config): config for config in candidates if str(config) not in self._compiles}
        if cores > 1 and len(wanted) > 1:
            # One process is enough, since the others then find its results in Triton's cache.
            work = f"{self._times.path(self.question)} {getattr(_kernel_of(self._tuner), 'cache_key', '')}"
            with host_lock(work) as is_ours:
                if is_ours:
                    self._compiler.compile_on_threads(list(wanted.values()), cores)
        for name, config in wanted.items():
            self._compiles[name] = self._compiler.compiles(config)


@contextlib.contextmanager
def _answering(tuner: Any, times: Any) -> Iterator[None]:
    def run_once(launch: Callable[[], Any], *_: Any, **__: Any) -> Any:
        launch()
        return times

    earlier = vars(tuner).get("do_bench")
    tuner.do_bench = run_once
    try:
        yield
    finally:
        del tuner.do_bench
        if earlier:
            tuner.do_bench = earlier


def _with_subclasses(kind: type) -> set[type]:
    return {kind}.union(*map(_with_subclasses, kind.__subclasses__()))


def _kernel_of(tuner: Any) -> Any:
    kernel = tuner.fn
    while not hasattr(kernel, "cache_key") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    return kernel


def _question(tuner: Any, arguments: dict[str, Any]) -> str:
    """With every candidate, so that one which is added never races against old times."""
    key = [str(arguments[name]) for name in tuner.keys if name in arguments]
    dtypes = [str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")]
    sources = kernel_facts(_kernel_of(tuner))  # `cache_key` changes when a kernel merely moves down its file
    facts = (
        type(tuner).__name__,
        sources,
        key,
        dtypes,
        _constants(tuner, arguments),
        list(map(str, tuner.configs)),
    )
    return without_addresses(repr(facts))


def _constants(tuner: Any, arguments: dict[str, Any]) -> dict[str, str]:
    """What the launch compiles into the kernel: its constexprs, and options such as `num_warps`."""
    names = {param.name for param in getattr(_kernel_of(tuner), "params", ()) if param.is_constexpr}
    names |= arguments.keys() - {*tuner.arg_names, "grid", "warmup"}
    return {name: str(arguments[name]) for name in sorted(names & arguments.keys())}
