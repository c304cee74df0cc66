"""Functions' source and disassembly, in the form that web/src/functions/listing.ts reads."""

from __future__ import annotations

import math
import threading
import time
from functools import cached_property
from typing import TYPE_CHECKING, Any

import orjson

from perfboard_analyzer.names import base_name, full_name, is_called, location
from perfboard_analyzer.report.annotation import near_cost, place_of
from perfboard_analyzer.results.annotation import AnnotationResult, InstructionCost, SourceFile
from perfboard_converters.model import Frame, FrameKind
from perfboard_converters.symbols.elf import BadElfError
from perfboard_core.errors import InputError
from perfboard_core.text import printable

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis
    from perfboard_analyzer.annotate import Annotator

MOST_EMBEDDED = 12
EMBEDDING_LIMIT_S = 2.0  # no function is begun after this
MOST_DEBUG_BYTES = 64 << 20  # one function of a larger file may take longer than that
_LEAST_SHARE = 0.01
_MOST_ROWS = 1500  # of instructions, and again of a file's lines
_ELSEWHERE = "`perfboard ui` and `perfboard annotate` show any function"
_NOT_KEPT = f"this report was made without source and disassembly. {_ELSEWHERE}"
_NOT_HOT = (
    f"this file holds the code of at most {MOST_EMBEDDED} functions, each with "
    f"{_LEAST_SHARE * 100:g} % of the work or more in itself. {_ELSEWHERE}"
)
_NO_TIME = f"its code was left out, so that this report could be made quickly. {_ELSEWHERE}"

Packed = dict[str, Any]


class PageCode:
    """Keep one for each analysis. Any thread may call it."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        self._lock = threading.Lock()

    def json(self, function: str, library: str = "") -> bytes:
        """The answer to a page's request: the listing, or the reason why there is none."""
        frames = [
            each.frame for each in self._analysis.result.functions if is_called(each, function)
        ]
        frames = [each for each in frames if library in ("", printable(location(each)))]
        frames.sort(key=lambda frame: full_name(frame) != function)
        with self._lock:
            if isinstance(self._annotator, str):
                return orjson.dumps(_absent(self._annotator))
            if not frames:
                event = self._analysis.result.event
                return orjson.dumps(_absent(f"{function} has no samples of {event}"))
            return orjson.dumps(self._packed(frames[0]))

    def embedded(self) -> Packed:
        """The hottest functions, and why the others are not there."""
        result, kept = self._analysis.result, self._analysis.options.code
        if kept is None:
            return {"functions": [], "otherwise": _absent(_NOT_KEPT)}
        kept.stop_downloads()
        deadline_s = time.monotonic() + EMBEDDING_LIMIT_S
        if isinstance(self._annotator, str):
            return {"functions": [], "otherwise": _absent(self._annotator)}
        least = max(_LEAST_SHARE * result.activity.active_weight, 1)
        hottest = [each.frame for each in result.functions if each.self_weight >= least]
        # The kernel's code is rarely here, and must not take the place of the program's.
        hottest.sort(key=lambda frame: frame.kind is FrameKind.KERNEL)
        functions = [
            {"name": printable(full_name(frame)), "place": printable(location(frame))}
            | (
                self._packed(frame, MOST_DEBUG_BYTES)
                if time.monotonic() < deadline_s
                else _absent(_NO_TIME)
            )
            for frame in hottest[:MOST_EMBEDDED]
        ]
        return {"functions": functions, "otherwise": _absent(_NOT_HOT)}

    @cached_property
    def _annotator(self) -> Annotator | str:
        """Or the reason why no function can be annotated."""
        analysis = self._analysis
        if analysis.options.code is None:
            return _NOT_KEPT
        from perfboard_analyzer.annotate import Annotator

        try:
            return Annotator(
                analysis.scope, analysis.options.code, analysis.result.selected.filters
            )
        except InputError as error:
            return str(error)

    def _packed(self, frame: Frame, most_debug_bytes: float = math.inf) -> Packed:
        if isinstance(self._annotator, str):
            return _absent(self._annotator)
        try:
            if self._annotator.debug_file_bytes(frame) > most_debug_bytes:
                return _absent(_NO_TIME)
            return _pack(self._annotator.annotate_frame(frame))
        except (InputError, BadElfError, OSError) as error:
            return _absent(str(error))


def _absent(reason: str) -> Packed:
    return {"reason": "\n".join(map(printable, reason.splitlines()))}


def _pack(result: AnnotationResult) -> Packed:
    return {
        "event": printable(result.event),
        "unit": result.weight_unit,
        "samples": result.samples,
        "self": result.self_weight,
        "total": result.total_weight,
        "sources": [_source(result, each) for each in result.sources if each.excerpt],
        "lines": [
            [printable(place_of(line)) or "(unknown)", line.self_weight, line.total_weight]
            for line in result.lines[:_MOST_ROWS]
            if line.total_weight and line.text is None
        ],
        "instructions": _instructions(result.instructions),
        "notes": [printable(each.text) for each in result.diagnostics],
    }


def _source(result: AnnotationResult, source: SourceFile) -> Packed:
    """A row is a line's number, its text, and its self and total weight. None is a gap."""
    costs = {line.line: line for line in result.lines if line.file == source.file}
    excerpt = source.excerpt
    totals = [costs[each.line].total_weight if each.line in costs else 0 for each in excerpt]
    is_whole = source.file == result.function.file and len(excerpt) <= _MOST_ROWS
    rows: list[list[Any] | None] = []
    before = None
    for index in range(len(excerpt)) if is_whole else _around_the_heaviest(totals):
        line, text = excerpt[index].line, excerpt[index].text
        if before is not None and line != before + 1:
            rows.append(None)
        own = costs[line].self_weight if line in costs else 0
        rows.append([line, printable(text.expandtabs(4)), own, totals[index]])
        before = line
    return {"name": printable(base_name(source.file)), "path": printable(source.path), "rows": rows}


def _instructions(instructions: list[InstructionCost]) -> list[list[Any] | None]:
    """A row is an address, its text, its self and total weight, and its line. None is a gap."""
    shown = list(range(len(instructions)))
    if len(shown) > _MOST_ROWS:
        shown = _around_the_heaviest([each.total_weight for each in instructions])
    rows: list[list[Any] | None] = []
    end = None
    for each in map(instructions.__getitem__, shown):
        if each.text and end not in (None, each.offset):
            rows.append(None)
        weights = each.self_weight, each.total_weight
        rows.append(
            [f"{each.address:x}", printable(each.text), *weights, printable(place_of(each))]
        )
        end = each.offset + each.size_bytes
    return rows


def _around_the_heaviest(totals: list[int]) -> list[int]:
    return near_cost(totals, least=1, most_rows=_MOST_ROWS)
