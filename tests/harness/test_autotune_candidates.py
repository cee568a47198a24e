"""Triton's real compiler, aimed at an H100 by a stand-in for the driver."""

import threading
import types

import torch
import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget

from tracker.harness.tuning.autotune_candidates import CandidateCompiler

DRIVER = types.SimpleNamespace(
    get_current_device=lambda: 0,
    get_current_stream=lambda _: 0,
    get_current_target=lambda: GPUTarget("cuda", 90, 32),
)


def clear(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), 0.0)


def test_threads_compile_each_candidate_once_and_a_broken_one_costs_no_other(monkeypatch, tmp_path):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(triton.runtime.driver, "_active", DRIVER)
    compiled, notes = [], []

    def listen(*, src, **_):
        compiled.append((*src.constants.values(), threading.current_thread() is threading.main_thread()))

    monkeypatch.setattr(triton.knobs.compilation, "listener", listen)
    configs = [triton.Config({"BLOCK": size}) for size in (32, 33, 64)]  # 33 is no power of two
    tuner = triton.autotune(configs, key=[])(triton.JITFunction(clear))
    tuner.nargs = {"x": torch.empty(64)}
    compiler = CandidateCompiler(tuner, {"grid": (1,)}, lambda text, **_: notes.append(text))
    compiler.compile_on_threads(configs, cores=2)
    assert set(notes) == {"autotune candidates of clear", ""}
    for config in configs:
        compiler.compiles(config)
    assert sorted(compiled) == [(32, False), (64, False)]
