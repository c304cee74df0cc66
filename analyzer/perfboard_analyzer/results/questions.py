"""Answers about named things: a function's callers, regions, and the time between milestones."""

from msgspec import field

from perfboard_analyzer.results.base import Function, Result, Stack, Time
from perfboard_analyzer.results.samples import Activity, FunctionTime


class Call(Function, kw_only=True):
    total_weight: int


class Calls(FunctionTime, kw_only=True):
    """Callers are those of the outermost call, and callees those of the innermost.

    So callers add up to the total, as do callees with the function's own weight.
    """

    callers: list[Call]
    callees: list[Call]
    other_matches: list[Function]


class Region(Result):
    number: int
    start_ns: Time
    duration_ns: Time
    activity: Activity
    functions: list[FunctionTime]
    first_stacks: list[Stack]


class RegionSearch(Result):
    """`bucket_us` is null where only spans matched, since they keep their own bounds."""

    count: int
    total_ns: Time
    bucket_ns: Time | None
    problems: list[str]


class Pairs(Result):
    """Each X with the first Y after it. The next pair starts at the first X after that Y."""

    count: int
    median_ns: Time
    worst_ns: Time
    worst_start_ns: Time
    unpaired: int  # each X that came while a pair was open, or that no Y follows


class Milestone(Result):
    """From the first X to the first Y after it. Without times, `problem` says which is missing."""

    from_pattern: str = field(name="from")
    to_pattern: str = field(name="to")
    from_match: str | None
    to_match: str | None
    start_ns: Time | None
    duration_ns: Time | None
    problem: str = ""
    pairs: Pairs | None = None
    activity: Activity | None = None
    functions: list[FunctionTime] | None = None
    other_functions: list[FunctionTime] = field(default_factory=list)
