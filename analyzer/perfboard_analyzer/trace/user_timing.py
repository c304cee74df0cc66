"""The marks and measures that the program named itself."""

from typing import Any, NamedTuple

from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import duration, moment
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import timing_json
from perfboard_converters.model import UNKNOWN, Profile

# Chrome files these page-load milestones under user timing, though the page did not make them.
_BROWSER_MARKS = frozenset(
    """navigationStart commitNavigationEnd unloadEventStart unloadEventEnd redirectStart redirectEnd
    fetchStart domainLookupStart domainLookupEnd connectStart connectEnd secureConnectionStart
    requestStart responseStart responseEnd domLoading domInteractive domContentLoadedEventStart
    domContentLoadedEventEnd domComplete loadEventStart loadEventEnd""".split()  # noqa: SIM905
)


class Entry(NamedTuple):
    time_ns: int
    name: str
    duration_ns: int | None  # None for a mark
    thread: int


class UserTiming:
    def __init__(self, profile: Profile, origin_ns: int) -> None:
        self._origin_ns = origin_ns
        self._profile = profile
        entries = [Entry(m.time_ns, m.name, None, m.thread) for m in profile.marks]
        entries += [Entry(s.start_ns, s.name, s.duration_ns, s.thread) for s in profile.spans]
        self.entries = sorted(entries, key=lambda entry: entry[:2])

    def to_json(self) -> dict[str, Any]:
        return {"user_timing": list(map(self._entry_json, self.entries))}

    def _entry_json(self, entry: Entry) -> dict[str, Any]:
        thread = None if entry.thread == UNKNOWN else self._profile.threads[entry.thread]
        return {
            "name": entry.name,
            "kind": "mark" if entry.duration_ns is None else "measure",
            **timing_json(self._origin_ns, entry.time_ns, entry.duration_ns or 0),
            "pid": thread and thread.pid,
            "tid": thread and thread.tid,
        }

    def findings(self) -> list[str]:
        return []

    def sections(self, rows: int) -> list[Section]:
        if not self.entries:
            return []
        own = [entry for entry in self.entries if entry.name not in _BROWSER_MARKS]
        shown = own if own and len(self.entries) > rows else self.entries
        pairs = list(zip([None, *shown], shown[:rows], strict=False))
        table = top_table(["At", "Since the last", "Length", "Name"], pairs, rows, self._cells)
        table.omitted_rows = len(self.entries) - len(table.rows)
        return [Section("User timing", [table])]

    def _cells(self, pair: tuple[Entry | None, Entry]) -> list[Cell]:
        previous, entry = pair
        return [
            moment(entry.time_ns - self._origin_ns),
            duration(entry.time_ns - previous.time_ns) if previous else "",
            "" if entry.duration_ns is None else duration(entry.duration_ns),
            entry.name,
        ]
