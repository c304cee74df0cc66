"""DWARF's call frame information, wherever a binary keeps it, against readelf."""

import re
import shutil
from pathlib import Path

import pytest

from perfboard_converters.symbols.elf import PT_GNU_EH_FRAME, Elf, open_elf
from perfboard_converters.unwind.cfi_program import rule_at
from perfboard_converters.unwind.frame_pointers import keeps_frame_pointers
from perfboard_converters.unwind.rules import Kept
from tests.unwind.binaries import tables_of, tool
from tests.unwind.processes import ARM64, ARMHF, X86

REGISTERS = {
    X86: ["rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", *(f"r{n}" for n in range(8, 16))],
    ARM64: [*(f"x{n}" for n in range(31)), "sp", *[""] * 32, *(f"v{n}" for n in range(32))],
}
ONLY_DEBUG_FRAME = ("-g", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")
SHAPES = ("frame_shapes.c", "-shared", "-fPIC")
FORMS = {
    Kept.AT_OFFSET: "c{:+}",
    Kept.AS_OFFSET: "v{:+}",
    Kept.IN_REGISTER: "r{}",
    Kept.AT_EXPRESSION: "exp",
    Kept.AS_EXPRESSION: "vexp",
}


def readelf_rows(triplet, path):
    """By address: the CFA, and where each saved register is."""
    text = tool(triplet, "readelf", "--debug-dump=frames-interp,no-follow-links", path)
    rows = {}
    for end, names, body in re.findall(r"FDE .*\.\.(\w+)\n +LOC +CFA +(.*)\n((?:\w.*\n)+)", text):
        for line in body.splitlines():
            address, cfa, *places = re.sub(r" \(\w+\)", "", line).split()
            saved = dict(zip(names.split(), places, strict=True))
            if int(address, 16) < int(end, 16):
                rows[int(address, 16)] = cfa, {n: at for n, at in saved.items() if at not in "us"}
    return rows


def as_row(triplet, rule):
    names = {**dict(enumerate(REGISTERS[triplet])), rule.return_register: "ra"}
    cfa = (
        "exp"
        if rule.cfa_expression
        else f"{REGISTERS[triplet][rule.cfa_register]}{rule.cfa_offset:+}"
    )
    kept = (each for each in rule.saved if each.kept in FORMS)
    return cfa, {names[each.register]: FORMS[each.kept].format(each.offset) for each in kept}


def check_rules(triplet, tables, truth_path, least_rows, every=1):
    rows = list(readelf_rows(triplet, truth_path).items())[::every]
    rows = [(address, row) for address, row in rows if row[0] != "exp"]  # a PLT's is worked out
    assert len(rows) >= least_rows
    assert [(address, as_row(triplet, tables.leaf_rule(address))) for address, _ in rows] == rows


@pytest.mark.parametrize("triplet", [X86, ARM64])
def test_the_c_librarys_rows_are_readelfs(triplet):
    library = Path(tool(triplet, "gcc", "-print-file-name=libc.so.6").strip())
    table, rows = tables_of(library).eh_frame, readelf_rows(triplet, library)
    # Every kind of row is checked, and one in 8 of the rest.
    addresses = {*{str(row): address for address, row in rows.items()}.values(), *list(rows)[::8]}

    assert len(addresses) > 2000
    for address in addresses:
        start, _, rule = rule_at(table.find(address)[2], address)
        assert (start, as_row(triplet, rule)) == (address, rows[address])


@pytest.mark.parametrize("triplet", [X86, ARM64])
def test_a_static_program_needs_no_index(compile_for, triplet):
    program = compile_for(triplet, "two_callers.c", "-static", "-Wl,--no-eh-frame-hdr")

    assert not Elf(program).program(PT_GNU_EH_FRAME)
    check_rules(triplet, tables_of(program), program, least_rows=200, every=20)


@pytest.mark.parametrize("triplet", [X86, ARM64])
def test_debug_frame_serves_alone_and_compressed_in_a_debug_file(compile_for, tmp_path, triplet):
    library = compile_for(triplet, *SHAPES, *ONLY_DEBUG_FRAME)
    stripped, debug = tmp_path / "stripped", tmp_path / "debug"
    tool(triplet, "objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", library, debug)
    tool(triplet, "strip", library, "-o", stripped)

    assert len(readelf_rows(triplet, stripped)) < 20
    check_rules(triplet, tables_of(library), library, least_rows=80)
    check_rules(triplet, tables_of(stripped, debug), library, least_rows=80)


@pytest.mark.parametrize("triplet", [X86, ARM64])
def test_section_headers_are_not_needed(compile_for, tmp_path, triplet):
    library = compile_for(triplet, *SHAPES)
    bare = Path(shutil.copy(library, tmp_path))
    with bare.open("r+b") as file:
        file.seek(60)  # the count of sections, and the index of their names
        file.write(bytes(4))

    assert Elf(bare).sections == []
    check_rules(triplet, tables_of(bare), library, least_rows=80)


@pytest.mark.parametrize(
    ("triplet", "flag", "has_link_register", "expected"),
    [
        (ARM64, "-fno-omit-frame-pointer", True, True),
        (ARM64, "-fno-omit-frame-pointer", False, False),
        (ARM64, "-fomit-frame-pointer", True, False),
        (X86, "-O0", False, True),
        (X86, "-fomit-frame-pointer", False, False),
        (ARMHF, "-fno-omit-frame-pointer", True, False),
    ],
)
def test_frame_pointers_are_told_from_the_table(
    compile_for, triplet, flag, has_link_register, expected
):
    elf = open_elf(compile_for(triplet, *SHAPES, flag))

    assert keeps_frame_pointers(elf, has_link_register) is expected


def test_code_that_no_table_describes_is_not_taken_to_keep_frame_pointers(compile_for):
    flags = (*ONLY_DEBUG_FRAME, "-fomit-frame-pointer")

    assert not keeps_frame_pointers(open_elf(compile_for(ARM64, "odd_frames.c", *flags)), True)
