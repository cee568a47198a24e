"""Two ways to read a call's time on the device: its own kernel timestamps, or events around it."""

import contextlib
import ctypes
import faulthandler
import itertools
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import torch

from tracker.errors import InfraError, TrackerError
from tracker.harness.process.own_operators import own_operators
from tracker.harness.timing.rounds import Round
from tracker.harness.timing.timer_choice import DEVICE_TRACE, EVENTS, TIMER
from tracker.harness.timing.trace import Activity, split_calls, without
from tracker.harness.timing.turns import Turn, busy_time

_SHORTEST_PAUSE = 300e-6
_LONGEST_PAUSE = 0.05
_WINDOW_MARGIN = 300e-6
_CALIBRATION_CYCLES = 2_000_000
_PROBE_KERNELS = 48  # about 4 ms: longer than the time slice that a process gets
_PROBE_HEAD_START = 1e-3
_CONTENDED_RATIO = 1.25
_ROCM_START_SECONDS = 30
# The runtime's calls that make the host wait. ROCm's torch reads a value with hipMemcpyWithStream.
_WAITS = re.compile(
    r"(cuda|cu|hip)((Stream|Device|Event|Ctx)Synchronize|Memcpy(WithStream|DtoH|HtoD)?)(_v\d+)?(_pt[sd][zs])?"
)


class DroppedRecordsError(InfraError):
    pass


class NothingRanError(TrackerError):
    pass


