"""Baselines, settings for some cases, and reports of thousands of cases."""

import pytest

from tests.compare.shelf import around
from tracker.baselines import Baselines
from tracker.config import parse_config
from tracker.errors import InputError
from tracker.model.facts import Outcome
from tracker.names.case_names import parameters_of

OURS, TORCH = "norm[n=8,provider=ours]", "norm[n=8,provider=torch]"


@pytest.fixture
def with_torch(subject, shelf):
    subject.write("tracker.toml", 'baselines = ["provider=torch"]')

    def add(commit, ours, torch, **fields):
        shelf.add(commit, around(ours), OURS, **fields)
        shelf.add(commit, around(torch), TORCH, **fields)

    return add


def test_a_baseline_is_the_sibling_that_differs_in_one_parameter():
    baselines = Baselines(["provider=torch", "provider = hf"])
    names = {"a[provider=hf,shape=(1,2)]", "a[provider=torch,shape=(1,3)]", "b[provider=torch,shape=(1,2)]"}
    assert baselines.baseline_of("a[provider=ours,shape=(1,2)]", names) == "a[provider=hf,shape=(1,2)]"
    assert baselines.baseline_of("a[provider=ours,shape=(2,2)]", names) is None
    assert not any(map(baselines.is_baseline, ["a[provider=torch_compile]", "a[my_provider=torch]", "a"]))
    assert parameters_of("a[b=(1,2),c={d=1}]") == {"b": "(1,2)", "c": "{d=1}"}


@pytest.mark.parametrize(
    ("fields", "speedup"),
    [({}, 4), ({"metric": "speed"}, 4), ({"metric": "bandwidth", "unit": "GB/s", "better": "higher"}, 0.25)],
)
def test_show_gives_the_speedup_by_a_time_or_a_rate(subject, with_torch, fields, speedup):
    with_torch("head", 1.0, 4.0, **fields)
    assert [r["speedup"] for r in subject.json("show", "head")["results"]] == [speedup, None]
    assert f"{speedup:.2f}×" in subject.tracker("show", "head", "-k", "ours").stdout


def test_a_baseline_that_moved_blames_the_environment_and_does_not_block(subject, with_torch):
    with_torch("base", 1.0, 2.0)
    with_torch("head", 1.0, 3.0)
    command = "compare", "base", "head", "--stored"
    cases = {d["case"]: d for d in subject.json(*command)["cases"]}
    assert [cases[TORCH][key] for key in ("baseline", "verdict", "gates")] == [True, "regressed", False]
    assert [cases[OURS][key] for key in ("baseline", "base_speedup", "speedup")] == [False, 2, 3]
    for report in (subject.tracker(*command).stdout, subject.tracker(*command, "--markdown").stdout):
        assert "the environment changed" in report
        assert "2.00× → 3.00×" in report


@pytest.mark.parametrize("outcome", [Outcome.CRASHED, Outcome.SKIPPED, Outcome.INFRA, None])
def test_a_baseline_without_a_result_does_not_block_unless_it_is_all_there_is(
    subject, shelf, with_torch, outcome
):
    with_torch("base", 1.0, 2.0)
    shelf.add("head", around(1.0), OURS)
    shelf.add("head", [None] * 3 * bool(outcome), TORCH, outcome=outcome)
    assert shelf.compare().exit_code == 0
    assert subject.tracker("compare", "base", "head", "--stored", "-k", "torch", code=None).returncode


def test_baselines_alone_earn_no_pass(subject, shelf):
    subject.write("tracker.toml", 'baselines = ["provider=torch"]')
    for commit in ("base", "head"):
        shelf.add(commit, around(2.0), TORCH)
        shelf.add(commit, [None], OURS, outcome=Outcome.SKIPPED)
    for options in ([], ["-k", "provider=torch"]):
        said = subject.tracker("compare", "base", "head", "--stored", *options, code=3).stdout
        assert "No verdict: only baselines were compared" in said


def test_for_each_setting_of_a_case_the_last_match_wins(subject, shelf):
    subject.write(
        "tracker.toml",
        """
        [cases."*"]
        threshold = 0.2
        [cases."soft*"]
        threshold = 0.03
        [cases."n=2"]
        blocks = false
        """,
    )
    for case in ("gemm", "softmax[n=1]", "softmax[n=2]"):
        for metric, unit, head in (("time", "s", 1.1), ("wall_time", "s", 1.1)):
            shelf.add("base", around(1.0), case, unit, metric=metric)
            shelf.add("head", around(head), case, unit, metric=metric)
    found = {(d.case, d.metric): (d.threshold, d.blocks) for d in shelf.compare().differences}
    assert found["gemm", "time"] == (0.2, False)
    assert found["softmax[n=1]", "time"] == (0.03, True)
    assert found["softmax[n=2]", "time"] == (0.03, False)
    assert found["softmax[n=1]", "wall_time"] == (0.25, False)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('baselines = ["torch"]', "provider=torch"),
        ('baselines = ["a=1,b=2"]', "one parameter"),
        ('[cases."soft*"]\nthreshold = 3', r'cases."soft\*".threshold.* 0.02 is 2%'),
    ],
)
def test_a_setting_that_cannot_be_meant_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_config(text.encode(), "tracker.toml")


def test_many_cases_are_folded_into_a_line_for_each_benchmark(subject, shelf):
    def shapes(name):
        return [f"{name}[n={n}]" for n in range(110)]

    shelf.add_cases("base", dict.fromkeys(shapes("slow") + shapes("fast") + shapes("gone"), 1.0))
    shelf.add_cases("head", dict.fromkeys(shapes("slow"), 1.5) | dict.fromkeys(shapes("fast"), 0.5))
    command = "compare", "base", "head", "--stored"
    lines = subject.tracker(*command, code=1).stdout.splitlines()
    assert len(lines) < 30
    assert [" ".join(line.split()) for line in lines[5:8]] == [
        "slow h100 110 regressed +50.0% time",
        "gone h100 110 lost",
        "fast h100 110 improved -50.0% time",
    ]
    assert subject.tracker(*command, "-k", "slow", code=1).stdout.count("+50.0%  slow[") == 110
    unfolded = subject.tracker(*command, "--markdown", code=1).stdout.partition("<details>")[0]
    assert "| `slow` | h100 | 110 regressed | " in unfolded
    assert len(unfolded.splitlines()) < 35
    assert len(subject.tracker("show", "head").stdout.splitlines()) < 10
    assert len(subject.tracker("show", "head", "-k", "slow").stdout.splitlines()) > 110
