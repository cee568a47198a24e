"""How far apart two groups of processes are, and how sure that is. A process is one observation."""

import importlib
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from tracker.series.outliers import outlier_limit
from tracker.series.past_noise import PastNoise, past_noise

CONFIDENCE = 0.95
LEAST_HISTORY = 5  # commits
_AMPLE_HISTORY = 8  # commits needed to use the history when the sides have their own estimate of noise
_SURE_DOF = 7  # degrees of freedom, below which an estimate of noise is rough
_CLEAR_RATIO = 6  # a ratio of variances
_PAIRS_WIN_BY = 2
_DRIFT_BETWEEN_RUNS = 0.009  # the most that an H100's own speed has moved
_ROUNDING = 1e-12
_LARGEST_SHARE = 1e100  # its square must not overflow
_LARGEST_SHIFT = 700  # beyond it, exp() overflows

Values = Sequence[float]


@dataclass(frozen=True)
class Estimate:
    """`shift` and `error` are log ratios or, where a value is not positive, shares of the base."""

    base: float
    head: float
    shift: float
    error: float | None  # the shift's standard error; None if the noise is unknown
    dof: float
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
        return self.error * _t_quantile(self.dof, (1 + confidence) / 2)

    @property
    def interval(self) -> tuple[float, float]:
        """It should hold another run's figure too. A card's drift cancels only in the work that is shared."""
        unshared = -math.expm1(-abs(self.shift)) if self.logarithmic and self.error else 0.0
        margin = math.hypot(self.margin(), _DRIFT_BETWEEN_RUNS * unshared)
        return self.relative(self.shift - margin), self.relative(self.shift + margin)

    @property
    def p_value(self) -> float:
        """Two-sided, against no change at all."""
        return self.p_value_beyond(0.0)

    def p_value_beyond(self, change: float) -> float:
        """Two-sided, against a change of that size."""
        excess = abs(self.shift) - (math.log1p(change) if self.logarithmic else change)
        if self.error is None or excess <= 0:
            return 1.0
        return 2 * _t_share_below(self.dof, -excess / self.error) if self.error else 0.0


def estimate(
    base: Values,
    head: Values,
    *,
    history: Sequence[Values] = (),
    exact: bool = False,
    waves: Sequence[Hashable] = (),
) -> Estimate:
    """Student's t on the logarithms of the processes' values.

    `history` holds the values at other commits of the series, in order. It shows how much the level moves
    between runs. `exact` marks a count, for which one attempt is enough. With `waves`, the sides' nth
    values are a pair, timed in that wave on the same inputs.
    """
    logarithmic = min(*base, *head) > 0
    scale = abs(sum(value / len(base) for value in base)) or max(map(abs, (*base, *head))) or 1.0

    def transformed(values: Values) -> list[float]:
        if logarithmic:
            return [math.log(value) for value in values]
        return [max(-_LARGEST_SHARE, min(value / scale, _LARGEST_SHARE)) for value in values]

    one, other = transformed(base), transformed(head)
    before, after, error, dof = _compare(one, other, waves)
    pairs_share_a_wave = len(set(waves)) < len(waves)
    if pairs_share_a_wave:
        # The work may depend on the inputs. Then only a pair can be compared, at the price of fewer
        # degrees of freedom. It must win by far, or choosing between the two would itself find changes.
        by_pair = _compare(one, other, range(len(waves)))
        if _PAIRS_WIN_BY * _strict_margin(*by_pair[2:]) < _strict_margin(error, dof):
            before, after, error, dof = by_pair
    shift = after.centre - before.centre
    found = Estimate(
        base=_level(base, before.centre, scale, logarithmic),
        head=_level(head, after.centre, scale, logarithmic),
        shift=shift if abs(shift) > _ROUNDING else 0.0,
        error=0.0 if error is None and (exact or not any((*base, *head))) else error,
        dof=dof,
        logarithmic=logarithmic,
    )
    usable = [transformed(values) for values in history if not logarithmic or min(values) > 0]
    if len(usable) < (LEAST_HISTORY if error is None else _AMPLE_HISTORY) or (exact and not error):
        return found
    return _with_history(found, past_noise(usable), len(base), len(head))


@dataclass(frozen=True)
class _TrimmedSide:
    """A side's trimmed mean and winsorised sum of squares, as in Yuen's test."""

    centre: float
    squares: float
    count: int

    @classmethod
    def of(cls, values: Values, trim: int) -> "_TrimmedSide":
        kept = sorted(values)[trim : len(values) - trim]
        winsorised = [kept[0]] * trim + kept + [kept[-1]] * trim
        mean = statistics.fmean(winsorised)
        return cls(statistics.fmean(kept), sum((value - mean) ** 2 for value in winsorised), len(kept))


