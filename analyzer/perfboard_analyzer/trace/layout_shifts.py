"""Layout shifts, and the cumulative score that the Web Vitals make of them."""

from bisect import bisect_left
from collections import defaultdict

from perfboard_analyzer.results.base import Time
from perfboard_analyzer.results.trace import LayoutShift, LayoutShifts
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.pages import Pages

_WINDOW_GAP_NS = 1_000_000_000
_WINDOW_NS = 5_000_000_000


def layout_shifts(index: SliceIndex, pages: Pages) -> LayoutShifts:
    by_page: dict[tuple[int, int], list[LayoutShift]] = defaultdict(list)
    for each in index.profile.trace.layout_shifts:
        pid = index.profile.threads[each.thread].pid
        if pid in pages.browser_pids:
            continue
        if not pages.navigations_ns(pid):  # a frame of another site, in its own process
            pid = next(filter(pages.navigations_ns, sorted(pages.inspected_pids)), pid)
        times = Time(each.time_ns), Time(each.time_ns - index.origin_ns)
        shift = LayoutShift(*times, each.score, each.follows_input, pages.url(pid, each.time_ns))
        by_page[pid, bisect_left(pages.navigations_ns(pid), each.time_ns)].append(shift)
    shifts = [shift for of_page in by_page.values() for shift in of_page]
    shifts.sort(key=lambda shift: (shift.follows_input, -shift.score))
    return LayoutShifts(max(map(_worst_window, by_page.values()), default=0), shifts)


def _worst_window(shifts: list[LayoutShift]) -> float:
    """The highest sum of a burst of unexpected shifts."""
    sums: list[float] = []
    first_ns = last_ns = 0
    for shift in (shift for shift in shifts if not shift.follows_input):
        now_ns = shift.ts_ns
        if not sums or now_ns - last_ns > _WINDOW_GAP_NS or now_ns - first_ns > _WINDOW_NS:
            first_ns = now_ns
            sums.append(0)
        sums[-1] += shift.score
        last_ns = now_ns
    return max(sums, default=0)
