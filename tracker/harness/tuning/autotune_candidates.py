"""Compiles the candidates of a `triton.autotune` kernel ahead of their race."""

import contextlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

_MOST_THREADS = 8  # other processes compile too, and each thread takes memory


class Note(Protocol):
    def __call__(self, text: str, *, is_compiling: bool = False) -> None:
        """Says which candidate is about to be compiled or launched. No text says that it has ended."""


def settings_text(config: Any) -> str:
    settings = {**config.kwargs, "num_warps": config.num_warps, "num_stages": config.num_stages}
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def candidate_text(tuner: Any, config: Any) -> str:
    return f"autotune candidate {settings_text(config)} of {tuner.base_fn.__name__}"


class CandidateCompiler:
    def __init__(self, tuner: Any, kwargs: dict[str, Any], note: Note) -> None:
        """`kwargs` are those of the launch that is being tuned."""
        self._tuner, self._kwargs, self._note = tuner, kwargs, note

    def compiles(self, config: Any) -> bool:
        with self._trying(candidate_text(self._tuner, config)):
            self._compile(config)._init_handles()  # raises if it needs more than the card has
            return True
        return False

    def compile_on_threads(self, configs: Sequence[Any], cores: int) -> None:
        """Fills Triton's cache, so that `compiles` is quick. Before Triton 3.6, it does nothing."""
        import triton

        text = f"autotune candidates of {self._tuner.base_fn.__name__}"
        with ThreadPoolExecutor(min(cores, _MOST_THREADS)) as threads:
            try:
                on_threads = triton.AsyncCompileMode(threads, ignore_errors=True)
            except (AttributeError, TypeError):
                return
            with on_threads:
                kernels = []
                for config in configs:
                    with self._trying(text):
                        kernels.append(self._compile(config))
                for kernel in kernels:
                    if isinstance(kernel, triton.FutureKernel):
                        with self._trying(text):  # each one gets its own time limit
                            kernel.result()

    def _compile(self, config: Any) -> Any:
        tuner, options = self._tuner, self._kwargs | config.all_kwargs()
        if config.pre_hook:  # it may change the arguments, and so the code
            config.pre_hook(tuner.nargs | options)
        return tuner.fn.run(*tuner.nargs.values(), **options | {"warmup": True})

    @contextlib.contextmanager
    def _trying(self, text: str) -> Iterator[None]:
        self._note(text, is_compiling=True)
        try:
            with contextlib.suppress(Exception):  # the race meets it again, and decides
                yield
        finally:
            self._note("")
