"""No page is greener than the data."""

import re
import time

import pytest
from tracker_dashboard.compare_data import comparison_of

from tests.history.timeline import Timeline, noisy
from tracker.model.changes import State
from tracker.model.facts import Attempt, Commit, Measurement, Outcome, Purpose, new_run_id

SOFTWARE = {"torch": "2.11", "driver": "580"}
HEALTHY = "main is healthy"


def write(timeline, rows, **fields):
    """Each row is a case, a position, and a time or an outcome. They go into one file, as an import's do."""
    fields = {"run": new_run_id(), "target": "h100", "purpose": Purpose.IMPORT} | fields
    timeline.store.add_attempts(
        Attempt(
            case=case,
            commit=f"c{at}",
            started=timeline.start + at * 3600,
            **(
                {"outcome": value, "message": f"RuntimeError: it {value}"}
                if isinstance(value, Outcome)
                else {"outcome": Outcome.PASSED, "measurements": [Measurement("time", value, "s")]}
            ),
            **fields,
        )
        for case, at, value in rows
    )


def steady(cases, positions):
    return [(f"k[n={n}]", at, 1.0) for n in cases for at in positions]


@pytest.mark.parametrize("kept", [9, 5, 1])
def test_cases_that_an_import_leaves_out_are_listed_as_the_verdict_lists_them(tmp_path, reader, kept):
    line = Timeline(tmp_path, 31)
    write(line, steady(range(10), range(30)) + steady(range(kept), [30]))
    site = reader(line.project())
    lost = [f"k[n={n}]" for n in range(kept, 10)]
    assert [gap.case for gap in comparison_of(site.data, "c29", "c30", "", None).lost] == lost
    assert site.tone("./") == "warn"
    assert 'class="cell partial"' in site.html("./")
    for address in ("./?show_lost1=9", "./commit?id=c30&show_absent1=9"):
        assert re.findall(r"k\[n=\d\]", site.text(address).partition("Did not run")[2]) == lost
    assert "up to date" not in site.text("./")
    assert "no suite" not in site.text("./") + site.text("./commit?id=c30")
    assert "every planned case" not in site.text("./commit?id=c30")


@pytest.mark.parametrize("in_git", [True, False])
def test_only_a_commit_whose_parent_is_known_is_called_the_culprit(tmp_path, reader, in_git):
    line = Timeline(tmp_path, 30 * in_git)
    line.store.add_commits(Commit(id=f"c{n}", time=n + 1.0, in_git=False) for n in range(30 * (not in_git)))
    line.add("k", noisy((20, 1.0), (10, 1.5)))
    [incident] = line.history().incidents()
    said = reader(line.project()).text(f"./incident?id={incident.id}")
    assert ("Culprit" in said, "may be any commit since" in said) == (in_git, not in_git)


def test_a_case_that_is_now_skipped_is_lost_too(tmp_path, reader):
    line = Timeline(tmp_path, 6)
    write(line, steady(range(3), range(5)) + steady(range(2), [5]) + [("k[n=2]", 5, Outcome.SKIPPED)])
    assert "2 of 3 cases passed, 1 missing" in reader(line.project()).text("./")


@pytest.mark.parametrize("suite", ["", "another"])
def test_lost_cases_keep_the_overview_amber_until_their_alarm_is_accepted(tmp_path, reader, suite):
    line = Timeline(tmp_path, 8)
    write(line, steady(range(6), range(8)))
    write(line, steady(range(6, 10), range(8)), suite=suite)
    site = reader(line.project())
    assert HEALTHY in site.text("./")
    for length in range(9, 14):
        line.grow(length)
        write(line, steady(range(6), [length - 1]))
        assert site.tone("./") == "warn"
    [alarm] = site.data.alarms()
    site.data.triage(alarm, State.ACCEPTED, author="Tester", reason="Removed")
    assert HEALTHY in site.text("./")


def test_a_case_that_loses_its_time_is_not_well(tmp_path, reader):
    line = Timeline(tmp_path, 6)
    line.add("a", [1.0] * 5, metric="speed")
    line.add("a", [1e6] * 6, metric="memory", unit="B")
    site = reader(line.project())
    assert "not all is well 1 figure no longer reported" in site.text("./")
    assert "had before a speed on h100" in site.text("./commit?id=c5")


def test_a_suite_that_runs_less_often_raises_no_alarm(tmp_path):
    line = Timeline(tmp_path, 40)
    write(line, steady(range(6), range(40)))
    write(line, steady(range(6, 9), range(0, 40, 7)), suite="weekly")
    assert not line.history().alarms()


def test_a_filtered_run_does_not_stand_for_the_full_one(tmp_path, reader):
    line = Timeline(tmp_path, 30)
    write(line, steady(range(10), range(3)) + steady(range(3), range(3, 30)), purpose=Purpose.RUN)
    line.plan(2, [f"k[n={n}]" for n in range(10)])
    site = reader(line.project())
    assert "3 of 10 cases passed, 7 missing" in site.text("./")
    assert "every planned case has an outcome" in site.text("./commit?id=c2")


