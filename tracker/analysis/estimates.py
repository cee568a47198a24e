"""How far apart two groups of processes are, and how sure that is. A process is one observation."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace

from scipy.special import stdtr, stdtrit

from tracker.analysis.past_noise import OUTLYING, PastNoise, past_noise

CONFIDENCE = 0.95
LEAST_HISTORY = 5  # commits
_AMPLE_HISTORY = 8  # enough to have a say beside the sides' own attempts
_SURE_FREEDOM = 7  # degrees of freedom, below which an estimate of noise is rough
_PLAINLY = 6  # a ratio of variances
_ROUNDING = 1e-12
_LARGEST_SHARE = 1e100  # its square must not overflow
_LARGEST_SHIFT = 700  # beyond it, exp() overflows

Figures = Sequence[float]


@dataclass(frozen=True)
class Estimate:
    """`shift` and `error` are log ratios or, where a figure is not positive, shares of the base."""

    base: float
    head: float
    shift: float
    error: float | None  # the shift's standard error; None where nothing tells the noise
    freedom: float
    logarithmic: bool
    from_history: bool = False

    def relative(self, shift: float) -> float:
        return math.expm1(min(shift, _LARGEST_SHIFT)) if self.logarithmic else shift

    @property
    def change(self) -> float:
        return self.relative(self.shift)

    def margin(self, confidence: float = CONFIDENCE) -> float:
        if not self.error:
            return math.inf if self.error is None else 0.0
        return self.error * float(stdtrit(self.freedom, (1 + confidence) / 2))

    @property
    def interval(self) -> tuple[float, float]:
        margin = self.margin()
        return self.relative(self.shift - margin), self.relative(self.shift + margin)

    @property
    def p_value(self) -> float:
        """Two-sided, against no change at all."""
        if self.error is None or not self.shift:
            return 1.0
        return 2 * float(stdtr(self.freedom, -abs(self.shift) / self.error)) if self.error else 0.0


def estimate(
    base: Figures, head: Figures, *, history: Sequence[Figures] = (), exact: bool = False
) -> Estimate:
    """Student's t on the logarithms of the processes' figures.

    `history` holds the figures of other commits of the series, in order. It tells what neither side can:
    how much the level moves between runs. `exact` marks a count, which one attempt is enough to know.
    """
    logarithmic = min(*base, *head) > 0
    scale = abs(sum(figure / len(base) for figure in base)) or max(map(abs, (*base, *head))) or 1.0

    def transformed(figures: Figures) -> list[float]:
        if logarithmic:
            return [math.log(figure) for figure in figures]
        return [max(-_LARGEST_SHARE, min(figure / scale, _LARGEST_SHARE)) for figure in figures]

    one, other = transformed(base), transformed(head)
    before, after = _groups(one, other)
    error, freedom = _standard_error(before, after)
    shift = after.centre - before.centre
    found = Estimate(
        base=_level(base, before.centre, scale, logarithmic),
        head=_level(head, after.centre, scale, logarithmic),
        shift=shift if abs(shift) > _ROUNDING else 0.0,
        error=0.0 if error is None and (exact or not any((*base, *head))) else error,
        freedom=freedom,
        logarithmic=logarithmic,
    )
    usable = [transformed(figures) for figures in history if not logarithmic or min(figures) > 0]
    if len(usable) < (LEAST_HISTORY if error is None else _AMPLE_HISTORY) or (exact and not error):
        return found
    return _with_history(found, past_noise(usable), len(base), len(head))


@dataclass(frozen=True)
class _Group:
    """A side's trimmed mean and winsorised sum of squares, as in Yuen's test."""

    centre: float
    squares: float
    count: int

    @classmethod
    def of(cls, values: Figures, trim: int) -> "_Group":
        kept = sorted(values)[trim : len(values) - trim]
        winsorised = [kept[0]] * trim + kept + [kept[-1]] * trim
        mean = statistics.fmean(winsorised)
        return cls(statistics.fmean(kept), sum((value - mean) ** 2 for value in winsorised), len(kept))


def _groups(one: Figures, other: Figures) -> tuple[_Group, _Group]:
    """A process that a neighbour disturbed must not hide a change. Trimming costs power, so only then."""
    whole = _Group.of(one, 0), _Group.of(other, 0)
    trim = min(len(one), len(other)) // 5
    if trim and (trim := min(trim, _outliers(one, other))):
        trimmed = _Group.of(one, trim), _Group.of(other, trim)
        if 4 * sum(group.squares for group in trimmed) < sum(group.squares for group in whole):
            return trimmed
    return whole


def _outliers(*sides: Figures) -> int:
    """On the side that has most."""
    distances = [[abs(value - statistics.median(side)) for value in side] for side in sides]
    limit = OUTLYING * statistics.median(itertools.chain(*distances))
    return max(sum(distance > limit for distance in side) for side in distances) if limit else 0


def _standard_error(one: _Group, other: _Group) -> tuple[float | None, float]:
    freedom = one.count + other.count - 2
    if not freedom:
        return None, 0
    variance = (one.squares + other.squares) / freedom * (1 / one.count + 1 / other.count)
    if (fewest := min(one.count, other.count)) > 1:
        # Pooling is too bold when the smaller group is the noisier one.
        separate = sum(group.squares / (group.count - 1) / group.count for group in (one, other))
        if one.count != other.count and separate > variance:
            variance, freedom = separate, 2 * fewest - 2
    error = math.sqrt(variance)
    return (error if error > _ROUNDING else 0.0), freedom


def _level(figures: Figures, centre: float, scale: float, logarithmic: bool) -> float:
    if min(figures) == max(figures):
        return figures[0]
    return math.exp(centre) if logarithmic else centre * scale


def _with_history(found: Estimate, past: PastNoise, base_count: int, head_count: int) -> Estimate:
    own = (found.error or 0.0) ** 2
    if found.freedom < _SURE_FREEDOM:
        # A few attempts hardly tell their own noise, unless it is plainly more than it used to be.
        usual, freedom = past.of_difference(base_count, head_count)
        if found.error is not None and own > _PLAINLY * usual:
            return found
        variance = max(own, usual)
    else:
        between_runs = past.between_runs(own / (1 / base_count + 1 / head_count))
        variance, freedom = own + between_runs, past.freedom if between_runs >= own else found.freedom
        if not between_runs:
            return found
    # A short history overrules the sides' own attempts only where runs plainly wander.
    if found.error is not None and freedom < _SURE_FREEDOM and variance < _PLAINLY * own:
        return found
    error = math.sqrt(variance)
    return replace(found, error=error if error > _ROUNDING else 0.0, freedom=freedom, from_history=True)
