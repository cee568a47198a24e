"""Shares of attempts that fail, and when one is clearly above another."""

import math
from typing import NamedTuple

_CLEARLY = 0.01


class Rate(NamedTuple):
    failures: int
    attempts: int

    @property
    def value(self) -> float:
        return self.failures / self.attempts if self.attempts else 0.0

    def plus(self, other: "Rate") -> "Rate":
        return Rate(self.failures + other.failures, self.attempts + other.attempts)

    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval."""
        if not self.attempts:
            return 0.0, 1.0
        z, n = 1.959964, self.attempts
        centre = self.failures + z * z / 2
        half = z * math.sqrt(self.failures * (n - self.failures) / n + z * z / 4)
        return max(0.0, (centre - half) / (n + z * z)), min(1.0, (centre + half) / (n + z * z))


def clearly_more_often(seen: Rate, usual: Rate) -> bool:
    """Whether code that fails at the usual rate would hardly ever fail this much.

    We only ask once a case has failed, so the chance is taken given one failure: a single one is never
    clear. The usual rate is itself uncertain, hence a beta-binomial (with Jeffreys' prior).
    """
    if seen.failures < 2 or seen.value <= usual.value:
        return False
    a, b, n = usual.failures + 0.5, usual.attempts - usual.failures + 0.5, seen.attempts
    chances = [
        math.exp(_log_choose(n, k) + _log_beta(a + k, b + n - k) - _log_beta(a, b)) for k in range(1, n + 1)
    ]
    return sum(chances[seen.failures - 1 :]) < _CLEARLY * sum(chances)


def binomial_tail(seen: Rate, chance: float) -> float:
    """The probability of at least so many failures."""
    if not 0 < chance < 1:
        return float(chance >= 1 or not seen.failures)
    n = seen.attempts
    return sum(
        math.exp(_log_choose(n, k) + k * math.log(chance) + (n - k) * math.log1p(-chance))
        for k in range(seen.failures, n + 1)
    )


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def _log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