def test_accepting_a_silent_targets_alarm_does_not_make_it_well(tmp_path, reader):
    line = Timeline(tmp_path, 10)
    line.add("a", noisy((10, 1.0)), started=lambda at: time.time() - 10 * 86_400 + at)
    site = reader(line.project())
    site.data.triage(site.data.alarms()[0], State.ACCEPTED, author="Tester", reason="Holidays")
    assert (site.tone("./"), site.data.alarms()) == ("warn", [])
    assert "h100 is silent" in site.text("./")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1.0] * 9 + [Outcome.INFRA], "without results"),
        ([Outcome.INFRA] * 10, "without results"),
        ([Outcome.SKIPPED] * 10, "without results"),
        ([1.0] * 3, "7 commits behind"),
        ([1.0] * 9 + [Outcome.CRASHED], "failing"),
    ],
)
def test_a_target_without_fresh_passes_has_no_tick_and_no_green_bar(tmp_path, reader, values, words):
    line = Timeline(tmp_path, 10)
    line.add("a", values)
    site = reader(line.project())
    card = re.search(r'<a class="card target".*?</a>', site.html("./"), re.DOTALL)[0]
    assert words in card
    assert "up to date" not in card and 'class="passed"' not in card
    assert site.tone("./") != "good"


def test_a_first_import_and_a_damaged_file_are_not_health(tmp_path, reader):
    line = Timeline(tmp_path, 3)
    write(line, steady(range(2), [2]))
    site = reader(line.project())
    assert "too few commits to show a slowdown" in site.text("./")
    write(line, steady(range(2), [0, 1]))
    assert HEALTHY in site.text("./")
    assert "too early to rule out a lasting change" in site.text("./commit?id=c2")
    assert "no lasting change found" in site.text("./commit?id=c1")
    write(line, steady(range(2), [2]))
    newest = max((tmp_path / ".tracker" / "attempts").glob("*.parquet"))
    newest.write_bytes(newest.read_bytes()[:100])
    assert "1 damaged file in the store" in reader(line.project()).text("./")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        ({}, {}, "environment unknown"),
        (SOFTWARE, {}, "environment unknown"),
        ({"device": "H100"}, {"device": "H100"}, "environment unknown"),
        (SOFTWARE, SOFTWARE, "same environment"),
    ],
)
def test_an_environment_is_the_same_only_if_it_is_known(tmp_path, reader, before, after, words):
    line = Timeline(tmp_path, 2)
    line.add("a", [1.0, 1.0], environment=lambda at: after if at else before)
    assert words in reader(line.project()).text("./commit?id=c1")


def test_a_failure_is_held_against_the_last_commit_that_its_target_ran(tmp_path, reader):
    line = Timeline(tmp_path, 25)
    line.add("a", noisy((25, 1.0)))
    line.add(
        "a", {at: 1.0 if at < 20 else Outcome.CRASHED for at in range(0, 25, 4)}, target="mi300x", repeats=3
    )
    line.add("b", {19: 1.0, 23: 1.0}, target="mi300x")  # as a bisection of another case would
    site = reader(line.project())
    first, later = site.text("./commit?id=c20"), site.text("./commit?id=c24")
    assert "New failures" in first and "the base passed on 3 of 3" in first
    assert "Broken on the trunk" in later
    assert "never ran on the base" not in first + later
    assert "Compare with c12" in site.text("./commit?id=c16")


@pytest.mark.parametrize("every", [1, 4])
def test_a_flake_is_found_beside_many_cases_that_once_broke(tmp_path, reader, every):
    line = Timeline(tmp_path, 40 * every)
    write(line, steady([0], range(40 * every)), target="cpu")
    rows = [
        (f"broken[n={n}]", turn * every, Outcome.CRASHED if 10 <= turn < 20 else 1.0)
        for n in range(24)
        for turn in range(40)
    ]
    write(
        line,
        rows + [("Sort[n=1]", turn * every, Outcome.FAILED if turn % 7 == 3 else 1.0) for turn in range(40)],
    )
    text = reader(line.project()).text("./flaky")
    assert "Sort[n=1] h100 6 of 40 attempts failed" in text
    assert "broken" not in text


