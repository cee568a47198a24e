"""`tracker schedule` finds a slowdown in a case that few commits touch, and spends little on it."""

import os
import random
from collections import Counter

import pytest

from tests.conftest import WITHOUT_RAY
from tracker.store import Store

CONFIG = 'suites = ["suite.py"]\nprocesses = 1\nmax_processes = 6\nmetrics.time.threshold = 1.0\n'
SUITE = """
    import torch, ops
    from tracker import Workload, benchmark

    @benchmark(grid={"kernel": ["first", "second"]})
    def case(device, kernel):
        x = torch.randn(64, 96)
        return Workload(lambda: ops.first(x) if kernel == "first" else ops.second(x))
"""
QUICK, SLOW = "time.sleep(0.0005)", "time.sleep(0.004)"
WORK = [QUICK, SLOW, "time.sleep(0.02)"]
SUM, OTHER_SUM = "x.sum(0)", "x.flip(0).cumsum(0)[-1] / 3 * 3"


@pytest.fixture
def commit(subject):
    """Each commit edits what runs at import, so that a bisect could pass over none."""
    subject.env |= WITHOUT_RAY
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE)
    bodies, commits = dict.fromkeys(["first", "second"], (QUICK, SUM)), []

    def commit(**edited):
        bodies.update(edited)
        functions = [
            f"def {name}(x):\n    {work}\n    return {sum_}\n" for name, (work, sum_) in bodies.items()
        ]
        subject.write("ops.py", f"import os, time\nUNUSED = {len(commits)}\n{''.join(functions)}")
        commits.append(subject.commit())
        return commits[-1]

    return commit


def attempts_of(subject, purpose):
    attempts = Store(str(subject.root / ".tracker")).attempts()
    return Counter((attempt.commit, attempt.case) for attempt in attempts if attempt.purpose == purpose)


def test_a_slowdown_with_one_point_is_confirmed_at_its_commit_with_no_bisect(subject, commit):
    *_, parent = (commit() for _ in range(4))
    culprit = commit(first=(SLOW, OTHER_SUM), second=(QUICK, OTHER_SUM))
    commit()
    mend = commit(first=(QUICK, SUM))
    commit()

    [target] = subject.json("schedule")["targets"]

    [incident] = subject.json("regressions")["incidents"]
    assert (incident["last_good"], incident["first_bad"], incident["fixed_by"]) == (parent, culprit, mend)
    assert target["confirmed"] == ["case[kernel=first]"]
    assert not attempts_of(subject, "bisect")
    compared = attempts_of(subject, "compare")
    assert compared[culprit, "case[kernel=second]"] == compared[mend, "case[kernel=first]"] == 1


def test_a_range_that_cannot_be_tested_is_bisected_once_for_all_of_an_incident(subject, commit):
    *_, last_good = (commit() for _ in range(4))
    broken = commit(first=("1 / 0", SUM), second=("1 / 0", SUM))
    slow = commit(first=(SLOW, OTHER_SUM), second=(SLOW, OTHER_SUM))
    commit()

    report = subject.json("schedule")

    [incident] = report["incidents"]
    assert (incident["last_good"], incident["untested"], incident["first_bad"]) == (last_good, [broken], slow)
    assert len(incident["cases"]) == 2
    assert len(report["targets"][0]["bisected"]) == 1


def test_bits_that_always_vary_cost_no_walk_through_the_untouched_commits(subject, commit):
    varying = "x * (1 + 4e-9 * x.new_tensor(list(os.urandom(96))))"
    oldest, *_, parent = (commit(first=(QUICK, varying)) for _ in range(5))
    edit = commit(first=(f"{QUICK}; pass", varying))
    *_, newest = (commit() for _ in range(3))

    assert not subject.json("schedule")["incidents"]

    assert {commit for commit, _ in attempts_of(subject, "compare")} == {oldest, parent, edit, newest}


@pytest.mark.parametrize("seed", range(3))
def test_a_breakage_that_came_and_went_is_laid_at_its_own_commit(subject, commit, seed):
    """Another case's slowdown may lie among the commits that did not run it."""
    chance = random.Random(seed)
    edits = {"break": {"first": ("1 / 0", SUM)}, "mend": {"first": (QUICK, SUM)}}
    edits["slow"] = {"second": (SLOW, OTHER_SUM)}
    order = ["break", "mend"]
    order.insert(seed % 3, "slow")
    steps = {}
    for name in order:
        *_, parent = (commit() for _ in range(chance.randint(2, 3)))
        steps[name] = parent, commit(**edits[name])
    commit()

    subject.json("schedule")

    incidents = subject.json("regressions")["incidents"]
    assert {(own["kind"], own["last_good"], own["first_bad"], own["fixed_by"]) for own in incidents} == {
        ("failure", *steps["break"], steps["mend"][1]),
        ("step", *steps["slow"], None),
    }
    assert not attempts_of(subject, "bisect")


@pytest.mark.parametrize("later_commits", range(3))
def test_a_slowdown_that_changes_no_bits_is_confirmed_too(subject, commit, later_commits):
    """As is one on a GPU's host, which leaves the fingerprint alone."""
    *_, parent = (commit() for _ in range(3))
    culprit = commit(first=(SLOW, SUM), second=(f"{QUICK}; pass", SUM))
    for _ in range(later_commits):
        commit()

    subject.json("schedule")

    [incident] = subject.json("regressions")["incidents"]
    assert (incident["last_good"], incident["first_bad"], incident["provisional"]) == (parent, culprit, False)
    compared = attempts_of(subject, "compare")
    assert set(compared) == {(parent, "case[kernel=first]"), (culprit, "case[kernel=first]")}
    subject.json("schedule")
    assert attempts_of(subject, "compare") == compared


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRACKER_TEST_HISTORIES", 2))))
def test_each_slowdown_of_a_drawn_history_is_laid_at_its_commit(subject, commit, seed):
    """Each fix is laid at its commit too, and a partial fix leaves the incident open."""
    chance = random.Random(seed)
    levels = dict.fromkeys(["first", "second"], 0)
    sums = dict.fromkeys(levels, SUM)
    parent, planted = commit(), []
    for _ in range(7):
        name = chance.choice([*levels, None])
        if name is None:
            parent = commit()
            continue
        before = levels[name]
        levels[name] = after = chance.choice([level for level in range(len(WORK)) if level != before])
        sums[name] = chance.choice([SUM, sums[name], OTHER_SUM])
        edit = commit(**{name: (WORK[after], sums[name])})
        for slowdown in planted:
            if slowdown["name"] == name and after <= slowdown["from"] and not slowdown["fix"]:
                slowdown["fix"] = edit
        if after > before:
            planted.append({"name": name, "from": before, "ends": (parent, edit), "fix": None})
        parent = edit

    subject.json("schedule")

    incidents = subject.json("regressions")["incidents"]
    assert {(found["last_good"], found["first_bad"]): found["fixed_by"] for found in incidents} == {
        slowdown["ends"]: slowdown["fix"] for slowdown in planted
    }
