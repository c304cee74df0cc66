"""Text from `perf script --deltatime`, in which each time is the step from the line before."""

from array import array
from itertools import islice
from operator import gt, lt

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Switches, Wakeups
from perfboard_core.diagnostics import skipped

_STEP_NS = 1_000_000


def undo_delta_times(builder: ProfileBuilder) -> bool:
    """If the times, still in the text's order, are steps, then keep only that order.

    Their sum is no clock either: each is rounded, and may be from a line that was not kept.
    """
    columns = [each.time_ns for each in builder.samples.values()] + [builder.switches.time_ns]
    if not any(times[:1] == array("q", [0]) for times in columns):
        return False
    if not _are_steps(max(columns, key=len)):
        return False
    for samples in builder.samples.values():
        samples.time_ns = array("q", range(0, len(samples) * _STEP_NS, _STEP_NS))
    builder.switches, builder.wakeups, builder.has_wall_clock = Switches(), Wakeups(), False
    for thread in builder.threads:
        thread.start_ns = thread.end_ns = None
    message = (
        "the text's times are steps and not a clock, so the samples are in order but their times "
        "are made up, any waits are left out, and each thread has its last name"
    )
    builder.warn(skipped(message, "run perf script without --deltatime"))
    return True


def _are_steps(times: "array[int]") -> bool:
    """A clock seldom goes back, and steps shrink about as often as they grow, or stay the same."""
    falls, rises = (sum(map(test, times, islice(times, 1, None))) for test in (gt, lt))
    is_steady = 0 < rises <= 2 * falls + 1 and rises * 2 < len(times) - 1
    return falls * 5 > len(times) or is_steady
