"""The bot as GitHub Actions starts it, and how it counts a repository's other jobs."""

import json
import shutil
from pathlib import Path

import pytest

from tests.conftest import WITHOUT_RAY
from tests.github import actions
from tests.github.stand_in import REPOSITORY, TOKEN
from tracker.github.settings import Settings
from tracker.importers.github_jobs import store_trunk_jobs
from tracker.model.records import PullRequestMerged

WORKFLOWS = Path(__file__).parents[2] / "infra" / "workflows"
QUEUE_BRANCH, QUEUE_COMMIT = f"gh-readonly-queue/main/pr-7-{'b' * 40}", "c" * 40
FLAKE = "RuntimeError: timed out after 300 seconds"
LENIENT_JOBS = """
name: CI
on: pull_request
jobs:
  test:
    continue-on-error: ${{ matrix.experimental }}
  nightly:
    name: torch [nightly] on ${{ matrix.gpu }}
    continue-on-error: true
  lint: {}
"""


def install(stage, ci="name: CI\non: [push, pull_request]"):
    shutil.copytree(WORKFLOWS, stage.subject.root / ".github" / "workflows")
    stage.subject.write(".github/workflows/ci.yml", ci)
    stage.trunk()


def happen(stage, event, payload, code=0):
    """Runs the job `report` if GitHub would, and says whether it did."""
    stage.subject.git("switch", "-q", "main")
    workflow = actions.load(stage.subject.root / ".github/workflows/kernel-tracker.yml")
    if started := actions.starts(workflow, "report", event, payload):
        stage.tracker("pr", "--refresh", env=stage.event(event, actions.with_repository(payload)), code=code)
    return started


def ended(run, source=REPOSITORY, **fields):
    origin = {"head_branch": "topic-7", "head_repository": {"full_name": source}}
    return {"action": "completed", "workflow_run": run | origin | fields}


def classes(stage, code):
    found = json.loads(stage.pr("--stored", "--json", code=code).stdout)
    return {failure["case"]: failure["class"] for failure in found["failures"]}


def test_a_merge_queue_gets_the_verdict_of_its_pull_request(stage):
    install(stage)
    group = {"merge_group": {"head_sha": QUEUE_COMMIT, "head_ref": f"refs/heads/{QUEUE_BRANCH}"}}
    stage.push({"softmax": 150})
    happen(stage, "merge_group", group, code=3)
    stage.pr(code=1)
    stage.say("/tracker accept it fixes an overflow")
    stage.pr("--refresh")
    happen(stage, "merge_group", group)
    refused = stage.pr("--save", "result.json", env=stage.event("merge_group", group), code=2)
    assert "Nothing is measured in a merge queue" in refused.stderr
    never_judged, accepted = stage.github.statuses[QUEUE_COMMIT]
    assert (never_judged["state"], accepted["state"]) == ("failure", "success")
    assert accepted["context"] == "kernel-tracker"
    assert accepted["description"] == f"#7 at {stage.head[:10]}: Can merge: 1 finding waived"


def test_a_fork_cannot_pose_as_the_queue(stage):
    install(stage)
    stage.push()
    stage.pr()
    run = stage.github.run(QUEUE_COMMIT, {"test": "success"}, event="push")
    assert happen(stage, "workflow_run", ended(run, "fork/k", head_branch=QUEUE_BRANCH, event="pull_request"))
    assert not stage.github.statuses[QUEUE_COMMIT]


def test_the_status_waits_only_for_runs_whose_end_wakes_it(stage):
    install(stage)
    github, head = stage.github, stage.push()
    others = [
        github.run(head, {"analyze": None}, workflow="codeql", event="dynamic"),
        github.run(head, {"build": None}, workflow="docs"),
        github.run(head, {"test": None}, event="workflow_dispatch"),
    ]
    run = github.run(head, {"test": None}, name="A title from run-name")
    stage.pr(code=3)
    assert stage.state == "pending"
    github.finish(run, {"test": "success"})
    assert happen(stage, "workflow_run", ended(run, name="CI"))
    assert not any(happen(stage, "workflow_run", ended(other)) for other in others)
    assert stage.state == "success" and "does not listen to them: ci, codeql, docs" in stage.comment
    github.finish(others[1], {"build": "KeyError: 1"})
    stage.pr("--refresh", code=1)


def test_a_pull_request_cannot_take_a_workflow_off_the_list(stage):
    install(stage)
    report = stage.subject.root / ".github/workflows/kernel-tracker.yml"
    report.write_text(report.read_text().replace(", CI]", "]"))
    stage.github.run(stage.push(), {"test": None})
    stage.pr(code=3)


def test_githubs_own_runs_are_never_waited_for(stage):
    stage.trunk()
    stage.github.run(stage.push(), {"analyze": None}, workflow="codeql", event="dynamic")
    stage.pr()


def test_a_job_with_continue_on_error_does_not_block(stage):
    jobs = dict.fromkeys(["test", "nightly torch", "slow", "deploy"], "success")
    stage.github.run(stage.trunk(), jobs, event="push", branch="main")
    jobs |= {"test": None, "nightly torch": "KeyError: 1", "slow": "cancelled", "deploy": "skipped"}
    run = stage.github.run(stage.push(), jobs, lenient=["nightly torch", "slow"])
    stage.pr(code=1)  # until its run ends, nothing tells it from any other failure
    stage.github.finish(run, {"test": "success"})
    assert classes(stage, 0) == {"ci / nightly torch": "known"}
    assert "continue-on-error" in stage.comment


def test_a_job_with_continue_on_error_may_fail_on_every_attempt(stage):
    stage.trunk()
    run = stage.github.run(stage.push(), {"test": FLAKE, "nightly": "KeyError: 1"}, lenient=["nightly"])
    run["run_attempt"] = 2
    stage.github.finish(run, {"test": "success", "nightly": "KeyError: 1"})
    assert classes(stage, 0) == {"ci / test": "flaky", "ci / nightly": "known"}


