"""All that `perfboard compare` finds. A side's figure is the mean of its runs."""

import enum
from typing import Literal

from msgspec import field

from perfboard_analyzer.results.base import Function, Percent, Result, Time
from perfboard_analyzer.results.elapsed import PathState
from perfboard_converters.model import FrameKind
from perfboard_core.diagnostics import Diagnostic

SpanMeasure = Literal["median", "p99", "worst", "miss_rate"]


class Outcome(enum.Enum):
    SLOWER = "slower"
    FASTER = "faster"
    NOISE = "within noise"
    UNJUDGED = "not judged"


class Interval(Result):
    """A change and its confidence limits. Each is null if it is unbounded or was not judged."""

    percent: Percent
    low_percent: Percent
    high_percent: Percent
    outcome: Outcome = field(name="verdict")

    @property
    def is_beyond_noise(self) -> bool:
        return self.outcome in (Outcome.SLOWER, Outcome.FASTER)


class Change(Interval):
    before: float
    after: float

    @property
    def difference(self) -> float:
        return self.after - self.before


class WeightChange(Change):
    before: float = field(name="before_weight")
    after: float = field(name="after_weight")


class FunctionChange(Function, kw_only=True):
    self_weight: WeightChange = field(name="self")
    total_weight: WeightChange = field(name="total")


class Counts(Result):
    before: int
    after: int


class SpanChange(Result):
    """Counts are over all runs. There are no changes if the span is on one side only."""

    name: str
    count: Counts
    needed: int  # about how many spans a side it takes to judge the 99th percentile
    median: WeightChange | None = None
    p99: WeightChange | None = None
    worst: WeightChange | None = None
    deadline_ns: Time | None = None
    misses: Counts | None = None
    miss_rate: Change | None = None

    @property
    def measures(self) -> dict[SpanMeasure, Change]:
        changes: dict[SpanMeasure, Change | None] = {
            "median": self.median,
            "p99": self.p99,
            "worst": self.worst,
            "miss_rate": self.miss_rate,
        }
        return {measure: change for measure, change in changes.items() if change}


class CallerChange(Function, kw_only=True):
    """The part of a function's self weight that lies under this caller."""

    change: WeightChange


class Difference(Interval):
    """A change beyond noise. A miss rate has its figures in `rate`, and all else in `weight`.

    `callers` divides a function's change, where only some of its callers have a part in it.
    """

    kind: Literal["total", "function", "span", "elapsed"]
    name: str
    measure: Literal["self", "total"] | SpanMeasure
    weight: WeightChange | None = None
    rate: Change | None = None
    function: Function | None = None
    callers: list[CallerChange] = field(default_factory=list)

    @property
    def change(self) -> Change:
        change = self.weight or self.rate
        assert change
        return change


class PathChange(Result):
    """The time that one program held the command up in one way. It is not judged."""

    program: str
    state: PathState
    before_ns: Time
    after_ns: Time


class MeanTotal(Result):
    """An event that perf counted over the whole of each run."""

    name: str
    scope: str
    unit: str
    total: float


class Side(Result):
    """The frequency is of the fastest CPU, and the temperature of the hottest sensor."""

    label: str
    runs: int
    event: str | None
    event_unit: str  # empty without samples
    samples: int
    duration_ns: Time | None
    frequency_mhz: float | None
    temperature_c: float | None
    event_totals: list[MeanTotal]


class ComparisonResult(Result):
    """What `perfboard compare --json` prints. `total` is null without samples on both sides."""

    schema: Literal[1]
    before: Side
    after: Side
    total: WeightChange | None  # of active work
    apart: dict[FrameKind, WeightChange]
    functions: list[FunctionChange]  # the largest difference in self weight first
    spans: list[SpanChange]
    min_share_percent: float
    differences: list[Difference]  # the slower ones first
    fail_over_percent: float | None
    regressions: list[Difference]  # what fails either limit
    warnings: list[str]
    diagnostics: list[Diagnostic]
    notes: list[str]  # what the intervals cover
    elapsed: WeightChange | None = None  # of launched commands that all ran to their end
    critical_path: list[PathChange] = field(default_factory=list)  # the largest difference first
    fail_over_elapsed_percent: float | None = None
