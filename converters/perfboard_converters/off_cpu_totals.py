"""The waits that `perf record --off-cpu` sums by thread and stack, and writes when it ends.

They are of the whole recording. perf gives them a made-up time, so that they sort last.
"""

from array import array
from dataclasses import replace
from itertools import accumulate

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import UNKNOWN, Profile, Samples, Switches, Wakeups
from perfboard_core.events import OFF_CPU_TIME

MADE_UP_TIME_NS = 2**64 - 2**32  # of the first; each of the others is 1 ns later
_LONGEST_NS = 2**62


def place_totals(builder: ProfileBuilder) -> None:
    """Set the extent from the other samples, and put the totals at its end."""
    totals = builder.samples.pop(OFF_CPU_TIME, None)
    builder.set_extent()
    if totals is None:
        return
    totals.time_ns = array("q", [builder.end_ns]) * len(totals)
    totals.cpu = array("h", [UNKNOWN]) * len(totals)  # perf writes 0
    totals.period_ns, totals.is_complete = None, False
    if not (builder.samples or builder.switches):
        totals, builder.end_ns = _end_to_end(totals, builder.start_ns)
        builder.has_wall_clock = False
    builder.samples[OFF_CPU_TIME] = totals


def only_totals(profile: Profile) -> Profile:
    """The totals alone, on an axis that is not the clock, so that nothing reads them as load."""
    totals, end_ns = _end_to_end(profile.samples[OFF_CPU_TIME], profile.start_ns)
    # Names are told apart by time, and each total is under its thread's last.
    threads = [replace(thread, earlier_names=()) for thread in profile.threads]
    return replace(
        profile,
        samples={OFF_CPU_TIME: totals},
        selected_event=OFF_CPU_TIME,
        threads=threads,
        switches=Switches(),
        wakeups=Wakeups(),
        spans=[],
        marks=[],
        counters=[],
        end_ns=end_ns,
        has_wall_clock=False,
    )


def _end_to_end(totals: Samples, start_ns: int) -> tuple[Samples, int]:
    edges_ns = accumulate((max(weight, 0) for weight in totals.weight), initial=start_ns)
    times_ns = array("q", (min(edge_ns, _LONGEST_NS) for edge_ns in edges_ns))
    return replace(totals, time_ns=times_ns[:-1]), times_ns[-1]
