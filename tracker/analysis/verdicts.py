"""Verdicts for a whole comparison, and which cases deserve more processes.

Identical code may raise an alarm in at most `FALSE_ALARMS` of comparisons. That chance is shared out
between the metrics that block and those that do not, then over cases (Holm), then over looks (Bonferroni).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from tracker.analysis.estimates import Estimate, Figures, estimate
from tracker.comparison import Verdict

FALSE_ALARMS = 0.01
SCREEN = 3  # processes a side
_SHARES = {True: 0.9, False: 0.1}  # by whether the metric blocks
_WORTH_CONFIRMING = 0.005  # the p-value at which a metric that cannot block earns a second look
_AFFORDABLE = (4, 5, 6, 8, 10, 15, 20, 30, 40, 60, 80, 100)


def look_sizes(most: int) -> tuple[int, ...]:
    """Processes a side after each look: 3, 6, 10 for a limit of 10. Each look adds at least two."""
    sizes = [min(SCREEN, most - 2)]
    while sizes[-1] * 2 <= most - 2:
        sizes.append(sizes[-1] * 2)
    return (*sizes, most)


@dataclass(frozen=True)
class Trial:
    """One metric of one case: each process's figure, in the order of measuring."""

    base: Figures
    head: Figures
    threshold: float
    gates: bool = True
    better: str = "lower"
    exact: bool = False
    history: Sequence[Figures] = ()

    @cached_property
    def estimate(self) -> Estimate:
        return estimate(self.base, self.head, history=self.history, exact=self.exact)

    @property
    def matters(self) -> bool:
        return abs(self.estimate.change) > self.threshold

    @property
    def ruled_out(self) -> bool:
        low, high = self.estimate.interval
        return -self.threshold <= low and high <= self.threshold

    def confirmed(self, looks: Sequence[int]) -> bool:
        """Whether the processes after the screen, which had no part in the suspicion, show it too."""
        if not looks or (self.exact and self.estimate.error == 0):
            return True
        base, head = self.base[looks[0] :], self.head[looks[0] :]
        if not base or not head:
            return False
        return math.copysign(1, self.estimate.shift) * estimate(base, head).change > self.threshold / 2


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    needs: int | None = None  # if inconclusive: the processes a side that would settle it, where any would
    unconfirmed: bool = False  # significant, but fresh processes have not shown it


def _budget(gates: bool, looks: Sequence[int]) -> float:
    # The screen never raises an alarm, so it spends nothing.
    return FALSE_ALARMS * _SHARES[gates] / max(1, len(looks) - 1)


def wants_more(trial: Trial, looks: Sequence[int], family: int) -> bool:
    """Whether to spend the next look on this trial, one of `family` of its kind."""
    if trial.ruled_out:
        return False
    if not trial.gates:
        return trial.matters and trial.estimate.p_value < _WORTH_CONFIRMING and not trial.confirmed(looks)
    significant = trial.estimate.p_value <= _budget(True, looks) / family
    return not (significant and trial.matters and trial.confirmed(looks))


def judge(trials: Sequence[Trial], looks: Sequence[int] = ()) -> list[Judgement]:
    """`looks` is the plan that the trials were measured under; none for stored attempts."""
    judgements: dict[int, Judgement] = {}
    for gates in (True, False):
        family = [index for index, trial in enumerate(trials) if trial.gates is gates]
        family.sort(key=lambda index: trials[index].estimate.p_value)
        remaining = len(family)
        for index in family:
            level = _budget(gates, looks) / remaining
            significant = trials[index].estimate.p_value <= level
            remaining -= significant
            judgements[index] = _judgement(trials[index], significant, level, looks)
    return [judgements[index] for index in range(len(trials))]


def _judgement(trial: Trial, significant: bool, level: float, looks: Sequence[int]) -> Judgement:
    if trial.ruled_out:
        return Judgement(Verdict.UNCHANGED)
    if not (significant and trial.matters):
        return Judgement(Verdict.INCONCLUSIVE, needs=_processes_needed(trial, level))
    if not trial.confirmed(looks):
        return Judgement(Verdict.INCONCLUSIVE, unconfirmed=True)
    if not trial.better:
        return Judgement(Verdict.INCONCLUSIVE)
    worse = (trial.estimate.shift > 0) == (trial.better == "lower")
    return Judgement(Verdict.REGRESSED if worse else Verdict.IMPROVED)


def _processes_needed(trial: Trial, level: float) -> int | None:
    """Supposes that the estimate and the noise stay as they are."""
    found = trial.estimate
    if not found.error:
        return None
    noise = found.error / math.sqrt(1 / len(trial.base) + 1 / len(trial.head))
    for count in _AFFORDABLE:
        if count > min(len(trial.base), len(trial.head)):
            then = replace(found, error=noise * math.sqrt(2 / count), freedom=2 * count - 2)
            if then.p_value <= level if trial.matters else max(map(abs, then.interval)) <= trial.threshold:
                return count
    return None
