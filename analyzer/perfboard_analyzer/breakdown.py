"""Where the weight went: by function, library, thread and stack."""

from __future__ import annotations

import heapq
from collections import Counter
from functools import cached_property
from typing import Any, NamedTuple

from perfboard_analyzer import names
from perfboard_analyzer.report.document import Section, Table
from perfboard_analyzer.report.numbers import count, plural, share, weight_json
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.work import INACTIVE_NAMES, Work
from perfboard_converters.model import NO_STACK, TIME_UNIT, Frame, FrameKind

_STACKS_IN_JSON = 50
_NOTABLE_SHARE = 0.1
_NEARLY_ALL = 0.95
_FEW_SAMPLES = 100


class LibraryTime(NamedTuple):
    path: str
    self_weight: int
    total_weight: int


def library_of(frame: Frame) -> str:
    """The binary, or for JavaScript the script."""
    return frame.library or frame.file


def function_table(scope: Scope, work: Work, rows: int) -> Table:
    total = work.active.total
    has_callees = any(time.total_weight != time.self_weight for time in work.functions)
    return top_table(
        ["Self", "%", "Total", "%", "Samples", "Function", "Where"],
        work.functions,
        rows,
        lambda time: [
            scope.amount(time.self_weight),
            share(time.self_weight, total),
            scope.amount(time.total_weight) if has_callees else "",
            share(time.total_weight, total) if has_callees else "",
            count(time.self_samples) if scope.sampled else "",
            names.function_name(time.frame),
            names.location(time.frame),
        ],
    )


