"""Tables that say how many rows they left out, and the lists in their cells."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from perfboard_analyzer.names import C_LIBRARY, brief_name, is_start_up
from perfboard_analyzer.report.document import Cell, Listing, Sparkline, Table
from perfboard_converters.model import Frame

T = TypeVar("T")

_LONGEST_ARGS = 120
_BARS = "▁▂▃▄▅▆▇█"


def top_table(
    columns: list[str],
    items: Sequence[T],
    limit: int | None,
    row: Callable[[T], list[Cell]],
    *,
    out_of: int = 0,
) -> Table:
    """The first items as rows, without any column that is empty in all of them.

    `out_of` is how many there are in all, where `items` are only some.
    """
    rows = [row(item) for item in items[:limit]]
    kept = [column for column in range(len(columns)) if any(row[column] for row in rows)]
    return Table(
        [columns[column] for column in kept],
        [[row[column] for column in kept] for row in rows],
        (out_of or len(items)) - len(rows),
    )


def listing(items: Iterable[str], separator: str = ", ") -> str:
    items = list(items)
    return Listing(separator.join(items)) if len(items) > 1 else "".join(items)


def bars(heights: Iterable[float | None]) -> Sparkline:
    """Heights are from 0 to 1. None leaves a gap."""
    return Sparkline("".join(" " if each is None else _BARS[round(each * 7)] for each in heights))


def args_text(args: Mapping[str, Any] | None) -> str:
    """`component: Chart, rows: 40`, cut to a length that suits a sentence."""
    pairs = islice((args or {}).items(), _LONGEST_ARGS)
    text = ", ".join(f"{key}: {value_text(value)}" for key, value in pairs)
    return Listing(text if len(text) <= _LONGEST_ARGS else f"{text[: _LONGEST_ARGS - 1]}…")


def value_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def call_chain(outermost_first: Sequence[Frame], depth: int = 5, *, in_prose: bool = False) -> str:
    """`leaf ← caller ← its caller`, without direct recursion or the C library's start-up.

    Prose has only the first of a row of one binary's unnamed functions, if it then reaches a name.
    """
    path = _without_start_up(outermost_first)[::-1]
    last_named = max((index for index, frame in enumerate(path) if frame.resolved), default=0)
    names: list[str] = []
    for index, frame in enumerate(path):
        name = brief_name(frame)
        if in_prose and 0 < index < last_named and _are_unnamed_neighbours(frame, path[index - 1]):
            name = "…"
        if names[-1:] != [name]:
            if len(names) - names.count("…") == depth:
                names += [] if in_prose else ["…"]
                break
            names.append(name)
    return listing(names, " ← ")


def _without_start_up(path: Sequence[Frame]) -> Sequence[Frame]:
    start = max(
        (depth for depth, frame in enumerate(path[:-1], 1) if is_start_up(frame)), default=0
    )
    # A stripped C library has no name for the function that calls `main`.
    if 0 < start < len(path) - 1 and path[start].is_named_by_offset:
        start += bool(C_LIBRARY.search(path[start].library))
    return path[start:]


def _are_unnamed_neighbours(caller: Frame, callee: Frame) -> bool:
    are_unnamed = caller.is_named_by_offset and callee.is_named_by_offset
    return are_unnamed and caller.library == callee.library and caller != callee
