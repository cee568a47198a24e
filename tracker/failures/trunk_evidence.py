"""What the trunk's recent attempts, and people's decisions, say about cases that fail."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache

from tracker.failures.bad_nodes import BadNode, find_bad_nodes, node_of
from tracker.failures.classify import CaseEvidence
from tracker.failures.signatures import labels_of, wrapper_signature
from tracker.model.facts import Attempt, Commit, Outcome
from tracker.model.records import Quarantined, QuarantineReleased
from tracker.project.results import CaseKey
from tracker.project.trunk import Trunk
from tracker.series.breakages import WINDOW
from tracker.series.devices import NODE_KEYS, node_in
from tracker.series.flakes import CommitTally, QuarantineDecision, broken_positions
from tracker.store import Store

_CASES_EXAMINED = 50  # cases of each target
_FAILURES = [outcome.value for outcome in Outcome if outcome.is_failure]


class TrunkEvidence:
    """Reads every failure in the window, which is cheap, and the passes of only those cases that matter."""

    def __init__(
        self, store: Store, trunk: Trunk, commits: Sequence[Commit], targets: Collection[str] | None
    ):
        self._store, self._trunk = store, trunk
        self._commits = [commit.id for commit in commits[-WINDOW:]]
        found = store.attempts(commits=self._commits, targets=targets, outcomes=_FAILURES)
        self.failures = [attempt for attempt in found if trunk.holds(attempt) and not attempt.known]
        self.decisions = _decisions(store, trunk)
        self._failures_of: dict[CaseKey, list[Attempt]] = defaultdict(list)
        for attempt in self.failures:
            self._failures_of[attempt.case, attempt.target].append(attempt)
        for key, decisions in self.decisions.items():
            self._carry_to_causes(decisions, self._failures_of[key])

    def _carry_to_causes(self, decisions: dict[str, QuarantineDecision], failures: Sequence[Attempt]) -> None:
        """A stored decision may name a wrapper. It covers the causes that had been seen inside it by then."""
        wrappers = set()
        for attempt in failures:
            wrapper, labels = wrapper_signature(attempt), labels_of(attempt)
            if wrapper in decisions and wrapper not in labels:
                wrappers.add(wrapper)
                if self._trunk.positions[attempt.commit] <= decisions[wrapper].position:
                    decisions.setdefault(labels[0], decisions[wrapper])
        for wrapper in wrappers.difference(*map(labels_of, failures)):
            del decisions[wrapper]

    def _passes(self, keys: Collection[CaseKey], *, nodes: bool) -> dict[CaseKey, list[tuple[str, str]]]:
        """The commit of each pass, and its node if asked for, which takes most of the reading."""
        if not keys:
            return {}
        found = self._store.passes(self._commits, keys, NODE_KEYS if nodes else ())
        named = cache(lambda place: (place[0], node_in(dict(zip(NODE_KEYS, place[1:], strict=False)))))
        return {key: list(map(named, places)) for key, places in found.items()}

    def bad_nodes(self) -> list[BadNode]:
        """Judged by each target's most often failing cases: one breakage may have hit thousands."""
        failed_at = {(a.target, a.case, a.commit) for a in self.failures if node_of(a)}
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for target, case, _ in sorted(failed_at):
            counts[target][case] += 1
        found = []
        for target, cases in counts.items():
            if len(cases) > 1:
                keys = [(case, target) for case, _ in cases.most_common(_CASES_EXAMINED)]
                passes = {
                    case: places_passed for (case, _), places_passed in self._passes(keys, nodes=True).items()
                }
                failures = (attempt for key in keys for attempt in self._failures_of[key])
                found += find_bad_nodes(target, failures, passes, self._trunk.positions)
        return found

    def may_be_flaky(self, keys: Collection[CaseKey]) -> set[CaseKey]:
        """Quickly leaves out the cases that failed only in one unbroken stretch, with no pass in it."""
        stored = self._store.commits()
        places = {commit: place for place, commit in enumerate(c for c in self._commits if c in stored)}
        red: dict[tuple[CaseKey, str], set[str]] = defaultdict(set)
        for attempt in self.failures:
            if (attempt.case, attempt.target) in keys:
                for label in labels_of(attempt):
                    red[(attempt.case, attempt.target), label].add(attempt.commit)
        found: set[CaseKey] = set()
        unbroken: dict[str, set[CaseKey]] = defaultdict(set)  # by commit
        for (key, _), commits in red.items():
            at = [places.get(commit, -1) for commit in commits]
            if max(at) - min(at) >= len(at):
                found.add(key)
            else:
                for commit in commits:
                    unbroken[commit].add(key)
        for portion in self._store.in_portions(unbroken):
            passes = self._store.passes(portion, {key for commit in portion for key in unbroken[commit]})
            found |= {
                key
                for key, places_passed in passes.items()
                if any(key in unbroken[commit] for (commit,) in places_passed)
            }
        return found

    def evidence_by_case(
        self, keys: Collection[CaseKey], bad_nodes: Sequence[BadNode]
    ) -> Iterator[tuple[CaseKey, CaseEvidence]]:
        """One at a time, since each has a tally for every commit."""
        for key, passes in self._passes(keys, nodes=bool(bad_nodes)).items():
            bad = {node.node: node for node in bad_nodes if node.target == key[1]}
            failures = self._failures_of[key]
            tallies = _tallies(passes, failures, self._trunk.positions)
            broken = broken_positions(tallies)  # by every attempt, as the history's incidents are
            if bad:
                passes = [(commit, node) for commit, node in passes if node not in bad]
                failures = [attempt for attempt in failures if node_of(attempt) not in bad]
                tallies = _tallies(passes, failures, self._trunk.positions)
            for tally in tallies:
                tally.is_broken = tally.position in broken
            yield key, CaseEvidence(tallies, self.decisions.get(key, {}), bad)


def _tallies(
    passes: Iterable[tuple[str, str]], failures: Iterable[Attempt], positions: Mapping[str, int]
) -> list[CommitTally]:
    tallies = {}
    for commit, count in Counter(commit for commit, _ in passes).items():
        tallies[commit] = CommitTally(commit, positions[commit], count)
    for attempt in failures:
        if attempt.commit not in tallies:
            tallies[attempt.commit] = CommitTally(attempt.commit, positions[attempt.commit])
        tallies[attempt.commit].add_failure(attempt, labels_of(attempt))
    return sorted(tallies.values(), key=lambda tally: tally.position)


def _decisions(store: Store, trunk: Trunk) -> dict[CaseKey, dict[str, QuarantineDecision]]:
    decisions: dict[CaseKey, dict[str, QuarantineDecision]] = defaultdict(dict)
    for record in store.records(Quarantined, QuarantineReleased):
        position = trunk.positions.get(record.tip)
        if position is None:  # the tip was force-pushed away
            position = sum((commit.time or 0) <= record.time for commit in trunk.commits) - 1
        decision = QuarantineDecision(isinstance(record, Quarantined), position, record.author, record.reason)
        decisions[record.case, record.target][record.signature] = decision
    return dict(decisions)
