"""Which cases the bundled suites offer on each target."""

import functools
import importlib.util
import shutil

import pytest

from tracker.bundled import bundled_folder
from tracker.harness.cases.suites import load_cases
from tracker.targets import target_named


@functools.cache
def cases_for(target):
    suites = sorted(bundled_folder("jobs").glob("[!_]*.py"))
    return [case for suite in suites for case in load_cases(suite, target_named(target)).values()]


def answers(target, question):
    """Each case's answer to `skip` or `known_failure`."""
    asked = {case.name: (getattr(case.declaration, question), case.params) for case in cases_for(target)}
    return {name: ask and ask(target_named(target), params) for name, (ask, params) in asked.items()}


def runnable(target):
    return [name for name, reason in answers(target, "skip").items() if not reason]


@pytest.mark.parametrize(("target", "least"), [("h100", 80), ("mi300x", 60)])
def test_a_gpu_has_a_wide_full_set_and_a_quick_set_from_every_benchmark_family(target, least):
    pytest.importorskip("triton")
    assert len(runnable(target)) >= least
    rules = [(case.name, case.declaration.quick, case.params) for case in cases_for(target)]
    quick = [name for name, rule, params in rules if (rule(params) if callable(rule) else rule)]
    assert len(quick) < len(rules) / 2
    for word in ("forward", "backward", "decoding", "launch_grid", "m=512", "grouped", "broadcast_in_dim"):
        assert any(word in name for name in set(quick) & set(runnable(target))), word


def test_the_published_fp8_shapes_are_measured_on_both_sides():
    names = {case.name for case in cases_for("h100")}
    for m in (512, 2048, 4096, 16384):
        for n, k in ((4096, 4096), (8192, 2048), (13312, 6656)):
            assert f"fp8_gemm_rowwise_scaled_mm[k={k},m={m},n={n}]" in names
            assert f"fp8_gemm_rowwise_persistent_tma[k={k},m={m},n={n},warp_specialization=False]" in names


def test_mi300x_skips_the_variants_that_it_lacks_and_says_why():
    reasons = {name: why for name, why in answers("mi300x", "skip").items() if "persistent_tma" in name}
    assert any("warp_specialization=True" in name for name in reasons)
    assert all("gfx942" in why for why in reasons.values())


def test_grid_overflows_are_known_on_nvidia_alone():
    assert {name for name, known in answers("h100", "known_failure").items() if known} == {
        "flex_attention_launch_grid[batch=4096,dynamic=False,head_dim=16,heads=16,seq=16]",
        "flex_attention_launch_grid[batch=65536,dynamic=False,head_dim=16,heads=1,seq=128]",
        "flex_attention_launch_grid[batch=1,dynamic=False,head_dim=16,heads=65536,seq=128]",
    }
    assert not any(answers("mi300x", "known_failure").values())


def test_the_cpu_lists_gpu_cases_as_skipped():
    reasons = answers("cpu", "skip")
    gpu_only = [name for name in reasons if "fp8" in name or "combo=True" in name or "launch_grid" in name]
    assert gpu_only and all("needs a GPU" in reasons[name] for name in gpu_only)


def test_an_unknown_card_skips_fp8():
    assert not any("fp8" in name for name in runnable("some-card"))


def test_without_triton_only_library_kernels_run(monkeypatch):
    cases_for("h100")
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert runnable("h100")
    assert all("sdpa" in name or "scaled_mm" in name or "mode=eager" in name for name in runnable("h100"))


def test_without_a_cpp_compiler_only_eager_cases_run_on_the_cpu(monkeypatch):
    cases_for("cpu")
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert runnable("cpu")
    assert all("sdpa" in name or "mode=eager" in name for name in runnable("cpu"))
