"""Long function calls, scripts that were evaluated, and input handlers."""

from collections import defaultdict
from typing import Any

from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import duration, plural
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import SliceIndex


class Scripts:
    def __init__(self, index: SliceIndex, call_limit_ns: int) -> None:
        self._index = index
        self._limit_ns = call_limit_ns
        self.calls = index.longer_than(call_limit_ns, "FunctionCall")
        self.evaluations = index.longest_first(index.named("EvaluateScript"))

    def to_json(self) -> dict[str, Any]:
        return {
            "function_calls": list(map(self._index.to_json, self.calls)),
            "evaluated_scripts": list(map(self._index.to_json, self.evaluations)),
        }

    def findings(self) -> list[str]:
        return []  # a call that matters is within a long task, whose finding names it

    def sections(self, rows: int) -> list[Section]:
        columns = ["At", "Length", "Thread", "Function", "Location"]
        return [
            Section(title, [top_table(columns, slices, rows, self._cells)])
            for title, slices in (
                (f"Function calls over {duration(self._limit_ns).text}", self.calls),
                ("Scripts evaluated", self.evaluations),
            )
            if slices
        ]

    def _cells(self, row: int) -> list[Cell]:
        index = self._index
        is_call = index.name(row) == "FunctionCall"
        function = index.details(row).get("function") or "(anonymous)" if is_call else ""
        return [*index.cells(row), function, index.place(row)]


class InputHandlers:
    def __init__(self, index: SliceIndex, limit_ns: int) -> None:
        self._index = index
        self._limit_ns = limit_ns
        by_type = defaultdict(list)
        for row in index.named("EventDispatch"):
            by_type[self._type(row)].append(row)
        self.by_type = sorted(by_type.items(), key=lambda item: (-index.total_ns(item[1]), item[0]))
        self.slow = index.longer_than(limit_ns, "EventDispatch")

    def _type(self, row: int) -> str:
        return str(self._index.details(row).get("type") or "(unknown)")

    def to_json(self) -> dict[str, Any]:
        index = self._index
        by_type = [{"type": name} | index.totals_json(rows) for name, rows in self.by_type]
        return {"input": {"by_type": by_type, "slow": list(map(index.to_json, self.slow))}}

    def findings(self) -> list[str]:
        index = self._index
        return [
            f"{plural(len(self.slow), 'event handler')} took over "
            f"{duration(self._limit_ns).text}; the slowest was `{self._type(row)}`, "
            f"{duration(index.slices.duration_ns[row]).text} at {index.when(row)}."
            for row in self.slow[:1]
        ]

    def sections(self, rows: int) -> list[Section]:
        if not self.by_type:
            return []
        index = self._index
        totals = top_table(
            ["Count", "Total", "Longest", "Event"],
            self.by_type,
            rows,
            lambda item: [*index.totals_cells(item[1]), item[0]],
        )
        section = Section("Input and other event handlers", [totals])
        if self.slow:
            columns = ["At", "Length", "Thread", "Event"]
            section.blocks += [
                f"Those over {duration(self._limit_ns).text}:",
                top_table(columns, self.slow, rows, lambda r: [*index.cells(r), self._type(r)]),
            ]
        return [section]
