"""One function's source and disassembly, with their costs."""

import dataclasses
from collections.abc import Iterator, Sequence
from itertools import groupby

from perfboard_analyzer.names import base_name, brief_name, function_name, spelled
from perfboard_analyzer.report.cells import top_table
from perfboard_analyzer.report.document import Cell, Document, Listing, Number, Section, Table
from perfboard_analyzer.report.numbers import plural, share, weight
from perfboard_analyzer.results.annotation import (
    AnnotationResult,
    InstructionCost,
    LineCost,
    SourceFile,
)
from perfboard_converters.model import Frame

_HOTTEST_LINES = 8
_SHORT_ROWS = 80  # a listing of up to this many is shown whole
_NOTABLE_SHARE = 0.005
_NOTABLE_TOTAL = 1.05  # times the self weight
_CONTEXT_ROWS = 3
_FEW_SAMPLES = 100
_GAP = "…"

_Cost = LineCost | InstructionCost


def annotation_document(result: AnnotationResult, *, full: bool = False) -> Document:
    """Unless `full`, a long listing has only the parts around what is expensive."""
    layout = _Layout(result, full)
    sections = [layout.hottest_lines()] if result.lines else []
    for source in result.sources:
        sections += layout.source(source)
    for symbol, instructions in groupby(result.instructions, lambda each: each.function):
        sections += layout.disassembly(symbol, list(instructions))
    if layout.is_cut and sections:
        sections[-1].blocks.append("Code with little or no cost is left out: --full shows it.")
    function = result.function
    title = f"{function_name(function)} in {base_name(function.library)}"
    return Document(title, _summary(result), [], result.warnings, sections)


def _summary(result: AnnotationResult) -> str:
    def amount(value: int) -> str:
        of_all = share(value, result.selected_weight)
        return f"{weight(value, result.weight_unit).text} ({of_all.text})"

    text = f"{result.event}: {amount(result.self_weight)} in {plural(result.samples, 'sample')}"
    if result.total_weight > result.self_weight:
        text += f", and {amount(result.total_weight)} with its calls"
    if result.filters:
        text += f". Only {', '.join(result.filters)}"
    text += ". The shares below are of this function, with what it inlines and calls."
    if 0 < result.samples < _FEW_SAMPLES:
        text += " So few samples make them rough: record for longer, or at a higher frequency."
    return text


@dataclasses.dataclass
class _Layout:
    result: AnnotationResult
    full: bool
    is_cut: bool = False

    def hottest_lines(self) -> Section:
        def row(line: LineCost) -> list[Cell]:
            is_own = line.function == self.result.function.name
            return [
                weight(line.self_weight, self.result.weight_unit) if line.self_weight else "",
                *self._shares(line),
                place_of(line) or "(unknown)",
                "" if is_own else brief_name(Frame(line.function)),
                Listing((line.text or "").strip().expandtabs(1)),
            ]

        lines = [line for line in self.result.lines if line.total_weight]
        columns = ["Cost", "Self", "Total", "Line", "In", "Source"]
        table = top_table(columns, lines, None if self.full else _HOTTEST_LINES, row)
        return Section("Hottest lines", [table])

    def source(self, source: SourceFile) -> Iterator[Section]:
        costs = {line.line: line for line in self.result.lines if line.file == source.file}
        rows: list[list[Cell]] = []
        excerpt = source.excerpt
        is_own = source.file == self.result.function.file
        shown = self._shown([costs.get(each.line) for each in excerpt], may_be_whole=is_own)
        for before, index in zip([None, *shown], shown, strict=False):
            line, text = excerpt[index].line, excerpt[index].text
            if before is not None and excerpt[before].line != line - 1:
                rows.append(["", "", "", _GAP])
            cells: list[Cell] = [Number(line, str(line)), Listing(text.expandtabs(4))]
            rows.append([*self._shares(costs.get(line)), *cells])
        doubt = " (newer than the binary)" if source.state == "newer" else ""
        if rows:
            yield Section(source.path + doubt, [_table(["Self", "Total", "Line", "Source"], rows)])

    def disassembly(self, symbol: str, instructions: list[InstructionCost]) -> Iterator[Section]:
        rows: list[list[Cell]] = []
        before = None
        for each in (instructions[index] for index in self._shown(instructions)):
            if before and each.text and before.offset + before.size_bytes != each.offset:
                rows.append(["", "", "", "", _GAP])
                before = None
            place = "" if before and place_of(before) == place_of(each) else place_of(each)
            address = Number(each.address, f"{each.address:x}")
            rows.append([*self._shares(each), place, address, Listing(each.text)])
            before = each
        if rows:
            title = "Disassembly" if instructions[0].text else "Sampled addresses"
            title += "" if symbol == self.result.function.name else f", in {spelled(symbol)}"
            yield Section(
                title, [_table(["Self", "Total", "Line", "Address", "Instruction"], rows)]
            )

    def _shares(self, cost: _Cost | None) -> list[Cell]:
        """The total only where it says more: interrupts add a little to every hot line's."""
        own, total = (cost.self_weight, cost.total_weight) if cost else (0, 0)
        whole = self.result.total_weight
        says_more = total > own * _NOTABLE_TOTAL and (
            not own or total - own > _NOTABLE_SHARE * whole
        )
        return [share(own, whole) if own else "", share(total, whole) if says_more else ""]

    def _shown(self, costs: Sequence[_Cost | None], *, may_be_whole: bool = True) -> list[int]:
        is_short = may_be_whole and len(costs) <= _SHORT_ROWS
        if self.full or (is_short and len(self.result.instructions) <= 4 * _SHORT_ROWS):
            return list(range(len(costs)))
        heaviest = max((each.total_weight for each in self.result.instructions), default=0)
        least = max(min(_NOTABLE_SHARE * self.result.total_weight, heaviest), 1)
        shown = near_cost([cost.total_weight if cost else 0 for cost in costs], least, len(costs))
        self.is_cut |= len(shown) < len(costs)
        return shown


def near_cost(totals: Sequence[int], least: float, most_rows: int) -> list[int]:
    """The rows that weigh at least so much, and those around them. The heaviest are kept first."""
    near: set[int] = set()
    for index in sorted(range(len(totals)), key=lambda index: -totals[index]):
        if totals[index] < least or len(near) >= most_rows:
            break
        near.update(
            range(max(index - _CONTEXT_ROWS, 0), min(index + _CONTEXT_ROWS + 1, len(totals)))
        )
    return sorted(near)


def _table(columns: list[str], rows: list[list[Cell]]) -> Table:
    return top_table(columns, rows, None, list)


def place_of(cost: _Cost) -> str:
    return f"{base_name(cost.file)}:{cost.line}" if cost.line else ""
