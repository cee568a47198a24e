import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.github import actions

FOLDER = Path(__file__).parents[2] / "infra" / "workflows"
MAIN, FORKS = (actions.load(FOLDER / name) for name in ("kernel-tracker.yml", "kernel-tracker-forks.yml"))
MEASURING_JOBS = MAIN["jobs"]["measure"], FORKS["jobs"]["measure"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on the path")
def test_actionlint(tmp_path):
    config = tmp_path / "actionlint.yaml"
    config.write_text("self-hosted-runner:\n  labels: [gpu, gpu-for-forks]\n")
    done = subprocess.run(["actionlint", "-config-file", config, *FOLDER.glob("*.yml")], capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


def test_a_job_that_can_write_checks_out_the_default_branch_alone():
    assert MAIN["permissions"] == FORKS["permissions"] == {}
    for job in (*MAIN["jobs"].values(), *FORKS["jobs"].values()):
        [checkout] = [step for step in job["steps"] if "checkout" in step.get("uses", "")]
        if job in MEASURING_JOBS:
            assert set(job["permissions"].values()) == {"read"}
        else:
            assert checkout["with"]["ref"] == "${{ github.event.repository.default_branch }}"


def test_a_forks_code_meets_no_secret_or_history_and_is_installed_for_like_the_rest():
    fork = FORKS["jobs"]["measure"]
    assert fork["environment"] and fork["runs-on"] != MAIN["jobs"]["measure"]["runs-on"]
    assert "secrets." not in json.dumps(FORKS) and "vars.TRACKER_STORE" not in json.dumps(FORKS)
    assert fork["steps"][0] == MAIN["jobs"]["measure"]["steps"][0]


@pytest.mark.parametrize(("store", "reports"), [("", True), ("s3://results/kernels", False)])
def test_a_variable_moves_the_store_and_dependabot_then_leaves_the_report_to_a_later_run(store, reports):
    event = {"pull_request": {"head": {"repo": {"full_name": "a/b"}}}}
    github = {"event": event, "repository": "a/b", "actor": "dependabot[bot]"}
    context = {"github": github, "vars": {"TRACKER_STORE": store}}
    assert actions.filled(MAIN["env"]["TRACKER_STORE"], context) == (
        store or "~/.local/share/kernel-tracker/a/b"
    )
    assert actions.holds(MAIN["jobs"]["report"], context) == reports


def test_no_action_runs_on_the_retired_node_20():
    oldest = {"checkout": 5, "upload-artifact": 6}
    used = [
        found
        for path in FOLDER.glob("*.yml")
        for found in re.findall(r"actions/(.+)@v(\d+)", path.read_text())
    ]
    assert used and all(int(version) >= oldest[action] for action, version in used)


def test_no_script_has_an_events_text_pasted_into_it():
    steps = [step for flow in (MAIN, FORKS) for job in flow["jobs"].values() for step in job["steps"]]
    assert not any("${{" in step.get("run", "") for step in steps)


def test_the_artifact_holds_what_save_writes_and_a_lost_page_changes_no_verdict(stage, tmp_path):
    stage.trunk()
    stage.push({"softmax": 150})
    (temp := tmp_path / "runner").mkdir()
    stage.pr("--stored", "--save", temp / "result.json", code=1)
    for job in MEASURING_JOBS:
        uploaded = job["steps"][-1]["with"]["path"].replace("${{ runner.temp }}", str(temp))
        assert set(map(Path, uploaded.splitlines())) == set(temp.iterdir())
    page = (temp / "result.json.html").read_text()
    assert "softmax" in page and "1 regression" in page
    (temp / "other.json.html").mkdir()
    assert "Cannot write the page" in stage.pr("--stored", "--save", temp / "other.json", code=1).stderr


def test_the_report_step_succeeds_on_a_verdict_and_fails_on_an_error(stage):
    stage.trunk()
    stage.push({"softmax": 150})
    stage.pr(code=1)
    stage.github.statuses.clear()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = stage.subject.env | stage.event("pull_request", {"pull_request": {"number": 7}}) | {"PATH": path}
    script = ["bash", "-e", "-c", MAIN["jobs"]["report"]["steps"][-1]["run"]]
    assert subprocess.run(script, cwd=stage.subject.root, env=env).returncode == 0
    assert stage.state == "failure"
    assert subprocess.run(script, cwd=stage.subject.root, env=env | {"GITHUB_TOKEN": ""}).returncode == 1
