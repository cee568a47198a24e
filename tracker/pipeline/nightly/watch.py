"""One target's night: the newest commit, then suspicions and gaps in turn."""

import logging
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.errors import InputError, TrackerError
from tracker.history.history import History
from tracker.model import Outcome, Record
from tracker.pipeline.bench import Bench, Order
from tracker.pipeline.listing import nothing_to_run
from tracker.pipeline.nightly.backlog import UPGRADE, Backlog, in_filling_order, software_of
from tracker.pipeline.nightly.inquiry import Inquiry
from tracker.pipeline.run import Selection, chosen_cases
from tracker.pipeline.session import Session
from tracker.pipeline.sources import commit_source
from tracker.report.rounds import Watch
from tracker.report.text import printable, short_commit
from tracker.scheduling.jobs import Case
from tracker.units import counted

_log = logging.getLogger(__name__)
_FRESH_SECONDS = 20 * 3600  # under a day, so that last night's results are stale by tonight


@dataclass
class Watcher:
    session: Session
    history: History
    watch: Watch
    line: Sequence[str]  # the commits to keep measured, oldest first
    selection: Selection
    deadline: float  # by time.monotonic

    def __post_init__(self) -> None:
        self._backlog = Backlog(self.session.project, self.watch.target, self.selection)

    def keep(self) -> None:
        backlog, tip = self._backlog, self.line[-1]
        self._notice_upgrade()
        upgrades = [record for record in backlog.upgrades() if record.subject in self.line][-1:]
        # Measured with today's software, a commit from before an upgrade would be a spike in the past.
        line = self.line[self.line.index(upgrades[0].subject) :] if upgrades else self.line
        covered = [own.complete for own in self.history.coverage() if own.target == self.watch.target]
        doubtful = set(line[:-1]).difference(*covered)
        plans = backlog.plans(doubtful)
        lacking = {commit for commit in doubtful if not backlog.is_done(plans.get(commit))}
        self.watch.lacking = len(lacking)

        since = time.time() - _FRESH_SECONDS
        for upgrade in upgrades:
            since = max(since, upgrade.time)
            # The same commit under both versions tells the upgrade's effect from that of later commits.
            if not any(a.outcome is Outcome.PASSED for c in line[1:] for a in backlog.attempts(c)):
                self._complete(upgrade.subject, upgrade.time)
                self.session.flush()
        self._complete(tip, since)
        self.session.require_device(self.watch.target)

        self.session.flush()
        inquiry = Inquiry(self.session, self.history, self.watch, set(backlog.plans([tip])[tip].cases))
        inquiry.pursue()
        gaps, pace = deque(in_filling_order(line, lacking)), 0.0
        while gaps and (now := time.monotonic()) + pace < self.deadline:
            # Half the time that is left is kept for whatever these commits bring to light.
            pause = (now + self.deadline) / 2
            while gaps and (started := time.monotonic()) < pause:
                self._fill(gaps.popleft())
                self.watch.lacking, pace = len(gaps), time.monotonic() - started
            inquiry.pursue()

    def _notice_upgrade(self) -> None:
        """Asks what the last measured commit would run with today: its own torch may be under test."""
        target = self.watch.target
        for commit in reversed(self.line):
            if passes := [a for a in self._backlog.attempts(commit) if a.outcome is Outcome.PASSED]:
                break
        else:
            return
        try:
            source = commit_source(self.session.project, commit)
            today = software_of(self.session.ask(target, lambda bench: bench.describe(source)).items())
        except TrackerError:
            return  # if it matters still, measuring the newest commit will say so
        known = [software_of(attempt.environment.items()) for attempt in passes]
        known += [software_of(r.data.items()) for r in self._backlog.upgrades() if r.subject == commit]
        if today and today not in known:
            news = [f"{name} {version}" for name, version in today.items() if known[-1].get(name) != version]
            _log.info("%s now has %s.", target, printable(", ".join(news) or "other software"))
            self.session.project.store.add_record(
                Record(kind=UPGRADE, subject=commit, data={"target": target, **today})
            )

    def _fill(self, commit: str) -> None:
        try:
            self._complete(commit)
        except InputError as error:
            _log.warning("%s cannot be measured: %s", short_commit(commit), printable(str(error)))
        self.session.require_device(self.watch.target)

    def _complete(self, commit: str, since: float = 0) -> None:
        """Measures what the commit lacks, counting the attempts made since that time."""
        session, target, backlog = self.session, self.watch.target, self._backlog
        if backlog.is_done(backlog.plans([commit]).get(commit), since):
            return
        source, earlier = commit_source(session.project, commit), backlog.attempts(commit, since)
        [listing] = session.list_cases(target, [source])
        cases, complete = chosen_cases(session.project, target, listing, self.selection)
        if not cases and commit == self.line[-1]:
            raise nothing_to_run(source, listing.cases, self.selection.patterns)
        session.plan(target, source, cases, complete=complete)
        unfinished = backlog.wanted((case.name for case in cases), earlier)
        if not unfinished:
            return

        def measure(bench: Bench, batch: list[Case]) -> None:
            # The batch may have been begun on a node that was then lost, or on which it failed.
            begun = [a for a in session.attempts(source) if a.known or not a.outcome.is_failure]
            wanted = backlog.wanted((case.name for case in batch), earlier + begun)
            bench.measure([Order(source, case, wanted[case.name]) for case in batch if case.name in wanted])

        _log.info("%s: measuring %s at %s.", target, counted(len(unfinished), "case"), short_commit(commit))
        session.spread(target, [case for case in cases if case.name in unfinished], measure)
        session.require_device(target)
        session.release(source)
        self.watch.measured.append(commit)
