"""Chooses which suspicion to check next, and narrows each slowdown or failure to a commit."""

import functools
import hashlib
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tracker.compare.report.phrases import interval_text
from tracker.errors import InputError
from tracker.footprints.choice import choose
from tracker.history.decisions import (
    close_as_noise,
    confirm_bisection,
    confirm_changes,
    confirm_gain,
    confirm_step,
    pin,
)
from tracker.history.history import History
from tracker.history.index.points import SETUP
from tracker.measure.session import Session
from tracker.model.changes import Breakage, Change, Incident, Member, State, series_name
from tracker.model.comparison import Difference, Verdict
from tracker.model.records import FollowedUp
from tracker.nightly.examiner import Examiner
from tracker.nightly.fix_suspects import fix_suspects
from tracker.nightly.pairs import AUTHOR, Ends, Pairs, cases_of
from tracker.nightly.report import TargetReport
from tracker.nightly.result_suspects import result_suspects
from tracker.nightly.slow_suspects import slow_suspects
from tracker.output.text import printable
from tracker.project.revision import revision_at
from tracker.units import format_change

_log = logging.getLogger(__name__)

Some = TypeVar("Some", bound=Member)


@dataclass
class FollowUp:
    session: Session
    history: History
    report: TargetReport
    cases: Collection[str]  # those that the trunk's newest commit has, of the ones chosen
    suites_from: str | None

    def __post_init__(self) -> None:
        self._pairs = Pairs(self.session, self.report, self.suites_from)
        self._examiner = Examiner(self.session, self.history, self.report, self._pairs)
        self._touched_at = functools.cache(self._find_touched)

    def run(self) -> None:
        """Each answer changes the history, so the next question is chosen afresh."""
        self.session.flush()
        self.history.refresh()
        # No answer adds to these.
        slower = slow_suspects(self.history, self.report.target, self._touched_at)
        while True:
            self.session.flush()
            self.history.refresh()
            self._answered = {record.question for record in self.session.project.store.records(FollowedUp)}
            incidents = self.history.incidents(None, [self.report.target])
            open_incidents = [incident for incident in incidents if incident.state is State.OPEN]
            pin(self.history, open_incidents)
            if self._ask_last_steps("check", self._vague_breakages(incidents), self._check):
                continue
            suspects = result_suspects(self.history, self.report.target)
            if self._ask_last_steps("examine", suspects + slower, self._examiner.examine):
                continue
            if self._confirm_slowdowns() or any(map(self._follow_up, open_incidents)):
                continue
            if self._ask("examine", suspects, self._span, self._examiner.examine):
                continue
            if not self._confirm_fixes(open_incidents):
                return

    def _vague_breakages(self, incidents: Sequence[Incident]) -> list[Breakage]:
        """Fixed ones too, or any slowdown in their range would be taken for their cause."""
        undecided = [incident for incident in incidents if incident.state in (State.OPEN, State.FIXED)]
        return [found for incident in undecided for found in incident.breakages if self._is_vague(found)]

    def _ask_last_steps(
        self, kind: str, members: Sequence[Some], answer: Callable[[Ends, list[Some]], None]
    ) -> bool:
        """A commit that touches a case is the likely cause, so this mostly spares a bisect."""
        unasked = [m for m in members if _question(kind, self._span(m), m) not in self._answered]
        touched = [m for m in unasked if m.case in self._touched_at(m.commit)]
        return self._ask(kind, touched, self._last_step, answer)

    def _find_touched(self, commit_id: str) -> Collection[str]:
        """Those that are only in doubt are left out."""
        footprints, step = self.session.footprints, self._step_to(commit_id)
        if not self._can_measure(step):
            return ()
        for coverage in self.history.coverage():
            visit = coverage.visits.get(commit_id)
            if coverage.target == self.report.target and visit and visit.previous == step[0]:
                return visit.cases  # a case that has failed there has no footprint now
        try:
            parent, commit = (revision_at(self.session.project, end, self.suites_from) for end in step)
        except InputError:  # an old commit's mistake
            return ()
        if not (footprints.can_serve(parent) and footprints.can_serve(commit)):
            return ()
        return choose(footprints.near(parent, self.report.target), commit, puts_off_doubts=True).touched

    def _confirm_slowdowns(self) -> bool:
        return self._ask("confirm", self.history.suspicions(), self._reach, self._settle)

    def _confirm_fixes(self, incidents: Sequence[Incident]) -> bool:
        """An incident that only pairs could open would otherwise stay open for want of points."""
        suspects = fix_suspects(self.history, self.report.target, incidents, self._touched_at)
        if self._ask_last_steps("regain", suspects, self._check_gain):
            return True
        return self._ask("regain", suspects, self._span, self._check_gain)

    def _follow_up(self, incident: Incident) -> bool:
        if incident.results:
            return False  # they were bisected before they were stored
        members = [m for m in incident.members if series_name(m) not in incident.recovered]
        vague = [member for member in members if self._is_vague(member)]
        if incident.culprit and incident.last_good:
            # The others probably share the cause, and one comparison is cheaper than a bisect of each.
            ends = incident.last_good, incident.culprit
            place = self.history.trunk.positions[incident.culprit]
            failing = [member for member in members if isinstance(member, Breakage)]
            unchecked = [m for m in incident.members if m in failing or self._is_vague(m)]
            if self._ask("check", [m for m in unchecked if m.span.holds(place)], lambda _: ends, self._check):
                return True
        narrow = functools.partial(self._bisect, vague)
        return any(self._ask("bisect", [member], self._span, narrow) for member in vague)

    def _ask(
        self,
        kind: str,
        members: Sequence[Some],
        ends_of: Callable[[Some], Ends],
        answer: Callable[[Ends, list[Some]], None],
    ) -> bool:
        """Answers the first open question, for all the members that share its ends."""

        def question(member: Some) -> str:
            return _question(kind, ends_of(member), member)

        ours = [m for m in members if m.target == self.report.target and m.case in self.cases and m.previous]
        unasked = [m for m in ours if question(m) not in self._answered and self._can_measure(ends_of(m))]
        if not unasked:
            return False
        ends = ends_of(unasked[0])
        asked = [member for member in unasked if ends_of(member) == ends]
        records = [FollowedUp(question(member), author=AUTHOR) for member in asked]
        try:
            answer(ends, asked)
        except InputError as error:  # an old commit's mistake, which another night will not mend
            _log.warning("%s", printable(f"{self.report.target}: cannot {kind} {asked[0].case}: {error}"))
        self.session.flush()
        self.session.project.store.add_records(records)
        return True

    def _settle(self, ends: Ends, changes: list[Change]) -> None:
        differences = {
            (d.case, d.metric, d.timer): d for d in self._pairs.compare(ends, cases_of(changes)).differences
        }
        store = self.session.project.store
        for change in changes:
            found = differences.get((change.case, change.metric, change.timer))
            if found is None or found.change is None:
                continue
            reason = f"measured in pairs: {format_change(found.change)} ({interval_text(found)})"
            if found.verdict is Verdict.REGRESSED:
                confirm_changes(store, [change], author=AUTHOR, reason=reason)
                self.report.confirmed.append(change.case)
            elif not _may_be_real(change, found):
                close_as_noise(store, [change], author=AUTHOR, reason=reason)
                self.report.noise.append(change.case)

    def _check(self, ends: Ends, members: Sequence[Member]) -> None:
        """A pass ends a breakage, and a confirmed step narrows a range."""
        differences = self._pairs.compare(ends, cases_of(members)).differences
        confirm_step(self.session.project.store, *ends, differences, author=AUTHOR)

    def _check_gain(self, ends: Ends, slowdowns: Sequence[Change]) -> None:
        differences = self._pairs.compare(ends, cases_of(slowdowns)).differences
        confirm_gain(self.session.project.store, *ends, differences, author=AUTHOR)

    def _bisect(self, vague: Sequence[Member], ends: Ends, members: list[Member]) -> None:
        """Where it ends among commits that cannot be tested, the incident's other `vague` ones would too."""
        store = self.session.project.store
        found = self._pairs.bisect(ends, members[0].case)
        confirm_bisection(store, found, author=AUTHOR)
        if not (found.untested and found.is_narrowest and found.last_good and found.first_bad):
            return
        step = found.last_good.commit, found.first_bad.commit
        if others := [member for member in vague if member not in members and self._span(member) != step]:
            self._check(step, others)
        self.session.flush()
        store.add_records(FollowedUp(_question("bisect", step, member), author=AUTHOR) for member in vague)

    def _is_vague(self, member: Member) -> bool:
        if isinstance(member, Change):
            return bool(member.untested) and member.kind == "step"
        return bool(member.previous and self.history.trunk.between(member.previous, member.commit))

    def _span(self, member: Member) -> Ends:
        return member.previous or "", member.commit

    def _last_step(self, member: Member) -> Ends:
        return self._step_to(member.commit)

    def _step_to(self, commit: str) -> Ends:
        trunk = self.history.trunk
        return trunk.commits[trunk.positions[commit] - 1].id, commit

    def _reach(self, change: Change) -> Ends:
        """Noise may have misplaced the step, and a real one must not be missed by a commit."""
        commits = self.history.trunk.commits
        return commits[change.reach.low // 2].id, commits[change.reach.high // 2].id

    def _can_measure(self, ends: Ends) -> bool:
        trunk = self.history.trunk
        return ends[0] != ends[1] and all(trunk.commits[trunk.positions[end]].in_git for end in ends)


def _question(kind: str, ends: Ends, member: Member) -> str:
    words = " ".join([kind, *ends, *series_name(member)])
    return hashlib.sha256(words.encode()).hexdigest()[:16]


def _may_be_real(change: Change, found: Difference) -> bool:
    """Both sides of a pair run today's software, so it says nothing of an upgrade.

    An inconclusive pair leaves the step open if it shows over half of it: 1.2% of a suspected 2%, say.
    """
    if any(shift.key in SETUP for shift in change.shifts):
        return True
    return found.verdict is Verdict.INCONCLUSIVE and (found.change or 0) / (change.change or 1) > 0.5
