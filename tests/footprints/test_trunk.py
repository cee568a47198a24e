"""`schedule` visits each commit for the cases that it can touch, and checks itself."""

import random

import pytest

from tests.conftest import WITHOUT_RAY, importing_from
from tracker.history.history import History
from tracker.project.project import Project

OPERATORS = """
    import time
    UNUSED = 0
    def slow():
        time.sleep(0.002)
    def steady():
        time.sleep(0.002)
"""
SUITE = """
    import ops
    from tracker import Workload, benchmark
    @benchmark()
    def slow(device):
        return Workload(ops.slow)
    @benchmark()
    def steady(device):
        return Workload(ops.steady)
"""
CONFIG = 'suites = ["suite.py"]\nmax_processes = 4\nprocesses = 2\n[metrics.time]\nthreshold = 0.5\n'


def measured_cases(subject, purpose="run"):
    found = {}
    for attempt in Project.open(folder=subject.root).store.attempts():
        if attempt.purpose == purpose:
            found.setdefault(attempt.commit, set()).add(attempt.case)
    return found


@pytest.fixture(scope="module")
def trunk(make_subject):
    subject = make_subject()
    subject.env |= WITHOUT_RAY
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE)
    subject.write("ops.py", OPERATORS)
    commits = {"first": subject.commit()}
    subject.tracker("schedule")
    operators = OPERATORS
    for name in ("docs", "import", "more docs", "slowdown", "still docs", "last docs"):
        operators = operators.replace("UNUSED = 0", "UNUSED = 1") if name == "import" else operators
        operators = operators.replace("0.002", "0.02", 1) if name == "slowdown" else operators
        subject.write("ops.py", operators)
        subject.write("README.md", name)
        commits[name] = subject.commit(name)
        if name == "still docs":
            subject.found = subject.json("schedule")
    subject.last_round = subject.json("schedule")
    return subject, commits


def test_each_commit_runs_its_own_cases_and_import_time_edits_share_the_newest_run(trunk):
    subject, commits = trunk
    assert measured_cases(subject) == {
        commits["first"]: {"slow", "steady"},
        commits["slowdown"]: {"slow"},
        commits["still docs"]: {"slow", "steady"},
    }
    [target] = subject.last_round["targets"]
    assert (target["measured"], target["untouched"], target["lacking"]) == ([], [commits["last docs"]], 0)


def test_the_culprit_is_named(trunk):
    subject, commits = trunk
    [incident] = subject.last_round["incidents"]
    assert (incident["first_bad"], incident["last_good"]) == (commits["slowdown"], commits["more docs"])


@pytest.mark.parametrize("seed", range(2))
def test_a_visit_leaves_the_other_cases_footprints_to_the_commits_around_it(subject, seed):
    """Each commit also edits what runs at import, so that no footprint surely holds at the next."""
    subject.env |= WITHOUT_RAY
    subject.write("tracker.toml", CONFIG.replace("processes = 2", "processes = 1") + "blocks = false\n")
    subject.write("suite.py", SUITE)
    chance, versions, edited = random.Random(seed), {"slow": 0, "steady": 0}, {}
    for number in range(10):
        names = set(chance.sample(sorted(versions), chance.choice([0, 1])))
        versions |= dict.fromkeys(names, number)
        functions = [f"def {name}():\n    assert {version} >= 0\n" for name, version in versions.items()]
        subject.write("ops.py", f"UNUSED = {number}\n{''.join(functions)}")
        edited[subject.commit()] = set(versions) if number in (0, 9) else names

    subject.tracker("schedule")

    assert measured_cases(subject) == {commit: names for commit, names in edited.items() if names}


FAILING_SUITE = """
    @benchmark()
    def hopeless(device):
        return Workload(lambda: 1 / 0)
"""
DYING_SCRIPT = """
    import ops
    from torch.utils.benchmark import Timer
    Timer("call()", globals={"call": ops.steady}).timeit(1)
    raise MemoryError
"""


