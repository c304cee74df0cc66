"""Whatever `perf script` is asked to print after a sample's place, or in place of its time."""

import subprocess

import pytest

from perfboard_converters.load import load
from perfboard_converters.model import Frame
from tests.converters.test_perf_script import read
from tests.perf_data.recordings import leaf_counts, named_stacks, record
from tests.support import REPOSITORY

HEADER = "app    10   100.000000:    1000000 cpu-clock: "
UNKNOWN_SOURCES = ("app[1010]", "[kernel.kallsyms][ffffffff8100a]", "crunch+16", "??:0", ":?")
FIELDS = [
    " insn: 48 01 c2",
    " ilen: 3 insn: 48 01 c2",
    " ilen: 0",
    "\t\tmovq  %rdx, 0x2ed9(%rip)",
    " ABI:2    AX:0x5c2b61    SP:0x7fffcc2cd9f8 ",
    " ABI:2    x0:0x1    lr:0x2  insn: 1f 20 03 d5",
    "   AX:0x5c2b61    BX:0x0 FLAGS:0x246 ",
    " 0x401018/0x401010/P/-/-/0  0x401118/0x401000/M/-/-/12/COND/- ",
    " 0x401018(/opt/app)/0x401010(/opt/app)/P/-/-/0 ",
    " 0x401018 (/opt/app)/0x401010 (/opt/app)/P/-/-/0/ ",
    " crunch+0x18/crunch+0x10/P/-/-/3  [unknown]/main+0x2/-/-/-/0 ",
    "        1a2b3c40",
    "        1a2b3c40 4K 2M",
    " N/A 4K",
    " \t IPC: 1.25 (10/8) ",
    " insn: 90               0 4K \t IPC: 1.25 (10/8) ",
    "\n|12           for (i = 0; i < 1.000: n; i++) 1 f: (x)",
    "\n|12       default:",
    "\n|12           size: 3,",
    "\n|12       ? 2 b: c;",
    "\n|12       ? 1.000: 2;",
    "\n\tcrunch+16:\n\t0000000000401010\tinsn: 75 e9 \t# PRED 3 cycles [3]",
    "\n" + HEADER.partition(":")[0] + ": \tmetric:    1.25  insn per cycle",
]


def test_the_instruction_is_no_part_of_a_name():
    profile = load(REPOSITORY / "tests/data/trailing-fields.txt")
    assert (leaf_counts(profile), profile.warnings) == ({"crunch": 3, "parse": 2}, [])


@pytest.mark.parametrize("fields", FIELDS)
def test_fields_after_the_place(fields):
    for library in ("/opt/app", ""):
        place = f"{0x401010:16x} crunch+0x10" + (f" ({library})" if library else "")
        for body, frame in (
            (f" {place}", Frame("crunch", library)),
            (f" {place}\n  a.c:1", Frame("crunch", library, "a.c", 1)),
            *((f" {place}\n  {each}", Frame("crunch", library)) for each in UNKNOWN_SOURCES),
            (f"\n\t{place}\n", Frame("crunch", library)),
        ):
            profile = read(f"{HEADER}{body}{fields}\n" * 3)
            assert list(profile.samples) == ["cpu-clock"], body
            assert named_stacks(profile) == [("crunch",)] * 3, body
            assert (profile.stacks.frames, profile.warnings) == ([frame], []), body


@pytest.mark.parametrize("fields", [" /user.slice/a.scope", " 17", " new: (1)x"])
def test_an_unknown_field_after_the_library(fields):
    profile = read(f"{HEADER} {0x401010:16x} f(int) const+0x1 (/my (old) app (deleted)){fields}\n")
    assert profile.stacks.frames == [Frame("f(int) const", "/my (old) app")]


def test_a_sample_that_ends_like_a_source_line():
    """Padding puts two spaces before a name of 14 characters, as before a source line."""
    payload = "sched:sched_wakeup: app:10 [120]\n"
    text = f"{'app':>16}    10 [000] cpu-clock: {0x401010:16x} f (/app)\n"
    profile = read(text + f"{'kworker/u16:10':>16}    11 [000] {payload}")
    assert len(profile.samples["sched:sched_wakeup"]) == 1


def test_fields_need_no_last_newline():
    assert read(f"{HEADER} {0x401010:16x} crunch (/opt/app) insn: 90").warnings == []


@pytest.fixture(scope="module", params=[[], ["-g"]], ids=["one-line", "chain"])
def recording(request, perf, build, tmp_path_factory):
    options = ["-e", "cpu-clock:u", "-F", 300, "-d", "-W", "--code-page-size", "--user-regs", "-I"]
    path = tmp_path_factory.mktemp("fields") / "perf.data"
    return record(perf, path, *options, *request.param, build("duty.c"), 2)


def printed(perf, recording, *options):
    command = [perf, "script", "-i", recording, "--no-inline", *options]
    return read(subprocess.run(command, capture_output=True, text=True, check=True).stdout)


def test_real_fields_change_nothing(perf, recording):
    expected = named_stacks(printed(perf, recording))
    assert any("heavy" in stack for stack in expected)
    for fields in (
        "+insn,+insnlen",
        "+iregs,+uregs,+insn",
        "+code_page_size",
        "+addr,+weight,+data_src,+ipc,+flags",
        "+srcline,+srccode,+insnlen,+insn",
    ):
        profile = printed(perf, recording, "-F", fields)
        assert (named_stacks(profile), profile.warnings) == (expected, []), fields


def test_steps_are_not_taken_for_a_clock(perf, recording):
    steps, relative = (printed(perf, recording, flag) for flag in ("--deltatime", "--reltime"))
    assert named_stacks(steps) == named_stacks(relative)
    assert (relative.has_wall_clock, relative.warnings) == (True, [])
    assert not steps.has_wall_clock
    assert ["--deltatime" in warning for warning in steps.warnings] == [True]


@pytest.mark.parametrize(
    ("times_ms", "is_clock"),
    [
        ((0, 0, 0, 1, 1, 1, 2, 2, 2), True),  # three CPUs whose timers tick together
        ((0, 1, 2), True),
        ((0, 1, 1, 1), False),
        ((0, 1, 1, 1, 1, 9, 1, 1, 1, 1), False),
    ],
)
def test_which_times_from_zero_are_a_clock(times_ms, is_clock):
    lines = (f"app 10 0.{ms:03}000: 1000000 cpu-clock: 10 f (/app)\n" for ms in times_ms)
    assert read("".join(lines)).has_wall_clock == is_clock
