"""What a series' other commits say of its noise: between processes, and between runs."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tracker.series.outliers import moves_without_steps, outlier_limit

_RARE = 0.1  # of commits


@dataclass(frozen=True)
class PastNoise:
    moves: float  # the variance of the difference between two commits' levels
    process: float | None  # the variance between one commit's processes, where commits had several
    processes: float  # that a commit typically had
    dof: float  # of `moves`
    process_dof: int

    def between_runs(self, process: float) -> float:
        """The part of `moves` that more processes would not shrink."""
        return max(0.0, self.moves - 2 * process / self.processes)

    def of_difference(self, base_count: int, head_count: int) -> tuple[float, float]:
        """The variance of a comparison with so many processes, and its degrees of freedom."""
        if self.process is None:
            return self.moves, self.dof
        runs, processes = self.between_runs(self.process), self.process * (1 / base_count + 1 / head_count)
        return runs + processes, self.dof if runs >= processes else self.process_dof


def past_noise(history: Sequence[Sequence[float]]) -> PastNoise:
    """`history` holds each commit's values, in order."""
    levels = [statistics.median(values) for values in history]
    moves = moves_without_steps(levels)
    return PastNoise(
        moves=statistics.fmean(move**2 for move in moves),
        process=_between_processes([values for values in history if len(values) > 1], len(history)),
        processes=statistics.median(map(len, history)),
        # Neighbouring moves share a commit, so each is worth about two thirds of an observation.
        dof=2 / 3 * len(moves),
        process_dof=sum(map(len, history)) - len(history),
    )


def _between_processes(repeated: Sequence[Sequence[float]], commits: int) -> float | None:
    """The variance between processes. Rare disturbed runs are left out, or they would hide changes."""
    if 2 * len(repeated) < commits:
        return None
    variances = [_variance(values) for values in repeated]
    limit = outlier_limit(map(math.sqrt, variances)) ** 2
    usual = [variance for variance in variances if variance <= limit]
    return statistics.fmean(usual if len(usual) >= (1 - _RARE) * len(variances) else variances)


def _variance(values: Sequence[float]) -> float:
    mean = statistics.fmean(values)
    return sum((value - mean) ** 2 for value in values) / (len(values) - 1)
