"""Confirms one target's suspected slowdowns and changed results in pairs, and narrows each to a commit."""

import functools
import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tracker.bisect.run import bisect
from tracker.compare.paired import compare_cases
from tracker.compare.report.phrases import interval_text
from tracker.errors import InputError
from tracker.history.decisions import close_as_noise, confirm_bisection, confirm_changes, confirm_step, pin
from tracker.history.history import History
from tracker.history.index.points import SETUP
from tracker.measure.session import Session
from tracker.model.changes import Breakage, Change, Incident, Member, ResultChange, State, series_name
from tracker.model.comparison import Bisection, Comparison, Difference, Verdict
from tracker.model.facts import Purpose
from tracker.model.outputs import Agreement
from tracker.model.records import CommitVisited, FollowedUp, ResultChanged, ResultRestored
from tracker.names.aliases import aliased
from tracker.names.commit_ids import short_commit
from tracker.nightly.report import TargetReport
from tracker.nightly.result_suspects import result_suspects
from tracker.output.text import printable
from tracker.project.revision import patterns_for, revision_at
from tracker.units import counted, format_change

_log = logging.getLogger(__name__)
AUTHOR = "tracker schedule"

Some = TypeVar("Some", bound=Member)
Ends = tuple[str, str]


@dataclass
class FollowUp:
    session: Session
    history: History
    report: TargetReport
    cases: Collection[str]  # those that the trunk's newest commit has, of the ones chosen
    suites_from: str | None

    def run(self) -> None:
        """Each answer changes the history, so the next question is chosen afresh."""
        while True:
            self.session.flush()
            self.history.refresh()
            self._answered = {record.question for record in self.session.project.store.records(FollowedUp)}
            incidents = [
                i for i in self.history.incidents(None, [self.report.target]) if i.state is State.OPEN
            ]
            pin(self.history, incidents)
            suspects = result_suspects(self.history, self.report.target)
            if self._examine_visits(suspects) or self._confirm_slowdowns():
                continue
            if any(map(self._follow_up, incidents)):
                continue
            if not self._ask("examine", suspects, self._span, self._examine):
                return

    def _examine_visits(self, suspects: Sequence[ResultChange]) -> bool:
        """The commit that touched a case is the likely cause, so this mostly spares a bisect."""
        visits = self.session.project.store.records(CommitVisited, keys=[self.report.target])
        starts = {visit.commit: visit.previous for visit in visits}
        positions = self.history.trunk.positions
        visited = [suspect for suspect in suspects if starts.get(suspect.commit) in positions]

        def visited_step(suspect: ResultChange) -> Ends:
            return max(starts[suspect.commit], suspect.previous, key=positions.__getitem__), suspect.commit

        return self._ask("examine", visited, visited_step, self._examine)

    def _confirm_slowdowns(self) -> bool:
        return self._ask("confirm", self.history.suspicions(), self._reach, self._settle)

    def _follow_up(self, incident: Incident) -> bool:
        if incident.results:
            return False  # they were bisected before they were stored
        members = [m for m in incident.members if series_name(m) not in incident.recovered]
        vague = [member for member in members if self._is_vague(member)]
        if incident.culprit and incident.last_good:
            # The others probably share the cause, and one comparison is cheaper than a bisect of each.
            ends = incident.last_good, incident.culprit
            place = self.history.trunk.positions[incident.culprit]
            unchecked = [m for m in members if isinstance(m, Breakage) or m in vague]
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
            (d.case, d.metric, d.timer): d for d in self._compare(ends, _cases(changes)).differences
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

    def _check(self, ends: Ends, members: list[Member]) -> None:
        """A pass ends a breakage, and a confirmed step narrows a range."""
        differences = self._compare(ends, _cases(members)).differences
        confirm_step(self.session.project.store, *ends, differences, author=AUTHOR)

    def _bisect(self, vague: Sequence[Member], ends: Ends, members: list[Member]) -> None:
        """Where it ends among commits that cannot be tested, the incident's other `vague` ones would too."""
        store = self.session.project.store
        found = self._bisection(ends, members[0].case)
        confirm_bisection(store, found, author=AUTHOR)
        if not (found.untested and found.is_narrowest and found.last_good and found.first_bad):
            return
        step = found.last_good.commit, found.first_bad.commit
        if others := [member for member in vague if member not in members and self._span(member) != step]:
            self._check(step, others)
        self.session.flush()
        store.add_records(FollowedUp(_question("bisect", step, member), author=AUTHOR) for member in vague)

    def _examine(self, ends: Ends, suspects: list[ResultChange]) -> None:
        """For their times too: a case that few commits touch has too few points to show a small step."""
        changed = self._changed_results(ends, _cases(suspects))
        # Mending a fault that only other strides show changes no result, so these may be mended too.
        self._store_restored(ends, _cases(suspects) - changed.keys())
        while changed:
            first = min(changed)
            step = self._step_of_result(ends, first)
            # The others probably share the cause, and one comparison is cheaper than a bisect of each.
            at_step = changed if step == ends else self._changed_results(step, changed)
            self._store_results(step, at_step)
            changed = {case: how for case, how in changed.items() if case != first and case not in at_step}

    def _changed_results(self, ends: Ends, cases: Collection[str]) -> dict[str, str]:
        """For each case whose results differ, where and by how much. It confirms their slowdowns too."""
        comparison = self._compare(ends, cases, glance=True)
        slower = [found for found in comparison.having(Verdict.REGRESSED) if found.gates]
        confirm_step(self.session.project.store, *ends, slower, author=AUTHOR)
        self.report.confirmed += dict.fromkeys(found.case for found in slower)
        for gap in comparison.gaps:
            if gap.missing:
                _log.warning("%s", printable(f"{gap.target}: cannot examine {gap.case}: {gap.reason}"))
        aliases = self.session.project.aliases
        return {aliased(r.case, aliases): r.how for r in comparison.changed_results if r.blocks}

    def _step_of_result(self, ends: Ends, case: str) -> Ends:
        """The ends themselves, where a bisect cannot narrow them."""
        if not self.history.trunk.between(*ends):
            return ends
        found = self._bisection(ends, case, only_results=True)
        if found.last_good and found.first_bad:
            return found.last_good.commit, found.first_bad.commit
        return ends

    def _store_results(self, step: Ends, changed: Mapping[str, str]) -> None:
        """A revert changes the results too, but it ends an incident and must not open another."""
        previous, commit = step
        new = sorted(changed.keys() - self._store_restored(step, changed))
        records = []
        for case in new:
            records.append(
                ResultChanged(commit, previous, case, self.report.target, changed[case], author=AUTHOR)
            )
        self.session.project.store.add_records(records)
        self.report.changed += new

    def _store_restored(self, step: Ends, cases: Collection[str]) -> set[str]:
        """Returns the cases that have their old results back."""
        previous, commit = step
        undone = self._undone_at(commit, cases)
        self.session.flush()
        self.session.project.store.add_records(
            ResultRestored(commit, previous, change.case, change.target, change.commit, author=AUTHOR)
            for change in undone
        )
        return _cases(undone)

    def _undone_at(self, commit: str, cases: Collection[str]) -> list[ResultChange]:
        """The open changes of these cases, from the oldest whose earlier results this commit gives again."""
        target, positions = self.report.target, self.history.trunk.positions
        self.history.refresh()
        by_start: dict[str, list[ResultChange]] = defaultdict(list)
        for incident in self.history.incidents(None, [target]):
            for change in incident.unrestored if incident.state is State.OPEN else ():
                is_earlier = positions[change.commit] < positions[commit]
                if is_earlier and change.target == target and change.case in cases:
                    by_start[change.previous].append(change)
        restored: set[str] = set()
        undone = []
        for start in sorted(by_start, key=positions.__getitem__):
            if in_doubt := _cases(by_start[start]) - restored:
                for found in self._compare((start, commit), in_doubt).differences:
                    if found.outputs in (Agreement.IDENTICAL, Agreement.CLOSE):
                        restored.add(aliased(found.case, self.session.project.aliases))
            undone += [change for change in by_start[start] if change.case in restored]
        return undone

    def _bisection(self, ends: Ends, name: str, *, only_results: bool = False) -> Bisection:
        target = self.report.target
        _log.info("%s: bisecting %s over %s..%s.", target, printable(name), *map(short_commit, ends))
        patterns = patterns_for(self.session.project, [name])
        with self.session.measuring_for(target, Purpose.BISECT):
            found = bisect(
                self.session,
                *ends,
                target,
                lambda case: case.name == name,
                self.suites_from,
                patterns,
                only_results=only_results,
            )
        self.session.require_device(target)
        if found.first_bad:
            self.report.bisected.append(name)
        return found

    def _compare(self, ends: Ends, names: Collection[str], *, glance: bool = False) -> Comparison:
        session, target = self.session, self.report.target
        _log.info(
            "%s: checking %s between %s and %s.",
            target,
            counted(len(names), "suspect"),
            *map(short_commit, ends),
        )
        patterns = patterns_for(session.project, names)
        base, head = (revision_at(session.project, end, self.suites_from, patterns) for end in ends)
        with session.measuring_for(target, Purpose.COMPARE):
            comparison = compare_cases(session, base, head, target, names, glance=glance)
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


def _question(kind: str, ends: Ends, member: Member) -> str:
    words = " ".join([kind, *ends, *series_name(member)])
    return hashlib.sha256(words.encode()).hexdigest()[:16]


def _cases(members: Sequence[Member]) -> set[str]:
    return {member.case for member in members}


def _may_be_real(change: Change, found: Difference) -> bool:
    """Both sides of a pair run today's software, so it says nothing of an upgrade.

    An inconclusive pair leaves the step open if it shows over half of it: 1.2% of a suspected 2%, say.
    """
    if any(shift.key in SETUP for shift in change.shifts):
        return True
    return found.verdict is Verdict.INCONCLUSIVE and (found.change or 0) / (change.change or 1) > 0.5
