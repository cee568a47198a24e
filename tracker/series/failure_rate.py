"""Failure rates, and tests between them. SciPy is slow to import, so it is imported only when needed."""

import math
from typing import NamedTuple

import numpy as np

_CLEARLY = 0.01


class FailureRate(NamedTuple):
    failures: int
    attempts: int

    @property
    def value(self) -> float:
        return self.failures / self.attempts if self.attempts else 0.0

    def plus(self, other: "FailureRate") -> "FailureRate":
        return FailureRate(self.failures + other.failures, self.attempts + other.attempts)

    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval. SciPy has it only in `scipy.stats`, its slowest module to import."""
        if not self.attempts:
            return 0.0, 1.0
        z, n = 1.959964, self.attempts
        centre = self.failures + z * z / 2
        half = z * math.sqrt(self.failures * (n - self.failures) / n + z * z / 4)
        return max(0.0, (centre - half) / (n + z * z)), min(1.0, (centre + half) / (n + z * z))


def clearly_more_often(seen: FailureRate, usual: FailureRate) -> bool:
    """Whether code that fails at the usual rate would hardly ever fail this much.

    We only ask once a case has failed, so the chance is taken given one failure: a single one is never
    clear. The usual rate is itself uncertain, hence a beta-binomial (with Jeffreys' prior).
    """
    if seen.failures < 2 or seen.value <= usual.value:
        return False
    from scipy.special import betaln, softmax

    a, b, n = usual.failures + 0.5, usual.attempts - usual.failures + 0.5, seen.attempts
    k = np.arange(1, n + 1)
    chances = softmax(betaln(a + k, b + n - k) - betaln(k + 1, n - k + 1))  # of k failures, given k ≥ 1
    return bool(chances[seen.failures - 1 :].sum() < _CLEARLY)


def binomial_tail(seen: FailureRate, chance: float) -> float:
    """The probability of at least so many failures."""
    from scipy.special import bdtrc

    return float(bdtrc(seen.failures - 1, seen.attempts, min(chance, 1)))
