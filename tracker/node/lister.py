"""Asks workers for the cases in checkouts' suites, many files at a time."""

import threading
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from tracker.harness.process.messages import CaseFile, CaseList, ListCases
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.footprints import Footprint
from tracker.model.work import Case, Listing, NodeEvent, Progress
from tracker.node.case_files import files_to_list
from tracker.node.checkouts import Checkout
from tracker.node.parallel_calls import run_in_parallel
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_pool import WorkerNeed, WorkerPool

_FileKey = tuple[Checkout, str]


class _ListingCall(WorkerCall):
    file: CaseFile
    found: CaseList | None = None


class Lister:
    def __init__(
        self,
        pool: WorkerPool,
        host: Mapping[str, str],
        stop: threading.Event,
        emit: Callable[[NodeEvent], None],
    ) -> None:
        self._pool, self._host, self._stop, self._emit = pool, host, stop, emit

    def list_cases(
        self, archs: Mapping[Checkout, str], target: str, spared: Collection[str]
    ) -> dict[Checkout, Listing]:
        """A script is only named. Its cases are found by its first pass."""
        listings = {checkout: Listing(files=list(checkout.case_files)) for checkout in archs}
        suites: dict[_FileKey, CaseFile] = {}
        for checkout, arch in archs.items():
            for file in files_to_list(checkout.case_files.values(), checkout.spec.patterns):
                if file.name in spared:
                    continue
                if file.script:
                    listings[checkout].unlisted.append(
                        Case(file.name, file.suite, file=file.name, is_whole_script=True)
                    )
                else:
                    suites[checkout, file.name] = replace(file, target=target, arch=arch)
        # The first file is listed last, so that its processes are still there when measuring begins.
        calls = self._ask(dict(sorted(suites.items(), key=lambda item: item[0][1], reverse=True)))
        for checkout, name in suites:
            call, listing = calls[checkout, name], listings[checkout]
            if call.fault:
                listing.problems.append(problem := problem_of(call, call.file, self._host))
                listing.mistakes += [problem.message] if call.fault.is_misuse else []
            elif call.found:
                listing.add_cases(call.found.cases)
                listing.suite_footprints[name] = Footprint(call.found.footprint)
        return listings

    def _ask(self, files: Mapping[_FileKey, CaseFile]) -> dict[_FileKey, _ListingCall]:
        queue, calls = deque(files.items()), {}
        under_way: list[str] = []

        def announce() -> None:
            """The oldest is the one that a user is waiting for."""
            if under_way:
                others = len(under_way) + len(queue) - 1
                more = f" and {others} more" if others else ""
                self._emit(Progress(f"listing the cases of {under_way[0]}{more}"))

        def start_next(running: Sequence[_ListingCall]) -> _ListingCall | None:
            if not queue:
                return None
            (checkout, name), file = queue.popleft()
            under_way.append(name)
            announce()
            need = WorkerNeed(checkout, name)
            call = calls[checkout, name] = _ListingCall(
                self._pool.claim([need], [other.process for other in running])[0]
            )
            call.file = file
            call.send(ListCases(file))
            return call

        for call in run_in_parallel(start_next, min(self._pool.cores, self._pool.size), self._stop):
            under_way.remove(call.file.name)
            announce()
            if isinstance(found := call.reply, CaseList):
                call.found = found
            if call.fault and call.fault.is_stale:
                queue.append(((call.process.checkout, call.file.name), call.file))
            if call.fault:
                call.keep_log()
                self._pool.retire([call.process])
        return calls


def problem_of(call: WorkerCall, file: CaseFile, environment: Mapping[str, str]) -> AttemptReport:
    """A suite that does not import, or a script that dies, is a failed case, named after its file."""
    fault = call.fault
    assert fault
    if fault.is_misuse:
        call.fault = replace(fault, message=f"{file.name}: {fault.message}")
    elif file.script and fault.outcome is Outcome.TIMED_OUT:
        message = (
            f"{file.name} failed: its set-up did not end within {call.limit:g} s. "
            "The log says where it was, and `timeout` gives it longer"
        )
        call.fault = replace(fault, message=message)
    elif fault.outcome.is_failure:
        what = "failed" if file.script else "cannot be imported"
        line = f" ({fault.line})" if fault.line else ""
        call.fault = replace(fault, message=f"{file.name} {what}: {fault.message}{line}")
    return call.report(Case(file.name, file.suite), environment)
