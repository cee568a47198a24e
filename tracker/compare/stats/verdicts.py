"""Verdicts for a whole comparison, and which cases need more processes.

Measuring goes in stages, called looks. Identical code may raise an alarm in at most `FALSE_ALARMS` of
comparisons. That budget is split between the families below, then over cases (Holm), then over looks
(Bonferroni).
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from tracker.compare.stats.estimate import Estimate, Values, estimate
from tracker.model.comparison import Verdict


class Family(Enum):
    MAIN = auto()  # the blocking metrics of cases whose GPU code differs, or is unknown
    SAME_CODE = auto()  # the same, where it is known not to differ
    GUARD = auto()  # blocking metrics with wide thresholds, such as wall_time
    REPORTED = auto()  # those that do not block


FALSE_ALARMS = 0.01
FIRST_LOOK = 3  # processes a side
_SHARES = {Family.MAIN: 0.75, Family.SAME_CODE: 0.1, Family.GUARD: 0.1, Family.REPORTED: 0.05}
_WORTH_CONFIRMING = 0.005  # the p-value at which a metric that is not chased earns a second look
_GUARD_SUSPECT = 0.8  # of its threshold
# Processes with the same code can fall into steady levels 7% apart, which a test takes for a change.
# Where they have differed by more, they scattered, and the test sees that.
_PLAIN, _PLAIN_THRESHOLDS, _PLAIN_BY_CHANCE = 0.10, 10, 1e-5
_LEAST_SHOWN = 0.001  # a sure change under the threshold
_AFFORDABLE = (4, 5, 6, 8, 10, 15, 20, 30, 40, 60, 80, 100)


def look_sizes(most: int) -> tuple[int, ...]:
    """Processes a side after each look: 3, 6, 10 for a limit of 10. Each look adds at least two."""
    sizes = [min(FIRST_LOOK, most - 2)]
    while sizes[-1] * 2 <= most - 2:
        sizes.append(sizes[-1] * 2)
    return (*sizes, most)


@dataclass(frozen=True)
class PairedSamples:
    """One metric of one case: each process's value, in the order of measuring."""

    base: Values
    head: Values
    threshold: float
    family: Family = Family.MAIN
    better: str = "lower"
    exact: bool = False
    history: Sequence[Values] = ()
    waves: Sequence[Hashable] = ()  # of each pair, where the sides' nth values had the same inputs
    screen_threshold: float = 0.0  # for the same GPU code: a change that is enough to rule out
    screened: bool = False  # the values come from one brief attempt a side
    lucky_base: float | None = None  # the base's own level, where an earlier commit's values stand in for it
    is_borne_out: bool = False  # it holds another metric, which has plainly moved the same way

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.base, self.head, history=self.history, exact=self.exact, waves=self.waves)

    @cached_property
    def p_value(self) -> float:
        # A lone process strays far more often than a normal spread predicts, and nothing beside it shows that
        # it did. So the change must be surely past the threshold, and not only surely more than nothing.
        is_lone = self.estimate.from_history and min(len(self.base), len(self.head)) == 1
        return self.estimate.p_value_beyond(self.threshold) if is_lone else self.estimate.p_value

    @property
    def gates(self) -> bool:
        return self.family is not Family.REPORTED

    @property
    def matters(self) -> bool:
        return abs(self.estimate.change) > self.threshold

    @property
    def worsening(self) -> float:
        return self.estimate.change * (-1 if self.better == "higher" else 1)

    @property
    def coarse_threshold(self) -> float:
        return max(self.threshold, self.screen_threshold)

    def is_within(self, threshold: float) -> bool:
        return max(map(abs, self.estimate.interval)) <= threshold

    @property
    def ruled_out(self) -> bool:
        return self.is_within(self.threshold if self.matters else self.coarse_threshold)

    @property
    def is_suspect(self) -> bool:
        """By its estimate alone. A screen that is not, is enough."""
        if self.family is Family.GUARD:
            return self.worsening > _GUARD_SUSPECT * self.threshold
        return abs(self.estimate.change) > self.coarse_threshold and (self.is_watched or self.exact)

    @property
    def is_watched(self) -> bool:
        """A screen speaks for what blocks, and for the time of a case that cannot."""
        return self.gates or bool(self.screen_threshold)

    @property
    def is_plain(self) -> bool:
        """Whether the change is so large and so sure that more processes would add nothing."""
        if self.family is not Family.MAIN or min(len(self.base), len(self.head)) < FIRST_LOOK:
            return False
        least = max(_PLAIN, _PLAIN_THRESHOLDS * self.threshold)
        return self.estimate.p_value_beyond(least) <= _PLAIN_BY_CHANCE

    def confirmed(self, looks: Sequence[int]) -> bool:
        """Whether the processes after the first look show the change too, when taken alone, or need not."""
        if not looks or (self.exact and self.estimate.error == 0) or self.is_plain or self.is_borne_out:
            return True
        base, head = self.base[looks[0] :], self.head[looks[0] :]
        if not base or not head:
            return False
        return math.copysign(1, self.estimate.shift) * estimate(base, head).change > self.threshold / 2