def _compare(
    one: Values, other: Values, blocks: Sequence[Hashable]
) -> tuple[_TrimmedSide, _TrimmedSide, float | None, float]:
    """Takes each block's own level out first, so that what moved both sides together cancels."""
    totals: dict[Hashable, list[float]] = defaultdict(list)
    for block, *pair in zip(blocks, one, other, strict=False):
        totals[block] += pair
    if len(totals) < 2:
        before, after = _groups(one, other)
        return before, after, *_standard_error(before, after)
    overall = statistics.fmean([*one, *other])
    offsets = {block: statistics.fmean(values) - overall for block, values in totals.items()}
    one, other = (
        [v - offsets[block] for v, block in zip(side, blocks, strict=True)] for side in (one, other)
    )
    before, after = _groups(one, other)
    if before.count + after.count - 1 - len(totals) < before.count - 1:  # trimming would leave too few
        before, after = _TrimmedSide.of(one, 0), _TrimmedSide.of(other, 0)
    error, dof = _standard_error(before, after)
    left = dof - (len(totals) - 1)
    return before, after, error and error * math.sqrt(dof / left), left


def import_distributions() -> None:
    """For a caller that has to wait anyway. Otherwise the device would wait for the first estimate."""
    importlib.import_module("scipy.special")


@lru_cache(maxsize=1024)
def _t_quantile(dof: float, share: float) -> float:
    from scipy.special import stdtrit  # late: a comparison in which nothing ran has no use for SciPy

    return float(stdtrit(dof, share))


def _t_share_below(dof: float, t: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(dof, t))


def _strict_margin(error: float | None, dof: float) -> float:
    return (error or 0.0) * _t_quantile(dof, 0.9995)


def _groups(one: Values, other: Values) -> tuple[_TrimmedSide, _TrimmedSide]:
    """Trims outliers so that a disturbed process cannot hide a change. With none, it would lose power."""
    whole = _TrimmedSide.of(one, 0), _TrimmedSide.of(other, 0)
    trim = min(len(one), len(other)) // 5
    if trim and (trim := min(trim, _outliers(one, other))):
        trimmed = _TrimmedSide.of(one, trim), _TrimmedSide.of(other, trim)
        if 4 * sum(group.squares for group in trimmed) < sum(group.squares for group in whole):
            return trimmed
    return whole


def _outliers(*sides: Values) -> int:
    """The number of outliers on the side that has the most."""
    distances = [[abs(value - statistics.median(side)) for value in side] for side in sides]
    limit = outlier_limit(itertools.chain(*distances))
    if not limit:
        return 0
    return max(sum(distance > limit for distance in side) for side in distances)


def _standard_error(one: _TrimmedSide, other: _TrimmedSide) -> tuple[float | None, float]:
    dof = one.count + other.count - 2
    if not dof:
        return None, 0
    variance = (one.squares + other.squares) / dof * (1 / one.count + 1 / other.count)
    if (fewest := min(one.count, other.count)) > 1:
        # The pooled variance is too small when the smaller group is the noisier one.
        separate = sum(group.squares / (group.count - 1) / group.count for group in (one, other))
        if one.count != other.count and separate > variance:
            variance, dof = separate, 2 * fewest - 2
    error = math.sqrt(variance)
    return (error if error > _ROUNDING else 0.0), dof


def _level(values: Values, centre: float, scale: float, logarithmic: bool) -> float:
    if min(values) == max(values):
        return values[0]
    return math.exp(centre) if logarithmic else centre * scale


def _with_history(found: Estimate, past: PastNoise, base_count: int, head_count: int) -> Estimate:
    measured = (found.error or 0.0) ** 2
    if found.dof < _SURE_DOF:
        # A few attempts estimate noise poorly, so use the history unless they are far noisier.
        usual, dof = past.of_difference(base_count, head_count)
        if found.error is not None and measured > _CLEAR_RATIO * usual:
            return found
        variance = max(measured, usual)
    else:
        between_runs = past.between_runs(measured / (1 / base_count + 1 / head_count))
        variance, dof = measured + between_runs, past.dof if between_runs >= measured else found.dof
        if not between_runs:
            return found
    # A short history replaces the sides' own estimate only if it shows far more noise.
    if found.error is not None and dof < _SURE_DOF and variance < _CLEAR_RATIO * measured:
        return found
    error = math.sqrt(variance)
    return replace(found, error=error if error > _ROUNDING else 0.0, dof=dof, from_history=True)
