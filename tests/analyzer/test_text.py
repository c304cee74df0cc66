import io

import pytest

from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Document, Listing, Section, Table
from perfboard_analyzer.report.text import write_text


@pytest.mark.parametrize(
    ("number", "text"),
    [
        (numbers.duration(0), "0"),
        (numbers.duration(999), "999 ns"),
        (numbers.duration(33_333_333), "33.3 ms"),
        (numbers.duration(9_999_000), "10.0 ms"),
        (numbers.duration(999_999_000), "1.00 s"),
        (numbers.duration(-1500), "-1.50 µs"),
        (numbers.duration(3.6e12), "3,600 s"),
        (numbers.count(12_345), "12,345"),
        (numbers.count(12_345_678), "12.3 M"),
        (numbers.share(1, 10_000), "<0.1 %"),
        (numbers.share(0, 0), "0.0 %"),
    ],
)
def test_figures(number, text):
    assert number.text == text


def written(text, encoding="utf-8", width=80):
    table = Table(["Self", text], [[numbers.duration(1500), text]], omitted_rows=2)
    document = Document(text, text, [text], [], [Section(text, [text, table])])
    stream = io.TextIOWrapper(io.BytesIO(), encoding)
    write_text(document, stream, width=width)
    stream.seek(0)
    return stream.read()


def test_names_cannot_command_the_terminal():
    text = written("a\x1b]0;title\x07\nb\u202e")
    assert text.count(r"a\x1b]0;title\x07\nb\u202e") == 7
    assert "\x1b" not in text


def test_a_table_is_cut_to_the_width_but_never_in_its_figures():
    row = written("start_" + "x" * 200 + "_end", width=50).splitlines()[-2]
    assert len(row) == 50
    assert row.startswith("  1.50 µs  start_")
    assert row.endswith("_end")


def test_only_a_listing_is_cut_at_its_end():
    text = "first<its, args> ← " + "x" * 200 + "_end"
    assert written(text, width=50).splitlines()[-2].endswith("_end")
    assert written(Listing(text), width=50).splitlines()[-2].endswith("x…")


def test_a_console_without_unicode_gets_ascii():
    assert "1.50 us  f < caf\\xe9" in written("f ← café", "ascii")
