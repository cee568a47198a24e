"""A count towards a total that is fixed at the start, and the time that the rest will take.

The time left is the work left at the pace so far. It is given only while that pace has shown itself to be
steady: the later half of the work went about as fast as the earlier half, and the next step is not overdue.
"""

import bisect
import math
import time
from collections.abc import Callable
from typing import NamedTuple

_FEWEST_STEPS = 4
_LEAST_SECONDS = 3.0  # of watching the pace
_MOST_PACE_RATIO = 1.5
_OVERDUE_RATIO = 2.0  # to the longest step so far


class _Step(NamedTuple):
    time: float
    work: float  # all that had been done by then


class Tally:
    """Each thing that is counted is one unit of work, unless `work` says how much there is in all."""

    def __init__(
        self,
        total: int,
        noun: str,
        *,
        work: float | None = None,
        is_open_ended: bool = False,
        deadline: float = math.inf,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`is_open_ended`: what the work finds may call for more. At the `deadline` it ends, done or not."""
        self._is_open_ended = is_open_ended
        self.total, self.done = total, 0
        self._noun, self._deadline, self._clock = noun, deadline, clock
        self._work = self._work_left = total if work is None else work
        self._steps: list[_Step] = []
        self._longest_step = 0.0

    @property
    def share_done(self) -> float:
        return 1 - self._work_left / self._work if self._work else 1.0

    def advance(self, done: int = 1, work: float = 1) -> None:
        self.pass_over(done, work)
        now = self._clock()
        last = self._steps[-1] if self._steps else _Step(now, 0)
        self._longest_step = max(self._longest_step, now - last.time)
        self._steps.append(_Step(now, last.work + work))

    def pass_over(self, done: int, work: float) -> None:
        """For work that turns out not to be needed, and so says nothing of the pace."""
        self.done += done
        self._work_left = max(0.0, self._work_left - work)

    def seconds_left(self) -> float | None:
        """The pace counts from the first step, since what comes before it is paid only once."""
        steps, now = self._steps[:], self._clock()
        if len(steps) < _FEWEST_STEPS or self.done >= self.total:
            return None
        first, last = steps[0], steps[-1]
        is_overdue = now - last.time > _OVERDUE_RATIO * self._longest_step
        if last.time - first.time < _LEAST_SECONDS or is_overdue:
            return None
        middle = steps[bisect.bisect_left(steps, (first.work + last.work) / 2, key=lambda step: step.work)]
        quicker, slower = sorted([_pace(first, middle), _pace(middle, last)])
        if not 0 < slower <= _MOST_PACE_RATIO * quicker:
            return None
        return max(0.0, min(self._work_left * _pace(first, last), self._deadline - now))

    def text(self) -> str:
        count, seconds = f"{self.done:,}/{self.total:,} {self._noun}", self.seconds_left()
        if seconds is None:
            return count
        if self._is_open_ended:
            return f"{count}, {_roughly(seconds)} or more left"
        return f"{count}, about {_roughly(seconds)} left"


def _pace(start: _Step, end: _Step) -> float:
    work = end.work - start.work
    return (end.time - start.time) / work if work > 0 else 0.0


def _roughly(seconds: float) -> str:
    if seconds <= 90:
        return f"{max(1, math.ceil(seconds / 5)) * 5} s"
    if seconds <= 90 * 60:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
