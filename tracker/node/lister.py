"""Asks workers for the cases in checkouts' suites and scripts, many files at a time."""

import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from tracker.harness.process.messages import CaseFile, CaseList, ListCases, Release
from tracker.model.facts import Outcome
from tracker.model.work import Case, Listing, NodeEvent, Progress
from tracker.node.case_files import files_to_list
from tracker.node.checkouts import Checkout
from tracker.node.worker_call import WorkerCall, run_in_parallel
from tracker.node.worker_pool import WorkerNeed, WorkerPool

_FileKey = tuple[Checkout, str]


class _ListingCall(WorkerCall):
    file: CaseFile
    cases: Sequence[Case] = ()
    lacked_memory = False
    is_reusable = True


class Lister:
    def __init__(
        self,
        pool: WorkerPool,
        host: Mapping[str, str],
        stop: threading.Event,
        emit: Callable[[NodeEvent], None],
    ) -> None:
        self._pool, self._host, self._stop, self._emit = pool, host, stop, emit

    def list_cases(self, archs: Mapping[Checkout, str], target: str) -> dict[Checkout, Listing]:
        files = {
            (checkout, file.name): replace(file, target=target, arch=arch)
            for checkout, arch in archs.items()
            for file in files_to_list(checkout.case_files.values(), checkout.spec.patterns)
        }
        # The first file is listed last, so that its processes are still there when measuring begins.
        calls = self._ask(
            dict(sorted(files.items(), key=lambda item: item[0][1], reverse=True)), self._pool.cores
        )
        for key in [key for key, call in calls.items() if call.lacked_memory and len(files) > 1]:
            self._pool.retire(self._pool.alive)
            calls |= self._ask({key: files[key]}, 1)
        listings = {checkout: Listing() for checkout in archs}
        homes: dict[tuple[Checkout, str], str] = {}
        for checkout, name in files:
            call, listing = calls[checkout, name], listings[checkout]
            if call.fault:
                self._add_problem(listing, call)
            for case in call.cases:
                if (other := homes.setdefault((checkout, case.name), name)) == name:
                    listing.cases.append(case)
                else:
                    listing.mistakes.append(f"{other} and {name} both have a case named {case.name}")
        return listings

    def _ask(self, files: Mapping[_FileKey, CaseFile], parallel: int) -> dict[_FileKey, _ListingCall]:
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
            need = WorkerNeed(checkout, name, untimed=bool(file.script))
            call = calls[checkout, name] = _ListingCall(
                self._pool.claim([need], [own.process for own in running])[0]
            )
            call.file = file
            call.send(ListCases(file))
            return call

        for call in run_in_parallel(start_next, min(parallel, self._pool.size), self._stop):
            under_way.remove(call.file.name)
            announce()
            if isinstance(found := call.reply, CaseList):
                call.cases, call.fault, call.lacked_memory = found.cases, found.fault, found.lacked_memory
                call.is_reusable = found.is_reusable
            if call.fault and call.fault.is_stale:
                queue.append(((call.process.checkout, call.file.name), call.file))
            if call.fault:
                call.lacked_memory |= call.fault.outcome is Outcome.OUT_OF_MEMORY
                call.keep_log()
            if call.fault or not call.is_reusable:
                self._pool.retire([call.process])
            elif call.file.script:
                call.send(Release())
        return calls

    def _add_problem(self, listing: Listing, call: _ListingCall) -> None:
        """A suite that does not import, or a script that dies, is a failed case, named after its file."""
        assert call.fault
        name = call.file.name
        if call.fault.is_misuse:
            call.fault = replace(call.fault, message=f"{name}: {call.fault.message}")
            listing.mistakes.append(call.failure_message)
        elif call.file.script and call.fault.outcome is Outcome.TIMED_OUT:
            message = (
                f"{name} failed: its set-up did not end within {call.limit:g} s. The log says where it was"
            )
            call.fault = replace(call.fault, message=message)
        elif call.fault.outcome.is_failure:
            what = "failed" if call.file.script else "cannot be imported"
            line = f" ({call.fault.line})" if call.fault.line else ""
            call.fault = replace(call.fault, message=f"{name} {what}: {call.fault.message}{line}")
        listing.problems.append(call.report(Case(name, call.file.suite), self._host))
