"""One device on a node, held alone. It knows nothing of Ray, and `tracker list` uses it directly."""

import contextlib
import fcntl
import os
import socket
import threading
from collections.abc import Callable, Collection, Sequence

from tracker.errors import InfraError
from tracker.gpus.this_host import used_memory
from tracker.harness.process.messages import Describe, Description
from tracker.machine.locks import open_host_lock, take_lock
from tracker.model.facts import AttemptReport
from tracker.model.footprints import COPIES_PYTHON
from tracker.model.outputs import OutputsCompared
from tracker.model.variables import variables_text
from tracker.model.work import (
    Case,
    CheckoutSpec,
    CommandOutput,
    CommandSpec,
    DeviceInfo,
    FirstPassRequest,
    Listing,
    MeasureRequest,
    NodeEvent,
    Progress,
)
from tracker.node.checkouts import Checkout
from tracker.node.commands import describe_without_torch, run_command
from tracker.node.evidence import collect_evidence
from tracker.node.lister import Lister
from tracker.node.output_exchange import OutputExchange
from tracker.node.parallel_calls import run_alone
from tracker.node.runner import Runner
from tracker.node.scripts.runner import ScriptRunner
from tracker.node.scripts.walkers import Side
from tracker.node.server_process import ServerSpec
from tracker.node.server_set import ServerSet
from tracker.node.suite_examiner import SuiteExaminer, SuitePair
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_pool import WorkerNeed, WorkerPool
from tracker.targets import name_of_device

_OPEN_CHECKOUTS = 8


