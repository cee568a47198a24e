"""Confirms one target's suspicions by paired measurement, and narrows its incidents to a commit."""

import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tracker.analysis.changes import Breakage, Change, Incident, State, series_name
from tracker.comparison import Comparison, Difference, Verdict
from tracker.errors import InputError
from tracker.history.decisions import close_as_noise, confirm_bisection, confirm_changes, confirm_step
from tracker.history.digest import SOFTWARE
from tracker.history.history import History
from tracker.model import Purpose, Record
from tracker.pipeline.bisect import bisect
from tracker.pipeline.compare import compare_cases
from tracker.pipeline.session import Session
from tracker.pipeline.sources import commit_source
from tracker.report.comparison_words import interval_text
from tracker.report.rounds import Watch
from tracker.report.text import printable, short_commit
from tracker.units import counted, format_change

_log = logging.getLogger(__name__)
AUTHOR = "tracker schedule"
ANSWERED = "inquiry"  # subject: a digest of a question that measuring has answered, so it is asked once

Member = Change | Breakage
Some = TypeVar("Some", bound=Member)
Ends = tuple[str, str]


@dataclass
class Inquiry:
    session: Session
    history: History
    watch: Watch
    cases: Collection[str]  # those that the trunk's newest commit has, of the ones chosen

    def pursue(self) -> None:
        """Each answer changes the history, so the next question is chosen afresh."""
        while True:
            self.session.flush()
            self.history.refresh()
            self._answered = {record.subject for record in self.session.project.store.records(ANSWERED)}
            incidents = [
                i for i in self.history.incidents(None, [self.watch.target]) if i.state is State.OPEN
            ]
            self.history.pin(incidents)
            if not (self._confirm_slowdowns() or any(map(self._follow_up, incidents))):
                return

    def _confirm_slowdowns(self) -> bool:
        return self._ask("confirm", self.history.suspicions(), self._reach, self._settle)

    def _follow_up(self, incident: Incident) -> bool:
        members = [m for m in incident.members if series_name(m) not in incident.recovered]
        vague = [member for member in members if self._is_vague(member)]
        if incident.culprit and incident.last_good:
            # The others probably share the cause, and one comparison is cheaper than a bisect of each.
            ends = incident.last_good, incident.culprit
            place = self.history.trunk.positions[incident.culprit]
            unchecked = [m for m in members if isinstance(m, Breakage) or m in vague]
            if self._ask("check", [m for m in unchecked if m.span.holds(place)], lambda _: ends, self._check):
                return True
        return any(self._ask("bisect", [member], self._span, self._bisect) for member in vague)

    def _ask(
        self,
        kind: str,
        members: Sequence[Some],
        ends_of: Callable[[Some], Ends],
        answer: Callable[[Ends, list[Some]], None],
    ) -> bool:
        """Answers the first open question, for all the members that share its ends."""

        def question(member: Some) -> str:
            words = " ".join([kind, *ends_of(member), *series_name(member)])
            return hashlib.sha256(words.encode()).hexdigest()[:16]

        ours = [m for m in members if m.target == self.watch.target and m.case in self.cases and m.previous]
        unasked = [m for m in ours if question(m) not in self._answered and self._can_measure(ends_of(m))]
        if not unasked:
            return False
        ends = ends_of(unasked[0])
        asked = [member for member in unasked if ends_of(member) == ends]
        records = [Record(kind=ANSWERED, subject=question(member), author=AUTHOR) for member in asked]
        try:
            answer(ends, asked)
        except InputError as error:  # an old commit's mistake, which another night will not mend
            _log.warning("%s", printable(f"{self.watch.target}: cannot {kind} {asked[0].case}: {error}"))
        self.session.flush()
        self.session.project.store.add_records(records)
        return True

    def _settle(self, ends: Ends, changes: list[Change]) -> None:
        differences = {(d.case, d.metric, d.timer): d for d in self._compare(ends, changes).differences}
        store = self.session.project.store
        for change in changes:
            found = differences.get((change.case, change.metric, change.timer))
            if found is None or found.change is None:
                continue
            reason = f"measured in pairs: {format_change(found.change)} ({interval_text(found)})"
            if found.verdict is Verdict.REGRESSED:
                confirm_changes(store, [change], author=AUTHOR, reason=reason)
                self.watch.confirmed.append(change.case)
            elif not _may_be_real(change, found):
                close_as_noise(store, [change], author=AUTHOR, reason=reason)
                self.watch.noise.append(change.case)

    def _check(self, ends: Ends, members: list[Member]) -> None:
        """A pass ends a breakage, and a confirmed step narrows a range."""
        differences = self._compare(ends, members).differences
        confirm_step(self.session.project.store, *ends, differences, author=AUTHOR)

    def _bisect(self, ends: Ends, members: list[Member]) -> None:
        target, name = self.watch.target, members[0].case
        _log.info("%s: bisecting %s over %s..%s.", target, printable(name), *map(short_commit, ends))
        with self.session.measuring_for(target, Purpose.BISECT):
            found = bisect(self.session, *ends, target, lambda case: case.name == name)
        self.session.require_device(target)
        confirm_bisection(self.session.project.store, found, author=AUTHOR)
        if found.first_bad:
            self.watch.bisected.append(name)

    def _compare(self, ends: Ends, members: Sequence[Member]) -> Comparison:
        session, target, names = self.session, self.watch.target, {member.case for member in members}
        _log.info(
            "%s: checking %s between %s and %s.",
            target,
            counted(len(names), "suspect"),
            *map(short_commit, ends),
        )
        base, head = (commit_source(session.project, commit) for commit in ends)
        with session.measuring_for(target, Purpose.COMPARE):
            comparison = compare_cases(session, base, head, target, names)
        session.require_device(target)
        return comparison

    def _is_vague(self, member: Member) -> bool:
        if isinstance(member, Change):
            return bool(member.untested) and member.kind == "step"
        return bool(member.previous and self.history.trunk.between(member.previous, member.commit))

    def _span(self, member: Member) -> Ends:
        return member.previous or "", member.commit

    def _reach(self, change: Change) -> Ends:
        """Noise may have misplaced the step, and a real one must not be missed by a commit."""
        commits = self.history.trunk.commits
        return commits[change.reach.low // 2].id, commits[change.reach.high // 2].id

    def _can_measure(self, ends: Ends) -> bool:
        trunk = self.history.trunk
        return ends[0] != ends[1] and all(trunk.commits[trunk.positions[end]].in_git for end in ends)


def _may_be_real(change: Change, found: Difference) -> bool:
    """A pair shares its software, so it cannot clear an upgrade; nor can one too noisy to tell."""
    if any(shift.key in SOFTWARE for shift in change.shifts):
        return True
    return found.verdict is Verdict.INCONCLUSIVE and (found.change or 0) / (change.change or 1) > 0.5
