"""A run's plans and attempts. Every planned case ends in an outcome."""

import itertools
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tracker.history.project import Project
from tracker.history.results import Result, summarise
from tracker.model import Attempt, Commit, Outcome, Plan
from tracker.pipeline.recording import Recorder, record_commits
from tracker.pipeline.sources import Source


@dataclass(frozen=True)
class Absence:
    outcome: Outcome
    message: str


class Journal:
    def __init__(self, project: Project, pull_request: int | None) -> None:
        self._project, self._pull_request = project, pull_request
        self.recorder = Recorder(project.store)
        self._numbers = itertools.count(1)
        self._plans: dict[Source, list[Plan]] = {}
        self._attempts: dict[Source, list[Attempt]] = {}
        self._commits: set[str] = set()
        self._closing = threading.Lock()

    def add_plan(self, plan: Plan, source: Source) -> None:
        self._note_commit(source.commit)
        self.recorder.add_plan(plan)
        self._plans.setdefault(source, []).append(plan)

    def add_attempt(self, attempt: Attempt, source: Source) -> None:
        attempt.number, attempt.pull_request = next(self._numbers), self._pull_request
        attempt.commit, attempt.snapshot = source.commit, source.snapshot
        attempt.started = attempt.started or time.time()
        self._note_commit(source.commit)
        self._attempts.setdefault(source, []).append(attempt)
        self.recorder.add(attempt)

    def attempts(self, source: Source) -> list[Attempt]:
        return list(self._attempts.get(source, ()))

    def results(self, source: Source) -> list[Result]:
        return summarise(self.attempts(source), self._plans.get(source, ()))

    def release(self, source: Source) -> None:
        self._plans.pop(source, None)
        self._attempts.pop(source, None)

    def close_plans(self, absence_of: Callable[[str], Absence | None], only: Source | None = None) -> None:
        """Gives an outcome to the planned cases that will get no attempt now, by their target's absence."""
        with self._closing:
            for source in [only] if only else list(self._plans):
                for plan in list(self._plans.get(source, ())):
                    if absence := absence_of(plan.target):
                        self._close_plan(plan, source, absence)

    def _close_plan(self, plan: Plan, source: Source, absence: Absence) -> None:
        tried = {attempt.case for attempt in self.attempts(source) if attempt.target == plan.target}
        shared = {"run": plan.run, "purpose": plan.purpose, "target": plan.target, **vars(absence)}
        for case, suite in zip(plan.cases, plan.suites, strict=True):
            if case not in tried:
                self.add_attempt(Attempt(case=case, suite=suite, **shared), source)

    def _note_commit(self, commit: str) -> None:
        if commit not in self._commits:
            self._commits.add(commit)
            self.recorder.add_errand(partial(self._record_commit, commit))

    def _record_commit(self, commit: str) -> None:
        project = self._project
        if project.repository and project.repository.lookup(commit):
            record_commits(project, [commit])
        else:
            label = Commit(id=commit, subject="The installed PyTorch", time=time.time(), in_git=False)
            project.store.add_commits([label])
