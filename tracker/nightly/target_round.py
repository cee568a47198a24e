"""One target's round: the newest commit first, then suspected slowdowns and unmeasured commits in turn."""

import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from tracker.cluster.remote_device import RemoteDevice
from tracker.errors import InputError, TrackerError
from tracker.history.history import History
from tracker.history.index.points import SOFTWARE
from tracker.measure.listing import nothing_to_run
from tracker.measure.run import Selection, chosen_cases
from tracker.measure.session import Session
from tracker.model.facts import Attempt, Outcome
from tracker.model.records import CommitVisited, SoftwareUpgraded
from tracker.model.work import Case, FirstLook, Listing, WorkItem
from tracker.names.commit_ids import short_commit
from tracker.nightly.audit import audit
from tracker.nightly.backlog import Backlog, in_filling_order, software_of
from tracker.nightly.follow_up import FollowUp
from tracker.nightly.report import TargetReport
from tracker.nightly.visits import plan_visit
from tracker.output.tally import Tally
from tracker.output.text import printable
from tracker.project.revision import Revision, revision_at
from tracker.units import counted

_log = logging.getLogger(__name__)
_FRESH_SECONDS = 20 * 3600  # under a day, so that last night's results are stale by tonight


@dataclass
class TargetRound:
    session: Session
    history: History
    report: TargetReport
    line: Sequence[str]  # the commits to keep measured, oldest first
    selection: Selection
    suites_from: str | None
    deadline: float  # by time.monotonic
    skip: bool = True

    def __post_init__(self) -> None:
        self._backlog = Backlog(self.session.project, self.report.target, self.selection)

    def run(self) -> None:
        backlog = self._backlog
        self._notice_upgrade()
        upgrades = [record for record in backlog.upgrades() if record.commit in self.line][-1:]
        # Measured with today's software, a commit from before an upgrade would be a spike in the past.
        line = self.line[self.line.index(upgrades[0].commit) :] if upgrades else self.line
        covered = [
            coverage.complete for coverage in self.history.coverage() if coverage.target == self.report.target
        ]
        visits = backlog.visits(set(line)) if self.skip else {}
        doubtful = set(line[:-1]).difference(*covered, visits)
        plans = backlog.plans(doubtful)
        lacking = {commit for commit in doubtful if not backlog.is_done(plans.get(commit))}
        self.report.lacking = len(lacking)

        since = time.time() - _FRESH_SECONDS
        for upgrade in upgrades:
            since = max(since, upgrade.time)
            # The same commit under both versions tells the upgrade's effect from that of later commits.
            if not any(a.outcome is Outcome.PASSED for c in line[1:] for a in backlog.attempts(c)):
                self._complete(upgrade.commit, upgrade.time)
                self.session.flush()
        cases = self._measure_newest(line, visits, since)
        follow_up = FollowUp(self.session, self.history, self.report, cases, self.suites_from)
        follow_up.run()
        tally = Tally(len(lacking), "earlier commits", is_open_ended=True, deadline=self.deadline)
        with self.session.progress.stage(self.report.target, tally):
            self._fill_gaps(line, lacking, follow_up, tally)

    def _fill_gaps(self, line: Sequence[str], lacking: set[str], follow_up: FollowUp, tally: Tally) -> None:
        gaps, pace = deque(in_filling_order(line, lacking)), 0.0
        while gaps and (now := time.monotonic()) + pace < self.deadline:
            # Half the time that is left is kept for confirming and bisecting what these commits show.
            pause = (now + self.deadline) / 2
            while gaps and (started := time.monotonic()) < pause:
                self._fill(gaps.popleft(), line)
                tally.advance()
                self.report.lacking, pace = len(gaps), time.monotonic() - started
            follow_up.run()

    def _measure_newest(
        self, line: Sequence[str], visits: Mapping[str, CommitVisited], since: float
    ) -> set[str]:
        """Whole, unless a commit has been since that time. Returns the cases that it has."""
        backlog, tip = self._backlog, line[-1]
        plans = backlog.plans(line)
        newest_first = [commit for commit in reversed(line) if commit in plans]
        whole = next((commit for commit in newest_first if backlog.is_done(plans[commit])), None)
        is_fresh = any(plans[c].started >= since and backlog.is_done(plans[c], since) for c in newest_first)
        if whole and whole != tip and is_fresh and self.skip:
            settled = _last_settled(line[line.index(whole) :], visits)
            if settled != tip:
                self._visit(tip, settled)
        else:
            was_done = backlog.is_done(plans.get(tip), since)
            self._complete(tip, since)
            earlier = next((commit for commit in newest_first if commit != tip), None)
            if earlier and not was_done:
                self.session.flush()
                audit(self.session, self.report.target, backlog, line[line.index(earlier) :], self._revision)
        self.session.require_device(self.report.target)
        self.session.flush()
        return self._cases_at(line)

    def _cases_at(self, line: Sequence[str]) -> set[str]:
        """Those of its last whole plan, and of the visits since."""
        plans, visits = self._backlog.plans(line), self._backlog.visits(set(line))
        cases: set[str] = set()
        for commit in reversed(line):
            if commit in plans:
                return cases.union(plans[commit].cases)
            cases.update(visits[commit].cases if commit in visits else ())
        return cases

    def _revision(self, commit: str) -> Revision:
        return revision_at(self.session.project, commit, self.suites_from, self.selection.patterns)

    def _is_borrowed(self, file: str, commit: str) -> bool:
        """A benchmark that is newer than the commit may need a kernel that is newer too, and so fail."""
        if not self.suites_from:
            return False
        project = self.session.project
        read, path = project.require_repository("A schedule").read_file, project.folder + file
        return read(commit, path) is None and read(self.suites_from, path) is not None

    def _notice_upgrade(self) -> None:
        """Asks what the last measured commit would run with today: its own torch may be under test."""
        target = self.report.target
        for commit in reversed(self.line):
            if passes := [a for a in self._backlog.attempts(commit) if a.outcome is Outcome.PASSED]:
                break
        else:
            return
        try:
            revision = self._revision(commit)
            today = software_of(
                self.session.ask(target, lambda device: device.describe(revision)).environment
            )
        except TrackerError:
            return  # if it matters still, measuring the newest commit will say so
        known = [software_of(attempt.environment) for attempt in passes]
        known += [software_of(vars(r)) for r in self._backlog.upgrades() if r.commit == commit]
        if today and today not in known:
            news = [f"{name} {version}" for name, version in today.items() if known[-1].get(name) != version]
            _log.info("%s now has %s.", target, printable(", ".join(news) or "other software"))
            self.session.project.store.add_record(SoftwareUpgraded(commit, target, *map(today.get, SOFTWARE)))

    def _fill(self, commit: str, line: Sequence[str]) -> None:
        """The oldest commit is run whole, so that every case has a level to start from."""
        try:
            if self.skip and (position := line.index(commit)):
                self._visit(commit, line[position - 1])
            else:
                self._complete(commit)
        except InputError as error:
            _log.warning("%s cannot be measured: %s", short_commit(commit), printable(str(error)))
        self.session.require_device(self.report.target)

    def _visit(self, commit: str, previous: str) -> None:
        session, target, revision = self.session, self.report.target, self._revision(commit)
        is_newest = commit == self.line[-1]
        visit = plan_visit(
            session, target, self._revision(previous), revision, self.selection, is_newest=is_newest
        )
        if visit is None:
            self._complete(commit, revision=revision)
            return
        cases = [case for case in self._chosen(commit, visit.listing)[0] if case.name not in visit.untouched]
        names = [case.name for case in cases]
        # Before the plan, which would otherwise pass for a whole one if the round were killed.
        record = CommitVisited(
            target, session.run, commit, previous, names, len(visit.untouched), visit.is_in_doubt
        )
        session.project.store.add_record(record)
        if cases:
            session.plan(target, revision, cases, complete=False)
            self._measure(revision, cases, self._earlier(commit))
        else:
            self.report.untouched.append(commit)

    def _complete(self, commit: str, since: float = 0, revision: Revision | None = None) -> None:
        """Measures what the commit lacks, counting the attempts made since that time."""
        session, target, backlog = self.session, self.report.target, self._backlog
        if backlog.is_done(backlog.plans([commit]).get(commit), since):
            return
        revision, earlier = revision or self._revision(commit), self._earlier(commit, since)
        [listing] = session.list_cases(target, [revision], FirstLook.NONE if earlier else FirstLook.FULL)
        cases, complete = self._chosen(commit, listing)
        if not cases and commit == self.line[-1]:
            raise nothing_to_run(revision, listing.cases, self.selection.patterns)
        session.plan(target, revision, cases, complete=complete)
        self._measure(revision, cases, earlier)

    def _earlier(self, commit: str, since: float = 0) -> list[Attempt]:
        """The attempts of other runs."""
        return [
            attempt for attempt in self._backlog.attempts(commit, since) if attempt.run != self.session.run
        ]

    def _chosen(self, commit: str, listing: Listing) -> tuple[list[Case], bool]:
        if commit != self.line[-1]:
            problems = [
                problem for problem in listing.problems if not self._is_borrowed(problem.case, commit)
            ]
            listing = replace(listing, problems=problems)
        return chosen_cases(self.session.project, self.report.target, listing, self.selection)

    def _measure(self, revision: Revision, cases: Sequence[Case], earlier: list[Attempt]) -> None:
        session, target, backlog, commit = self.session, self.report.target, self._backlog, revision.commit
        unfinished = backlog.wanted((case.name for case in cases), earlier)
        if not unfinished:
            return

        def measure(device: RemoteDevice, batch: list[Case]) -> None:
            # The batch may have been begun on a node that was then lost, or on which it failed.
            begun = [a for a in session.attempts(revision) if a.known or not a.outcome.is_failure]
            wanted = backlog.wanted((case.name for case in batch), earlier + begun)
            device.measure(
                [WorkItem(revision, case, wanted[case.name]) for case in batch if case.name in wanted]
            )

        _log.info("%s: measuring %s at %s.", target, counted(len(unfinished), "case"), short_commit(commit))
        session.spread(target, [case for case in cases if case.name in unfinished], measure)
        session.require_device(target)
        session.release(revision)
        self.report.measured.append(commit)


def _last_settled(line: Sequence[str], visits: Mapping[str, CommitVisited]) -> str:
    """The newest commit up to which every change has been run. The first one was run whole."""
    settled = {line[0]: None}
    for commit in line[1:]:
        if (visit := visits.get(commit)) and not visit.is_in_doubt and visit.previous in settled:
            settled[commit] = None
    return next(reversed(settled))
