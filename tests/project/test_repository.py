"""The trunk as real clones show it: merged the wrong way round, shallow, rewritten, or another user's."""

import os
import shutil

import pytest

from tests.conftest import Subject
from tests.history.timeline import noisy
from tracker.git import Repository
from tracker.model.facts import Commit
from tracker.model.records import TrunkTip
from tracker.store import Store


def add_results(subject, commits, values):
    rows = (f"{commit},gemm,{value},ms" for commit, value in zip(commits, values, strict=True))
    subject.write(f"../{commits[-1]}.csv", "\n".join(["commit,case,value,unit", *rows]))
    subject.tracker("import", f"../{commits[-1]}.csv", "--target", "h100")


def open_incidents(subject):
    found = subject.json("regressions")["incidents"]
    return [(own["id"], own["first_bad"]) for own in found if own["state"] == "open"]


def beside(subject, name):
    """Another machine's folder, with the same store."""
    other = Subject(subject.root.with_name(name), subject.root.with_name(f"{name} cache"))
    other.env["TRACKER_STORE"] = subject.env["TRACKER_STORE"]
    return other


def clone(subject, *options):
    other = beside(subject, "clone")
    other.git("clone", "-q", *options, subject.root.as_uri(), ".")
    return other


@pytest.fixture(scope="module")
def _slowed(make_subject):
    subject = make_subject()
    commits = [subject.commit(f"Change {number}") for number in range(10)]
    add_results(subject, commits, noisy((6, 1), (4, 1.5)))
    return subject.root / ".tracker", commits, open_incidents(subject)


@pytest.fixture
def slowed(_slowed, subject):
    """Ten commits on main, with a slowdown at the seventh."""
    store, commits, incidents = _slowed
    shutil.copytree(store.with_name(".git"), subject.root / ".git")
    subject.env["TRACKER_STORE"] = str(shutil.copytree(store, subject.root.with_name("store")))
    assert [commit for _, commit in incidents] == [commits[6]]
    return subject, commits, incidents


def merge_main_into_a_branch_and_push_that(subject, fork):
    subject.git("checkout", "-qb", "topic", fork)
    subject.commit("Topic")
    subject.git("merge", "-q", "--no-ff", "-m", "Merge main", "main")
    subject.git("checkout", "-qB", "main")
    return subject.git("rev-parse", "HEAD")


def test_an_incident_stays_when_a_merge_makes_it_second_parent_history(slowed):
    subject, commits, incidents = slowed
    subject.commit("Never measured")
    merge = merge_main_into_a_branch_and_push_that(subject, commits[2])
    assert open_incidents(subject) == incidents
    add_results(subject, [merge], [1.5])
    shallow = clone(subject, "--depth=4")
    assert open_incidents(subject) == open_incidents(shallow) == incidents
    assert open_incidents(beside(subject, "no checkout")) == incidents


def test_an_ordinary_merge_keeps_its_side_branch_off_the_trunk(slowed):
    subject, commits, incidents = slowed
    subject.git("checkout", "-qb", "topic", commits[2])
    topic = [subject.commit(f"Topic {number}") for number in range(3)]
    add_results(subject, topic, [9, 9, 9])
    subject.git("checkout", "-q", "main")
    subject.git("merge", "-q", "--no-ff", "-m", "Merge topic", "topic")
    add_results(subject, [subject.git("rev-parse", "HEAD")], [1.5])
    assert open_incidents(subject) == open_incidents(beside(subject, "no checkout")) == incidents


def test_a_rewritten_trunk_is_announced_until_it_is_measured_again(slowed):
    subject, commits, _ = slowed
    subject.git("reset", "-q", "--hard", commits[4])
    squashed = subject.commit("Squashed")
    assert f"lost 5 measured commits, up to {commits[9][:10]}" in subject.tracker("regressions").stderr
    add_results(subject, [squashed], [1.5])
    done = subject.tracker("regressions")
    assert (done.stderr, "Squashed" in done.stdout) == ("", True)


@pytest.mark.parametrize("how", ["--depth=1", "--depth=3", "--single-branch"])
def test_a_clone_of_a_topic_branch_reads_the_stored_trunk_and_leaves_it_alone(slowed, how):
    subject, _, incidents = slowed
    subject.git("checkout", "-qb", "topic")  # so the clone takes it for origin's default branch, too
    topic = subject.commit("Topic")
    partial = clone(subject, how)
    add_results(partial, [topic], [1])
    assert "1 open incident on main" in partial.tracker("regressions").stdout
    assert open_incidents(beside(subject, "no checkout")) == incidents


def test_a_topic_that_a_shallow_clone_once_stored_as_the_trunk_is_passed_over(slowed):
    subject, _, incidents = slowed
    store = Store(subject.env["TRACKER_STORE"])
    store.add_commits([Commit(id="f" * 40, branch="topic")])
    store.add_record(TrunkTip("f" * 40, "topic"))
    assert open_incidents(beside(subject, "no checkout")) == incidents


def test_a_shallow_clone_that_does_not_reach_the_stored_trunk_keeps_it(slowed):
    subject, commits, incidents = slowed
    subject.git("branch", "old", commits[0])
    for number in range(2):
        subject.commit(f"Not measured {number}")
    assert open_incidents(clone(subject, "--depth=1", "--no-single-branch")) == incidents


def test_a_checkout_that_git_refuses_gives_its_remedy_and_stores_nothing(subject):
    subject.write("results.csv", "case,value,unit\ngemm,1,ms")
    subject.commit()
    subject.env |= {"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1", "GIT_CONFIG_NOSYSTEM": "1"}
    for words in (["import", "results.csv", "--commit", "HEAD"], ["run"]):
        complaint = subject.tracker(*words, code=2).stderr
        assert "dubious ownership" in complaint and "--add safe.directory" in complaint
    assert not (subject.root / ".tracker").exists()


def test_a_worktree_without_its_repository_is_not_a_plain_folder(subject):
    subject.write(".git", "gitdir: /not/mounted/.git/worktrees/one")
    assert "/not/mounted" in subject.tracker("show", code=2).stderr


def test_a_checkout_without_git_says_so(slowed):
    subject, _, incidents = slowed
    subject.env["PATH"] = ""
    done = subject.tracker("regressions")
    assert "git is not installed" in done.stderr and incidents[0][0] in done.stdout


def test_reading_the_changes_never_takes_the_index_from_the_users_own_git(subject):
    for name in ("touched", "edited", "deleted"):
        subject.write(name, "text")
    subject.commit()
    repository, index = Repository(subject.root), subject.root / ".git/index"
    before = index.read_bytes()
    os.utime(subject.root / "touched", (1, 1))
    assert (repository.changed_files(), repository.snapshot()) == ([], "")
    subject.write("edited", "other")
    (subject.root / "deleted").unlink()
    assert repository.changed_files() == ["deleted", "edited"] and repository.snapshot()
    assert index.read_bytes() == before
