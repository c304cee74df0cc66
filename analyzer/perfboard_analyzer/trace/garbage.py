"""Garbage collection."""

from typing import Any

from perfboard_analyzer.report.document import Section
from perfboard_analyzer.report.numbers import duration, microseconds, plural, share
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.self_time import GC_NAMES
from perfboard_converters.model import SliceLabel

_CPPGC = "cppgc"
_NOTABLE_SHARE = 0.05
_NOTABLE_PAUSE_NS = 16_000_000  # a frame at 60 Hz


def _is_cppgc(label: SliceLabel) -> bool:
    return label.name.startswith(("CppGC", "BlinkGC")) or label.category.endswith(_CPPGC)


class GarbageCollection:
    """cppgc, the collector of Blink's C++ objects, often runs within a MajorGC, so it is apart."""

    def __init__(self, index: SliceIndex) -> None:
        self._index = index
        self.kinds = {name: index.named(name) for name in GC_NAMES}
        self.collections = [row for rows in self.kinds.values() for row in rows]
        cppgc = index.outermost_by_thread(index.labelled(_is_cppgc))
        self.kinds[_CPPGC] = [row for rows in cppgc.values() for row in rows]
        self._on_main = list(filter(index.is_on_renderer_main, self.collections))

    def to_json(self) -> dict[str, Any]:
        index = self._index
        return {
            "gc": index.totals_json(self.collections)
            | {
                "main_count": len(self._on_main),
                "main_us": microseconds(index.total_ns(self._on_main)),
                "by_kind": {name: index.totals_json(rows) for name, rows in self.kinds.items()},
            }
        }

    def findings(self) -> list[str]:
        index, rows = self._index, self.collections
        whole_ns = index.profile.end_ns - index.profile.start_ns
        total_ns, longest_ns = index.total_ns(rows), index.longest_ns(rows)
        if total_ns <= whole_ns * _NOTABLE_SHARE and longest_ns < _NOTABLE_PAUSE_NS:
            return []
        return [
            f"{plural(len(rows), 'garbage collection')} took {duration(total_ns).text}, "
            f"{share(total_ns, whole_ns).text} of the trace's length; the longest took "
            f"{duration(longest_ns).text}."
        ]

    def sections(self, rows: int) -> list[Section]:
        kinds = [name for name, slices in self.kinds.items() if slices]
        if not kinds:
            return []
        table = top_table(
            ["Count", "Total", "Longest", "Collector"],
            kinds,
            len(kinds),
            lambda name: [*self._index.totals_cells(self.kinds[name]), name],
        )
        return [Section("Garbage collection", [table])]
