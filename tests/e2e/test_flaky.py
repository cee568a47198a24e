import random

from tests.failure_histories import History, attempts
from tracker.failures.flaky import load_flakiness
from tracker.model.facts import Measurement
from tracker.model.records import CommitVisited


def test_an_empty_store(subject):
    assert subject.json("flaky") == {"cases": [], "nodes": [], "noisy": []}
    assert "No results on main yet" in subject.tracker("flaky").stdout


def test_commits_that_were_visited_for_other_cases_hide_no_noise(subject):
    history, chance = History(subject.root), random.Random(0)

    def timed(at, case):
        return attempts(".", f"c{at}", case, measurements=[Measurement("time", chance.uniform(1, 2), "s")])

    history.add([timed(at, "noisy" if at < 10 else "touched") for at in range(20)])
    visits = [
        CommitVisited("h100", "run", f"c{at}", f"c{at - 1}", ["touched"], 1, False) for at in range(10, 20)
    ]
    history.project.store.add_records(visits)
    assert [noisy["case"] for noisy in subject.json("flaky")["noisy"]] == ["noisy"]


def test_ranking_noise_and_quarantine(subject):
    history, chance = History(subject.root), random.Random(0)

    def commit(at):
        def timed(case, noise):
            figure = Measurement("time", chance.lognormvariate(0, noise), "s")
            return attempts(".", f"c{at}", case, measurements=[figure])

        return [
            *attempts("S." if at % 10 == 5 else ".", f"c{at}", "rare", environment={"host": f"n{at % 3}"}),
            *attempts("T." if at % 2 else ".", f"c{at}", "often[bold]"),
            *attempts("SSS" if 10 < at < 20 else ".", f"c{at}", "broken"),
            *timed("noisy", 0.1),
            *timed("steady", 0.001),
        ]

    history.add([commit(at) for at in range(40)])
    found = subject.json("flaky")
    often, rare = found["cases"]
    assert (often["case"], often["quarantined"], rare["quarantined"]) == ("often[bold]", True, False)
    assert rare["low"] < rare["rate"] == 4 / 44 < rare["high"]
    assert (rare["first_seen"], rare["last_seen"], rare["nodes"]) == (
        "c5",
        "c35",
        {"n2": 2, "n0": 1, "n1": 1},
    )
    assert [noisy["case"] for noisy in found["noisy"]] == ["noisy"]
    assert load_flakiness(history.project, ["rare"]).cases[0].strip[5] == ("c5", 1, 1, 0)
    few = load_flakiness(history.project, among=[("often[bold]", "h100")], noisy=False)
    assert ([case.case for case in few.cases], few.noisy) == (["often[bold]"], [])

    text = subject.tracker("flaky").stdout
    assert "often[bold] on h100" in text
    assert ".....~.........~" in text

    mistyped = subject.tracker("flaky", "--target", "h10")
    assert "No results on main match" in mistyped.stdout and "'h100'?" in mistyped.stderr
    assert "No case flakes" in subject.tracker("flaky", "-k", "steady").stdout

    assert "--reason" in subject.tracker("flaky", "--quarantine", "rare", code=2).stderr
    assert "'rare'?" in subject.tracker("flaky", "--quarantine", "rar", "--reason", "x", code=2).stderr
    [held] = subject.json("flaky", "--quarantine", "rare", "--reason", "driver bug")["cases"]
    assert "driver bug" in held["reason"]
    assert not subject.json("flaky", "--release", "rare")["cases"][0]["quarantined"]
    assert [record.kind for record in history.project.store.record_rows()] == ["quarantine", "release"]
