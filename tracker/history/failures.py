"""Sorts the failures of a comparison, with the trunk's history as evidence."""

import re
from collections.abc import Sequence

from tracker.analysis.failure_classes import Background, classify_case
from tracker.findings import Failure, FailureClass
from tracker.history.comparing import by_case
from tracker.history.failure_record import FailureRecord, Key
from tracker.history.project import Project
from tracker.history.results import Result
from tracker.history.trunk import Trunk, load_trunk
from tracker.model import Commit

_ORDER = {kind: place for place, kind in enumerate(FailureClass)}


def classify_failures(
    project: Project, base: Sequence[Result], head: Sequence[Result], *, pull_request: int | None = None
) -> list[Failure]:
    """The failures of both sides, and the head's cases that have no result. Those that block come first."""
    after = {(result.case, result.target): result.attempts for result in head}
    # The base's results go under the names that the head has for them.
    renamed = {key: (own.case, own.target) for key, own in by_case(head, project.config.aliases).items()}
    before = {
        renamed.get(key, (own.case, own.target)): own.attempts
        for key, own in by_case(base, project.config.aliases).items()
    }
    failing = {(result.case, result.target) for result in head if result.failures}
    backgrounds: dict[Key, Background] = {}
    if failing:
        trunk = load_trunk(project)
        own = _own_commits(trunk, pull_request)
        if base and base[0].commit in own:
            before = {key: [a for a in found if not a.outcome.is_failure] for key, found in before.items()}
        commits = [commit for commit in _earlier_commits(trunk, base, head[0]) if commit.id not in own]
        record = FailureRecord(project.store, trunk, commits, {target for _, target in failing})
        backgrounds = dict(record.backgrounds(failing, record.bad_nodes()))
    found = [
        failure
        for key in after | before
        for failure in classify_case(
            *key, before.get(key, ()), after.get(key), backgrounds.get(key) or Background()
        )
    ]
    return sorted(found, key=lambda failure: (failure.side != "head", _ORDER[failure.classification]))


def _earlier_commits(trunk: Trunk, base: Sequence[Result], head: Result) -> Sequence[Commit]:
    """The trunk, less any commit that holds the changes under judgement."""
    end = trunk.positions.get(head.commit)
    if end is None or head.snapshot:
        return trunk.commits
    start = trunk.positions.get(base[0].commit, end) if base else end
    # Plain labels may be siblings, so only git's order says that the head holds what precedes it.
    return trunk.commits[: min(start + 1, end) if trunk.commits[end].in_git else end]


def _own_commits(trunk: Trunk, pull_request: int | None) -> set[str]:
    """Where the pull request was on the trunk, from its merge to its revert."""
    own: set[str] = set()
    if pull_request is None:
        return own
    mention = re.compile(rf"\(#{pull_request}\)|Merge pull request #{pull_request}\b")
    landed = False
    for commit in trunk.commits:
        if mention.search(commit.subject):
            landed = commit.subject.count('Revert "') % 2 == 0
        if landed:
            own.add(commit.id)
    return own