@dataclass(frozen=True)
class VerdictDetail:
    verdict: Verdict
    threshold: float  # the one that the verdict speaks of
    significant: bool = False
    needs: int | None = None  # if inconclusive: the processes a side that would settle it, where any would
    unconfirmed: bool = False  # significant, but fresh processes have not shown it


def _budget(family: Family, looks: Sequence[int]) -> float:
    # The first look reports only plain changes, so it uses next to none of the false-alarm budget.
    return FALSE_ALARMS * _SHARES[family] / max(1, len(looks) - 1)


def wants_more(samples: PairedSamples, looks: Sequence[int], family_size: int) -> bool:
    """Whether these samples need another look."""
    if samples.screened:
        return samples.is_suspect
    if samples.ruled_out:
        return False
    p_value = samples.p_value
    if not samples.gates or (samples.family is Family.GUARD and not samples.is_suspect):
        return samples.matters and p_value < _WORTH_CONFIRMING and not samples.confirmed(looks)
    significant = p_value <= _budget(samples.family, looks) / family_size
    return not (significant and samples.matters and samples.confirmed(looks))


def judge(all_samples: Sequence[PairedSamples], looks: Sequence[int] = ()) -> list[VerdictDetail]:
    """`looks` holds the stages in which the samples were measured, and is empty for stored attempts."""
    details: dict[int, VerdictDetail] = {}
    for family in Family:
        members = [index for index, samples in enumerate(all_samples) if samples.family is family]
        members.sort(key=lambda index: all_samples[index].p_value)
        # A value that is the same in every process cannot raise a false alarm.
        remaining = sum(
            all_samples[i].estimate.error != 0 or all_samples[i].estimate.shift != 0 for i in members
        )
        for index in members:
            level = _budget(family, looks) / max(1, remaining)
            significant = all_samples[index].p_value <= level
            remaining -= significant
            details[index] = _verdict_detail(all_samples[index], significant, level, looks)
    return [details[index] for index in range(len(all_samples))]


def _verdict_detail(
    samples: PairedSamples, significant: bool, level: float, looks: Sequence[int]
) -> VerdictDetail:
    threshold, coarse = samples.threshold, samples.coarse_threshold
    if samples.screened and not (samples.is_suspect or samples.exact):
        return VerdictDetail(Verdict.UNCHANGED if samples.is_watched else Verdict.INCONCLUSIVE, coarse)
    is_sure = significant and samples.family is Family.MAIN and abs(samples.estimate.change) >= _LEAST_SHOWN
    if samples.is_within(threshold):
        return VerdictDetail(Verdict.UNCHANGED, threshold, is_sure)
    if not (significant and samples.matters):
        if samples.is_within(coarse):
            return VerdictDetail(Verdict.UNCHANGED, coarse)
        return VerdictDetail(
            Verdict.INCONCLUSIVE, threshold, is_sure, needs=_processes_needed(samples, level)
        )
    if not samples.confirmed(looks):
        return VerdictDetail(Verdict.INCONCLUSIVE, threshold, unconfirmed=True)
    if not samples.better:
        return VerdictDetail(Verdict.INCONCLUSIVE, threshold, significant)
    return VerdictDetail(
        Verdict.REGRESSED if samples.worsening > 0 else Verdict.IMPROVED, threshold, significant
    )


def _processes_needed(samples: PairedSamples, level: float) -> int | None:
    """Supposes that the estimate and the noise stay as they are."""
    found = samples.estimate
    if not found.error:
        return None
    noise = found.error / math.sqrt(1 / len(samples.base) + 1 / len(samples.head))
    for count in _AFFORDABLE:
        if count > min(len(samples.base), len(samples.head)):
            then = replace(found, error=noise * math.sqrt(2 / count), dof=2 * count - 2)
            if (
                then.p_value <= level
                if samples.matters
                else max(map(abs, then.interval)) <= samples.threshold
            ):
                return count
    return None
