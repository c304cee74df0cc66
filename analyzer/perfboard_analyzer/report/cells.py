"""Tables that say how many rows they left out, and the lists in their cells."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeVar

from perfboard_analyzer.names import brief_name
from perfboard_analyzer.report.document import Cell, Listing, Table
from perfboard_converters.model import Frame

T = TypeVar("T")

_LONGEST_ARGS = 120
_START_UP = ("__libc_start_call_main", "__libc_start_main", "start_thread")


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


def args_text(args: Mapping[str, Any] | None) -> str:
    """`component: Chart, rows: 40`, cut to a length that suits a sentence."""
    pairs = islice((args or {}).items(), _LONGEST_ARGS)
    text = ", ".join(f"{key}: {value_text(value)}" for key, value in pairs)
    return Listing(text if len(text) <= _LONGEST_ARGS else f"{text[: _LONGEST_ARGS - 1]}…")


def value_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def call_chain(outermost_first: Sequence[Frame], depth: int = 5, *, in_prose: bool = False) -> str:
    """`leaf ← caller ← its caller`, without direct recursion or the C library's start-up."""
    names: list[str] = []
    for frame in reversed(outermost_first):
        if names and frame.name in _START_UP:
            break
        if names[-1:] != [name := brief_name(frame)]:
            if len(names) == depth:
                names += [] if in_prose else ["…"]
                break
            names.append(name)
    return listing(names, " ← ")
