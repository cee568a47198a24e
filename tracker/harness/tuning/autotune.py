"""Watches Triton's and Inductor's autotuners, and makes their choices repeatable.

Tuning is a race between close candidates, so two processes left alone often choose differently,
and identical code then looks changed. A choice is made once, with the card held alone, and kept on
the node under a hash of the kernel's source, candidates and arguments. Both sides of a comparison
therefore get the same choice, unless the kernel or its candidates differ.
"""

import contextlib
import hashlib
import importlib
import importlib.util
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tracker.harness.tuning.autotune_candidates import CandidateCompiler, Note, candidate_text, settings_text
from tracker.harness.tuning.kept_choices import keep_first
from tracker.machine.locks import host_lock

HoldDevice = Callable[[], contextlib.AbstractContextManager[None]]

# For each autotuner: its module, its class, and the methods that we wrap. None is a public interface.
_HOOKS = {
    "Triton's autotuner": ("triton.runtime.autotuner", "Autotuner", "run", "prune_configs", "_bench"),
    "Inductor's autotuner": (
        "torch._inductor.runtime.triton_heuristics",
        "CachingAutotuner",
        "benchmark_all_configs",
    ),
}


def unpinned_autotuners() -> list[str]:
    """Those that lack a method which we wrap. Without Triton, neither tunes anything."""
    if not importlib.util.find_spec("triton"):
        return []
    return [name for name, hook in _HOOKS.items() if not _has_methods(*hook)]


def _has_methods(module: str, owner: str, *methods: str) -> bool:
    with contextlib.suppress(ImportError, AttributeError):
        return all(hasattr(getattr(importlib.import_module(module), owner), name) for name in methods)
    return False


class Autotuning:
    def __init__(self, folder: Path, scope: str, note: Note, hold_device: HoldDevice) -> None:
        """`scope` is whatever else a choice depends on."""
        self._folder, self._scope, self._note, self._hold_device = folder, scope, note, hold_device
        self.cores = 1
        self.has_tuned = False  # since the reset
        self._used: dict[tuple[str, int], Any] = {}
        self._undecided = ""  # the question that the autotuner is answering now
        self._uncompiled: list[Any] = []  # its candidates that failed, and will be compiled again in the race
        self._held = contextlib.ExitStack()
        with contextlib.suppress(ImportError, AttributeError):  # `unpinned_autotuners` tells of it
            self._watch_triton()
        with contextlib.suppress(ImportError, AttributeError):
            self._watch_inductor()

    def reset(self) -> None:
        self._used.clear()
        self.has_tuned = False

    def summary(self) -> str:
        """The configurations that `triton.autotune` kernels have used since the reset."""
        return "; ".join(
            sorted({f"{kernel}: {settings_text(config)}" for (kernel, _), config in self._used.items()})
        )

    def _watch_triton(self) -> None:
        from triton.runtime.autotuner import Autotuner

        run, prune, bench = Autotuner.run, Autotuner.prune_configs, Autotuner._bench

        def watched_run(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                result = run(tuner, *args, **kwargs)
                if self._undecided:
                    self._keep(self._undecided, str(tuner.best_config))
            finally:
                if self._undecided:
                    self._undecided = ""
                    self._held.close()
            if hasattr(tuner, "best_config"):
                self._used[tuner.base_fn.__name__, id(tuner.best_config)] = tuner.best_config
            return result

        def pinned_prune(tuner: Any, kwargs: dict[str, Any]) -> Any:
            candidates = list(prune(tuner, kwargs))
            if len(candidates) < 2 or "grid" not in kwargs or kwargs.get("warmup"):
                return candidates
            question = _triton_question(tuner, kwargs, candidates)
            if self._recall(question) is None:
                # Compiles while other processes do, so that the card is held only for the race.
                compiler = CandidateCompiler(tuner, kwargs, self._note)
                if self.cores > 1:
                    # One process is enough, since the others then find its results in Triton's cache.
                    work = f"{self._path(question)} {getattr(_kernel_of(tuner), 'cache_key', '')}"
                    with host_lock(work) as is_ours:
                        if is_ours:
                            compiler.compile_on_threads(candidates, self.cores)
                self._uncompiled = [config for config in candidates if not compiler.compiles(config)]
                self._held.enter_context(self._hold_device())
                self._undecided = question
            chosen = self._recall(question)  # another process may have decided while this one waited
            winner = [config for config in candidates if str(config) == chosen][:1]
            # Twice, because newer Triton holds no race for a lone candidate, and so would not launch it.
            return winner * 2 or candidates

        def noted_bench(tuner: Any, *args: Any, config: Any, **kwargs: Any) -> Any:
            self.has_tuned = True
            if not self._undecided:
                with _running_once(tuner):  # the only candidate left
                    return bench(tuner, *args, config=config, **kwargs)
            is_compiling = any(config is own for own in self._uncompiled)
            self._note(candidate_text(tuner, config), is_compiling=is_compiling)
            timings = bench(tuner, *args, config=config, **kwargs)
            self._note("")
            return timings

        Autotuner.run, Autotuner.prune_configs, Autotuner._bench = watched_run, pinned_prune, noted_bench

    def _watch_inductor(self) -> None:
        from torch._inductor.runtime.triton_heuristics import CachingAutotuner

        race = CachingAutotuner.benchmark_all_configs

        def pinned_race(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            names = {launcher: str(launcher.config) for launcher in tuner.launchers}
            question = repr((getattr(tuner.fn, "src", ""), tuner.size_hints, sorted(names.values())))
            if self._recall(question) is None:
                with self._hold_device():
                    if self._recall(question) is None:
                        timings = race(tuner, *args, **kwargs)
                        self._keep(question, names[min(timings, key=timings.get)])
                        return timings
            chosen = self._recall(question)
            return {launcher: 1.0 if name == chosen else 2.0 for launcher, name in names.items()}

        CachingAutotuner.benchmark_all_configs = pinned_race  # type: ignore[method-assign, assignment]

    def _path(self, question: str) -> Path:
        return self._folder / hashlib.sha256((self._scope + question).encode()).hexdigest()

    def _recall(self, question: str) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            return self._path(question).read_text()
        return None

    def _keep(self, question: str, choice: str) -> None:
        keep_first(self._path(question), choice)  # it stands on any card of this node


@contextlib.contextmanager
def _running_once(tuner: Any) -> Iterator[None]:
    """A race's launches may spoil an output. A kept winner gets some too, so every process shows it."""

    def run_once(launch: Callable[[], Any], **_: Any) -> list[float]:
        launch()
        return [0.0, 0.0, 0.0]

    earlier = vars(tuner).get("do_bench")
    tuner.do_bench = run_once
    try:
        yield
    finally:
        del tuner.do_bench
        if earlier:
            tuner.do_bench = earlier


def _kernel_of(tuner: Any) -> Any:
    kernel = tuner.fn
    while not hasattr(kernel, "cache_key") and hasattr(kernel, "fn"):
        kernel = kernel.fn
    return kernel


def _triton_question(tuner: Any, kwargs: dict[str, Any], candidates: list[Any]) -> str:
    arguments = {**tuner.nargs, **kwargs}
    key = [str(arguments[name]) for name in tuner.keys if name in arguments]
    dtypes = [str(value.dtype) for value in arguments.values() if hasattr(value, "dtype")]
    # Not `cache_key`, which changes when the kernel merely moves down its file.
    source = getattr(_kernel_of(tuner), "src", tuner.base_fn.__name__)
    return repr((source, key, dtypes, [str(config) for config in candidates]))