class Device:
    def __init__(
        self,
        *,
        gpu: str | None,
        node: str = "",
        devices_on_node: int = 1,
        emit: Callable[[NodeEvent], None] = lambda _: None,
        kept_servers: ServerSet | None = None,
    ) -> None:
        """`gpu` is its index or id on its host; None for the CPU."""
        self.stop = threading.Event()
        self._gpu, self._emit = gpu, emit
        self._host = {"host": socket.gethostname(), "node": node}
        self._lock = None if gpu is None else open_host_lock(f"gpu-{gpu}")
        lock = self._lock.fileno() if self._lock else None
        self._pool = WorkerPool(
            gpu=gpu is not None,
            devices_on_node=devices_on_node,
            lock=lock,
            stop=self.stop,
            kept_servers=kept_servers,
        )
        self._checkouts: dict[CheckoutSpec, Checkout] = {}
        self._environments: dict[CheckoutSpec, dict[str, str]] = {}
        self._descriptions: dict[ServerSpec, Description] = {}
        self._script_runners: dict[str, ScriptRunner] = {}  # by target
        self._runner = Runner(self._pool, self._checkouts, self._environments, self.stop, emit)

    def close(self) -> None:
        self._pool.close()
        for checkout in self._checkouts.values():
            checkout.close()
        if self._lock:
            if self._pool.keeps_servers:  # they have inherited it
                fcntl.flock(self._lock, fcntl.LOCK_UN)
            self._lock.close()

    def has(self, spec: CheckoutSpec) -> bool:
        return self._checkout(spec).is_ready

    def install(self, spec: CheckoutSpec, archive: bytes) -> AttemptReport | None:
        """Returns the failure of a build that fails."""
        self._emit(Progress("building" if spec.build else "unpacking"))
        return self._checkout(spec).install(archive, self._host)

    def describe(self, spec: CheckoutSpec) -> DeviceInfo:
        if spec not in self._environments:
            if self._lock:
                # Ray forgets a job whose raylet has died, and knows nothing of a second Ray on the host.
                self._emit(Progress("waiting for another run to leave the GPU"))
                take_lock(self._lock, until=self.stop)
            facts = None if spec.needs_torch else describe_without_torch(self._gpu)
            self._environments[spec] = (
                self._host | (facts or self._description(spec).environment) | _setup(spec)
            )
            if self._checkout(spec).may_run_copies:
                self._environments[spec]["build"] = COPIES_PYTHON
        environment = self._environments[spec]
        return DeviceInfo("cpu" if self._gpu is None else name_of_device(environment["device"]), environment)

    def list_cases(
        self, specs: Sequence[CheckoutSpec], target: str, spared: Collection[str] = ()
    ) -> list[Listing]:
        """The `spared` files are not listed."""
        archs = {self._checkout(spec): self._environments.get(spec, {}).get("arch", "") for spec in specs}
        listings = Lister(self._pool, self._host, self.stop, self._emit).list_cases(archs, target, spared)
        return [listings[self._checkout(spec)] for spec in specs]

    def measure(self, request: MeasureRequest) -> list[OutputsCompared | None]:
        """Returns what was found of the pairs to examine. None for one that turned out to have no outputs."""
        specs = dict.fromkeys(item.revision for item in request.items)
        specs |= dict.fromkeys(spec for pair in request.examine for spec, _ in pair)
        checkouts = list(map(self._checkout, specs))
        for spec in specs:
            self.describe(spec)
        self._pool.keep_only(checkouts)
        if request.fresh:  # a script's processes never serve twice
            self._pool.retire([process for process in self._pool.alive if not process.script])
        exchanges = [OutputExchange(self._pool.new_file()) for _ in request.examine]
        with contextlib.closing(self._suite_examiner(request, exchanges)) as examiner:
            self._runner.run(request, examiner)
            examiner.examine()
        self._scripts(request.target).measure(request, exchanges)
        return [exchange.answer for exchange in exchanges]

    def pass_scripts(self, request: FirstPassRequest) -> None:
        specs = dict.fromkeys(spec for sides in request.scripts.values() for spec in sides if spec)
        self._pool.keep_only(list(map(self._checkout, specs)))
        self._scripts(request.target).pass_first(request)

    def _scripts(self, target: str) -> ScriptRunner:
        def side_of(spec: CheckoutSpec, file: str) -> Side:
            checkout = self._checkout(spec)
            return Side(checkout, checkout.case_files[file], self._environments.get(spec, self._host))

        if target not in self._script_runners:
            self._script_runners[target] = ScriptRunner(self._pool, side_of, self._emit, target)
        return self._script_runners[target]

    def collect_evidence(
        self, cases: Sequence[tuple[CheckoutSpec, Case]], target: str
    ) -> list[dict[str, str]]:
        archs = {self._checkout(spec): self.describe(spec).environment.get("arch", "") for spec, _ in cases}
        self._emit(Progress("collecting traces and assembly"))
        in_checkouts = [(self._checkout(spec), case) for spec, case in cases]
        found = collect_evidence(self._pool, in_checkouts, target, archs, self.stop)
        self._scripts(target).collect_evidence(cases, found)
        return found

    def _suite_examiner(self, request: MeasureRequest, exchanges: Sequence[OutputExchange]) -> SuiteExaminer:
        pairs, archs = [], dict[Checkout, str]()
        for pair, exchange in zip(request.examine, exchanges, strict=True):
            if not any(case.call for _, case in pair):
                pairs.append(SuitePair([(self._checkout(spec), case) for spec, case in pair], exchange))
                archs |= {self._checkout(spec): self._environments[spec].get("arch", "") for spec, _ in pair}
        return SuiteExaminer(self._pool, request.target, archs, self._emit, pairs)

    def run_command(self, spec: CheckoutSpec, command: CommandSpec) -> CommandOutput:
        self._pool.retire_all()
        self._emit(Progress(f"running {command.name}"))
        environment = self._environments.get(spec, self._host)
        return run_command(
            self._checkout(spec), command, environment, self._lock.fileno() if self._lock else None
        )

    def _description(self, spec: CheckoutSpec) -> Description:
        """Asked once for each fork server, since starting CUDA takes a second."""
        self._emit(Progress("starting torch"))
        checkout = self._checkout(spec)
        server = self._pool.server_spec(checkout)
        if server not in self._descriptions:
            found = self._kept_description(checkout)
            if self._gpu is not None and not self._descriptions:
                self._pool.fit_to_gpu(found.free_bytes, found.total_bytes)
            self._descriptions[server] = found
        return self._descriptions[server]

    def _kept_description(self, checkout: Checkout) -> Description:
        """One from an earlier lease holds if the card has as much free memory as it had then."""
        if not self._pool.keeps_servers:
            return self._new_description(checkout)
        used = 0 if self._gpu is None else used_memory(self._gpu)
        if used is None:
            return self._new_description(checkout)
        kept = self._pool.server_of(checkout).descriptions
        if used not in kept:
            kept[used] = self._new_description(checkout)
        return kept[used]

    def _new_description(self, checkout: Checkout) -> Description:
        [process] = self._pool.claim([WorkerNeed(checkout)])
        lacks_libraries = self._pool.preload_expected(checkout)  # while the process starts the device
        call = WorkerCall(process)
        found = run_alone(call, self.stop, Describe())
        if lacks_libraries or not found:
            self._pool.retire([process])
        if not found:
            raise InfraError(call.failure_message)
        return found

    def _checkout(self, spec: CheckoutSpec) -> Checkout:
        known = spec in self._checkouts
        self._checkouts[spec] = self._checkouts.pop(spec) if known else Checkout(spec, self.stop)  # now last
        if len(self._checkouts) > _OPEN_CHECKOUTS:
            oldest = self._checkouts.pop(next(iter(self._checkouts)))
            self._pool.keep_only(self._checkouts.values())
            oldest.close()
        return self._checkouts[spec]


def _setup(spec: CheckoutSpec) -> dict[str, str]:
    named = {"interpreter": spec.environment.python} if spec.environment.python else {}
    return named | {"variables": variables_text(os.environ, dict(spec.environment.variables))}