class Pacer:
    """Puts the card in the same state before every sample."""

    @own_operators
    def __init__(self, flush_bytes: int) -> None:
        self._flush = torch.ones(flush_bytes // 4, dtype=torch.float32, device="cuda")
        self._nvidia_driver = None if torch.version.hip else ctypes.CDLL("libcuda.so.1")
        # Other processes may be on the card and can only slow this down, so take the quickest.
        spins = [_elapsed(lambda: torch.cuda._sleep(_CALIBRATION_CYCLES))[0] for _ in range(4)]
        self._cycles_per_second = _CALIBRATION_CYCLES / min(spins)

    @own_operators
    def cool(self, call_seconds: float) -> None:
        """Empties the cache, then holds the stream for as long as the call takes.

        Reading leaves no dirty lines for the call to write back. The pause keeps the card under its
        power limit, and lets the host queue the whole call before any of it starts.
        """
        if self._nvidia_driver:  # lines that a kernel loaded with `evict_last` would outlive any reading
            self._nvidia_driver.cuCtxResetPersistingL2Cache()
        self._flush.sum()
        pause = min(max(_SHORTEST_PAUSE, 1.5 * call_seconds), _LONGEST_PAUSE)
        torch.cuda._sleep(int(pause * self._cycles_per_second))

    @own_operators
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

    name = EVENTS

    def __init__(self, pacer: Pacer) -> None:
        self._pacer, self._pause = pacer, 0.0

    def measure(self, rounds: Iterable[Round], repeats: int) -> Turn:
        """With no `repeats`, each round's first call is its sample."""
        turn = Turn()
        for round_ in rounds:
            first, *later = self._times(round_, repeats)
            _check_once_more(round_, repeats)
            turn.first_calls.append(first)
            turn.rounds.append(later or [first])
            del round_  # its inputs go before the next round's come
        return turn

    def _times(self, round_: Round, repeats: int) -> list[float]:
        times = []
        for number in range(1 + repeats):
            round_.before_call()
            self._pacer.cool(self._pause)
            start = time.perf_counter()
            seconds, result = _elapsed(round_.run)
            # The pause itself is part of the wait, and must not lengthen the next one.
            self._pause = max(seconds, time.perf_counter() - start - 1.5 * self._pause - _SHORTEST_PAUSE)
            if number == repeats:
                round_.after_call(result)
            del result
            times.append(seconds)
        return times


class TraceTimer:
    name = DEVICE_TRACE

    @own_operators
    def __init__(self, pacer: Pacer) -> None:
        self._pacer = pacer
        # Markers around each call: kernels that no benchmark has a use for.
        self._open = own_operators(torch.ones(1, dtype=torch.int16, device="cuda").bitwise_not_)
        self._close = own_operators(torch.ones(1, dtype=torch.int16, device="cuda").sign_)
        self._pause = 0.0
        for _ in range(2):  # the first trace includes the profiler's own start
            with _trace() as trace:
                self._open()
                pacer.cool(0)
                torch.cuda.synchronize()
                self._close()
        self._opening, *self._pacing, self._closing = (activity.name for activity in trace.activities)
        [span] = split_calls(trace.activities, self._opening, self._closing)
        self._own_waits = span.count(trace.waits)  # none where the profiler does not report them

    def measure(self, rounds: Iterable[Round], repeats: int) -> Turn:
        """With no `repeats`, each round's first call is its sample."""
        is_sample = []
        with _trace() as trace:
            for round_ in rounds:
                for number in range(1 + repeats):
                    paced = number > 0 or not repeats
                    self._call(round_, paced=paced, checked=number == repeats)
                    is_sample.append(paced)
                _check_once_more(round_, repeats)
                del round_  # its inputs go before the next round's come
        spans, turn, times = (
            split_calls(trace.activities, self._opening, self._closing),
            Turn(),
            list[float](),
        )
        if len(spans) != len(is_sample):
            raise DroppedRecordsError(f"the profiler recorded {len(spans)} of {len(is_sample)} calls")
        for span, paced in zip(spans, is_sample, strict=True):
            call = without(span.activities, self._pacing if paced else ())
            if call is None:
                raise DroppedRecordsError("the profiler dropped some of a call's records")
            (times if paced else turn.first_calls).append(busy_time((a.start, a.end) for a in call) * 1e-9)
            (turn.launches if paced else turn.first_launches).append(
                [(a.name, (a.end - a.start) * 1e-9) for a in call]
            )
            if paced and self._own_waits:
                turn.syncs.append(max(0, span.count(trace.waits) - self._own_waits))
        if not any(turn.launches):
            kept = "only its first call on new inputs ran anything on the GPU: it keeps its answer"
            raise NothingRanError(
                kept
                if any(turn.first_launches)
                else "the call ran nothing on the GPU: are its inputs on `device`?"
            )
        turn.rounds = [times[first : first + (repeats or 1)] for first in range(0, len(times), repeats or 1)]
        return turn

    def _call(self, round_: Round, *, paced: bool, checked: bool) -> None:
        round_.before_call()
        if round_.workload.reset or not paced:
            torch.cuda.synchronize()
        self._open()
        if paced:
            self._pacer.cool(self._pause)
        start = time.perf_counter()
        result = round_.run()
        torch.cuda.synchronize()  # the call may have used other streams
        if not paced:
            self._pause = time.perf_counter() - start
        self._close()
        if checked:
            round_.after_call(result)

    @own_operators
    def sees_kernels(self) -> bool:
        with _trace() as trace:
            torch.ones(1, device="cuda")
        return len(trace.activities) == 1


def _check_once_more(round_: Round, repeats: int) -> None:
    """Of a round's samples only the last is checked, against this one more call.

    A check launches kernels of its own. A short call that follows them is up to 4% slower, by an amount that
    differs from process to process.
    """
    if repeats and round_.on_result:
        result = round_.call()
        torch.cuda.synchronize()
        round_.after_call(result)


def best_timer(pacer: Pacer, chosen: str = "") -> TraceTimer | EventTimer:
    if chosen == EVENTS:
        return EventTimer(pacer)
    for _ in range(3):
        # No CUPTI or roctracer, or another profiler holds it.
        with contextlib.suppress(Exception), _exiting_if_rocm_hangs():
            if (timer := TraceTimer(pacer)).sees_kernels():
                return timer
    if chosen:
        raise InfraError(f"{TIMER} asks for {DEVICE_TRACE}, and the profiler sees no kernels on this node")
    return EventTimer(pacer)


@contextlib.contextmanager
def _exiting_if_rocm_hangs() -> Iterator[None]:
    """The watchdog needs no turn in the interpreter. The node sees in which phase the process ended."""
    if not torch.version.hip:
        yield
        return
    faulthandler.dump_traceback_later(_ROCM_START_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


class _Trace(NamedTuple):
    activities: list[Activity]  # in order of start
    waits: list[int]  # the numbers of the runtime calls that made the host wait, sorted


@contextlib.contextmanager
def _trace() -> Iterator[_Trace]:
    """Fills the trace when the block ends."""
    trace = _Trace([], [])
    torch.cuda.synchronize()
    with warnings.catch_warnings(action="ignore"):
        profile = torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True)
    with profile:
        # The profiler drops what seems to lie outside its window, and the card's clock is a little off.
        time.sleep(_WINDOW_MARGIN)
        yield trace
        torch.cuda.synchronize()
        time.sleep(_WINDOW_MARGIN)
    assert profile.kineto_results is not None
    on_device = torch._C._autograd.DeviceType.CUDA
    for event in profile.kineto_results.events():
        if event.device_type() != on_device:
            if _WAITS.fullmatch(event.name()):
                trace.waits.append(event.correlation_id())
        elif not event.is_user_annotation():
            start = event.start_ns()
            trace.activities.append(
                Activity(start, start + event.duration_ns(), event.name(), event.correlation_id())
            )
    trace.activities.sort()
    trace.waits.sort()


def _elapsed(call: Callable[[], Any]) -> tuple[float, Any]:
    """Also the call's result."""
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    result = call()
    end.record()
    torch.cuda.synchronize()
    return float(start.elapsed_time(end)) * 1e-3, result
