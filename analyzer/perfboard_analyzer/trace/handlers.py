"""The handlers of input and other events."""

from collections import defaultdict

from perfboard_analyzer.results.trace import HandlerTotals, InputHandlers
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.interactions import interactions
from perfboard_analyzer.trace.pages import Pages
from perfboard_converters.model import Profile


def input_handlers(index: SliceIndex, whole: Profile, pages: Pages, limit_ns: int) -> InputHandlers:
    by_type = defaultdict(list)
    for row in index.named("EventDispatch"):
        by_type[index.details(row).get("type") or "(unknown)"].append(row)
    totals = [HandlerTotals(*index.totals(rows), name) for name, rows in by_type.items()]
    totals.sort(key=lambda each: (-each.total_ns, each.type))
    slow = index.longer_than(limit_ns, "EventDispatch")
    return InputHandlers(totals, list(map(index.slice, slow)), interactions(index, whole, pages))
