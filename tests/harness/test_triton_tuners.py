"""Subclasses of Triton's real autotuner, made of the overrides that libraries write, with noisy times."""

import contextlib
import tempfile
import types
from pathlib import Path
from random import Random

import pytest
import triton
from hypothesis import given
from hypothesis import strategies as st
from triton.runtime.autotuner import Autotuner
from triton.runtime.errors import OutOfResources

from tracker.harness.tuning.kept_times import KeptTimes
from tracker.harness.tuning.triton_tuners import TritonTuners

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
        self.too_large = ()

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

    def tune(self, kind, source, **options):
        """Returns what the tuner was told, and what it chose. A new tuner stands for a new process."""
        self.launched, self.timed, self.holds = [], {}, 0

        def run(n, BLOCK, warmup=False, **options):
            if BLOCK in self.too_large:
                raise OutOfResources(2, 1, "shared memory")
            (self.compiled.add if warmup else self.launched.append)(BLOCK)
            return types.SimpleNamespace(_init_handles=int)

        kernel = types.SimpleNamespace(src=source, cache_key=source, fn=lambda n: None, run=run)
        configs = [triton.Config({"BLOCK": size}) for size in SIZES]
        tuner = kind(kernel, ["n"], configs, ["n"], None, None, do_bench=self.time)
        self.tuner = tuner
        tuner[(1,)](1000, **options)
        assert not self.is_held
        told = {config.kwargs["BLOCK"]: times for config, times in tuner.configs_timings.items()}
        return told, self.launched[-1]


@contextlib.contextmanager
def unpinned_afterwards():
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patches:
        for name in ("run", "prune_configs", "_bench"):
            patches.setattr(Autotuner, name, vars(Autotuner)[name])
        patches.setattr(Autotuner, "__init_subclass__", classmethod(lambda kind: None))
        yield Path(folder)


def pinned(card, folder):
    tuners = TritonTuners(KeptTimes(folder, "card", card.hold), lambda *_, **__: None)
    tuners.pin()
    return tuners


@given(OVERRIDES, st.booleans(), st.randoms(use_true_random=False))
def test_any_subclass_gets_true_times_and_both_sides_one_choice(overrides, is_imported_first, random):
    card = Card(random)
    with unpinned_afterwards() as folder:
        kind = type("Tuner", (Autotuner,), overrides)
        pinned(card, folder)
        if not is_imported_first:
            kind = type("Tuner", (Autotuner,), overrides)

        told, winner = card.tune(kind, "one")
        assert told == card.timed and card.holds == 1
        assert card.compiled == set(told)  # what it has pruned may crash the compiler
        assert winner == min(told, key=told.get)

        assert card.tune(kind, "one") == (told, winner)
        assert card.holds == 0 and card.launched == [winner, winner]

        assert card.tune(kind, "edited")[0] == card.timed


@given(st.sets(st.sampled_from(SIZES), max_size=3), st.randoms(use_true_random=False))
def test_a_kept_winner_that_no_longer_fits_gives_way(too_large, random):
    card = Card(random)
    with unpinned_afterwards() as folder:
        pinned(card, folder)
        told, _ = card.tune(Autotuner, "one")
        card.too_large = too_large
        assert told[card.tune(Autotuner, "one")[1]] == min(told[size] for size in told.keys() - too_large)


def test_a_launchs_options_are_tuned_for_and_a_case_leaves_no_choice_behind():
    card = Card(Random(0))
    with unpinned_afterwards() as folder:
        tuners = pinned(card, folder)
        card.tune(Autotuner, "one")
        assert card.tune(Autotuner, "one", waves_per_eu=2)[0] == card.timed
        tuners.forget_choices()
        assert not card.tuner.cache
