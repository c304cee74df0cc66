"""One figure measured on two sides, and the interval for how it changed."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import astuple

from perfboard_analyzer.compare.distributions import student_factor
from perfboard_analyzer.results.base import Percent, in_unit
from perfboard_analyzer.results.comparison import Change, Outcome, WeightChange

_UNKNOWN = Percent(math.nan)


class Estimate(NamedTuple):
    """One side's figure, with the limits that chance within its runs allows."""

    value: float
    low: float
    high: float  # infinite when there is too little data to bound it
    by_run: Sequence[float] = ()


def judge(before: Estimate, after: Estimate, risk: float) -> Change:
    """The change, with the wider of chance within the runs and the spread between them."""
    before, after = _widen_by_spread(before, after, risk)
    low, inverse_low = _lowest_ratio(after, before), _lowest_ratio(before, after)
    if low > 1:
        outcome = Outcome.SLOWER
    elif inverse_low > 1:
        outcome = Outcome.FASTER
    elif math.isinf(before.high) or math.isinf(after.high):
        return unjudged(before.value, after.value)
    else:
        outcome = Outcome.NOISE
    high = 1 / inverse_low if inverse_low else math.inf
    old, new = before.value, after.value
    change = (new - old) / old if old else math.inf if new else 0.0
    percents = Percent(change * 100), Percent((low - 1) * 100), Percent((high - 1) * 100)
    return Change(*percents, outcome, old, new)


def unjudged(before: float, after: float) -> Change:
    return Change(_UNKNOWN, _UNKNOWN, _UNKNOWN, Outcome.UNJUDGED, before, after)


def with_units(change: Change, *units: str) -> WeightChange:
    """Give the unit of both sides, or that of each."""
    return in_unit(WeightChange(*astuple(change)), *units)


def _lowest_ratio(top: Estimate, bottom: Estimate) -> float:
    """The ratio r at which the lower limit of `top - r * bottom` is zero.

    The two sides' margins add in quadrature (Zou and Donner's MOVER), which keeps the skew of
    small counts and needs no special case for a count of zero.
    """
    if top.low <= 0 or math.isinf(bottom.high):
        return 0.0
    fall, rise = top.value - top.low, bottom.high - bottom.value
    slack = top.value**2 - fall**2
    divisor = top.value * bottom.value + math.sqrt(rise**2 * slack + (bottom.value * fall) ** 2)
    return slack / divisor if divisor else math.inf


def _widen_by_spread(before: Estimate, after: Estimate, risk: float) -> tuple[Estimate, Estimate]:
    """Welch's interval over the runs. The spread already holds the sampling noise."""
    repeated = [side for side in (before, after) if len(side.by_run) > 1]
    if not repeated:
        return before, after
    variances = [_variance_of_mean(side, repeated[0]) for side in (before, after)]
    if not any(variances):
        return before, after
    if len(repeated) == 1:
        degrees = len(repeated[0].by_run) - 1.0
    else:
        parts = zip(variances, repeated, strict=True)
        degrees = sum(variances) ** 2 / sum(v**2 / (len(side.by_run) - 1) for v, side in parts)
    factor = student_factor(round(degrees, 1), risk)
    before_margin, after_margin = (factor * math.sqrt(variance) for variance in variances)
    return _widen(before, before_margin), _widen(after, after_margin)


def _variance_of_mean(side: Estimate, repeated: Estimate) -> float:
    runs = side.by_run
    if len(runs) > 1:
        mean = sum(runs) / len(runs)
        return sum((run - mean) ** 2 for run in runs) / (len(runs) - 1) / len(runs)
    # A lone run is taken to vary as much as one run of the other side does.
    return _variance_of_mean(repeated, repeated) * len(repeated.by_run)


def _widen(side: Estimate, margin: float) -> Estimate:
    low = max(0.0, min(side.low, side.value - margin))
    return side._replace(low=low, high=max(side.high, side.value + margin))
