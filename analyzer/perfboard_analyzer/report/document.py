"""A report's content, free of layout, so that the terminal and the page say the same."""

from dataclasses import dataclass, field
from typing import NamedTuple

PAGE_ROWS = 200  # in each table of the HTML page


class Number(NamedTuple):
    """A cell that is shown as `text` and sorted by `value`."""

    value: float
    text: str


class Listing(str):
    """A cell of several items, the main one first. What does not fit is cut from its end."""


class Sparkline(str):
    """A cell of bars, one to a character."""


class Badge(str):
    """A cell with the outcome of a comparison, which the page colours."""


class Note(str):
    """A paragraph that a report has only once, under the first section that needs it."""


Cell = str | Number


@dataclass
class Table:
    columns: list[str]
    rows: list[list[Cell]]
    omitted_rows: int = 0

    @property
    def numeric_columns(self) -> list[bool]:
        columns = range(len(self.columns))
        return [any(isinstance(row[column], Number) for row in self.rows) for column in columns]


@dataclass
class Section:
    title: str
    blocks: list[str | Table] = field(default_factory=list)  # a string is a paragraph


@dataclass
class Document:
    title: str
    summary: str  # what was read, and which filters applied
    findings: list[str]
    warnings: list[str]
    sections: list[Section]
