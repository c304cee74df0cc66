"""Limits from the Poisson, binomial and Student distributions.

`risk` is the chance that the truth lies outside an interval, both ends together.
"""

import math
from functools import lru_cache
from statistics import NormalDist

_MAX_DEGREES = 100  # more would narrow an interval by under 3 %, and slow the series below


def poisson_limits(count: float, risk: float) -> tuple[float, float]:
    """The means that could have given this count (Byar's approximation of the exact limits)."""
    z = -NormalDist().inv_cdf(risk / 2)

    def limit(n: float, deviations: float) -> float:
        return n * max(0.0, 1 - 1 / (9 * n) + deviations / (3 * math.sqrt(n))) ** 3

    return (limit(count, -z) if count else 0.0), limit(count + 1, z)


def quantile_ranks(count: int, share: float, risk: float) -> tuple[int, int]:
    """Ranks, from 1, of two among `count` sorted values that enclose the true quantile.

    Rank 0 or `count + 1` means that there are too few values to bound that end.
    """

    def chance_of(below: int) -> float:
        ways = math.lgamma(count + 1) - math.lgamma(below + 1) - math.lgamma(count - below + 1)
        return math.exp(ways + below * math.log(share) + (count - below) * math.log1p(-share))

    def end_of_tail(start: int, step: int) -> int:
        tail = chance_of(start)
        while tail <= risk / 2:
            start += step
            tail += chance_of(start)
        return start

    reach = 10 * math.sqrt(count * share * (1 - share)) + 20  # nothing likely lies further out
    lowest = max(0, int(count * share - reach))
    highest = min(count, int(count * share + reach))
    return end_of_tail(lowest, 1), end_of_tail(highest, -1) + 1


def surprising_lead(count: int, other_count: int, risk: float) -> int | None:
    """How many of one side's values must top all of the other's before chance is ruled out."""
    chance = 1.0
    for lead in range(count):
        chance *= (count - lead) / (count + other_count - lead)
        if chance <= risk / 2:
            return lead + 1
    return None


@lru_cache(maxsize=4096)
def student_factor(degrees: float, risk: float) -> float:
    """The standard errors that an interval must reach on each side: Student's t."""
    degrees = min(degrees, _MAX_DEGREES)
    low, high = -NormalDist().inv_cdf(risk / 2), 1 / risk  # the normal and Cauchy extremes
    while high > low * 1.0001:
        middle = math.sqrt(low * high)
        if _student_tails(middle, degrees) > risk:
            low = middle
        else:
            high = middle
    return high


def _student_tails(t: float, degrees: float) -> float:
    """P(|T| > t), as the power series of the incomplete beta function I(x; degrees / 2, 1 / 2)."""
    a, x = degrees / 2, degrees / (degrees + t * t)
    log_beta = math.lgamma(a) + math.lgamma(0.5) - math.lgamma(a + 0.5)
    total, term, n = 0.0, 1.0, 0
    while term > 1e-9:
        total += term
        term *= x * (a + 0.5 + n) / (a + 1 + n)
        n += 1
    return total * math.exp(a * math.log(x) + 0.5 * math.log1p(-x) - log_beta) / a
