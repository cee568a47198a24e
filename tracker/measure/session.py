"""One run: its connection to Ray, its targets' devices, and what it plans and measures."""

import contextlib
import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

from tracker.cluster.batching import Batch
from tracker.cluster.case_tally import BatchTally, CaseTally
from tracker.cluster.device_pool import DevicePool
from tracker.cluster.dispatcher import BatchWork, Dispatcher
from tracker.cluster.every_device import Survey, ask_every_device
from tracker.cluster.interface import Cluster, DeviceLease, OpenCluster, Priority
from tracker.cluster.nodes import NoNodeError
from tracker.cluster.ray.leases import open_cluster
from tracker.cluster.remote_device import PassedScripts, RemoteDevice
from tracker.config import TargetConfig
from tracker.errors import InfraError, InputError, Interrupted
from tracker.footprints.known import Footprints
from tracker.footprints.recorder import FootprintRecorder
from tracker.machine.signals import stopping_on_signals
from tracker.measure.case_placement import CasePlacement
from tracker.measure.command_output import read_output
from tracker.measure.listing import (
    check_settings,
    list_without_device,
    local_torch_commit,
    require_local_torch,
)
from tracker.measure.run_writer import RunWriter
from tracker.model.facts import Attempt, AttemptReport, Outcome, Plan, Purpose, new_run_id
from tracker.model.work import Case, DeviceId, FirstLook, Listing, Spared
from tracker.node.calls import Answer
from tracker.output.progress import RunProgress
from tracker.output.text import printable
from tracker.project.ignored_extensions import blame_lacking, require_like_sides
from tracker.project.project import Project
from tracker.project.renames import record_renames
from tracker.project.results import Result
from tracker.project.revision import Revision

_log = logging.getLogger(__name__)
_ANY_GPU = "gpu"  # a target's name until its device has been asked


