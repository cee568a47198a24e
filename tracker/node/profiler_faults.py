"""Tells the profiler's faults from a case's. ROCm's has hung, and lost records, in several releases."""

import os
from collections.abc import Mapping

from tracker.harness.timing.timer_choice import DEVICE_TRACE, EVENTS, chosen_timer
from tracker.model.facts import Outcome
from tracker.model.work import ProfilerError, ReportedFaultError
from tracker.node.worker_call import WorkerCall


def profiler_fault(call: WorkerCall, environment: Mapping[str, str]) -> ReportedFaultError | None:
    """A case that hangs only while it is timed looks the same. It hangs again with events, and is blamed."""
    fault, timer = call.fault, chosen_timer(os.environ | call.process.checkout.variables)
    if not fault or not environment.get("arch", "").startswith("gfx") or timer == EVENTS:
        return None
    if call.phase == "timer" and fault.outcome in (Outcome.CRASHED, Outcome.TIMED_OUT):
        kind = ReportedFaultError if timer == DEVICE_TRACE else ProfilerError
        return kind("the profiler hung or crashed as it started")
    if timer == DEVICE_TRACE:
        return None
    if call.phase == "measure" and fault.outcome is Outcome.TIMED_OUT:
        return ProfilerError("a case hung under the profiler")
    if fault.is_dropped_records:
        return ProfilerError(fault.message)
    return None
