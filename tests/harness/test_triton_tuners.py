"""Subclasses of Triton's real autotuner, made of the overrides that libraries write, with noisy times."""

import contextlib
import tempfile
import types
from pathlib import Path

import pytest
import triton
import triton.language as tl
from hypothesis import given
from hypothesis import strategies as st
from triton.runtime.autotuner import Autotuner

from tracker.harness.tuning.kept_times import KeptTimes
from tracker.harness.tuning.triton_tuners import TritonTuners, _sources

SIZES = (16, 32, 64, 128)


def run_by_itself(tuner, n, **options):
    """As FlagGems' does: it never calls the `run` that it overrides."""
    tuner.nargs = {"n": n}
    timings = {config: tuner._bench(n, config=config, **options) for config in tuner.prune_configs(options)}
    tuner.configs_timings, tuner.best_config = timings, min(timings, key=timings.get)
    return tuner.fn.run(n, **tuner.best_config.kwargs)


def run_without_pruning(tuner, n, **options):
    tuner.nargs = {"n": n}
    timings = {config: tuner._bench(n, config=config, **options) for config in tuner.configs[1:]}
    tuner.configs_timings, tuner.best_config = timings, min(timings, key=timings.get)
    return tuner.fn.run(n, **tuner.best_config.kwargs)


def bench_by_itself(tuner, n, *, config, **options):
    return tuner.do_bench(lambda: tuner.fn.run(n, **config.kwargs), quantiles=None)


OVERRIDES = st.fixed_dictionaries(
    {},
    optional={
        "run": st.sampled_from(
            [run_by_itself, run_without_pruning, lambda tuner, *a, **k: Autotuner.run(tuner, *a, **k)]
        ),
        "prune_configs": st.sampled_from(
            [
                lambda tuner, options: tuner.configs[1:],
                lambda tuner, options: Autotuner.prune_configs(tuner, options)[1:],
            ]
        ),
        "_bench": st.sampled_from([bench_by_itself, lambda tuner, *a, **k: Autotuner._bench(tuner, *a, **k)]),
    },
)


class Card:
    def __init__(self, random):
        self.random, self.is_held, self.holds = random, False, 0
        self.compiled, self.launched, self.timed = set(), [], {}

    @contextlib.contextmanager
    def hold(self):
        assert not self.is_held
        self.is_held, self.holds = True, self.holds + 1
        yield
        self.is_held = False

    def time(self, call, quantiles):
        assert self.is_held
        call()
        self.timed[self.launched[-1]] = [self.random.uniform(1, 2)] * 3
        return self.timed[self.launched[-1]]

    def tune(self, kind, source):
        """Returns what the tuner was told, and what it chose. A new tuner stands for a new process."""
        self.launched, self.timed, self.holds = [], {}, 0

        def run(n, BLOCK, warmup=False, **options):
            (self.compiled.add if warmup else self.launched.append)(BLOCK)
            return types.SimpleNamespace(_init_handles=int)

        kernel = types.SimpleNamespace(src=source, cache_key=source, fn=lambda n: None, run=run)
        configs = [triton.Config({"BLOCK": size}) for size in SIZES]
        tuner = kind(kernel, ["n"], configs, ["n"], None, None, do_bench=self.time)
        tuner[(1,)](1000)
        assert not self.is_held
        told = {config.kwargs["BLOCK"]: times for config, times in tuner.configs_timings.items()}
        return told, self.launched[-1]


@given(OVERRIDES, st.booleans(), st.randoms(use_true_random=False))
def test_any_subclass_gets_true_times_and_both_sides_one_choice(overrides, is_imported_first, random):
    card = Card(random)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patches:
        for name in ("run", "prune_configs", "_bench"):
            patches.setattr(Autotuner, name, vars(Autotuner)[name])
        patches.setattr(Autotuner, "__init_subclass__", classmethod(lambda kind: None))
        kind = type("Tuner", (Autotuner,), overrides)
        TritonTuners(KeptTimes(Path(folder), "card", card.hold), lambda *_, **__: None).pin()
        if not is_imported_first:
            kind = type("Tuner", (Autotuner,), overrides)

        told, winner = card.tune(kind, "one")
        assert told == card.timed and card.holds == 1
        assert card.compiled == set(told)  # what it has pruned may crash the compiler
        assert winner == min(told, key=told.get)

        assert card.tune(kind, "one") == (told, winner)
        assert card.holds == 0 and card.launched == [winner, winner]

        assert card.tune(kind, "edited")[0] == card.timed


@triton.jit
def halved(x):
    return x / 2


@triton.jit
def kernel(x):
    tl.store(x, tl.sum(halved(tl.load(x))))


def test_a_kernel_is_known_with_its_helpers():
    assert {kernel.src, halved.src, tl.sum.src} <= set(_sources(kernel))