def test_the_default_branchs_file_shows_continue_on_error_before_the_run_ends(stage):
    install(stage, ci=LENIENT_JOBS)
    nightly, failed = "torch [nightly] on h100", "KeyError: 1"
    jobs = {"test (3.12)": None, "test (3.15)": failed, nightly: failed, "lint": failed}
    run = stage.github.run(stage.push(), jobs, lenient=[nightly])
    expected = {"test (3.12)": "pending", "test (3.15)": "pending", nightly: "known", "lint": "unclassified"}
    assert classes(stage, 1) == {f"ci / {name}": kind for name, kind in expected.items()}
    stage.github.finish(run, {"test (3.12)": "success"})
    assert classes(stage, 1)["ci / test (3.15)"] == "unclassified"


def test_a_pull_request_cannot_let_its_own_job_fail(stage):
    install(stage, ci=LENIENT_JOBS)
    stage.github.run(stage.base, {"lint": "success"}, event="push", branch="main")
    stage.subject.write(".github/workflows/ci.yml", LENIENT_JOBS.replace("{}", "{continue-on-error: true}"))
    stage.github.run(stage.push(), {"lint": "KeyError: 1"}, lenient=["lint"])
    assert classes(stage, 1) == {"ci / lint": "new"}


def test_the_bases_run_shows_continue_on_error_where_another_job_failed(stage):
    options = {"lenient": ["nightly torch"]}
    base = {"test": "success", "nightly torch": "exit code 2"}
    stage.github.run(stage.trunk(), base, event="push", branch="main", **options)
    stage.github.run(stage.push(), base | {"test": "KeyError: 1"}, **options)
    assert classes(stage, 1) == {"ci / test": "new", "ci / nightly torch": "known"}


@pytest.mark.parametrize(("event", "branch"), [("push", "main"), ("merge_group", QUEUE_BRANCH)])
@pytest.mark.parametrize("reader", ["pr", "schedule"])
def test_our_own_reports_crowd_out_neither_a_flake_nor_the_base(stage, reader, event, branch):
    github = stage.github
    for at in range(6):
        jobs = {"test": FLAKE if at in (1, 3) else "success", "lint": "KeyError: 1" if at == 5 else "success"}
        github.run(stage.trunk(), jobs, event=event, branch=branch)
    report = github.run(stage.base, {}, workflow="kernel-tracker-report", event="workflow_run", branch="main")
    github.runs[:0] = [report] * 1000
    if reader == "schedule":
        assert store_trunk_jobs(stage.project, Settings(github.api_url, REPOSITORY, TOKEN).connect()) == 6
    else:
        github.run(stage.push(), {"test": FLAKE, "lint": "KeyError: 1"})
        assert classes(stage, 0) == {"ci / test": "flaky", "ci / lint": "broken_trunk"}
    assert len(github.calls) < 35


def test_a_workflow_that_a_ruleset_requires_from_another_repository_has_a_base_too(stage):
    run = stage.github.run(stage.trunk(), {"scan": "KeyError: 1"}, event="push", branch="main")
    stage.github.workflows_elsewhere.add(run["workflow_id"])
    stage.github.run(stage.push(), {"scan": "KeyError: 1"})
    assert classes(stage, 0) == {"ci / scan": "broken_trunk"}


def test_dependabot_is_measured_without_the_stores_key(stage, tmp_path):
    suite = (
        "from tracker import Workload, benchmark\n@benchmark\ndef k(device):\n return Workload(run=lambda: 1)"
    )
    stage.subject.write("suite.py", suite)
    stage.subject.write("tracker.toml", 'suites = ["suite.py"]\nmetrics.time.blocks = false')
    stage.trunk()
    stage.push()
    # It gets the repository's variables, and each secret as an empty text.
    env = {
        "GITHUB_ACTOR": "dependabot[bot]",
        "TRACKER_STORE": "s3://results/kernels",
        "AWS_ACCESS_KEY_ID": "",
    }
    env |= WITHOUT_RAY
    env["AWS_ENDPOINT_URL"] = stage.github.blob_url  # it must not be asked, but if it is, it is on loopback
    env["AWS_EC2_METADATA_DISABLED"] = "true"
    stage.pr("--target", "cpu", "--save", tmp_path / "result.json", env=env)
    stage.pr("--load", tmp_path / "result.json")
    assert stage.state == "success" and "1 of 1 compared" in stage.comment


def accept_and_merge(stage):
    stage.push({"softmax": 150})
    stage.pr(code=1)
    stage.say("/tracker accept it fixes an overflow")
    stage.pr("--refresh")
    squash = stage.trunk("A subject rewritten at the merge")
    stage.github.merge(7, squash)
    return squash


def test_a_merge_is_learnt_from_the_push_to_the_trunk(stage):
    install(stage)
    squash = accept_and_merge(stage)
    for _ in range(2):
        stage.github.calls.clear()
        stage.tracker("pr", "--refresh", env=stage.event("push", {"ref": "refs/heads/main"}))
    assert [record.commits for record in stage.project.store.records(PullRequestMerged)] == [[squash]]
    assert stage.github.calls == []


def test_the_schedule_learns_of_a_merge_that_no_workflow_reported(stage):
    install(stage)
    squash = accept_and_merge(stage)
    assert not happen(stage, "pull_request_target", {"pull_request": {"number": 7, "merged": True}})
    stage.tracker("schedule", "--target", "cpu", "--budget", "0.001s", env=WITHOUT_RAY, code=None)
    assert [record.commits for record in stage.project.store.records(PullRequestMerged)] == [[squash]]
