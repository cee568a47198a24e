"""One run: its connection to Ray, its plans and its attempts, each of which ends in an outcome."""

import contextlib
import itertools
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from tracker.errors import InfraError, InputError
from tracker.history.project import Project
from tracker.history.results import Result, summarise
from tracker.model import Attempt, Commit, Outcome, Plan, Purpose, new_run_id
from tracker.pipeline.bench import Bench, Order
from tracker.pipeline.listing import check_targets, list_without_device, local_torch_commit
from tracker.pipeline.progress import RunProgress
from tracker.pipeline.recording import Recorder, record_commits
from tracker.pipeline.sources import Source, working_tree
from tracker.scheduling.connection import connect
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.jobs import Case, Listing
from tracker.scheduling.nodes import NoNodeError
from tracker.scheduling.planner import split_among

__all__ = ["Bench", "Order", "Session", "open_session"]

_log = logging.getLogger(__name__)
_ANY_GPU = "gpu"  # a target's name until its device has been asked

Answer = TypeVar("Answer")


@contextlib.contextmanager
def open_session(
    project: Project,
    *,
    address: str | None = None,
    purpose: Purpose = Purpose.RUN,
    pull_request: int | None = None,
    patient: bool = False,
) -> Iterator["Session"]:
    """Ctrl-C or SIGTERM ends the block, keeps what was measured, and sets `session.interrupted`."""
    with contextlib.ExitStack() as cleanup:
        session = Session(project, purpose, pull_request, cleanup, address)
        with contextlib.suppress(Interrupted):
            yield session


