"""One run: its connection to Ray, its targets' devices, and what it plans and measures."""

import contextlib
import logging
import math
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from tracker.config import TargetConfig
from tracker.errors import InfraError, InputError
from tracker.history.project import Project
from tracker.history.results import Result
from tracker.model import Attempt, Outcome, Plan, Purpose, new_run_id
from tracker.pipeline.bench import Bench
from tracker.pipeline.dispatch import Dispatch, Work
from tracker.pipeline.fleet import Fleet
from tracker.pipeline.habits import Habits
from tracker.pipeline.journal import Absence, Journal
from tracker.pipeline.listing import (
    check_targets,
    list_without_device,
    local_torch_commit,
    require_local_torch,
)
from tracker.pipeline.progress import RunProgress
from tracker.pipeline.sources import Source, working_tree
from tracker.report.text import printable
from tracker.scheduling.cluster import Cluster, Rank, Slot
from tracker.scheduling.connection import connect
from tracker.scheduling.guarded import Interrupted
from tracker.scheduling.jobs import Case, Listing
from tracker.scheduling.nodes import NoNodeError
from tracker.scheduling.planner import Batch, split_among

_log = logging.getLogger(__name__)
_ANY_GPU = "gpu"  # a target's name until its device has been asked
_BATCH_SECONDS = 20  # of one attempt at each case, where a run that ranks first may come to wait for it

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
    """Ctrl-C or SIGTERM ends the block, keeps what was measured, and sets `session.interrupted`.

    A `patient` run gives its devices up to any other.
    """
    if not address:
        require_local_torch(project)
    project.store.records("any")  # a store that is of no use fails now, not after the measuring
    project.store.check_writable()
    rank = Rank.SCHEDULE if patient else Rank.COMMAND if pull_request is None else Rank.PULL_REQUEST
    stop = threading.Event()
    with contextlib.closing(RunProgress()) as progress, connect(address, stop) as link:
        session = Session(project, Cluster(link, rank, stop), progress, purpose, pull_request)
        with _stopping_on_signals(stop), contextlib.closing(session), contextlib.suppress(Interrupted):
            yield session


