"""Turns a run's plans and reports into stored rows, within moments and without holding up the measuring."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from dataclasses import fields

from tracker.errors import InfraError, InputError, TrackerError
from tracker.model.facts import Attempt, AttemptReport, Commit, Outcome, Plan, Purpose
from tracker.model.work import DeviceId
from tracker.project.commits import record_commits
from tracker.project.project import Project
from tracker.project.results import Result, summarise
from tracker.project.revision import Revision
from tracker.store.outbox import Outbox

_log = logging.getLogger(__name__)
_WRITE_INTERVAL = 0.5
_RETRY_INTERVAL = 3.0

AbsenceOf = Callable[[str], tuple[Outcome, str] | None]  # why a target's cases get no attempt


class RunWriter:
    """Everything goes through the outbox, on threads of its own, so a store that hangs delays nothing."""

    def __init__(self, project: Project, run: str, pull_request: int | None) -> None:
        self._project, self._run, self._pull_request = project, run, pull_request
        self._outbox = Outbox(project.store)
        self._numbers = itertools.count(1)
        self._plans: dict[Revision, list[Plan]] = {}
        self._attempts: dict[Revision, list[Attempt]] = {}
        self._unwritten: list[Attempt] = []
        self._commits: dict[str, bool] = {}  # whether each one's details are stored
        self._writing, self._sending, self._closing_plans = (threading.Lock() for _ in range(3))
        self._arrived, self._written, self._closed = (threading.Event() for _ in range(3))
        self._warned = False
        self.is_stored = True  # settled by `close`
        self._written.set()  # an earlier run may have left something in the outbox
        for job in ((self._write, self._arrived, _WRITE_INTERVAL), (self._send, self._written, 0)):
            threading.Thread(target=self._repeat, args=job, daemon=True).start()

    def add_plan(self, plan: Plan, revision: Revision) -> None:
        self._commits.setdefault(revision.commit, False)
        self._outbox.add(lambda store: store.add_plans([plan]))
        self._plans.setdefault(revision, []).append(plan)
        self._written.set()

    def add_attempt(
        self,
        report: AttemptReport,
        revision: Revision,
        target: str,
        purpose: Purpose,
        device: DeviceId | None = None,
    ) -> Attempt:
        """The one place where a measured attempt is made."""
        told = {field.name: getattr(report, field.name) for field in fields(AttemptReport)}
        told |= {key: revision.masking_secrets(told[key], target) for key in ("message", "log")}
        told["started"] = report.started or time.time()
        told["environment"] = {**report.environment, "card": str(device)} if device else report.environment
        if revision.suites_from:
            facts = report.facts
            facts.suites_from = revision.suites_from
            told["details"] = facts.stored
        attempt = Attempt(
            run=self._run,
            number=next(self._numbers),
            purpose=purpose,
            commit=revision.commit,
            snapshot=revision.snapshot,
            pull_request=self._pull_request,
            target=target,
            **told,
        )
        self._commits.setdefault(revision.commit, False)
        self._attempts.setdefault(revision, []).append(attempt)
        self._unwritten.append(attempt)
        self._arrived.set()
        return attempt

    def attempts(self, revision: Revision) -> list[Attempt]:
        return list(self._attempts.get(revision, ()))

    def results(self, revision: Revision) -> list[Result]:
        return summarise(self.attempts(revision), self._plans.get(revision, ()))

    def release(self, revision: Revision) -> None:
        """Frees the memory of a revision that the run is done with."""
        self._plans.pop(revision, None)
        self._attempts.pop(revision, None)

    def close_plans(self, absence_of: AbsenceOf, only: Revision | None = None) -> None:
        """Gives an outcome to the planned cases that will get no attempt now."""
        with self._closing_plans:
            for revision in [only] if only else list(self._plans):
                for plan in list(self._plans.get(revision, ())):
                    if absence := absence_of(plan.target):
                        self._close_plan(plan, revision, *absence)

    def _close_plan(self, plan: Plan, revision: Revision, outcome: Outcome, message: str) -> None:
        tried = {attempt.case for attempt in self.attempts(revision) if attempt.target == plan.target}
        for case, suite in zip(plan.cases, plan.suites, strict=True):
            if case not in tried:
                report = AttemptReport(case=case, suite=suite, outcome=outcome, message=message)
                self.add_attempt(report, revision, plan.target, plan.purpose)

    def flush(self) -> None:
        """Returns once the store has every attempt so far."""
        self._write()
        self._send()

    def close(self) -> None:
        for event in (self._closed, self._arrived, self._written):
            event.set()
        self._write()
        try:
            self._send()
        except InfraError as error:
            self.is_stored = False
            if self._outbox.waiting():
                words = "%s The results wait in %s, and the next command on this machine sends them."
                _log.warning(words, error, self._outbox.path)
            else:
                _log.warning("%s", error)

    def _write(self) -> None:
        with self._writing:
            if attempts := self._unwritten[:]:
                self._outbox.add(lambda store: store.add_attempts(attempts))
                del self._unwritten[: len(attempts)]
                self._written.set()

    def _send(self) -> None:
        with self._sending:
            for commit, is_stored in list(self._commits.items()):
                if not is_stored:
                    self._store_commit(commit)
                    self._commits[commit] = True
            self._outbox.send()

    def _store_commit(self, commit: str) -> None:
        project = self._project
        if project.store.is_read_only:
            return
        try:
            if project.repository and project.repository.lookup(commit):
                record_commits(project, [commit])
            else:
                label = Commit(id=commit, subject="The installed PyTorch", time=time.time(), in_git=False)
                project.store.add_commits([label])
        except InputError as error:  # it will never succeed, and must not hold up the results
            _log.warning("%s", error)

    def _repeat(self, step: Callable[[], None], signal: threading.Event, pause: float) -> None:
        while signal.wait() and not self._closed.is_set():
            signal.clear()
            try:
                step()
                self._closed.wait(pause)
            except TrackerError as error:
                signal.set()
                if not self._warned:
                    self._warned = True
                    _log.warning("%s Results are kept, and will be written later.", error)
                self._closed.wait(_RETRY_INTERVAL)