def test_every_page_searches_alike(tmp_path, reader):
    line = Timeline(tmp_path, 30)
    for target in ("h100", "mi300x"):
        cases = ("SoftMax[n=64]", "SoftMax[n=128]", "gemm[n=64]")
        write(
            line,
            [(c, at, Outcome.FAILED if at % 7 == 3 else 1.0) for c in cases for at in range(30)],
            target=target,
        )
    site = reader(line.project())
    for page in ("./series?", "./flaky?", "./compare?base=c28&head=c29&"):
        for words in ("softmax 64 MI300X", "mi300x TIME soft*=64"):
            text = site.text(f"{page}q={words}")
            assert re.findall(r"(\w+\[n=\d+\]) (?:time on )?(\w+)", text) == [("SoftMax[n=64]", "mi300x")], (
                page
            )
    assert "SoftMax 1 case on mi300x" in site.text("./benchmark?q=softmax 64 MI300X")
    assert "No case has all of these words" in site.text("./flaky?q=absent")
    assert site.tone("./compare?base=c28&head=c29&q=absent") == "warn"


def test_compare_names_the_target_of_what_is_missing(tmp_path, reader):
    line = Timeline(tmp_path, 2)
    line.add("a", [1.0, 1.0])
    line.add("a", [1.0], target="mi300x")
    assert "Missing 1 case on mi300x" in reader(line.project()).text("./compare?base=c0&head=c1")


def test_a_plot_says_what_failed_and_what_is_old(tmp_path, reader):
    (tmp_path / "tracker.toml").write_text('baselines = ["provider=torch"]')
    line = Timeline(tmp_path, 6)
    times = {"f[n=1,provider=torch]": 3.0, "f[n=1,provider=ours]": 1.5, "f[n=2,provider=ours]": 1.0}
    write(line, [(case, at, value) for case, value in times.items() for at in range(5)])
    write(line, [("f[n=1,provider=torch]", 5, 3.0), ("f[n=1,provider=ours]", 5, Outcome.WRONG_RESULT)])
    write(line, [(case, 1, value) for case, value in times.items()], target="h200")
    site = reader(line.project())
    text = site.text("./benchmark?name=f&y=speedup&commit=c4")
    assert "h100: at c4" in text and "h200: at c1 3 commits older" in text
    assert "ours on h100 2.00×" in text and "ours on h100 no baseline" in text
    text = site.text("./benchmark?name=f&base=c4&target=h100")
    assert "wrong result was 1.5 s" in text and "not run was 1 s" in text
    assert "No figure of time here" in site.text("./benchmark?name=f&target=h200&commit=c0")


def test_a_slowdown_with_the_same_gpu_code_is_no_incident_and_no_health(tmp_path, reader):
    line = Timeline(tmp_path, 30)
    line.add("a", noisy((20, 1.0), (10, 1.3)), details={"fingerprint": "same"})
    line.add("b", noisy((30, 1.0)), details=lambda at: {"fingerprint": str(at >= 20)})
    site = reader(line.project())
    assert "No open incident on main, but not all is well 1 unconfirmed slowdown" in site.text("./")
    assert "1 of 2 fingerprinted cases changed GPU code" in site.text("./commit?id=c20")


def test_a_plot_does_not_pool_two_environments(tmp_path, reader):
    line = Timeline(tmp_path, 1)
    line.add("f[n=1]", [1.0], environment={"torch": "2.10"}, started=1e9)
    line.add("f[n=1]", [3.0], environment={"torch": "2.11"})
    assert "h100 3 s" in reader(line.project()).text("./benchmark?name=f")


def test_a_small_gain_does_not_hide_an_open_regression(tmp_path, reader):
    line = Timeline(tmp_path, 60)
    line.add("a", noisy((20, 1.0), (20, 2.0), (20, 1.8)))
    site = reader(line.project())
    assert re.search(r"\+(79|80)\.\d% \(worse\)", site.text("./series"))
    assert "Open incident" in site.text("./series?case=a")
    assert "The cause is unknown" in site.text(f"./incident?id={site.data.incidents()[0].id}")


def test_compare_shows_a_baseline_that_moved(tmp_path, reader):
    (tmp_path / "tracker.toml").write_text('baselines = ["provider=torch"]')
    line = Timeline(tmp_path, 2)
    line.add("f[provider=torch]", [2.0, 3.0], repeats=5)
    line.add("f[provider=ours]", [1.0, 1.0], repeats=5)
    text = reader(line.project()).text("./compare?base=c0&head=c1")
    assert "+50.0% regressed a baseline: does not block" in text


def test_a_comparisons_counts_add_up(tmp_path, reader):
    (tmp_path / "tracker.toml").write_text('baselines = ["provider=torch"]')
    line = Timeline(tmp_path, 2)
    for case in ("f[provider=torch]", "f[provider=ours]", "g"):
        line.add(case, [1.0, 1.0], repeats=5, purpose=Purpose.IMPORT)
    line.add("test", [Outcome.PASSED] * 2, purpose=Purpose.IMPORT)
    line.add("new", [None, 1.0], purpose=Purpose.IMPORT)
    said = "4 of 4 compared from stored attempts: 2 unchanged, 1 baseline, 1 with no figure that blocks."
    assert f"{said} Also 1 added." in reader(line.project()).text("./compare?base=c0&head=c1")
