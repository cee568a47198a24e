"""Many series laid end to end, so that every step of detection is one array operation over all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

LEVEL_POINTS = 32  # a level is the median of up to this many points beside a change


@dataclass(frozen=True)
class SeriesBatch:
    """Series `i` is the points `offsets[i]` up to `offsets[i + 1]`; none is empty."""

    offsets: Integers
    thresholds: Floats  # for each series, the smallest change that matters
    blocking: Floats  # the smallest that opens an incident, which is the same or larger
    worse: Integers  # for each series: 1 where higher is worse, -1 where lower is, 0 where unknown
    values: Floats
    attempts: Integers  # how many attempts each value is the median of
    errors: Floats  # each value's relative standard error, from its attempts; 0 for a single attempt
    devices: Integers  # which device or host measured it
    trusted: Integers  # the indices of points that are known not to be outliers
    confirmed: Integers  # a row for each two points between which a paired measurement found a regression
    gains: Integers  # likewise, an improvement
    recoded: Integers  # the indices of points whose GPU code differs from the last that is known

    @classmethod
    def of(cls, series: list[Any], threshold: float, worse: Any = 1) -> "SeriesBatch":
        """Plain sequences of values, of which nothing else is known."""
        values = np.concatenate(series).astype(np.float32)
        offsets = np.cumsum([0, *map(len, series)])
        ones = np.ones(len(values), np.int32)
        thresholds, worse = np.full(len(series), threshold), np.broadcast_to(worse, len(series))
        errors, none = np.zeros(len(values)), np.zeros(0, np.intp)
        return cls(
            offsets=offsets,
            thresholds=thresholds,
            blocking=thresholds,
            worse=worse,
            values=values,
            attempts=ones,
            errors=errors,
            devices=ones,
            trusted=none,
            confirmed=none.reshape(0, 2),
            gains=none.reshape(0, 2),
            recoded=none,
        )

    @cached_property
    def scaled(self) -> Floats:
        """Values on a scale where 0.01 is 1%: logarithms, unless the series reaches zero."""
        with np.errstate(divide="ignore", invalid="ignore"):
            scaled: Floats = np.log(self.values, dtype=np.float32)
        for series in np.flatnonzero(self._linear_units):
            span = slice(self.offsets[series], self.offsets[series + 1])
            scaled[span] = np.clip(self.values[span] / self._linear_units[series], -1e6, 1e6)
        return scaled

    def unscaled(self, levels: Floats, points: Integers) -> Floats:
        """The values that levels stand for, in the series of the given points."""
        units = self._linear_units[self.series_of(points)]
        return np.where(units, levels * units, np.exp(np.minimum(levels, 88)))

    @cached_property
    def _linear_units(self) -> Floats:
        """The typical size of each series that reaches zero, and 0 for the others."""
        units = np.zeros(len(self.thresholds))
        for series in np.flatnonzero(np.minimum.reduceat(self.values, self.offsets[:-1]) <= 0):
            sizes = np.abs(self.values[self.offsets[series] : self.offsets[series + 1]], dtype=np.float64)
            units[series] = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
        return units

    def series_of(self, points: Integers) -> Integers:
        return np.searchsorted(self.offsets, points, side="right") - 1

    def neighbours(self, cuts: Integers) -> tuple[Integers, Integers]:
        """Where the segment before each cut starts, and where the one after it ends."""
        edges = np.union1d(self.offsets, cuts)
        places = np.searchsorted(edges, cuts)
        return edges[places - 1], edges[places + 1]


def gathered(values: NDArray[Any], starts: Integers, ends: Integers, width: int) -> Floats:
    """A row for each range, of its first `width` values, padded with NaN."""
    places = starts[:, None] + np.arange(width)
    return np.where(places < ends[:, None], values.take(places, mode="clip"), np.nan)


def row_medians(rows: Floats) -> Floats:
    """Ignores NaN, and is many times quicker than `nanmedian` on short rows."""
    ordered = np.sort(rows, axis=1)
    counts = np.count_nonzero(~np.isnan(ordered), axis=1)
    each = np.arange(len(rows))
    medians: Floats = ordered[each, (counts - 1) // 2] / 2 + ordered[each, counts // 2] / 2
    return medians


def level_before(values: Floats, starts: Integers, ends: Integers, width: int = LEVEL_POINTS) -> Floats:
    return row_medians(gathered(values, np.maximum(starts, ends - width), ends, width))


def level_after(values: Floats, starts: Integers, ends: Integers, width: int = LEVEL_POINTS) -> Floats:
    return row_medians(gathered(values, starts, ends, width))
