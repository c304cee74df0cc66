"""A function's callers and callees."""

from collections import Counter

from msgspec.structs import asdict

from perfboard_analyzer import names
from perfboard_analyzer.patterns import loose_matcher, suggest
from perfboard_analyzer.results.base import Function, in_unit
from perfboard_analyzer.results.questions import Call, Calls
from perfboard_analyzer.results.samples import FunctionTime
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import NO_STACK, Frame
from perfboard_core.errors import InputError


def find_calls(scope: Scope, functions: list[FunctionTime], pattern: str) -> Calls:
    """For the heaviest function of this name, or of `NAME@file:line`, or that matches loosely."""
    function, *others = _matching(functions, pattern)
    table, weights = scope.tree.table, scope.active.weight
    wanted = table.frames.index(function.frame)
    holds = scope.tree.holding([wanted])
    callers: Counter[Frame] = Counter()
    callees: Counter[Frame] = Counter()
    inclusive = scope.tree.inclusive({s: w for s, w in weights.items() if holds[s]})
    below_innermost: dict[int, int] = {}  # by stack: the stack that the innermost call called
    for stack in sorted(inclusive):
        parent = table.parent[stack]
        if table.frame[stack] == wanted:
            if parent != NO_STACK and not holds[parent]:
                callers[table.leaf(parent)] += inclusive[stack]
        elif holds[stack]:
            callee = below_innermost[stack] = below_innermost.get(parent, stack)
            callees[table.leaf(callee)] += weights.get(stack, 0)
    calls = Calls(
        **asdict(function),
        callers=_heaviest_first(callers, scope.unit),
        callees=_heaviest_first(+callees, scope.unit),
        other_matches=[Function(*other.frame) for other in others],
    )
    return in_unit(calls, scope.unit)


def _heaviest_first(weights: Counter[Frame], unit: str) -> list[Call]:
    return [in_unit(Call(*frame, total_weight=w), unit) for frame, w in weights.most_common()]


def _matching(functions: list[FunctionTime], pattern: str) -> list[FunctionTime]:
    loosely = loose_matcher(pattern)
    name, _, place = pattern.rpartition("@")
    matches = (
        [time for time in functions if time.name == pattern]
        or [time for time in functions if names.is_called(time, pattern)]
        or [t for t in functions if names.location(t) == place and names.is_called(t, name)]
        or [time for time in functions if loosely(time.name)]
    )
    if not matches:
        known = dict.fromkeys(time.name for time in functions)
        raise InputError(f"no sampled function matches '{pattern}'{suggest(pattern, known)}")
    return sorted(matches, key=lambda time: -time.total_weight)
