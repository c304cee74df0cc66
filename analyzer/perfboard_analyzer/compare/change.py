"""One figure measured on two sides, and the interval for how it changed."""

from __future__ import annotations

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from perfboard_analyzer.compare.distributions import student_factor
from perfboard_analyzer.report.numbers import weight_json


class Verdict(enum.Enum):
    SLOWER = "slower"
    FASTER = "faster"
    NOISE = "within noise"
    UNJUDGED = "not judged"


class Estimate(NamedTuple):
    """One side's figure, with the limits that chance within its runs allows."""

    value: float
    low: float
    high: float  # infinite when there is too little data to bound it
    by_run: Sequence[float] = ()


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    ratio_low: float = 0.0  # the interval for after / before
    ratio_high: float = math.inf
    verdict: Verdict = Verdict.UNJUDGED

    @property
    def difference(self) -> float:
        return self.after - self.before

    @property
    def percent(self) -> float:
        if not self.before:
            return math.inf if self.after else 0.0
        return self.difference / self.before * 100

    @property
    def low_percent(self) -> float:
        return (self.ratio_low - 1) * 100

    @property
    def high_percent(self) -> float:
        return (self.ratio_high - 1) * 100

    def percents_json(self) -> dict[str, Any]:
        """A percentage is null where it is unbounded or was not judged."""

        def known(percent: float) -> float | None:
            is_known = math.isfinite(percent) and self.verdict is not Verdict.UNJUDGED
            return round(percent, 2) if is_known else None

        return {
            "percent": known(self.percent),
            "low_percent": known(self.low_percent),
            "high_percent": known(self.high_percent),
            "verdict": self.verdict.value,
        }

    def to_json(self, before_unit: str, after_unit: str) -> dict[str, Any]:
        before = weight_json("before", self.before, before_unit)
        return before | weight_json("after", self.after, after_unit) | self.percents_json()


def judge(before: Estimate, after: Estimate, risk: float) -> Change:
    """The change, with the wider of chance within the runs and the spread between them."""
    before, after = _widen_by_spread(before, after, risk)
    low, inverse_low = _lowest_ratio(after, before), _lowest_ratio(before, after)
    if low > 1:
        verdict = Verdict.SLOWER
    elif inverse_low > 1:
        verdict = Verdict.FASTER
    elif math.isinf(before.high) or math.isinf(after.high):
        verdict = Verdict.UNJUDGED
    else:
        verdict = Verdict.NOISE
    high = 1 / inverse_low if inverse_low else math.inf
    return Change(before.value, after.value, low, high, verdict)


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
