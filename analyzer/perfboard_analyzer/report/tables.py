"""Tables that say how many rows they left out."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from perfboard_analyzer.report.document import Cell, Table

T = TypeVar("T")


def top_table(
    columns: list[str], items: Sequence[T], limit: int, row: Callable[[T], list[Cell]]
) -> Table:
    """The first items as rows, without any column that is empty in all of them."""
    rows = [row(item) for item in items[:limit]]
    kept = [column for column in range(len(columns)) if any(row[column] for row in rows)]
    return Table(
        [columns[column] for column in kept],
        [[row[column] for column in kept] for row in rows],
        len(items) - len(rows),
    )
