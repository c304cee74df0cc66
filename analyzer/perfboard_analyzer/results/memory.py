"""The memory of a run's target and board, and its steady growth."""

from typing import Literal

from msgspec import field

from perfboard_analyzer.results.base import Result, Stack, ThreadInfo, Time
from perfboard_analyzer.results.run import Series
from perfboard_core.diagnostics import Action

SITE_DEPTH = 4  # the innermost calls by which the stacks of page faults are told apart
GrowthEnd = Literal["continuing", "slowing", "stopped"]


class FaultStack(Result):
    """Page faults under the same innermost calls. `frames` is the commonest whole stack.

    `touched_bytes` takes each fault for one page. It is null where the page size is not known.
    """

    stack: Stack = field(name="frames")
    thread: ThreadInfo
    faults: int
    touched_bytes: int | None
    may_skip_caller: bool


class Faults(Result):
    """Those during the growth, in processes that outlived it, estimated from `samples`.

    A fault shows who touched a page first, and not whether it was freed. So `fit` compares all
    that was touched with the growth: with `more`, any of the stacks may free what it touches.
    """

    count: int
    samples: int
    touched_bytes: int | None
    fit: Literal["equal", "more", "less"] | None
    stacks: list[FaultStack]
    stack_count: int


class Growth(Result):
    """A steady rise in the anonymous memory that the target does not give back.

    Without `faults`, `actions` says how to get them.
    """

    start_ns: Time
    duration_ns: Time
    from_bytes: int
    size_bytes: int
    bytes_per_s: int
    end: GrowthEnd
    faults: Faults | None
    actions: list[Action] = field(default_factory=list)


class Memory(Result):
    """`error_bytes` is set where the sizes come from percentages, and may be off by so much.

    `stalled_share` is the part of the time in which a task of the board waited for memory.
    `series` has a run's sizes and pressure stalls over time; a trace has them under `usage`.
    """

    total_bytes: int | None
    peak_used_bytes: int | None
    peak_resident_bytes: int | None
    peak_anonymous_bytes: int | None
    stalled_share: float | None
    growth: Growth | None
    error_bytes: int = 0
    series: list[Series] = field(default_factory=list)
