"""A report's content, free of layout, so that the terminal and the page say the same."""

from dataclasses import dataclass, field
from typing import NamedTuple

from perfboard_analyzer.results.base import ThreadInfo
from perfboard_converters.model import Frame

PAGE_ROWS = 200  # in each table of the HTML page


class Link(NamedTuple):
    """Where a finding or a cell leads on the page, which drops the parts that it cannot show."""

    range_ns: tuple[int, int] | None = None  # from the input's start; equal ends mean a moment
    thread: ThreadInfo | None = None
    program: str = ""  # stands for the busiest thread of this name
    function: Frame | None = None
    with_details: bool = False  # to the function's callers and code, and not only its boxes
    search: str = ""
    event: str = ""
    in_slices: bool = False  # the flame graph sums a trace's slices, and not its samples
    is_off_cpu: bool = False
    with_inactive: bool = False
    histograms_of: str | None = None  # a span's name, in a comparison, which has no moments
    to_flame: bool = False  # the whole flame graph
    section: str = ""  # the title of a section, for when no graph shows the rest


class Number(NamedTuple):
    """A cell that is shown as `text` and sorted by `value`."""

    value: float
    text: str


class LinkedNumber(Number):
    link: Link | None = None


class Text(str):
    """Words that may lead somewhere. To the terminal they are a string like any other."""

    link: Link | None = None


class Finding(Text):
    """A sentence, with the one figure of it that the page sets in front."""

    figure = ""
    is_problem = False


class Caution(str):
    """A finding about the recording's quality, which the page puts with the verdict."""


class Listing(Text):
    """A cell of several items, the main one first. What does not fit is cut from its end."""


class Sparkline(Text):
    """A cell of bars, one to a character."""


class Badge(Text):
    """A cell with the outcome of a comparison, which the page colours."""


class Note(str):
    """A paragraph that a report has only once, under the first section that needs it."""


Cell = str | Number


def finding(text: str, figure: str, link: Link | None, *, is_problem: bool = False) -> Finding:
    made = Finding(text)
    made.figure, made.link, made.is_problem = figure, link, is_problem
    return made


def linked(cell: Cell, link: Link | None) -> Cell:
    kind = type(cell) if isinstance(cell, Text) else Text
    copy = LinkedNumber(*cell) if isinstance(cell, Number) else kind(cell)
    copy.link = link
    return copy


def link_of(cell: Cell) -> Link | None:
    return cell.link if isinstance(cell, LinkedNumber | Text) else None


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


class VerdictSection(Section):
    """How far a run's figures can be trusted: one sentence, and then notes."""


@dataclass
class Document:
    title: str
    summary: str  # what was read, and which filters applied
    findings: list[str]
    warnings: list[str]
    sections: list[Section]
    outcome: Finding | None = None  # of a comparison, in a word or two, for the page's verdict
