"""The workflow that `init --github` writes, played from its own text on one runner, with real measuring."""

import re
import shutil
import subprocess
import tomllib

import pytest

from tests.conftest import REPOSITORY as SOURCE
from tests.conftest import WITHOUT_RAY
from tests.github.dispatcher import Dispatcher
from tests.github.stand_in import BOT, REPOSITORY
from tracker.model.records import PullRequestCompared
from tracker.store import Store

CONFIG = """\
suites = ["suite.py"]
processes = 2
max_processes = 4
metrics.time.threshold = 0.5
metrics.wall_time.blocks = false
"""
SUITE = """
    import torch, library
    from tracker import Workload, benchmark

    @benchmark(grid={{"n": [8]}})
    def {name}(device, n):
        x = torch.randn(n)
        return Workload(lambda: library.scale(x))
"""
# It also notes that it ran.
LIBRARY = """
    import os, time

    with open({witness!r}, "a") as file:
        print({mark}, file=file)

    def scale(x):
        time.sleep({seconds})
        return x * {factor}
"""
CI = """
    name: CI
    on: pull_request
    jobs:
      test:
        runs-on: ubuntu-latest
        steps:
          - run: if [ -e "$FLAKE" ]; then rm "$FLAKE"; echo "RuntimeError = timed out"; exit 1; fi
"""
SLOW = 0.016


class Team:
    def __init__(self, origin, github, folder, tool_cache):
        self.origin, self.github, self.witness, self.flake = origin, github, folder / "seen", folder / "flake"
        origin.env |= WITHOUT_RAY | {"FLAKE": str(self.flake)}
        origin.env |= {"PIP_NO_INDEX": "1", "PIP_NO_BUILD_ISOLATION": "0"}  # all that it needs is here
        self.actions = Dispatcher(origin, github, folder, tool_cache)
        self.store = self.actions.runner.home / ".local/share/kernel-tracker" / REPOSITORY
        self.write_library()
        origin.commit("Add the library")

    def write_library(self, seconds=0.002, factor=2, mark="1"):
        text = LIBRARY.format(witness=str(self.witness), seconds=seconds, factor=factor, mark=mark)
        self.origin.write("library.py", text)

    def propose(self, source=REPOSITORY, actor="contributor"):
        """Makes the edits the head of pull request 7, and queues its runs."""
        base = self.origin.git("rev-parse", "main")
        self.origin.git("switch", "-q", "--detach")
        self.head = self.origin.commit(f"Push {self.github.tick()[0]}")
        self.origin.git("update-ref", "refs/pull/7/head", self.head)
        self.origin.git("switch", "-q", "main")
        self.github.push(7, self.head, base, source=source)
        self.actions.send("pull_request", {"pull_request": self.github.pulls[7]}, self.head, "topic-7", actor)

    def push(self, **options):
        self.propose(**options)
        return self.actions.play()

    def say(self, body):
        comment = self.github.say(7, "maintainer", body)
        issue = {"number": 7, "pull_request": {"url": "…"}}
        self.actions.send("issue_comment", {"action": "created", "issue": issue, "comment": comment})
        return self.actions.play()

    def on_the_half_hour(self):
        self.actions.send("schedule", {})
        return self.actions.play()

    def queue(self):
        """The status that the merge queue's commit gets."""
        commit = self.origin.git("commit-tree", "-p", "main", "-m", "Queue", f"{self.head}^{{tree}}")
        ref = f"gh-readonly-queue/main/pr-7-{self.head}"
        self.actions.send("merge_group", {"merge_group": {"head_sha": commit, "head_ref": ref}}, commit, ref)
        assert list(self.actions.play()) == ["report"]
        return self.github.statuses[commit][-1]["state"]

    @property
    def comments(self):
        return [comment["body"] for comment in self.github.comments if comment["user"]["login"] == BOT]

    @property
    def report(self):
        [report] = [body for body in self.comments if body.startswith("###")]
        return report

    @property
    def first_lines(self):
        return self.report.partition("\n####")[0]

    @property
    def states(self):
        return [status["state"] for status in self.github.statuses[self.head]]


