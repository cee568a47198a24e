"""What `tracker doctor` makes of the known kernels' attempts on a target's devices."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from tracker.cluster.every_device import Survey
from tracker.harness.timing.timer_choice import EVENTS, TIMER
from tracker.measure.throughput import throughput_of
from tracker.model.facts import AttemptReport, Outcome
from tracker.model.work import DeviceId
from tracker.targets import target_named
from tracker.units import counted, format_number, format_value

PROCESSES = 4
_WIDEST_SPREAD = {True: 0.03, False: 0.15}  # on a GPU and on a CPU: three times the default threshold
_USUAL_SHARES = 0.4, 1.2  # of the peak bandwidth; a cache may still hold what the kernel wrote last
_TRITON_CASE = "triton_add"

Attempts = Sequence[AttemptReport]


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["ok", "warning", "problem"]
    found: str
    remedy: str = ""


def device_checks(target: str, survey: Survey[list[AttemptReport]]) -> Iterator[Check]:
    """What several devices have in common is said once."""
    places: dict[Check, list[DeviceId]] = defaultdict(list)
    for device, attempts in sorted(survey.answers.items()):
        for check in _checks(target, attempts, survey.profiler_fault):
            places[check].append(device)
    for device, fault in sorted(survey.faults.items()):
        places[Check("kernel", "problem", fault)].append(device)
    topics = ["kernel", "spread", "timer", "fingerprint", "autotune"]
    for check, devices in sorted(places.items(), key=lambda item: topics.index(item[0].name)):
        is_all = len(devices) == len(survey.answers) + len(survey.faults) > 1
        place = f"all {len(devices)} devices of {target}" if is_all else ", ".join(map(str, devices))
        yield replace(check, found=f"{place}: {check.found}")
    if survey.unreached:
        found = f"{target}: other jobs held {counted(survey.unreached, 'device')}, where nothing was timed"
        yield Check("kernel", "warning", found, "Try again when they are free.")


def _checks(target: str, attempts: Attempts, profiler_fault: str) -> Iterator[Check]:
    passes: dict[str, list[AttemptReport]] = defaultdict(list)
    for attempt in attempts:
        if attempt.outcome is Outcome.PASSED:
            passes[attempt.case].append(attempt)
    for case, attempt in {a.case: a for a in attempts if a.outcome is not Outcome.PASSED}.items():
        state: Literal["warning", "problem"] = "warning" if attempt.outcome is Outcome.SKIPPED else "problem"
        yield Check("kernel", state, f"{case}: {attempt.outcome}: {attempt.message}")
    if not passes:
        return
    yield _speed(target, passes)
    yield _spread(target, passes)
    yield _timer([attempt for attempts in passes.values() for attempt in attempts], profiler_fault)
    if target_named(target).is_gpu:
        yield _fingerprints(passes)
        yield _autotune(passes.get(_TRITON_CASE, []))


def _times(attempts: Attempts) -> list[float]:
    return [time.value for attempt in attempts if (time := attempt.measurement("time"))]


def _speed(target: str, passes: dict[str, list[AttemptReport]]) -> Check:
    parts, is_odd = [], False
    for case, attempts in passes.items():
        seconds = statistics.median(_times(attempts))
        rate = throughput_of(seconds, attempts[0].facts, target)
        assert rate
        share = f", {rate.share:.0%} of peak" if rate.share else ""
        parts.append(f"{case} {format_value(seconds, 's')} ({format_number(rate.value)} {rate.unit}{share})")
        is_odd |= rate.share is not None and not _USUAL_SHARES[0] < rate.share < _USUAL_SHARES[1]
    if is_odd:
        remedy = f"It should come near the peak. Check the clocks, and compare with {TIMER}={EVENTS}."
        return Check("kernel", "warning", ", ".join(parts), remedy)
    return Check("kernel", "ok", ", ".join(parts))


def _spread(target: str, passes: dict[str, list[AttemptReport]]) -> Check:
    every = [_times(attempts) for attempts in passes.values()]
    spread = max((max(times) - min(times)) / statistics.median(times) for times in every)
    found = f"{counted(max(map(len, every)), 'process', 'processes')} differ by at most {spread:.1%}"
    reasons = {a.facts.throttled for attempts in passes.values() for a in attempts if a.facts.throttled}
    if reasons:
        return Check("spread", "warning", f"{found}, throttled by {', '.join(sorted(reasons))}")
    if spread > _WIDEST_SPREAD[target_named(target).is_gpu]:
        return Check("spread", "warning", found, "Small changes will be inconclusive. Is the machine busy?")
    return Check("spread", "ok", found)


def _timer(passes: Attempts, profiler_fault: str) -> Check:
    timers = sorted({time.timer for attempt in passes if (time := attempt.measurement("time"))})
    found, steady = " and ".join(timers), f"Set {TIMER}={EVENTS}, so that every run uses one timer."
    if profiler_fault:
        return Check("timer", "warning", f"{found}, after {profiler_fault}", steady)
    if len(timers) > 1:
        return Check("timer", "warning", f"{found}: the profiler works in some processes only", steady)
    if timers == [EVENTS]:
        return Check("timer", "warning", f"{found}, which counts the gaps between kernels and names none")
    return Check("timer", "ok", found)


def _fingerprints(passes: dict[str, list[AttemptReport]]) -> Check:
    taken = [case for case, attempts in passes.items() if all(a.facts.fingerprint for a in attempts)]
    if len(taken) == len(passes):
        return Check("fingerprint", "ok", f"taken of {' and '.join(taken)}")
    cost = "A comparison times the cases that have none in full."
    if taken == [_TRITON_CASE]:
        is_rocm = passes[_TRITON_CASE][0].environment.get("arch", "").startswith("gfx")
        found = "taken of `triton.jit` kernels only"  # all that can be seen without CUPTI
        return Check("fingerprint", "ok", found) if is_rocm else Check("fingerprint", "warning", found, cost)
    lacking = " and ".join(case for case in passes if case not in taken)
    return Check("fingerprint", "warning", f"none of {lacking}", cost)


def _autotune(tuned: Attempts) -> Check:
    cost = "Identical code may then look changed. Use a torch and Triton that the README names."
    if not tuned:
        return Check("autotune", "warning", "not tried, since no Triton kernel ran")
    choices = {attempt.facts.autotune for attempt in tuned}
    if len(choices) > 1 or "" in choices:
        return Check("autotune", "warning", "the processes did not report one choice", cost)
    return Check("autotune", "ok", "every process had one choice")
