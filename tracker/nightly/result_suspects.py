"""Where a case's outputs or GPU code changed on the trunk, by the stored digests. They prove no fault."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tracker.history.history import History
from tracker.model.changes import ResultChange, Span
from tracker.model.facts import Outcome
from tracker.model.records import ResultChanged, ResultRestored
from tracker.names.aliases import aliased

_COMMITS = 100  # the newest measured ones. It bounds what each round reads


@dataclass
class _Seen:
    """In one case's passes at one commit."""

    digests: set[str] = field(default_factory=set)
    fingerprints: set[str] = field(default_factory=set)

    def is_new_since(self, earlier: "_Seen") -> bool:
        """Other code may give the same bits here, and be wrong on other strides."""
        has_new_code = bool(earlier.fingerprints and self.fingerprints - earlier.fingerprints)
        return has_new_code or bool(self.digests - earlier.digests)


def result_suspects(history: History, target: str) -> list[ResultChange]:
    """Each lies between two commits that measured its case, with none between. Oldest first."""
    positions = history.trunk.positions
    explained = _explained(history, target)
    suspects = []
    for case, by_commit in _seen(history, target).items():
        commits = sorted(by_commit, key=positions.__getitem__)
        for previous, commit in itertools.pairwise(commits):
            if not by_commit[commit].is_new_since(by_commit[previous]):
                continue
            span = Span.between(positions[previous], positions[commit])
            if not any(span.overlaps(known) for known in explained[case]):
                suspects.append(
                    ResultChange(case=case, target=target, commit=commit, previous=previous, span=span)
                )
    return sorted(suspects, key=lambda suspect: (suspect.span.high, suspect.case))


def _explained(history: History, target: str) -> dict[str, list[Span]]:
    """For each case, the ranges in which it is already known to have changed."""
    positions = history.trunk.positions
    spans = defaultdict(list)
    for record in history.project.store.records(ResultChanged, ResultRestored):
        if record.target == target and record.previous in positions and record.commit in positions:
            case = aliased(record.case, history.project.aliases)
            spans[case].append(Span.between(positions[record.previous], positions[record.commit]))
    return spans


def _seen(history: History, target: str) -> dict[str, dict[str, _Seen]]:
    """By case and commit. A case with a reference has only a fingerprint."""
    store, aliases = history.project.store, history.project.aliases
    seen: dict[str, dict[str, _Seen]] = defaultdict(lambda: defaultdict(_Seen))
    for commits in store.in_portions(newest_measured(history, target)):
        columns = store.history_columns(commits, ["torch"], ["outputs", "fingerprint"])
        has_passed = columns.outcome.mapped([value == Outcome.PASSED for value in columns.outcome.values])
        is_here = columns.case.mapped([place == target for _, place, _ in columns.case.values])
        has_digest = columns.details.mapped(list(map(any, columns.details.values)))
        rows = np.stack([columns.case.codes, columns.commit.codes, columns.details.codes], axis=1)
        rows = rows[np.flatnonzero(has_passed & is_here & has_digest)]
        for case_code, commit_code, details_code in np.unique(rows, axis=0).tolist():
            case = aliased(columns.case.values[case_code][0], aliases)
            digest, fingerprint = columns.details.values[details_code]
            at_commit = seen[case][columns.commit.values[commit_code]]
            if digest:
                at_commit.digests.add(digest)
            if fingerprint:
                at_commit.fingerprints.add(fingerprint)
    return seen


def newest_measured(history: History, target: str) -> Sequence[str]:
    for coverage in history.coverage():
        if coverage.target == target:
            return coverage.measured[-_COMMITS:]
    return ()
