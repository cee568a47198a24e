"""Has workers collect the assembly and a trace of some cases."""

import threading
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tracker.harness.process.messages import Evidence, Goal, Prepare, Release
from tracker.model.work import Case
from tracker.node.checkouts import Checkout
from tracker.node.parallel_calls import run_in_parallel
from tracker.node.scripts.later_passes import texts_of
from tracker.node.worker_call import WorkerCall
from tracker.node.worker_pool import WorkerNeed, WorkerPool


class _EvidenceCall(WorkerCall):
    index: int


def collect_evidence(
    pool: WorkerPool,
    cases: Sequence[tuple[Checkout, Case]],
    target: str,
    archs: Mapping[Checkout, str],
    stop: threading.Event,
) -> list[dict[str, str]]:
    """For each case of a suite, texts by kind: `trace.json`, `sass`, `ptx`, `amdgcn`, or `error.txt`."""
    found: list[dict[str, str]] = [{} for _ in cases]

    def collect(goal: Goal, parallel: int) -> None:
        queue = deque(
            (index, (checkout, case)) for index, (checkout, case) in enumerate(cases) if not case.call
        )

        def start_next(running: Sequence[_EvidenceCall]) -> _EvidenceCall | None:
            if not queue:
                return None
            index, (checkout, case) = queue.popleft()
            need = WorkerNeed(checkout, case.file)
            call = _EvidenceCall(pool.claim([need], [other.process for other in running])[0], case.timeout)
            call.index, call.process.is_new = index, False
            call.send(
                Prepare(
                    replace(checkout.case_files[case.file], target=target, arch=archs[checkout]),
                    case.name,
                    goal,
                    0,
                )
            )
            return call

        for call in run_in_parallel(start_next, parallel, stop):
            reply = call.reply
            found[call.index] |= texts_of(call)
            if isinstance(reply, Evidence) and reply.is_reusable:
                call.send(Release())
            else:
                pool.retire([call.process])

    if pool.gpu:
        collect(Goal.ASSEMBLY, min(pool.cores, pool.size, 2))  # two sides fitted the device before
    collect(Goal.TRACE, 1)  # another process would show in the trace as gaps
    return found
