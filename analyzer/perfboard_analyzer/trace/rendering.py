"""Style, layout and paint, and scripts that force layout again and again."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import count, duration, microseconds
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.trace.index import SliceIndex

_STYLE, _LAYOUT = "UpdateLayoutTree", "Layout"
_STEPS = (_STYLE, _LAYOUT, "PrePaint", "Paint")
_SCRIPT_NAMES = (
    "FunctionCall",
    "EvaluateScript",
    "RunMicrotasks",
    "V8.Execute",
    "v8.callFunction",
    "v8.evaluateModule",
    "v8.run",
)
_NOTABLE_FORCED_NS = 10_000_000


class ForcedLayout(NamedTuple):
    task: int
    layouts: int
    style_updates: int
    total_ns: int
    cause: int  # a slice whose details name the script


class Rendering:
    def __init__(self, index: SliceIndex, repeats: int) -> None:
        self._index = index
        self.steps = {name: index.named(name) for name in _STEPS}
        self._elements = [index.details(row).get("elements", 0) for row in self.steps[_STYLE]]
        forced = (self._forced_layout(*item) for item in self._forced_by_task().items())
        self.forced = sorted(
            (task for task in forced if max(task.layouts, task.style_updates) >= repeats),
            key=lambda task: -task.total_ns,
        )

    def _forced_by_task(self) -> dict[int, list[tuple[int, int]]]:
        """Layout is forced when it runs inside a script, which has asked for a size or style."""
        index, by_task = self._index, defaultdict(list)
        scripts = index.outermost_by_thread(index.named(*_SCRIPT_NAMES))
        for row in self.steps[_STYLE] + self.steps[_LAYOUT]:
            script = index.enclosing(row, scripts)
            if script is not None:
                task = index.enclosing(script, index.tops)
                by_task[script if task is None else task].append((row, script))
        return by_task

    def _forced_layout(self, task: int, forced: list[tuple[int, int]]) -> ForcedLayout:
        index, rows = self._index, [row for row, _ in forced]
        names = Counter(map(index.name, rows))
        # Several scripts may force layout in one task: blame the one that does it most often.
        places = Counter(filter(None, map(index.place, rows)))
        script = Counter(script for _, script in forced).most_common(1)[0][0]
        suspects = sorted(rows, key=lambda row: -places[index.place(row)])
        cause = next(
            (row for row in (*suspects, *index.within(script)) if index.place(row)), script
        )
        return ForcedLayout(task, names[_LAYOUT], names[_STYLE], index.total_ns(rows), cause)

    def to_json(self) -> dict[str, Any]:
        index = self._index
        steps = {name: index.totals_json(rows) for name, rows in self.steps.items()}
        steps[_STYLE] |= {
            "elements": sum(self._elements),
            "most_elements": max(self._elements, default=0),
        }
        forced = [
            {
                "task": index.to_json(task.task),
                "layouts": task.layouts,
                "style_updates": task.style_updates,
                "total_us": microseconds(task.total_ns),
                "script": {
                    key: index.details(task.cause).get(key) for key in ("function", "url", "line")
                },
            }
            for task in self.forced
        ]
        return {"rendering": steps, "forced_layouts": forced}

    def findings(self) -> list[str]:
        return [
            f"{self._script(task) or 'A script'} forced style or layout "
            f"{max(task.layouts, task.style_updates):,} times in one task at "
            f"{self._index.when(task.task)}, which took {duration(task.total_ns).text}."
            for task in self.forced[:1]
            if task.total_ns >= _NOTABLE_FORCED_NS
        ]

    def sections(self, rows: int) -> list[Section]:
        steps = [name for name in _STEPS if self.steps[name]]
        if not steps:
            return []
        columns = ["Count", "Total", "Longest", "Step", "Elements"]
        section = Section("Layout and paint", [top_table(columns, steps, len(steps), self._step)])
        if self.forced:
            columns = ["At", "Task", "Thread", "Layouts", "Styles", "Forced", "Script"]
            section.blocks += [
                "Tasks in which a script forced them repeatedly:",
                top_table(columns, self.forced, rows, self._forced_cells),
            ]
        return [section]

    def _step(self, name: str) -> list[Cell]:
        elements = ""
        if name == _STYLE and any(self._elements):
            elements = f"{sum(self._elements):,}, at most {max(self._elements):,} at once"
        return [*self._index.totals_cells(self.steps[name]), name, elements]

    def _forced_cells(self, task: ForcedLayout) -> list[Cell]:
        figures = count(task.layouts), count(task.style_updates), duration(task.total_ns)
        return [*self._index.cells(task.task), *figures, self._script(task)]

    def _script(self, task: ForcedLayout) -> str:
        function = self._index.details(task.cause).get("function", "")
        place = self._index.place(task.cause)
        return f"{function} ({place})" if function and place else function or place
