"""A profile's counters of memory, summed up."""

from itertools import pairwise
from operator import mul

from perfboard_analyzer.memory.faults import fault_samples, find_faults, is_fault_event
from perfboard_analyzer.memory.trend import find_rise
from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.memory import Growth, Memory
from perfboard_analyzer.results.run import Series
from perfboard_analyzer.scope import Scope
from perfboard_converters import usage_names
from perfboard_converters.model import Counter, Profile
from perfboard_core.actions import RECORD_LATENCY, RECORD_PAGE_FAULTS
from perfboard_core.diagnostics import Action

_PERCENT_ERROR = 0.05  # percentages are stored to one decimal
_LEAST_PERCENT = 10 * _PERCENT_ERROR  # below it, a size could be off by more than a tenth
_MOST_BYTES = 2**62


def summarize_memory(scope: Scope, whole: Profile) -> Memory | None:
    """Faults come from `whole`: the memory is all the target's, whichever threads are shown."""
    counters = {
        (each.group, each.name, each.unit): each
        for each in scope.profile.counters
        if each.pid is None and each.value and all(0 <= v < _MOST_BYTES for v in each.value)
    }
    total_bytes = _total_bytes(whole)

    def peak(key: tuple[str, str, str]) -> int | None:
        return round(max(counters[key].value)) if key in counters else None

    def peak_from_percent(key: tuple[str, str, str], total_bytes: int) -> int | None:
        percent = max(counters[key].value) if key in counters else 0
        return round(percent * total_bytes / 100) if percent >= _LEAST_PERCENT else None

    if usage_names.BOARD_USED in counters:
        stalls = counters.get(usage_names.MEMORY_STALLS)
        anonymous = counters.get(usage_names.TARGET_ANONYMOUS)
        return Memory(
            total_bytes,
            peak(usage_names.BOARD_USED),
            peak(usage_names.TARGET_RESIDENT),
            peak(usage_names.TARGET_ANONYMOUS),
            stalled_share=_mean_over_time(stalls) / 100 if stalls else None,
            growth=_find_growth(scope, whole, anonymous) if anonymous else None,
        )
    if total_bytes and usage_names.BOARD_PERCENT in counters:
        return Memory(
            total_bytes,
            peak_from_percent(usage_names.BOARD_PERCENT, total_bytes),
            peak_from_percent(usage_names.TARGET_PERCENT, total_bytes),
            peak_anonymous_bytes=None,
            stalled_share=None,
            growth=None,  # a resident size also grows as a mapped file is read
            error_bytes=round(total_bytes * _PERCENT_ERROR / 100),
        )
    return None


def take_series(usage: list[Series]) -> tuple[list[Series], list[Series]]:
    """A run's sizes and stalls, and the rest, whose places in the list scripts may rely on."""
    groups = (usage_names.TARGET_MEMORY, usage_names.BOARD_MEMORY, usage_names.PRESSURE)
    taken = [each for group in groups for each in usage if (each.group, each.pid) == (group, None)]
    return taken, [each for each in usage if each.pid is not None or each.group not in groups]


def _mean_over_time(counter: Counter) -> float:
    """A long run has fewer frames in its later part."""
    steps_ns = [after - before for before, after in pairwise(counter.time_ns)]
    if not any(steps_ns):
        return counter.value[-1]
    return sum(map(mul, counter.value[1:], steps_ns)) / sum(steps_ns)


def _total_bytes(profile: Profile) -> int | None:
    """The first release's manifests do not have it, but perf notes it in its recording."""
    if profile.run is None:
        return None
    return profile.run.manifest.board.memory_bytes or profile.metadata.get("memory_bytes")


def _find_growth(scope: Scope, whole: Profile, anonymous: Counter) -> Growth | None:
    run = whole.run
    may_exit = not (run and run.recorded.ended_by == "duration")
    rise = find_rise(anonymous.time_ns, anonymous.value, may_exit=may_exit)
    if rise is None:
        return None
    samples, page_bytes = fault_samples(whole), run.manifest.board.page_bytes if run else None
    faults = None if samples is None else find_faults(whole, samples, rise, page_bytes)
    duration_ns = rise.end_ns - rise.start_ns
    return Growth(
        scope.since_start(rise.start_ns),
        Time(duration_ns),
        rise.from_bytes,
        rise.size_bytes,
        round(rise.size_bytes * 1e9 / duration_ns),
        rise.end,
        faults,
        actions=[] if faults else [_way_to_faults(whole)],
    )


def _way_to_faults(profile: Profile) -> Action:
    if profile.run is None:
        return Action("analyze the folder of a run that was recorded", RECORD_PAGE_FAULTS.flag)
    for each in profile.run.manifest.passes:
        if each.name != profile.run.recorded.name and any(map(is_fault_event, each.events)):
            return Action("analyze the pass that has page faults", f"--pass {each.name}")
    # A watch takes no list of events.
    return RECORD_LATENCY if profile.run.manifest.trigger else RECORD_PAGE_FAULTS
