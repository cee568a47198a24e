"""An attempt, from its worker's first command to its report."""

import itertools
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tracker.harness.process.messages import Fingerprint, Measured, Message, Prepared
from tracker.model.facts import AttemptReport, Measurement, Outcome
from tracker.model.kernel_code import kernel_code_text
from tracker.model.work import ReportedFaultError
from tracker.node.profiler_faults import profiler_fault
from tracker.node.waves import ItemProgress
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_process import WorkerProcess

_SEED_STEP = 10_000  # an attempt uses the seeds just around its own


class Seeds:
    """The nth attempt at a case has the same seed on both sides."""

    def __init__(self) -> None:
        self._first = secrets.randbits(31)

    def __iter__(self) -> Iterator[int]:
        return (seed % (1 << 31) for seed in itertools.count(self._first, _SEED_STEP))

    def next_for(self, progress: ItemProgress) -> int:
        return next(seed for seed in self if seed not in progress.used_seeds)


class RunningAttempt(WorkerCall):
    def __init__(self, process: WorkerProcess, progress: ItemProgress, seed: int) -> None:
        super().__init__(process, progress.item.case.timeout)
        self.progress, self.seed = progress, seed
        self.facts.seed = seed
        self.is_retry = progress.failures > 0
        self.began_alone = progress.alone
        self.compile_time = 0.0
        self.fingerprint: Fingerprint | None = None
        self.measured: Measured | None = None

    def receive(self, message: Message | None) -> None:
        super().receive(message)
        if isinstance(message, Prepared):
            self.compile_time = max(0.0, message.compile_time - self.stopped_while_compiling)

    def blame_device(self, environment: Mapping[str, str], *, is_shared: bool) -> ReportedFaultError | None:
        """Makes a fault that is not the case's `infra`. Returns the error that ends the device's work."""
        fault = self.fault
        assert fault
        if blamed := profiler_fault(self, environment):
            self.fault = replace(fault, outcome=Outcome.INFRA, message=str(blamed))
            return blamed
        if fault.outcome is Outcome.OUT_OF_MEMORY and is_shared:
            message = f"another process holds some of the GPU's memory: {fault.message}"
            self.fault = fault = replace(fault, outcome=Outcome.INFRA, message=message)
        if fault.outcome is Outcome.INFRA and not fault.is_foreign_import:
            return ReportedFaultError(self.failure_message)
        return None

    def conclude(self, environment: Mapping[str, str]) -> AttemptReport:
        if self.measured:
            self.measured.measurements.append(self._compile_time())
            self._note_fingerprint(self.measured)
        report = self.report(self.progress.item.case, environment, self.measured)
        self.progress.count(report, retry=self.is_retry)
        return report

    def _compile_time(self) -> Measurement:
        """A case's first passing attempt carries the time of its cold compilation."""
        cold, self.progress.cold_compile_time = self.progress.cold_compile_time, None
        return Measurement("compile_time", cold or self.compile_time, "s", timer="cold" if cold else "warm")

    def _note_fingerprint(self, measured: Measured) -> None:
        """A fingerprint counts only if it covers all the work that the profiler saw."""
        launches = next((found.value for found in measured.measurements if found.metric == "launches"), None)
        if self.fingerprint and self.fingerprint.launches == launches:
            self.facts.fingerprint = self.fingerprint.digest
            self.facts.kernel_code = kernel_code_text(self.fingerprint.kernels)
