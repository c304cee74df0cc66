"""A report's content, free of layout, so that the terminal and the page say the same."""

from dataclasses import dataclass, field
from typing import NamedTuple


class Number(NamedTuple):
    """A cell that is shown as `text` and sorted by `value`."""

    value: float
    text: str


Cell = str | Number


@dataclass
class Table:
    columns: list[str]
    rows: list[list[Cell]]
    omitted_rows: int = 0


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
