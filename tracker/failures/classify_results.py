"""Classifies the failures in two commits' results, with evidence from the trunk's stored history."""

import re
from collections.abc import Sequence
from dataclasses import replace

from tracker.failures.classify import CaseEvidence, classify_case
from tracker.failures.debug_command import debug_command
from tracker.failures.trunk_evidence import TrunkEvidence
from tracker.model.comparison import Failure, FailureClass
from tracker.model.facts import Attempt, Commit
from tracker.names.aliases import aliased
from tracker.project.project import Project
from tracker.project.results import CaseKey, Result, by_case
from tracker.project.trunk import Trunk, load_trunk

_ORDER = {kind: place for place, kind in enumerate(FailureClass)}


def classify_failures(
    project: Project, base: Sequence[Result], head: Sequence[Result], *, pull_request: int | None = None
) -> list[Failure]:
    """The failures of both sides, and the head's cases that have no result. Those that block come first."""
    after = {(result.case, result.target): result.attempts for result in head}
    # The base's results go under the names that the head has for them.
    renamed = {key: (r.case, r.target) for key, r in by_case(head, project.config.aliases).items()}
    before = {
        renamed.get(key, (r.case, r.target)): r.attempts
        for key, r in by_case(base, project.config.aliases).items()
    }
    failing = {(result.case, result.target) for result in head if result.failures}
    evidence_by_case: dict[CaseKey, CaseEvidence] = {}
    if failing:
        trunk = load_trunk(project)
        pr_commits = _pull_request_commits(trunk, pull_request)
        if base and base[0].commit in pr_commits:
            before = {key: [a for a in found if not a.outcome.is_failure] for key, found in before.items()}
        commits = [commit for commit in _earlier_commits(trunk, base, head[0]) if commit.id not in pr_commits]
        evidence = TrunkEvidence(project.store_by_present_names, trunk, commits, {t for _, t in failing})
        present = {(case, target): (aliased(case, project.aliases), target) for case, target in failing}
        on_trunk = dict(evidence.evidence_by_case(set(present.values()), evidence.bad_nodes()))
        evidence_by_case = {key: on_trunk[present[key]] for key in failing}
    found = [
        _with_command(failure, (after if failure.side == "head" else before).get(key, ()))
        for key in after | before
        for failure in classify_case(
            *key, before.get(key, ()), after.get(key), evidence_by_case.get(key) or CaseEvidence()
        )
    ]
    return sorted(found, key=lambda failure: (failure.side != "head", _ORDER[failure.classification]))


def _with_command(failure: Failure, attempts: Sequence[Attempt]) -> Failure:
    alike = [a for a in attempts if a.outcome.is_failure and a.outcome is failure.outcome]
    return replace(failure, debug=debug_command([a for a in alike if a.message == failure.message] or alike))


def _earlier_commits(trunk: Trunk, base: Sequence[Result], head: Result) -> Sequence[Commit]:
    """The trunk, without the commits that contain the head's changes."""
    end = trunk.positions.get(head.commit)
    if end is None or head.snapshot:
        return trunk.commits
    start = trunk.positions.get(base[0].commit, end) if base else end
    # Only in git does the head contain the commits before it. Plain labels may be unrelated.
    return trunk.commits[: min(start + 1, end) if trunk.commits[end].in_git else end]


def _pull_request_commits(trunk: Trunk, pull_request: int | None) -> set[str]:
    """The trunk commits that contain the pull request: from its merge until any revert."""
    commits: set[str] = set()
    if pull_request is None:
        return commits
    mention = re.compile(rf"\(#{pull_request}\)|Merge pull request #{pull_request}\b")
    landed = False
    for commit in trunk.commits:
        if mention.search(commit.subject):
            landed = commit.subject.count('Revert "') % 2 == 0
        if landed:
            commits.add(commit.id)
    return commits