class Session:
    """A thread holds one target's devices at a time, so that two runs cannot each wait for the other's."""

    def __init__(
        self,
        project: Project,
        cluster: Cluster,
        progress: RunProgress,
        purpose: Purpose,
        pull_request: int | None,
    ) -> None:
        self.project, self.pull_request, self.run = project, pull_request, new_run_id()
        self._cluster, self._progress = cluster, progress
        self._embedded, self.sole_claim = cluster.is_embedded, cluster.sole_claim
        self._journal = Journal(project, pull_request)
        self.attempts, self.release = self._journal.attempts, self._journal.release
        self._purposes: dict[str, Purpose] = defaultdict(lambda: purpose)
        self._habits: dict[str, Habits] = defaultdict(Habits)
        self._fleets: dict[str, Fleet] = {}
        self._held = threading.local()
        self._troubles: dict[str, InfraError] = {}  # why a target has no device
        self._why_stopped = "the run was interrupted"

    def close(self) -> None:
        try:
            self._journal.close_plans(self._absence)
            self._journal.recorder.close()
        finally:
            for fleet in self._fleets.values():
                fleet.close()

    @property
    def interrupted(self) -> bool:
        return self._cluster.stop.is_set()

    def interrupt(self, why: str = "") -> None:
        """As Ctrl-C does, from any thread."""
        self._why_stopped = why or self._why_stopped
        self._cluster.stop.set()

    @property
    def set_aside(self) -> dict[str, str]:
        """The nodes and cards that kept failing, and how."""
        return {place: why for f in self._fleets.values() for place, why in f.standing.set_aside.items()}

    def targets(self, asked: Sequence[str] | None, source: Source | None = None) -> list[str]:
        """Those asked for; else a cluster's configured ones; else the first GPU's; else the CPU."""
        if asked:
            return check_targets(self.project, asked)
        if self.project.config.targets and not self._embedded:
            return list(self.project.config.targets)
        if not self._fleet(_ANY_GPU).nodes():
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
        self._fleets[found] = self._fleets.pop(_ANY_GPU)
        self._fleets[found].rename(found)
        return [found]

    def each_target(self, targets: Sequence[str], work: Callable[[str], None]) -> None:
        """Side by side. A target's devices are given back as soon as its work is done."""
        if len(targets) == 1:
            return work(targets[0])

        def work_and_leave(target: str) -> None:
            try:
                work(target)
            finally:
                self._fleet(target).close()

        for fleet in self._fleets.values():
            fleet.close()
        with ThreadPoolExecutor(len(targets) or 1) as threads:
            outcomes = [threads.submit(work_and_leave, target) for target in targets]
        for outcome in outcomes:
            outcome.result()
        return None

    @contextlib.contextmanager
    def measuring_for(self, target: str, purpose: Purpose) -> Iterator[None]:
        usual, self._purposes[target] = self._purposes[target], purpose
        try:
            yield
        finally:
            self._purposes[target] = usual

    def require_device(self, target: str) -> None:
        """Raises InfraError if the target has been given up."""
        if target in self._troubles:
            raise self._troubles[target]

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
        plan = Plan(
            run=self.run,
            purpose=self._purposes[target],
            commit=source.commit,
            snapshot=source.snapshot,
            target=target,
            started=time.time(),
            cases=[case.name for case in cases],
            suites=[case.suite for case in cases],
            complete=complete,
        )
        self._journal.add_plan(plan, source)

    def spread(self, target: str, cases: Sequence[Case], work: Work) -> None:
        """Calls `work` for batches of the cases, in a thread for each device.

        It is called again, on another node where there is one, for cases that failed or whose device was
        lost. With no device left this returns all the same, and the cases end as `infra`, or as `missing`
        if the target never had a node.
        """
        try:
            self.require_device(target)
            fleet = self._fleet(target)
            Dispatch(fleet, self._batches(fleet, cases), work, self.project.config.retries).run()
        except InfraError as error:
            self._give_up(target, error)

    def ask(self, target: str, question: Callable[[Bench], Answer]) -> Answer:
        """Puts a question to any one device of the target. Raises InfraError if it has none."""
        self.require_device(target)
        answers = []
        Dispatch(self._fleet(target), [Batch([])], lambda bench, _: answers.append(question(bench)), 0).run()
        return answers[-1]

    def keep(self, attempt: Attempt, source: Source, target: str) -> None:
        """Makes an attempt part of this run, and stores it."""
        attempt.run, attempt.target, attempt.purpose = self.run, target, self._purposes[target]
        self._journal.add_attempt(attempt, source)
        self._habits[target].note(attempt)

    def results(self, source: Source) -> list[Result]:
        self._journal.close_plans(self._absence, source)
        return self._journal.results(source)

    def flush(self) -> None:
        """Returns once the store has every attempt so far."""
        self._journal.recorder.flush()

    def _fleet(self, target: str) -> Fleet:
        if target not in self._fleets:
            settings = self.project.config.targets.get(target, TargetConfig())
            self._fleets[target] = Fleet(self._cluster, target, settings, self._bench, self._progress)
        fleet = self._fleets[target]
        if (held := getattr(self._held, "fleet", fleet)) is not fleet:
            held.close()
        self._held.fleet = fleet
        return fleet

    def _bench(self, slot: Slot, target: str) -> Bench:
        return Bench(slot, target, same_machine=self._embedded, keep=self.keep, progress=self._progress)

    def _batches(self, fleet: Fleet, cases: Sequence[Case]) -> list[Batch]:
        nodes, habits, rank = fleet.nodes(), self._habits[fleet.target], self._cluster.rank
        devices = sum(map(fleet.devices, nodes))
        may_yield = rank is Rank.SCHEDULE or (rank is Rank.COMMAND and not self._embedded)
        if len(cases) > 1 and (devices > 1 or may_yield):
            habits.recall(self.project.store, fleet.target)
        # A comparison has both its sides on one card, and may as well use whichever is free.
        is_history = self._purposes[fleet.target] is Purpose.RUN and devices > 1
        cards = habits.cards({node.name for node in nodes}) if is_history else None
        return split_among(cases, devices, habits.durations, cards, _BATCH_SECONDS if may_yield else math.inf)

    def _listed(self, bench: Bench, source: Source) -> Listing:
        if not source.commit:
            environment = bench.describe(source)
            source.commit = environment.get("torch_commit") or local_torch_commit()
        return bench.list_cases(source)

    def _give_up(self, target: str, error: InfraError) -> None:
        if target not in self._troubles:
            self._troubles[target] = error
            self._fleet(target).close()
            _log.warning("%s: %s.", target, printable(str(error)))

    def _absence(self, target: str) -> Absence | None:
        if trouble := self._troubles.get(target):
            return Absence(
                Outcome.MISSING if isinstance(trouble, NoNodeError) else Outcome.INFRA, str(trouble)
            )
        return Absence(Outcome.CANCELLED, self._why_stopped) if self.interrupted else None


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