@pytest.mark.parametrize("seed", range(2))
def test_what_keeps_failing_is_run_only_where_a_commit_touches_it(subject, seed):
    subject.env |= WITHOUT_RAY
    config = 'suites = ["suite.py"]\nprocesses = 1\nmetrics.time.blocks = false\n'
    subject.write("tracker.toml", config + 'scripts.all.files = ["dying.py"]')
    subject.write("suite.py", SUITE + FAILING_SUITE)
    subject.write("dying.py", DYING_SCRIPT)
    broken, mended = sorted(random.Random(seed).sample(range(2, 13, 3), 2))
    commits = []
    for number in range(14):
        operators = OPERATORS.replace("0.002", "1 / 0", int(broken <= number < mended))
        subject.write("ops.py", operators.replace("UNUSED = 0", f"UNUSED = {number}"))
        commits.append(subject.commit())

    incidents = subject.json("schedule")["incidents"]

    measured = measured_cases(subject)
    assert measured.pop(commits[0]) == measured.pop(commits[-1]) > {"slow", "hopeless", "dying.py"}
    assert measured == {commits[broken]: {"slow"}, commits[mended]: {"slow"}}
    assert {case["case"] for own in incidents for case in own["cases"]} == {"hopeless", "dying.py"}
    [fixed] = [own for own in subject.json("regressions")["incidents"] if own["fixed_by"]]
    assert (fixed["last_good"], fixed["fixed_by"]) == (commits[broken - 1], commits[mended])


@pytest.mark.parametrize(
    "other_edit", ["        return {}\n", "    UNUSED = {}\n"], ids=["in steady", "at import"]
)
def test_a_bisect_measures_only_around_the_commit_that_edits_its_case(subject, other_edit):
    subject.env |= WITHOUT_RAY
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE)
    commits = []
    for number in range(20):
        operators = OPERATORS.replace("0.002", "0.02", 1) if number >= 13 else OPERATORS
        subject.write("ops.py", operators + other_edit.format(number))
        commits.append(subject.commit())
    found = subject.json("bisect", commits[0], commits[-1], "-k", "slow")
    assert found["first_bad"] == commits[13]
    assert measured_cases(subject, "bisect").keys() == {commits[place] for place in (0, 12, 13, 19)}


def test_an_untouched_case_is_no_gap_no_alarm_and_no_point(trunk):
    subject, commits = trunk
    history = History(Project.open(folder=subject.root))
    [coverage] = history.coverage()
    assert not (history.alarms() or coverage.behind or coverage.lost or coverage.lost_at_latest)
    assert not history.commit(commits["slowdown"]).problems
    assert {cell.status for cell in history.commit(commits["last docs"]).cells.values()} == {"untouched"}
    assert len(history.series("steady", "cpu").points) == 2


def test_a_stored_comparison_takes_untouched_cases_for_what_they_are(trunk):
    subject, commits = trunk
    found = subject.json("compare", commits["still docs"], commits["last docs"], "--stored")
    assert [case["untouched"] for case in found["cases"]] == [True, True]


def test_a_whole_run_catches_a_wrong_skip_and_the_case_is_then_always_run(subject, tmp_path):
    """Native code reads a file that looks like documentation, by a name that no source spells."""
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/native.py").write_text(
        "import os\nsize = lambda: os.stat('README.md').st_size\n"
    )
    subject.env |= WITHOUT_RAY | importing_from(tmp_path / "site-packages")
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE)
    sized = "    def slow():\n        import native, torch\n        return torch.full([2], native.size())\n"
    subject.write("ops.py", OPERATORS + sized)
    for text in ("Short.", "A good deal longer."):
        subject.write("README.md", text)
        subject.commit()
        assert not subject.json("schedule")["alarms"]
    [alarm] = subject.json("schedule", "--no-skip")["alarms"]
    assert (alarm["kind"], alarm["cases"]) == ("unforeseen", ["slow"])
    subject.write("README.md", "Short again.")
    found = subject.json("compare", "main", code=1)
    assert {case["case"]: case["untouched"] for case in found["cases"]} == {"slow": False, "steady": True}
