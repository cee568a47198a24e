"""Two ways to read a call's time on the device: its own kernel timestamps, or events around it."""

import contextlib
import itertools
import statistics
import time
import warnings
from collections.abc import Iterable, Iterator

import torch

from tracker.errors import InfraError
from tracker.harness.timing import Call, Turn, busy_time
from tracker.harness.trace import Activity, split_calls

Rounds = Iterable[tuple[Call, float]]  # a call on fresh inputs, and its wall time

_SHORTEST_PAUSE = 300e-6
_LONGEST_PAUSE = 0.05
_WINDOW_MARGIN = 300e-6
_CALIBRATION_CYCLES = 2_000_000
_PROBE_KERNELS = 48  # about 4 ms: longer than the time slice that a process gets
_PROBE_HEAD_START = 1e-3
_CONTENDED_RATIO = 1.25


class DroppedRecordsError(InfraError):
    pass


class Pacer:
    """Puts the card in the same state before every sample."""

    def __init__(self, flush_bytes: int) -> None:
        self._flush = torch.ones(flush_bytes // 4, device="cuda")
        # Other processes may be on the card and can only slow this down, so take the quickest.
        spins = [_elapsed(lambda: torch.cuda._sleep(_CALIBRATION_CYCLES)) for _ in range(4)]
        self._cycles_per_second = _CALIBRATION_CYCLES / min(spins)

    def cool(self, call_seconds: float) -> None:
        """Empties the cache, then holds the stream for as long as the call takes.

        Reading leaves no dirty lines for the call to write back. The pause keeps the card under its
        power limit, and lets the host queue the whole call before any of it starts.
        """
        self._flush.sum()
        pause = min(max(_SHORTEST_PAUSE, 1.5 * call_seconds), _LONGEST_PAUSE)
        torch.cuda._sleep(int(pause * self._cycles_per_second))

    def is_contended(self) -> bool:
        """Whether another process is running on the card, which shows as gaps in a queue of equal kernels.

        The driver's list of processes would not do: it counts idle ones, and containers hide some.
        """
        marks = [torch.cuda.Event(enable_timing=True) for _ in range(_PROBE_KERNELS + 1)]
        torch.cuda._sleep(int(_PROBE_HEAD_START * self._cycles_per_second))
        marks[0].record()
        for mark in marks[1:]:
            self._flush.sum()
            mark.record()
        torch.cuda.synchronize()
        times = [start.elapsed_time(end) for start, end in itertools.pairwise(marks)]
        return bool(statistics.fmean(times) > _CONTENDED_RATIO * statistics.median(times))


class EventTimer:
    """Includes the gaps between kernels and about 2 µs of its own, and cannot name kernels."""

    name = "events"

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer

    def measure(self, rounds: Rounds, samples: int) -> Turn:
        turn = Turn()
        for call, seconds in rounds:
            turn.rounds.append([])
            for _ in range(samples):
                self._pacer.cool(seconds)
                turn.rounds[-1].append(_elapsed(call))
            del call  # its inputs go before the next round's come
        return turn


class TraceTimer:
    name = "device_trace"

    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        # Markers around each call: kernels that no benchmark has a use for.
        self._open = torch.ones(1, dtype=torch.int16, device="cuda").bitwise_not_
        self._close = torch.ones(1, dtype=torch.int16, device="cuda").sign_
        for _ in range(2):  # the first trace includes the profiler's own start
            with _trace() as activities:
                self._open()
                pacer.cool(0)
                self._close()
        self._opening, *self._pacing, self._closing = (activity.name for activity in activities)

    def measure(self, rounds: Rounds, samples: int) -> Turn:
        expected = 0
        with _trace() as activities:
            for call, seconds in rounds:
                for _ in range(samples):
                    self._open()
                    self._pacer.cool(seconds)
                    call()
                    torch.cuda.synchronize()  # the call may have used other streams
                    self._close()
                expected += samples
                del call  # its inputs go before the next round's come
        calls = split_calls(activities, self._opening, self._closing, self._pacing)
        if len(calls) != expected:
            raise DroppedRecordsError(f"the profiler recorded {len(calls)} of {expected} calls")
        if not any(calls):
            raise RuntimeError("the call ran nothing on the GPU: are its inputs on `device`?")
        times = [busy_time((a.start, a.end) for a in call) * 1e-9 for call in calls]
        return Turn(
            rounds=[times[first : first + samples] for first in range(0, expected, samples)],
            launches=[[(a.name, (a.end - a.start) * 1e-9) for a in call] for call in calls],
        )


def best_timer(pacer: Pacer) -> TraceTimer | EventTimer:
    for _ in range(3):
        with contextlib.suppress(Exception):  # no CUPTI or roctracer, or another profiler holds it
            timer = TraceTimer(pacer)
            one_kernel = timer.measure([(lambda: torch.ones(1, device="cuda"), 0.0)], 1)
            if len(one_kernel.launches[0]) == 1:
                return timer
    return EventTimer(pacer)


@contextlib.contextmanager
def _trace() -> Iterator[list[Activity]]:
    """Fills the list, in order of start, when the block ends."""
    activities: list[Activity] = []
    torch.cuda.synchronize()
    with warnings.catch_warnings(action="ignore"):
        profile = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
    with profile:
        # The profiler drops what seems to lie outside its window, and the card's clock is a little off.
        time.sleep(_WINDOW_MARGIN)
        yield activities
        torch.cuda.synchronize()
        time.sleep(_WINDOW_MARGIN)
    assert profile.kineto_results is not None
    for event in profile.kineto_results.events():
        if event.device_type().name == "CUDA" and not event.is_user_annotation():
            activities.append(
                Activity(event.start_ns(), event.start_ns() + event.duration_ns(), event.name())
            )
    activities.sort()


def _elapsed(call: Call) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    call()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end)) * 1e-3
