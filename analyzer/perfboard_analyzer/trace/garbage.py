"""Garbage collection."""

from perfboard_analyzer.results.trace import GarbageCollection, SliceTotals
from perfboard_analyzer.trace.index import SliceIndex
from perfboard_analyzer.trace.self_time import GC_NAMES
from perfboard_converters.model import SliceLabel

_CPPGC = "cppgc"


def garbage_collection(index: SliceIndex) -> GarbageCollection:
    kinds = {name: index.named(name) for name in GC_NAMES}
    collections = [row for rows in kinds.values() for row in rows]
    cppgc = index.outermost_by_thread(index.labelled(_is_cppgc))
    kinds[_CPPGC] = [row for rows in cppgc.values() for row in rows]
    main_count, main_ns, *_ = index.totals(filter(index.is_on_renderer_main, collections))
    by_kind = {name: SliceTotals(*index.totals(rows)) for name, rows in kinds.items()}
    return GarbageCollection(*index.totals(collections), main_count, main_ns, by_kind)


def _is_cppgc(label: SliceLabel) -> bool:
    return label.name.startswith(("CppGC", "BlinkGC")) or label.category.endswith(_CPPGC)
