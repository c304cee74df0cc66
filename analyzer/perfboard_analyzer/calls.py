"""A function's callers and callees."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.functions import FunctionTime
from perfboard_analyzer.patterns import loose_matcher, some, suggest
from perfboard_analyzer.report.document import Section, Table
from perfboard_analyzer.report.numbers import share, weight_json
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.work import Work, function_json
from perfboard_converters.model import NO_STACK, Frame
from perfboard_core.errors import InputError

Neighbours = list[tuple[Frame, int]]


@dataclass
class Calls:
    """Recursion counts once: callers are those of the outermost call, and callees those of the
    innermost. So callers add up to the total, as do callees with the function's own weight.
    """

    scope: Scope
    function: FunctionTime
    active_weight: int
    callers: Neighbours
    callees: Neighbours
    other_matches: list[FunctionTime]

    def to_json(self) -> dict[str, Any]:
        unit = self.scope.unit
        return function_json(self.function, unit) | {
            key: [names.frame_json(frame) | weight_json("total", w, unit) for frame, w in frames]
            for key, frames in (("callers", self.callers), ("callees", self.callees))
        }

    def findings(self) -> list[str]:
        time, amount = self.function, self.scope.amount
        text = (
            f"{names.brief_name(time.frame)} takes {amount(time.total_weight).text} with its "
            f"callees ({share(time.total_weight, self.active_weight).text} of active work), and "
            f"{amount(time.self_weight).text if time.self_weight else 'none'} in itself."
        )
        for role, neighbours in (("caller", self.callers), ("callee", self.callees)):
            for frame, weight in neighbours[:1]:
                part = share(weight, time.total_weight).text
                text += f" Its main {role} is {names.brief_name(frame)} ({part})."
        return [text]

    def sections(self, rows: int) -> list[Section]:
        frame = self.function.frame
        section = Section(f"Callers and callees of {names.brief_name(frame)}")
        for role, neighbours in (("Caller", self.callers), ("Callee", self.callees)):
            section.blocks.append(
                self._table(role, neighbours, rows)
                if neighbours
                else f"No {role.lower()} was sampled."
            )
        if self.other_matches:
            others = some(
                f"{names.brief_name(time.frame)} ({names.location(time.frame) or 'no source'})"
                for time in self.other_matches
            )
            section.blocks.append(f"Lighter functions that also match: {others}.")
        return [section]

    def _table(self, role: str, neighbours: Neighbours, rows: int) -> Table:
        return top_table(
            ["Total", "%", role, "Where"],
            neighbours,
            rows,
            lambda item: [
                self.scope.amount(item[1]),
                share(item[1], self.function.total_weight),
                names.function_name(item[0]),
                names.location(item[0]),
            ],
        )


def find_calls(scope: Scope, work: Work, pattern: str) -> Calls:
    """For the heaviest function of this name, or of `NAME@file:line`, or that matches loosely."""
    function, *others = _matching(work.functions, pattern)
    table = scope.tree.table
    wanted = table.add_frame(function.frame)
    holds = scope.tree.holding([wanted])
    callers: Counter[Frame] = Counter()
    callees: Counter[Frame] = Counter()
    inclusive = scope.tree.inclusive({s: w for s, w in work.active.weight.items() if holds[s]})
    below_innermost: dict[int, int] = {}  # by stack: the stack that the innermost call called
    for stack in sorted(inclusive):
        parent = table.parent[stack]
        if table.frame[stack] == wanted:
            if parent != NO_STACK and not holds[parent]:
                callers[table.leaf(parent)] += inclusive[stack]
        elif holds[stack]:
            callee = below_innermost[stack] = below_innermost.get(parent, stack)
            callees[table.leaf(callee)] += work.active.weight.get(stack, 0)
    total = work.active.total
    return Calls(scope, function, total, callers.most_common(), (+callees).most_common(), others)


def _matching(functions: list[FunctionTime], pattern: str) -> list[FunctionTime]:
    loosely = loose_matcher(pattern)
    matches = [
        time
        for time in functions
        if pattern in (time.frame.name, f"{time.frame.name}@{names.location(time.frame)}")
    ] or [time for time in functions if loosely(time.frame.name)]
    if not matches:
        known = dict.fromkeys(time.frame.name for time in functions)
        raise InputError(f"no sampled function matches '{pattern}'{suggest(pattern, known)}")
    return sorted(matches, key=lambda time: -time.total_weight)
