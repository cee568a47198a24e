import pytest

from tests.compare.shelf import Shelf


@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("tracker comp", ["compare", "compact"]),
        ("tracker compare --ht", ["--html"]),
        ("tracker compare ma", ["main"]),
        ("tracker show -k so", ["softmax"]),
        ("tracker show --target h", ["h100"]),
        ("tracker debug so", ["softmax[n=1]"]),
    ],
)
def test_bash_is_offered_commands_options_branches_and_cases(subject, line, offered):
    subject.commit()
    Shelf(subject.root).add("v1", [1.0], "softmax[n=1]")
    asked = {"_TRACKER_COMPLETE": "complete_bash", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    assert subject.tracker(env=asked, fork=True).stdout.split() == offered


def test_cases_are_offered_though_the_newest_commit_ran_few(subject):
    shelf = Shelf(subject.root)
    shelf.add_cases("v1", {"softmax": 1.0, "sort": 1.0})
    shelf.plan("v1", ["softmax", "sort"], complete=True)
    shelf.add_cases("v2", {"sort": 1.0})
    asked = {"_TRACKER_COMPLETE": "complete_bash", "COMP_WORDS": "tracker show -k so", "COMP_CWORD": "3"}
    assert subject.tracker(env=asked, fork=True).stdout.split() == ["softmax", "sort"]
