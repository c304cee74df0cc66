"""Finding source files, and noticing that they have changed."""

import hashlib
import io
import os
import shutil
import time

import pytest

from perfboard_analyzer.annotate import annotate
from perfboard_analyzer.report.annotation import annotation_document
from perfboard_analyzer.report.text import write_text
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection
from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.symbols.source_checksums import source_checksums
from tests.annotate.programs import MULTIPLY_LINE, SOURCE, annotated, line_costs, make_library


def recorded(folder, *flags, **options):
    library = make_library(folder, *flags, **options)
    return library, library.recording(folder, [library.address("filter", "mul")])


def outcome(library, data, *sources):
    result = annotated(data, "filter", library.path.parent, sources=sources)
    assert line_costs(result) == {MULTIPLY_LINE: 1}
    (source,) = result["sources"]
    return source["state"], "text" in result["lines"][0], " ".join(result["warnings"])


def edit(path, text):
    path.write_bytes(text.encode())
    os.utime(path, (time.time() + 5,) * 2)


def test_without_a_checksum(tmp_path):
    library, data = recorded(tmp_path)
    shutil.move(library.source.parent, moved := tmp_path / "checkout")
    os.mkdir(library.source.parent)
    os.mkfifo(library.source)  # which must not be opened
    state, has_text, warning = outcome(library, data)
    assert (state, has_text, "--source-dir" in warning) == ("missing", False, True)
    assert outcome(library, data, moved) == ("unchanged", True, "")
    edit(moved / "filter.c", SOURCE)
    state, has_text, warning = outcome(library, data, moved)
    assert (state, has_text, "is newer than the binary" in warning) == ("newer", True, True)
    edit(moved / "filter.c", SOURCE[:50])
    state, has_text, warning = outcome(library, data, moved)
    assert (state, has_text, "it has 2 lines" in warning) == ("changed", False, True)


def test_with_a_checksum(tmp_path):
    library, data = recorded(tmp_path, "-gdwarf-5", "-gz", compiler="clang")
    edit(library.source, SOURCE.replace("\n", "\r\n"))
    assert outcome(library, data) == ("verified", True, "")
    library.source.write_text(SOURCE.replace("x * by", "by * x"))
    os.utime(library.source, (0, 0))
    state, has_text, warning = outcome(library, data)
    assert (state, has_text, "MD5" in warning) == ("changed", False, True)


@pytest.mark.parametrize("flags", [[], ["-gdwarf64"], ["-gz"]], ids=str)
def test_damaged_line_tables_are_harmless(tmp_path, seeded_random, flags):
    library = make_library(tmp_path, "-gdwarf-5", *flags, compiler="clang")
    content, generator = library.path.read_bytes(), seeded_random(5)
    whole = {str(library.source): {hashlib.md5(SOURCE.encode()).digest()}}
    assert source_checksums(open_elf(content)) == whole
    table, kept = open_elf(content).section(b".debug_line"), []
    for _ in range(200):
        damaged = bytearray(content)
        for _ in range(2):
            damaged[table.offset + generator.randrange(table.size)] = generator.randrange(256)
        kept.append(source_checksums(open_elf(bytes(damaged))) == whole)
    assert any(kept) and not all(kept)


def test_the_report_keeps_text_as_text_and_says_what_it_left_out(tmp_path):
    filler = "".join(f"    y = outside(y + {n});\n" for n in range(150))
    text = SOURCE.replace("by;", "by; /* \x1b[2J\x07 \u202e */").replace(
        "(x);\n", f"(x);\n{filler}"
    )
    library, data = recorded(tmp_path, text=text)
    result = annotate(data, "filter", ReadOptions(symfs=(library.path.parent,)), Selection())
    write_text(annotation_document(result), brief := io.StringIO())
    write_text(annotation_document(result, full=True), full := io.StringIO())
    assert r"/* \x1b[2J\x07 \u202e */" in brief.getvalue()
    assert full.getvalue().replace("\n", "").isprintable()
    assert ("--full" in brief.getvalue(), "y + 75" in brief.getvalue()) == (True, False)
    assert ("--full" in full.getvalue(), "y + 75" in full.getvalue()) == (False, True)