class Breakdown:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.work = Work.of(scope, scope.whole, scope.extent.duration_ns)
        self.total = self.work.active.total

    @cached_property
    def libraries(self) -> list[LibraryTime]:
        by_frame = [library_of(frame) for frame in self.scope.tree.table.frames]
        if not any(by_frame):
            return []
        own: Counter[str] = Counter()
        for time in self.work.functions:
            own[library_of(time.frame)] += time.self_weight
        total = self.scope.tree.totals_by(self.work.active.weight, by_frame)
        times = [LibraryTime(path, own[path], weight) for path, weight in total.items()]
        return sorted(times, key=lambda time: (-time.self_weight, -time.total_weight))

    @cached_property
    def threads(self) -> list[tuple[int, int]]:
        """Each thread that did active work, with its weight, descending."""
        samples = self.scope.samples
        if len(self.scope.profile.threads) == 1:
            return [(0, self.total)] if self.total else []
        is_active = [kind is None for kind in self.scope.tree.inactive_kind]
        totals = [0] * len(self.scope.profile.threads)
        for thread, stack, weight in zip(
            samples.thread, samples.stack, samples.weight, strict=True
        ):
            if is_active[stack]:
                totals[thread] += weight
        return sorted((item for item in enumerate(totals) if item[1]), key=lambda item: -item[1])

    def hottest_stacks(self, limit: int) -> list[tuple[int, int]]:
        return heapq.nlargest(limit, self.work.active.weight.items(), key=lambda item: item[1])

    def to_json(self) -> dict[str, Any]:
        profile, unit = self.scope.profile, self.scope.unit
        return self.work.to_json(None) | {
            "libraries": [
                {"name": time.path}
                | weight_json("self", time.self_weight, unit)
                | weight_json("total", time.total_weight, unit)
                for time in self.libraries
            ],
            "threads": [
                (names.thread_json(profile, thread) or {}) | weight_json("active", weight, unit)
                for thread, weight in self.threads
            ],
            "stacks": [
                {"frames": names.stack_json(profile, stack)} | weight_json("self", weight, unit)
                for stack, weight in self.hottest_stacks(_STACKS_IN_JSON)
            ],
        }

    def findings(self) -> list[str]:
        findings = [self._hottest(), self._load(), self._garbage()]
        return [finding for finding in findings if finding]

    def _hottest(self) -> str:
        if not self.total:
            return "No active work was sampled." if self.work.load is None else ""
        top = self.work.functions[0]
        name = names.brief_name(top.frame)
        if not top.frame.resolved:
            name = f"Unnamed code in {names.base_name(top.frame.library) or 'an unknown place'}"
        elif (place := names.location(top.frame)) and place not in name:
            name += f" ({place})"
        what = "active time" if self.scope.unit == TIME_UNIT else self.scope.samples.event
        amount = self.scope.amount(top.self_weight).text
        active_samples = sum(self.work.active.samples.values())
        if self.scope.sampled and active_samples < _FEW_SAMPLES:
            amount += f"; rough, from {top.self_samples} of {plural(active_samples, 'sample')}"
        text = f"{name} takes {share(top.self_weight, self.total).text} of {what} ({amount})"
        if top.self_weight >= _NOTABLE_SHARE * self.total:
            return f"{text}."
        text += ", and no function takes more."
        # Of the functions above half of all work, the lightest lies deepest.
        above_most = [time for time in self.work.functions if 2 * time.total_weight > self.total]
        if root := min(above_most, key=lambda time: time.total_weight, default=None):
            part = share(root.total_weight, self.total).text
            text += f" {part} of the work is in {names.brief_name(root.frame)} and its callees."
        return text

    def _load(self) -> str:
        scope = self.scope
        if self.work.load is None:
            is_short = scope.is_narrowed and scope.unit == TIME_UNIT
            return "This stretch is too short for samples to show its load." if is_short else ""
        subject = "This stretch was" if scope.is_narrowed else "Overall it was"
        if scope.sampled and scope.profile.slices:
            subject = "The sampled threads were"
        text = f"{subject} {self.work.describe_load()}."
        if scope.is_narrowed and self.work.busy_weight:
            text += f" The work: {self.work.describe_functions()}."
        return text

    def _garbage(self) -> str:
        garbage, busy = self.work.inactive[FrameKind.GC], self.work.busy_weight
        if garbage <= _NOTABLE_SHARE * busy:
            return ""
        return (
            f"Garbage collection takes {share(garbage, busy).text} of busy time "
            f"({self.scope.amount(garbage).text})."
        )

    def sections(self, rows: int) -> list[Section]:
        if not self.scope.samples:
            return []
        return [self._functions_section(rows), *self._groupings(rows, 1)]

    def brief_sections(self, rows: int) -> list[Section]:
        if not self.scope.samples:
            return []
        groupings = [] if self.scope.profile.slices else self._groupings(rows, _NEARLY_ALL)
        return [self._functions_section(2 * rows), *groupings]

    def _groupings(self, rows: int, one_sided: float) -> list[Section]:
        """Without any table whose first row holds the share `one_sided` or more."""
        sections = []
        most = one_sided * self.total
        # A trace lists the threads of its slices itself.
        if self.scope.sampled and self.threads and self.threads[0][1] < most:
            sections.append(self._threads_section(rows))
        if self.libraries and self.libraries[0].self_weight < most:
            sections.append(self._libraries_section(rows))
        parents = self.scope.tree.table.parent
        if any(parents[stack] != NO_STACK for stack in self.work.active.weight):
            sections.append(self._stacks_section(rows))
        return sections

    def _functions_section(self, rows: int) -> Section:
        amount = self.scope.amount
        section = Section(
            "Functions" if self.scope.sampled else "Functions (from the trace's slices)"
        )
        if self.work.functions:
            section.blocks.append(function_table(self.scope, self.work, rows))
        apart = [
            f"{INACTIVE_NAMES[kind]} {amount(weight).text}"
            for kind, weight in self.work.inactive.items()
            if weight
        ]
        if apart:
            section.blocks.append(
                f"Active: {amount(self.total).text}. Apart from that: {', '.join(apart)}."
            )
        return section

    def _threads_section(self, rows: int) -> Section:
        profile = self.scope.profile
        table = top_table(
            ["Active", "%", "Thread", "Process"],
            self.threads,
            rows,
            lambda item: [
                self.scope.amount(item[1]),
                share(item[1], self.total),
                names.thread_name(profile, item[0]),
                names.process_name(profile, item[0]),
            ],
        )
        return Section("Threads", [table])

    def _libraries_section(self, rows: int) -> Section:
        binaries = any(time.frame.library for time in self.work.functions)
        table = top_table(
            ["Self", "%", "Total", "Library" if binaries else "Script"],
            self.libraries,
            rows,
            lambda time: [
                self.scope.amount(time.self_weight),
                share(time.self_weight, self.total),
                self.scope.amount(time.total_weight),
                time.path or ("(unknown)" if binaries else "(native)"),
            ],
        )
        return Section("Libraries" if binaries else "Scripts", [table])

    def _stacks_section(self, rows: int) -> Section:
        weights = self._weights_without_recursion()
        table = top_table(
            ["Self", "%", "Function ← its callers"],
            weights.most_common(rows),
            rows,
            lambda item: [
                self.scope.amount(item[1]),
                share(item[1], self.total),
                names.call_chain(self.scope.tree.table.path(item[0])),
            ],
        )
        table.omitted_rows = len(weights) - len(table.rows)
        return Section("Hottest stacks", [table])

    def _weights_without_recursion(self) -> Counter[int]:
        """Stacks that differ only in depth of direct recursion read the same, so they are one."""
        table = self.scope.tree.table
        first_alike: dict[tuple[int, int], int] = {}
        alike: list[int] = []
        for stack, (parent, frame) in enumerate(zip(table.parent, table.frame, strict=True)):
            caller = NO_STACK if parent == NO_STACK else alike[parent]
            is_recursive = parent != NO_STACK and table.frame[parent] == frame
            alike.append(caller if is_recursive else first_alike.setdefault((caller, frame), stack))
        weights: Counter[int] = Counter()
        for stack, weight in self.work.active.weight.items():
            weights[alike[stack]] += weight
        return weights