@pytest.fixture(scope="module")
def set_up(make_subject, tmp_path_factory):
    """A repository in which a copy of Kernel Tracker has run `init --github`, and that copy's folder."""
    copy, subject = tmp_path_factory.mktemp("copy") / "kernel's tracker", make_subject()
    for folder in ("tracker", "jobs", "dashboards", "infra/workflows"):
        shutil.copytree(SOURCE / folder, copy / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(SOURCE / file, copy)
    subject.write("tracker.toml", CONFIG)
    subject.write("suite.py", SUITE.format(name="scale"))
    subject.write(".github/workflows/ci.yml", CI)
    subject.commit("Begin")
    assert f"installs {copy}" in subject.tracker("init", "--github", env={"PYTHONPATH": str(copy)}).stdout
    subject.commit("Add the workflow")
    return subject.root, copy


@pytest.fixture
def team(set_up, subject, github, tmp_path):
    repository, copy = set_up
    shutil.copytree(repository, subject.root, dirs_exist_ok=True)
    return Team(subject, github, tmp_path, copy.with_name("tools"))


def test_a_clean_pull_request_passes_and_so_does_its_place_in_the_queue(team):
    team.write_library(mark="[value for value in os.environ.values() if 'ghs_' in value]")
    # What one job leaves in the workspace must not run in the next, which has a write token.
    for module in ("venv", "pip", "tracker"):
        team.origin.write(f"{module}.py", "raise SystemExit('the pull request ran')")
    jobs = team.push()
    assert {name: job.conclusion for name, job in jobs.items()} == dict.fromkeys(
        ["ci/test", "measure", "report"], "success"
    )
    assert team.states == ["success"] and "Can merge" in team.report and "Next" not in team.report
    assert jobs["measure"].runner is jobs["report"].runner and (team.store / "attempts").is_dir()
    assert set(jobs["measure"].permissions.values()) == {"read"}
    assert set(team.witness.read_text().splitlines()) == {
        "1",
        "[]",
    }  # the base, and the tokens that the head saw
    assert team.queue() == "success"

    [installed] = team.actions.runner.added_paths
    env = team.origin.env | {"PYTHONPATH": ""}
    listed = subprocess.run(
        [f"{installed}/tracker", "list"], cwd=team.origin.root, env=env, capture_output=True
    )
    assert b"scale[n=8]" in listed.stdout, listed.stderr


def test_a_slow_pull_request_is_blocked_until_it_is_accepted(team):
    team.write_library(seconds=SLOW)
    team.push()
    assert team.states[-1] == "failure" and "Cannot merge: 1 regression" in team.first_lines
    assert re.search(r"- `scale\[n=8\]` on cpu \*\*is worse\*\*: time \+\d+", team.first_lines)
    assert team.report.count("**Next:**") == 1 and "`/tracker accept <reason>`" in team.first_lines
    assert team.queue() == "failure"
    assert team.say("Looks fine to me") == {}
    assert list(team.say("/tracker accept it fixes an overflow")) == ["report"]
    assert team.states[-1] == "success" and "Accepted by maintainer" in team.report
    assert team.queue() == "success"


def test_a_wrong_pull_request_is_blocked(team):
    team.write_library(factor=3)
    team.push()
    assert team.states[-1] == "failure" and "Cannot merge: 1 changed result" in team.first_lines
    assert "- `scale[n=8]` on cpu **computes something else**: " in team.first_lines


def test_a_rerun_is_posted_though_no_event_follows_it(team):
    team.write_library(factor="2 * 1")
    team.flake.touch()
    team.push()
    assert team.states[-1] == "failure" and "`ci / test` on ci **fails**" in team.first_lines
    team.witness.unlink()
    jobs = team.say("/tracker rerun")
    assert {"measure", "ci/test"} < jobs.keys() and team.witness.exists()
    assert len(Store(str(team.store)).records(PullRequestCompared)) == 2
    assert team.states[-1] == "failure" and "1 of 1 compared" in team.report
    team.on_the_half_hour()
    assert team.states[-1] == "success"


def test_the_trunks_footprints_spare_a_pull_request_the_cases_that_it_cannot_touch(team):
    team.actions.send("push", {"ref": "refs/heads/main"})
    team.actions.play()
    team.witness.unlink()
    team.origin.write("README.md", "Better words")
    team.push()
    assert "Can merge: nothing was compared, 1 untouched case not run" in team.first_lines
    assert "0 of 1 case can be touched" in team.first_lines and "unchanged" not in team.report
    team.say("/tracker rerun")
    assert not team.witness.exists()
    team.say("/tracker rerun all")
    assert "1 of 1 compared" in team.first_lines and team.states[-1] == "success"


def test_a_renamed_case_is_compared_with_its_old_self(team):
    def rename(config, **library):
        team.origin.write("suite.py", SUITE.format(name="stretch"))
        team.origin.write("tracker.toml", config)
        team.write_library(**library)
        team.push()

    rename(CONFIG, seconds=SLOW)
    assert "Cannot merge: 1 regression" in team.report and r"It was named scale\[n=8\]" in team.report
    [alias] = re.findall(r"```toml\n(.*?)```", team.first_lines, re.DOTALL)
    assert tomllib.loads(alias) == {"aliases": {"scale": "stretch"}}
    rename(CONFIG + alias, seconds=SLOW)
    assert team.states[-1] == "failure" and "```toml" not in team.report and "Lost" not in team.report
    rename(CONFIG + alias)
    assert team.states[-1] == "success" and "1 of 1 compared" in team.report


def test_a_fork_is_not_run_and_is_told_why(team):
    team.write_library(seconds=SLOW)
    jobs = team.push(source="stranger/kernels")
    assert "measure" not in jobs and not team.witness.exists()
    assert jobs["fork"].conclusion == "failure" and "::error::Code from a fork is not run" in jobs["fork"].log
    assert team.states == ["error"] and "No verdict: code from a fork is not run here" in team.report
    assert "--forks" in team.first_lines and team.queue() == "failure"


def test_with_forks_an_approved_run_is_measured_apart_and_posted(team):
    assert team.origin.tracker("init", "--github", "--forks").stdout.count("Wrote") == 1
    team.origin.commit("Measure forks")
    workflow = team.origin.root / ".github/workflows/kernel-tracker.yml"
    [copy] = re.findall(r"TRACKER_PACKAGE \|\| '(.*)' }}", workflow.read_text())
    team.actions.variables["TRACKER_PACKAGE"] = copy.replace("''", "'")
    team.write_library(seconds=SLOW)
    jobs = team.push(source="stranger/kernels")
    assert jobs["fork"].conclusion == "success" and team.states == ["pending"] and not team.witness.exists()
    team.actions.approve()
    jobs = team.actions.play()
    assert jobs["kernel-tracker-forks/measure"].runner is not team.actions.runner
    assert team.states[-1] == "failure" and "Cannot merge: 1 regression" in team.report
    assert not Store(str(team.store)).attempts(cases=["scale[n=8]"])


def test_a_culprit_on_the_trunk_is_told_once_and_a_lost_store_is_never_green(team):
    for number in range(4):
        team.origin.commit(f"Harmless {number}")
    assert team.on_the_half_hour()["trunk"].conclusion == "success"
    team.write_library(seconds=SLOW)
    culprit = team.origin.commit("Be careful (#7)")
    team.github.push(7, "a" * 40, culprit)
    team.github.merge(7, culprit)
    team.actions.send("push", {"ref": "refs/heads/main"})
    assert list(team.actions.play()) == ["trunk"]
    [told] = team.comments
    assert told.startswith(f"@contributor: This pull request's `{culprit[:10]}` is confirmed")
    assert "- `scale[n=8]`: time +" in told
    team.on_the_half_hour()
    assert team.comments == [told]

    shutil.rmtree(team.store)
    trunk = team.on_the_half_hour()["trunk"]
    assert trunk.conclusion == "failure" and "has lost the earlier rounds" in " ".join(trunk.log.split())
    assert team.comments == [told]


def test_the_trunk_gives_the_runner_to_a_pull_request(team):
    team.actions.send("push", {"ref": "refs/heads/main"})
    team.write_library(factor="2 * 1")
    team.propose()
    jobs = team.actions.play()
    assert jobs["trunk"].conclusion == "success" and "'measure' waits for this runner" in jobs["trunk"].log
    assert "measured 1 commit" not in jobs["trunk"].log and team.states[-1] == "success"
