"""An attempt's samples of `wall_time`, and whether it needs more.

A host's speed drifts by a tenth within a second. So the samples come in many short turns, between those of
the other processes.
"""

import itertools
import statistics
from collections.abc import Sequence

_LEAST_TURNS, _MOST_TURNS = 4, 16
_MOST_SECONDS = 0.12
_STEADY_RANGE = 0.01  # of the turns' figures
_LONG_CALL = 3e-3  # seconds
_SMALL_HOST_SHARE = 0.05


class HostTurns:
    def __init__(self) -> None:
        self._turns: list[Sequence[float]] = []
        self._seconds = 0.0

    def add(self, samples: Sequence[float], seconds: float) -> None:
        """`seconds` include the making of inputs."""
        self._seconds += seconds
        if samples:
            self._turns.append(samples)

    @property
    def samples(self) -> list[float]:
        return list(itertools.chain(*self._turns))

    @property
    def value(self) -> float:
        return _quickest_quarter(self.samples) if self._turns else 0.0

    @property
    def is_long(self) -> bool:
        return self.value >= _LONG_CALL

    def wants_more(self, device_time: float) -> bool:
        if not 0 < len(self._turns) < _MOST_TURNS or self._seconds > _MOST_SECONDS:
            return False
        if self.is_long and self.value < device_time * (1 + _SMALL_HOST_SHARE):
            return False
        figures = list(map(_quickest_quarter, self._turns))
        return len(figures) < _LEAST_TURNS or max(figures) > min(figures) * (1 + _STEADY_RANGE)


def _quickest_quarter(samples: Sequence[float]) -> float:
    """Its mean. The host has slow spells, and no quick ones."""
    return statistics.fmean(sorted(samples)[: max(1, len(samples) // 4)])
