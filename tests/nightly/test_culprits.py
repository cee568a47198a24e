"""Who is told of a culprit, and when a round gives its runner up."""

import re
import threading

import pytest

from tests.github.stage import Stage, stand_in
from tests.github.stand_in import REPOSITORY, TOKEN
from tracker.github.settings import Settings
from tracker.history.history import History
from tracker.model.records import ChangeConfirmed
from tracker.model.source_lines import SourceLine
from tracker.nightly.announcement import announcement
from tracker.nightly.culprits import tell_authors
from tracker.nightly.giving_way import giving_way


@pytest.fixture
def stage(subject):
    with stand_in() as github:
        yield Stage(subject, github)


def connect(stage):
    return Settings(stage.github.api_url, REPOSITORY, TOKEN).connect()


def slow_down(stage):
    for _ in range(8):
        stage.trunk()
    slow = [stage.trunk(results={"softmax": 150}) for _ in range(6)]
    return slow[0]


def test_the_webhook_names_the_author_and_links_the_commit(stage):
    stage.subject.git("remote", "add", "origin", "https://me:s3cret@git.example/acme/kernels.git")
    stage.subject.env["GIT_AUTHOR_NAME"] = "A !channel"
    culprit = slow_down(stage)
    history = History(stage.project)
    text = announcement(history.incidents(), [], history.trunk, None)
    assert f"by `A !channel`: <https://git.example/acme/kernels/commit/{culprit}|{culprit[:10]}>" in text


def test_a_token_that_may_not_comment_is_no_trouble_and_a_better_one_tells_once(stage):
    culprit = slow_down(stage)
    stage.github.push(7, "a" * 40, culprit)
    stage.github.merge(7, culprit)
    stage.github.read_only = True
    tell_authors(History(stage.project), connect(stage), leave_out=())
    stage.github.read_only = False
    tell_authors(History(stage.project), connect(stage), leave_out=["h100"])
    assert not stage.github.comments
    for _ in range(2):
        stage.github.calls.clear()
        tell_authors(History(stage.project), connect(stage), leave_out=())
    [told] = stage.github.comments
    assert re.search(r"- `softmax`: time \+(49|50)\.", told["body"])
    assert stage.github.calls == []


def test_the_author_is_shown_the_line(stage):
    culprit = slow_down(stage)
    stage.github.push(7, "a" * 40, culprit)
    stage.github.merge(7, culprit)
    line = SourceLine(kernel="softmax", path="ops.py", line=7, edited=True, hunk=("+ 7  y = x / d",))
    parent = stage.subject.git("rev-parse", f"{culprit}^")
    stage.project.store.add_record(ChangeConfirmed(culprit, parent, "softmax", "h100", "time", (line,)))
    tell_authors(History(stage.project), connect(stage), leave_out=())
    [told] = stage.github.comments
    assert "- `ops.py:7` is the only edit in softmax.\n  ```diff\n  + 7  y = x / d" in told["body"]


def test_a_round_stops_only_for_a_job_that_its_runner_could_take(stage, monkeypatch):
    def run(name, labels, event="pull_request"):
        started = stage.github.run("a" * 40, {name: None}, event=event)
        stage.github.jobs[-1]["labels"] = labels
        return started

    ours = ["self-hosted", "linux", "gpu"]
    monkeypatch.setenv("GITHUB_RUN_ID", str(run("trunk", ours, "push")["id"]))
    monkeypatch.setenv("RUNNER_NAME", "h100")
    stage.github.jobs[-1] |= {"status": "in_progress", "runner_name": "h100"}
    run("lint", ["ubuntu-latest"])
    run("measure", ["self-hosted", "gpu-for-forks"])
    run("trunk", ours, "push")
    run("report", ours, "schedule")
    stopped = threading.Event()
    with giving_way(connect(stage), stopped.set, every=0.01):
        assert not stopped.is_set()
        run("unit tests", ["self-hosted", "GPU"])
        assert stopped.wait(60)
