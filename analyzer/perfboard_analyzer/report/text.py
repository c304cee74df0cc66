"""A Document on a terminal."""

import shutil
import textwrap
from collections.abc import Iterator, Sequence
from typing import TextIO

from perfboard_analyzer.report.document import Cell, Document, Listing, Table
from perfboard_core.text import printable

_INDENT = "  "
_GAP = "  "
_PIPE_WIDTH = 120
_PROSE_WIDTH = 100
_NARROWEST_COLUMN = 12
_ASCII = str.maketrans("µ…←→×–°▁▂▃▄▅▆▇█", "u~<>x- _.:-=+*#")


def write_text(document: Document, stream: TextIO, *, width: int | None = None) -> None:
    """Write all but the warnings, which belong on stderr."""
    on_terminal = stream.isatty()
    if width is None:
        width = shutil.get_terminal_size().columns if on_terminal else _PIPE_WIDTH
    _write("\n".join(_lines(document, max(width, 40), on_terminal)) + "\n", stream)


def _write(text: str, stream: TextIO) -> None:
    encoding = stream.encoding or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:  # a serial console, or a pipe on Windows
        text = text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    stream.write(text)


def _lines(document: Document, width: int, bold: bool) -> Iterator[str]:
    def heading(text: str) -> str:
        return f"\x1b[1m{printable(text)}\x1b[0m" if bold else printable(text)

    yield heading(document.title)
    yield from _paragraph(document.summary, width, "")
    if document.findings:
        yield ""
    for finding in document.findings:
        yield from _paragraph(finding, width, "* ")
    for section in document.sections:
        yield ""
        yield heading(section.title)
        for index, block in enumerate(section.blocks):
            if isinstance(block, str):
                yield from _paragraph(block, width, _INDENT)
            else:
                if index and isinstance(section.blocks[index - 1], Table):
                    yield ""
                yield from _table(block, width)


def _paragraph(text: str, width: int, lead: str) -> list[str]:
    return textwrap.wrap(
        printable(text),
        min(width, _PROSE_WIDTH),
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _table(table: Table, width: int) -> Iterator[str]:
    rows: list[Sequence[Cell]] = [table.columns, *table.rows]
    numeric = table.numeric_columns
    widths = [max(map(len, map(_text, column))) for column in zip(*rows, strict=True)]
    _narrow(widths, numeric, width - len(_INDENT) - len(_GAP) * (len(widths) - 1))
    for row in rows:
        cells = (
            _text(cell).rjust(room) if right else _shorten(cell, room).ljust(room)
            for cell, room, right in zip(row, widths, numeric, strict=True)
        )
        yield (_INDENT + _GAP.join(cells)).rstrip()
    if table.omitted_rows:
        yield f"{_INDENT}… and {table.omitted_rows:,} more"


def _text(cell: Cell) -> str:
    return printable(cell if isinstance(cell, str) else cell.text)


def _narrow(widths: list[int], numeric: list[bool], room: int) -> None:
    """Take what does not fit from the widest columns of text. Figures are never cut."""
    texts = [column for column, is_number in enumerate(numeric) if not is_number]
    for column in texts:
        widths[column] = min(widths[column], max(room, _NARROWEST_COLUMN))
    while texts and sum(widths) > room:
        widest = max(texts, key=widths.__getitem__)
        if widths[widest] <= _NARROWEST_COLUMN:
            return
        widths[widest] -= 1


def _shorten(cell: Cell, room: int) -> str:
    """Cut the middle of a name or path, which differ at both ends, and the end of a list."""
    text = _text(cell)
    if len(text) <= room:
        return text
    tail = 0 if isinstance(cell, Listing) else room // 3
    return f"{text[: room - tail - 1]}…{text[len(text) - tail :]}"
