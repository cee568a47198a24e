"""Two commits whose kernels do the same work, under each kind of tuner and with a hint to the cache."""

from pathlib import Path

import pytest

from tests.conftest import REPOSITORY
from tracker.measure.listing import local_target

pytestmark = pytest.mark.skipif(local_target() == "cpu", reason="needs a GPU")

SUITE = """
    import functools, torch, triton
    import triton.language as tl
    from tracker import Workload, benchmark

    @triton.jit
    def row_sums(rows, sums, POLICY: tl.constexpr):
        row = tl.program_id(0)
        values = tl.load(rows + row * 2048 + tl.arange(0, 2048), eviction_policy=POLICY)
        tl.store(sums + row, tl.sum(values))

    @functools.cache
    def weights(device):
        return torch.randn(1024, 2048, device=device)

    @benchmark
    def hinted(device):
        rows, sums = weights(device), torch.empty(1024, device=device)
        return Workload(lambda: (row_sums[(1024,)](rows, sums, "{policy}"), sums)[1])

    class OwnTuner(triton.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.nargs = dict(zip(self.arg_names, args))
            if not self.cache:
                times = [self._bench(*args, config=config, **kwargs)[0] for config in self.configs]
                assert min(times) > 0
                self.cache[()] = self.best_config = self.configs[times.index(min(times))]
            return self.fn.run(*args, **kwargs, **self.best_config.all_kwargs())

    configs = [triton.Config(dict(POLICY=""), num_warps=warps) for warps in (2, 4, 8)]
    tuned = OwnTuner(row_sums, row_sums.arg_names, configs, [], None, None)

    @benchmark
    def own_tuner(device):
        rows, sums = weights(device), torch.empty(1024, device=device)
        return Workload(lambda: (tuned[(1024,)](rows, sums), sums)[1])
"""
TUNED = ["max_autotune[rows=1021]", "unaligned_product[size=2047]", "convolution", "own_tuner"]


@pytest.fixture(scope="module")
def subject(make_subject):
    subject = make_subject()
    subject.write("tracker.toml", 'suites = ["*.py"]')
    subject.write("tuned_kernels.py", (REPOSITORY / "tests/benchmarks/tuned_kernels.py").read_text())
    for policy in ("", "evict_last"):
        subject.write("suite.py", SUITE.format(policy=policy))
        subject.commit()
    return subject


def compare(subject, *patterns):
    options = [word for pattern in patterns for word in ("-k", pattern)]
    return subject.json("compare", "HEAD~1", "HEAD", "--no-skip", *options)["cases"]


def test_cudnns_times_are_kept(subject):
    kept = Path(subject.env["TRACKER_CACHE"], "autotune")
    eager = {"TORCHDYNAMO_DISABLE": "1"}
    subject.tracker("run", "-k", "convolution", "--processes", "1", env=eager)
    assert len(list(kept.iterdir())) >= 8


def test_both_sides_get_one_choice(subject):
    cases = compare(subject, *TUNED)
    assert len({case["case"] for case in cases}) == 7 and all(case["same_code"] for case in cases)
    assert not [case for case in cases if case["verdict"] in ("regressed", "improved")]


def test_a_hint_to_keep_lines_in_the_cache_gains_nothing(subject):
    [time] = [case for case in compare(subject, "hinted") if case["metric"] == "time"]
    assert time["same_code"] is False and abs(time["change"]) < 0.03