class Session:
    def __init__(
        self,
        project: Project,
        purpose: Purpose,
        pull_request: int | None,
        cleanup: contextlib.ExitStack,
        address: str | None,
    ) -> None:
        self.project, self.purpose, self.pull_request = project, purpose, pull_request
        self.run = new_run_id()
        self._embedded = address is None
        self._stop = threading.Event()
        self._numbers = itertools.count(1)
        self._plans: list[tuple[Source, Plan]] = []
        self._attempts: dict[Source, list[Attempt]] = {}
        self._recorded_commits: set[str] = set()
        self._troubles: dict[str, InfraError] = {}  # why a target has no device
        project.store.records("any")  # a store that cannot be read fails now, not after the measuring
        self._progress = RunProgress()
        cleanup.callback(self._progress.close)
        variables = cleanup.enter_context(connect(address))
        cleanup.enter_context(_stopping_on_signals(self._stop))  # after Ray has set its own handlers
        self._recorder = Recorder(project.store)
        cleanup.callback(self._finish)

        from tracker.pipeline.fleet import Fleet  # imports Ray, whose switches are set by now

        self._fleet = Fleet(
            project.config,
            embedded=self._embedded,
            variables=variables,
            make_bench=lambda slot, target: Bench(
                slot,
                target,
                same_machine=self._embedded,
                retries=project.config.retries,
                keep=self.keep,
                progress=self._progress,
            ),
            progress=self._progress,
            stop=self._stop,
        )
        cleanup.callback(self._fleet.close)

    @property
    def interrupted(self) -> bool:
        return self._stop.is_set()

    def interrupt(self, why: str = "") -> None:
        """As Ctrl-C does, from any thread."""
        self._stop.set()

    set_aside: dict[str, str] = {}

    def each_target(self, targets, work):
        for target in targets:
            work(target)

    def sole_claim(self, name):
        from tracker.scheduling.locks import host_lock

        return host_lock(name)

    @contextlib.contextmanager
    def measuring_for(self, target, purpose):
        earlier, self.purpose = self.purpose, purpose
        yield
        self.purpose = earlier

    def require_device(self, target):
        if target in self._troubles:
            raise self._troubles[target]

    def excuse(self, target, source, cases): ...

    def release(self, source): ...

    def targets(self, asked: Sequence[str] | None, source: Source | None = None) -> list[str]:
        """Those asked for; else a cluster's configured ones; else the first GPU's; else the CPU."""
        if asked:
            return check_targets(self.project, asked)
        if self.project.config.targets and not self._embedded:
            return list(self.project.config.targets)
        if not self._fleet.size(_ANY_GPU):
            return ["cpu"]
        probe = source or working_tree(self.project)
        # The card is the same whatever the commit, and this way nothing needs to be built.
        if probe.config.build or not probe.is_working_tree:
            config = replace(
                probe.config, build=None, python=None if probe.config.build else probe.config.python
            )
            probe = Source("", "", config, probe.root, tuple, identity="no files")
        try:
            found = self.ask(_ANY_GPU, lambda bench: bench.describe(probe))["target"]
        except InfraError as error:
            raise InfraError(f"{error}. To measure on the CPU, pass --target cpu.") from None
        self._fleet.rename(found)
        return [found]

    def list_cases(self, target: str, sources: Sequence[Source]) -> list[Listing]:
        """Builds where needed. With no device for the target, this machine says what would have run."""
        try:
            listings = self.ask(target, lambda bench: [self._listed(bench, source) for source in sources])
        except InfraError as error:
            self._give_up(target, error)
            listings = [list_without_device(self.project, source, target) for source in sources]
            for source in sources:
                source.commit = source.commit or local_torch_commit()
        for source, listing in zip(sources, listings, strict=True):
            if listing.mistakes and (source.is_working_tree or not listing.problems):
                raise InputError(f"{listing.mistakes[0]}.")
        return listings

    def plan(self, target: str, source: Source, cases: Sequence[Case], *, complete: bool) -> None:
        """`complete`: these are all the cases that the source has, so any other has been removed."""
        self._record_commit(source)
        plan = Plan(
            run=self.run,
            purpose=self.purpose,
            commit=source.commit,
            snapshot=source.snapshot,
            target=target,
            started=time.time(),
            cases=[case.name for case in cases],
            suites=[case.suite for case in cases],
            complete=complete,
        )
        self.project.store.add_plans([plan])
        self._plans.append((source, plan))

    def spread(self, target: str, cases: Sequence[Case], work: Callable[[Bench, list[Case]], None]) -> None:
        """Calls `work` for batches of the cases, in a thread for each device.

        A batch whose device is lost starts again on another. With none left, this returns all the
        same, and the cases end as `infra`, or as `missing` if the target never had a node.
        """
        if target in self._troubles:
            return
        try:
            devices = self._fleet.size(target)
            durations = self._known_durations(target) if devices > 1 else {}
            self._fleet.share(target, split_among(cases, devices, durations), work)
        except InfraError as error:
            self._give_up(target, error)

    def keep(self, attempt: Attempt, source: Source, target: str) -> None:
        """Makes an attempt part of this run, and stores it."""
        attempt.run, attempt.number, attempt.target = self.run, next(self._numbers), target
        attempt.purpose, attempt.pull_request = self.purpose, self.pull_request
        attempt.commit, attempt.snapshot = source.commit, source.snapshot
        attempt.started = attempt.started or time.time()
        self._record_commit(source)
        self._attempts.setdefault(source, []).append(attempt)
        self._recorder.add(attempt)

    def results(self, source: Source) -> list[Result]:
        self._close_plans()
        return summarise(self.attempts(source), [plan for planned, plan in self._plans if planned is source])

    def attempts(self, source: Source) -> list[Attempt]:
        return list(self._attempts.get(source, ()))

    def flush(self) -> None:
        """Returns once the store has every attempt so far."""
        self._recorder.flush()

    def _listed(self, bench: Bench, source: Source) -> Listing:
        if not source.commit:
            environment = bench.describe(source)
            source.commit = environment.get("torch_commit") or local_torch_commit()
        return bench.list_cases(source)

    def ask(self, target: str, question: Callable[[Bench], Answer]) -> Answer:
        """Puts a question to any one device of the target. Raises InfraError if it has none."""
        if target in self._troubles:
            raise self._troubles[target]
        answers = []
        self._fleet.share(target, [None], lambda bench, _: answers.append(question(bench)))
        return answers[-1]

    def _give_up(self, target: str, error: InfraError) -> None:
        if target not in self._troubles:
            self._troubles[target] = error
            _log.warning("%s: %s.", target, error)

    def _record_commit(self, source: Source) -> None:
        if source.commit not in self._recorded_commits:
            self._recorded_commits.add(source.commit)
            repository = self.project.repository
            if repository and repository.lookup(source.commit):
                record_commits(self.project, [source.commit])
            else:
                label = Commit(
                    id=source.commit, subject="The installed PyTorch", time=time.time(), in_git=False
                )
                self.project.store.add_commits([label])

    def _known_durations(self, target: str) -> Mapping[str, float]:
        store = self.project.store
        latest = [plan.commit for plan in store.plans(targets=[target]) if plan.run != self.run][-3:]
        attempts = store.attempts(commits=latest, targets=[target])
        return {attempt.case: attempt.duration for attempt in attempts if attempt.duration}

    def _close_plans(self) -> None:
        """Gives an outcome to the planned cases that will get no attempt now."""
        for source, plan in self._plans:
            if trouble := self._troubles.get(plan.target):
                outcome = Outcome.MISSING if isinstance(trouble, NoNodeError) else Outcome.INFRA
                message = str(trouble)
            elif self.interrupted:
                outcome, message = Outcome.CANCELLED, "the run was interrupted"
            else:
                continue
            tried = {attempt.case for attempt in self.attempts(source) if attempt.target == plan.target}
            for case, suite in zip(plan.cases, plan.suites, strict=True):
                if case not in tried:
                    self.keep(
                        Attempt(case=case, suite=suite, outcome=outcome, message=message), source, plan.target
                    )

    def _finish(self) -> None:
        self._close_plans()
        self._recorder.close()


@contextlib.contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = {
        number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