@contextlib.contextmanager
def open_session(
    project: Project,
    *,
    address: str | None = None,
    purpose: Purpose = Purpose.RUN,
    pull_request: int | None = None,
    is_schedule: bool = False,
    footprints: Footprints | None = None,
    connect: OpenCluster | None = None,
) -> Iterator["Session"]:
    """Ctrl-C or SIGTERM ends the block, keeps what was measured, and sets `session.interrupted`.

    A schedule gives its devices up to any other. `connect` gives a Ray that has been started already.
    """
    if not address and purpose is not Purpose.EXPERIMENT:  # whose sides may each have an interpreter
        require_local_torch(project)
    project.store.forgotten_runs()  # a store that is of no use fails now, not after the measuring
    project.store.check_writable()
    priority = (
        Priority.SCHEDULE
        if is_schedule
        else Priority.COMMAND
        if pull_request is None
        else Priority.PULL_REQUEST
    )
    stop, connect = threading.Event(), connect or open_cluster
    with contextlib.closing(RunProgress()) as progress, connect(address, priority, stop) as cluster:
        progress.status = "planning"
        footprints = footprints or Footprints(project, is_local=cluster.is_embedded)
        session = Session(project, cluster, progress, purpose, pull_request, footprints)
        with stopping_on_signals(stop), contextlib.closing(session), contextlib.suppress(Interrupted):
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
        footprints: Footprints,
    ) -> None:
        self.project, self.pull_request, self.run = project, pull_request, new_run_id()
        self._cluster, self.progress = cluster, progress
        self.is_embedded, self.sole_claim = cluster.is_embedded, cluster.sole_claim
        self._writer = RunWriter(project, self.run, pull_request)
        self.attempts, self.flush = self._writer.attempts, self._writer.flush
        self._recorder = FootprintRecorder(footprints, self.run)
        self.footprints, self.footprint_of = footprints, self._recorder.footprint_of
        self.spared: dict[tuple[Revision, str], Spared] = {}  # by target. Set before the revision is listed
        self._purposes: dict[str, Purpose] = defaultdict(lambda: purpose)
        self._placements: dict[str, CasePlacement] = defaultdict(
            lambda: CasePlacement(cluster, project.store)
        )
        self._passed_scripts: PassedScripts = defaultdict(dict)
        self._pools: dict[str, DevicePool] = {}
        self._held = threading.local()
        self._troubles: dict[str, InfraError] = {}  # why a target has no device
        self._why_stopped = "the run was interrupted"

    def close(self) -> None:
        self.progress.status = "storing the results"
        try:
            self._writer.close_plans(self._absence)
            self._writer.close()
            for revision in self._recorder.revisions:
                self.store_footprints(revision)
        finally:
            self.progress.status = "leaving Ray"
            for pool in self._pools.values():
                pool.close()

    def release(self, revision: Revision) -> None:
        """Frees the memory of a revision that the run is done with."""
        self.store_footprints(revision)
        self._recorder.release(revision)
        self._writer.release(revision)

    def store_footprints(self, revision: Revision) -> None:
        self._recorder.write(revision, self.attempts(revision))

    @property
    def is_stored(self) -> bool:
        """Once it is closed: whether the store has all its plans and attempts."""
        return self._writer.is_stored

    @property
    def interrupted(self) -> bool:
        return self._cluster.stop.is_set()

    def interrupt(self, why: str = "") -> None:
        """As Ctrl-C does, from any thread."""
        self._why_stopped = why or self._why_stopped
        self._cluster.stop.set()

    @property
    def set_aside(self) -> dict[str, str]:
        """The nodes and GPUs that kept failing, and how."""
        return {
            str(device): why for pool in self._pools.values() for device, why in pool.health.set_aside.items()
        }

    def has_gpu(self) -> bool:
        return bool(self._pool(_ANY_GPU).nodes())

    def target_of_first_gpu(self, probe: Revision) -> str:
        """The device that answers is kept for that target."""
        found = self.ask(_ANY_GPU, lambda device: device.describe(probe)).target
        self._pools[found] = self._pools.pop(_ANY_GPU)
        self._pools[found].rename(found)
        return found

    def each_target(self, targets: Sequence[str], work: Callable[[str], None]) -> None:
        """Side by side. A target's devices are given back as soon as its work is done."""
        if len(targets) == 1:
            return work(targets[0])

        def work_and_leave(target: str) -> None:
            try:
                work(target)
            finally:
                self._pool(target).close()

        for pool in self._pools.values():
            pool.close()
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

    def environment_of(self, target: str, revision: Revision) -> Mapping[str, str]:
        """What a device would run it with. Empty if there is no device, or it does not build."""
        check_settings(revision)
        try:
            return self.ask(target, lambda device: device.describe(revision)).environment
        except InfraError as error:
            self._give_up(target, error)
            return {}

    def list_cases(
        self, target: str, revisions: Sequence[Revision], look: FirstLook = FirstLook.NONE, processes: int = 1
    ) -> list[Listing]:
        """Builds where needed. With no device for the target, this machine says what would have run.

        Only a run tells a script's cases, so that run makes the `look` at each, in at most so many
        `processes` a side.
        """
        for revision in revisions:
            check_settings(revision)
        try:
            require_like_sides(self.project.repository, revisions)
            listings = self.listings_on_device(target, revisions, look, processes)
            for revision, listing in zip(revisions, listings, strict=True):
                blame_lacking(self.project.repository, revision, listing)
            self._note_footprints(target, revisions, listings)
        except InfraError as error:
            self._give_up(target, error)
            listings = [list_without_device(self.project, revision, target) for revision in revisions]
            for revision in revisions:
                revision.commit = revision.commit or local_torch_commit()
        for revision, listing in zip(revisions, listings, strict=True):
            if listing.mistakes and (revision.is_working_tree or not listing.problems):
                raise InputError(revision.masking_secrets(f"{listing.mistakes[0]}.", target))
        if (
            revisions and self.pull_request is None
        ):  # a pull request's code must not rename the trunk's series
            self._record_renames(target, revisions[0], listings[0])
        return listings

    def _note_footprints(
        self, target: str, revisions: Sequence[Revision], listings: Sequence[Listing]
    ) -> None:
        is_trusted = self._purposes[target] not in (Purpose.FORK, Purpose.EXPERIMENT)
        for revision, listing in zip(revisions, listings, strict=True):
            # A watched tree may have been saved between its snapshot and its copy.
            is_kept = is_trusted and not revision.is_watched
            self._recorder.note_listing(revision, target, listing, is_trusted=is_kept)

    def _record_renames(self, target: str, revision: Revision, listing: Listing) -> None:
        """An edit may have moved the indices that former names hold, so only a commit's own script counts."""
        former_names = {case.name: case.call.former_name for case in listing.cases if case.call}
        if not (revision.snapshot or revision.is_variant):
            record_renames(self.project, target, former_names)

    def listings_on_device(
        self, target: str, revisions: Sequence[Revision], look: FirstLook = FirstLook.NONE, processes: int = 1
    ) -> list[Listing]:
        """Raises InfraError if the target has no device."""
        listings = self.ask(target, lambda device: self._listed(device, revisions))
        scripts = {script.file: script for listing in listings for script in listing.unlisted}
        if not scripts:
            return listings

        def pass_some(device: RemoteDevice, batch: list[Case]) -> None:
            tried = device.pass_scripts(revisions, [script.file for script in batch], look, processes)
            assert device.id
            self._placements[target].first_devices |= dict.fromkeys(tried, device.id)

        try:
            self.spread(target, list(scripts.values()), pass_some)
        except Interrupted:  # a library's first pass may take an hour
            specs = (revision.checkout_spec(target, same_machine=self.is_embedded) for revision in revisions)
            passed = (self._passed_scripts[target, spec] for spec in specs)
            self._note_footprints(target, revisions, list(map(Listing.with_scripts, listings, passed)))
            raise
        return self.ask(target, lambda device: device.list_cases(revisions))

    def plan(self, target: str, revision: Revision, cases: Sequence[Case], *, complete: bool) -> None:
        """`complete`: these are all the cases that the source has, so any other has been removed."""
        plan = Plan(
            run=self.run,
            purpose=self._purposes[target],
            commit=revision.commit,
            snapshot=revision.snapshot,
            target=target,
            started=time.time(),
            cases=[case.name for case in cases],
            suites=[case.suite for case in cases],
            complete=complete,
        )
        self._writer.add_plan(plan, revision)

    def spread(self, target: str, cases: Sequence[Case], work: BatchWork) -> None:
        """Calls `work` for batches of the cases, in a thread for each device.

        It is called again, on another node where there is one, for cases that failed or whose device was
        lost. With no device left this returns all the same, and the cases end as `infra`, or as `missing`
        if the target never had a node.
        """
        is_history = self._purposes[target] is Purpose.RUN
        tally = CaseTally(cases, is_open_ended=not is_history)

        def counted_work(device: RemoteDevice, batch: list[Case]) -> None:
            device.batch.tally = BatchTally(tally, batch)
            with device.batch.tally:
                work(device, batch)

        try:
            self.require_device(target)
            pool = self._pool(target)
            batches = self._placements[target].batches(pool, cases, is_history=is_history)
            with self.progress.stage(target, tally):
                Dispatcher(pool, batches, counted_work, self.project.config.retries).run()
        except InfraError as error:
            self._give_up(target, error)

    def ask(self, target: str, question: Callable[[RemoteDevice], Answer]) -> Answer:
        """Puts a question to any one device of the target. Raises InfraError if it has none."""
        self.require_device(target)
        answers = []
        Dispatcher(
            self._pool(target), [Batch([])], lambda device, _: answers.append(question(device)), 0
        ).run()
        return answers[-1]

    def ask_each(self, target: str, question: Callable[[RemoteDevice], Answer]) -> Survey[Answer]:
        return ask_every_device(self._pool(target), question)

    def _keep(
        self, report: AttemptReport, revision: Revision, target: str, device: DeviceId | None
    ) -> Attempt:
        purpose = Purpose.EXPERIMENT if revision.is_variant else self._purposes[target]
        attempt = self._writer.add_attempt(report, revision, target, purpose, device)
        self._placements[target].timings.note(attempt)
        return attempt

    def results(self, revision: Revision) -> list[Result]:
        self._writer.close_plans(self._absence, revision)
        return self._writer.results(revision)

    def _pool(self, target: str) -> DevicePool:
        if target not in self._pools:
            settings = self.project.config.targets.get(target, TargetConfig())
            self._pools[target] = DevicePool(self._cluster, target, settings, self._device, self.progress)
        pool = self._pools[target]
        if (held := getattr(self._held, "pool", pool)) is not pool:
            held.close()
        self._held.pool = pool
        return pool

    def _device(self, lease: DeviceLease, target: str) -> RemoteDevice:
        return RemoteDevice(
            lease,
            target,
            same_machine=self.is_embedded,
            keep=self._keep,
            read_output=read_output,
            progress=self.progress,
            keep_footprint=self._recorder.note_case,
            scripts=self._passed_scripts,
            spared=self.spared,
        )

    def _listed(self, device: RemoteDevice, revisions: Sequence[Revision]) -> list[Listing]:
        for revision in revisions:
            if not revision.commit:
                environment = device.describe(revision).environment
                revision.commit = environment.get("torch_commit") or local_torch_commit()
        return device.list_cases(revisions)

    def _give_up(self, target: str, error: InfraError) -> None:
        if target not in self._troubles:
            self._troubles[target] = error
            self._pool(target).close()
            _log.warning("%s: %s.", target, printable(str(error)))

    def _absence(self, target: str) -> tuple[Outcome, str] | None:
        if trouble := self._troubles.get(target):
            return Outcome.MISSING if isinstance(trouble, NoNodeError) else Outcome.INFRA, str(trouble)
        return (Outcome.CANCELLED, self._why_stopped) if self.interrupted else None
