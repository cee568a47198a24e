import re
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.github import actions
from tracker import __version__
from tracker.github.workflow_files import ContinueOnError, WorkflowFile, as_pattern, parse_workflow
from tracker.project.github_workflows import write_workflows
from tracker.project.package_source import PackageSource, source_of_install
from tracker.project.project import Project

OURS = ["kernel-tracker-forks.yml", "kernel-tracker.yml"]
THEIRS = {
    "a.yml": "name: 'C++ [gcc]: \"fast\"'\non:\n  pull_request:\n    paths: [src]",
    "b.yaml": "on: push",
    "broken.yml": "name: [",
    "release.yml": "name: Release\non: [release]",
}


def listening_to(*patterns):
    return WorkflowFile("report.yml", "Report", frozenset(), patterns, runs_bot=True)


def test_init_writes_workflows_that_listen_to_the_repositorys_own(subject, tmp_path):
    for name, text in THEIRS.items():
        subject.write(f".github/workflows/{name}", text)
    subject.commit()
    subject.git("branch", "-m", "2.0+cuda")
    assert "broken.yml" in subject.tracker("init", "--github", "--forks").stderr
    folder = subject.root / ".github" / "workflows"
    report = actions.load(folder / "kernel-tracker.yml")
    for name in ("Kernel Tracker for forks", 'C++ [gcc]: "fast"', ".github/workflows/b.yaml", "Release"):
        run = {"action": "completed", "workflow_run": {"name": name, "event": "pull_request"}}
        assert actions.starts(report, "report", "workflow_run", run) == (name != "Release")
    assert report["on"]["push"]["branches"] == ["2.0\\+cuda"]
    assert (subject.root / "tracker.toml").exists()
    if shutil.which("actionlint"):
        lint = ["actionlint", "-ignore", "label .* is unknown", *(folder / name for name in OURS)]
        done = subprocess.run(lint, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_init_adds_workflows_to_a_project_and_replaces_nothing(subject):
    config = subject.write("tracker.toml", 'github.status = "perf"')
    own = subject.write(".github/workflows/kernel-tracker.yaml", "# mine")
    subject.commit()
    said = subject.tracker("init", "--github", "--forks").stdout
    assert (said.count("Wrote"), said.count("Kept"), "require the status `perf`" in said) == (1, 1, True)
    assert (config.read_text(), own.read_text()) == ('github.status = "perf"', "# mine")
    again = subject.tracker("init", "--github", "--forks").stdout
    assert (again.count("Kept"), again.count("differs")) == (2, 1)


def test_in_a_monorepo_the_workflows_go_to_the_root_and_run_in_the_projects_folder(subject):
    inner = subject.write("libs/kernels/tracker.toml", "").parent
    subject.commit()
    write_workflows(Project.open(folder=inner), PackageSource("kernel-tracker"), forks=True)
    for name in OURS:
        workflow = actions.load(subject.root / ".github" / "workflows" / name)
        assert workflow["defaults"] == {"run": {"working-directory": "libs/kernels"}}


def test_by_default_there_is_one_file_and_three_steps_are_left(subject):
    subject.commit()
    assert "goes with --github" in subject.tracker("init", "--forks", code=2).stderr
    said = subject.tracker("init", "--github").stdout
    assert [path.name for path in subject.root.glob(".github/workflows/*")] == ["kernel-tracker.yml"]
    assert re.findall(r"^  (\d)\. ", said, re.MULTILINE) == ["1", "2", "3"]
    assert "Require approval for all external contributors" in said and "fork-gpu" not in said


@pytest.mark.parametrize(
    ("recorded", "requirement", "is_sure"),
    [
        ({}, f"=={__version__}", False),
        ({"url": "https://host/t.whl", "archive_info": {}}, " @ https://host/t.whl", True),
        (
            {"url": "https://me:s3cret@host/t.whl?key=s3cret", "archive_info": {}},
            " @ https://host/t.whl",
            False,
        ),
        ({"url": "file:///wheels/t.whl", "archive_info": {}}, " @ file:///wheels/t.whl", False),
        (
            {"url": "ssh://git@host/t", "vcs_info": {"vcs": "git", "commit_id": "abc"}, "subdirectory": "in"},
            " @ git+ssh://git@host/t@abc#subdirectory=in",
            True,
        ),
    ],
)
def test_the_workflow_installs_what_pip_recorded(recorded, requirement, is_sure):
    source = source_of_install(recorded)
    assert (source.requirement, not source.doubt) == (f"kernel-tracker{requirement}", is_sure)


def test_a_clone_is_installed_from_its_origin_once_its_commit_is_there(subject):
    subject.write("pyproject.toml", "")
    commit = subject.commit()
    subject.git("remote", "add", "origin", "https://me:s3cret@host/team/tracker.git")
    recorded = {"url": subject.root.as_uri(), "dir_info": {"editable": True}}
    assert source_of_install(recorded) == PackageSource(str(subject.root), "That is on this machine alone")
    subject.git("update-ref", "refs/remotes/origin/main", commit)
    pushed = PackageSource(f"kernel-tracker @ git+https://host/team/tracker@{commit}")
    assert source_of_install(recorded) == pushed


def test_outside_git_nothing_is_written(subject):
    assert "needs git" in subject.tracker("init", "--github", code=2).stderr
    assert not list(subject.root.iterdir())


@given(st.text("ab/ *?+![]\\-", min_size=1, max_size=8), st.text("ab/*", max_size=4))
def test_a_name_as_a_pattern_matches_itself_alone(name, other):
    listener = listening_to(as_pattern(name))
    assert listener.is_started_by(name) and listener.is_started_by(other) == (other == name)


@pytest.mark.parametrize(
    ("patterns", "started"),
    [
        (["**"], True),
        (["*"], False),
        (["CI/*"], True),
        (["CI/v[0-9]+"], True),
        (["**", "!CI/**"], False),
        (["+"], False),
    ],
)
def test_patterns(patterns, started):
    assert listening_to(*patterns).is_started_by("CI/v12") == started


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("test", ContinueOnError.ALWAYS),
        ("test (3.15, cpu)", ContinueOnError.ALWAYS),
        ("test (gpu)", ContinueOnError.PERHAPS),  # either entry may have made it
        ("tests", ContinueOnError.UNKNOWN),
        ("build / wheel", ContinueOnError.UNKNOWN),
        ("odd", ContinueOnError.NEVER),
    ],
)
def test_a_job_is_let_fail_only_if_no_other_entry_may_have_made_it(name, setting):
    jobs = "test: {continue-on-error: True}, gpu: {name: test (gpu)}, build: {uses: ./b.yml}, odd: [1]"
    assert parse_workflow("a.yml", f"on: push\njobs: {{{jobs}}}".encode()).continue_on_error(name) is setting


@pytest.mark.parametrize(
    "data", [b"", b"- a", b"name: x", b"on: " + b"[" * 5000, b"on: a\n" * 200_000], ids=range(5)
)
def test_what_is_no_workflow_is_refused(data):
    with pytest.raises(ValueError, match=r"\w"):
        parse_workflow("a.yml", data)
