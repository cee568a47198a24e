"""Results that another job or machine measured, and a store that is lost."""

import shutil

import pytest

from tests.bot.results import hand_over, slower, upload
from tests.conftest import REPOSITORY as SOURCE
from tests.conftest import WITHOUT_RAY
from tests.github.stand_in import Refusal

SUITE = """
    import time
    from tracker import Workload, benchmark

    @benchmark
    def nap(device):
        return Workload(run=lambda: time.sleep({seconds}))
"""
COMMENT = {"issue": {"number": 7, "pull_request": {}}}


@pytest.fixture
def stage(stage):
    stage.trunk()
    stage.push()
    return stage


def measuring_run(stage, conclusion="success"):
    return stage.github.run(stage.head, {"measure": conclusion}, workflow="kernel-tracker")


def report(stage, code):
    stage.tracker("pr", "--refresh", env=stage.event("issue_comment", COMMENT), code=code)


def on_the_clock(stage):
    stage.tracker("pr", "--refresh", env=stage.event("schedule", {}))


def lose_the_store(stage):
    shutil.rmtree(stage.subject.root / ".tracker")


def test_a_rerun_is_fetched_without_any_event(stage):
    run = measuring_run(stage)
    upload(stage, run)
    on_the_clock(stage)
    assert stage.state == "success"
    stage.say("/tracker rerun")
    report(stage, 0)
    upload(stage, run, started=2, differences=(slower("softmax"),))
    stage.github.finish(run, {"measure": "success"})
    stage.github.faults["download-artifact"].append(Refusal(400))
    on_the_clock(stage)
    assert stage.state == "pending"
    on_the_clock(stage)
    assert stage.state == "failure"


def test_the_clock_leaves_alone_a_pull_request_that_the_workflow_never_saw(stage):
    on_the_clock(stage)
    assert not stage.github.comments and not stage.github.statuses[stage.head]


@pytest.mark.parametrize("fault", ["no zip", "another base"])
def test_an_artifact_that_is_of_no_use_gives_no_verdict(stage, fault):
    run = measuring_run(stage)
    if fault == "no zip":
        stage.github.upload(run, "kernel-tracker", b"PK")
    else:
        upload(stage, run)
        stage.github.merge_bases["main", stage.head] = stage.trunk()
    report(stage, 3)
    assert (
        stage.state == "error"
        and "**Next:** Someone with write access comments `/tracker rerun`" in stage.comment
    )


def test_a_job_that_died_is_reported_from_within_its_run(stage):
    run = stage.github.run(stage.head, {"measure": "Killed", "report": None}, workflow="kernel-tracker")
    stage.subject.env["GITHUB_RUN_ID"] = str(run["id"])
    report(stage, 3)
    assert stage.state == "error"


def test_a_forks_own_result_is_not_taken_where_forks_are_not_run(stage):
    text = (SOURCE / "infra/workflows/kernel-tracker.yml").read_text()
    stage.subject.write(".github/workflows/kernel-tracker.yml", text)
    stage.trunk()
    stage.push(source="stranger/kernels")
    upload(stage, measuring_run(stage))
    on_the_clock(stage)
    assert stage.state == "error" and "fork is not run here" in stage.comment
    stage.say("/tracker force it only mends a typo")
    report(stage, 0)


def test_a_run_of_the_same_commit_in_another_repository_is_not_taken(stage):
    run = measuring_run(stage)
    run["head_repository"] = {"full_name": "stranger/kernels"}
    upload(stage, run)
    report(stage, 3)


def test_a_lost_store_forgets_a_waiver_and_says_so(stage):
    upload(stage, measuring_run(stage), differences=(slower("softmax"),))
    report(stage, 1)
    stage.say("/tracker force it is meant")
    report(stage, 0)
    lose_the_store(stage)
    for _ in range(2):
        report(stage, 1)
        assert "The runner has lost its store" in stage.comment
    assert ["Write it again" in reply for reply in stage.replies] == [True]
    stage.say("/tracker accept it is meant")
    report(stage, 0)


@pytest.mark.parametrize("later", [5, 1.5, 1.0000001])
def test_an_older_pass_does_not_stand_in_for_a_lost_result(stage, later):
    run = measuring_run(stage)
    upload(stage, run)
    stage.pr("--load", hand_over(stage, started=later, differences=(slower("softmax"),)), code=1)
    lose_the_store(stage)
    for _ in range(2):
        report(stage, 3)
        assert stage.state == "error" and "No verdict: the runner has lost its store" in stage.comment
    stage.say("/tracker rerun")
    report(stage, 3)
    upload(stage, run, started=9)
    report(stage, 0)


def test_a_machine_with_only_a_clone_measures_and_another_posts(stage, make_subject):
    origin, rented = stage.subject, make_subject()
    origin.git("switch", "-q", "main")
    origin.write("tracker.toml", 'suites = ["suite.py"]\nmax_processes = 4\nmetrics.time.threshold = 0.5')
    origin.write("suite.py", SUITE.format(seconds=0.002))
    base = origin.commit()
    origin.git("switch", "-qc", "topic")
    origin.write("tracker.toml", 'suites = ["suite.py"]\nmetrics.time.blocks = false')
    origin.write("suite.py", SUITE.format(seconds=0.016))
    stage.head = origin.commit()
    stage.github.push(7, stage.head, base)

    rented.git("clone", "-q", origin.root, ".")
    rented.env |= WITHOUT_RAY
    assert "needs a number and a file" in rented.tracker("pr", 7, "--base", "main", code=2).stderr
    assert "already in topic" in rented.tracker("pr", 7, "--base", "topic", "--save", "r", code=2).stderr
    rented.tracker("pr", 7, "--base", "main", "--save", "result.json", "--no-skip", code=1)
    assert stage.github.calls == []
    stage.pr("--load", rented.root / "result.json", code=1)
    assert "Cannot merge: 1 regression" in stage.comment and "changes the rules" in stage.comment
