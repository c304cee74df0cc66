"""A frame-pointer stack that the kernel ended at its limit does not pass for a whole one."""

import pytest

from perfboard_converters.load import load
from perfboard_converters.model import StackCut
from perfboard_converters.readers.perf_data.attributes import EXCLUDE_KERNEL_CHAIN
from perfboard_converters.readers.perf_data.call_chains import USER_MARKER
from tests.perf_data.crafted import mmap, sample, write
from tests.perf_data.recordings import named_stacks, record

CUT = StackCut.FRAME_LIMIT.frame.name
RECURSION = """
volatile long sink;
#define DOWN(name) __attribute__((noinline)) void name(int depth) { \\
    if (depth) name(depth - 1); else for (long i = 0; i < 100000000; i++) sink++; sink++; }
DOWN(deep) DOWN(shallow)
int main(void) { deep(200); shallow(70); }
"""


@pytest.mark.parametrize("event", ["cpu-clock", "cpu-clock/max-stack=120/"])
def test_only_the_stacks_over_the_limit_are_marked(perf, build, tmp_path, event):
    (source := tmp_path / "recursion.c").write_text(RECURSION)
    path = record(perf, tmp_path / "p.data", "-e", event, "-g", "-F", 2000, build(source))

    profile = load(path)

    stacks = list(named_stacks(profile))
    assert {stack[0] for stack in stacks if stack.count("deep") > 110} == {CUT}
    assert {CUT in stack for stack in stacks if "shallow" in stack} == {False}
    (finding,) = (each for each in profile.diagnostics if each.code == "incomplete-stacks")
    assert "127 frame pointers" in finding.message and "dwarf" in finding.remedy


def test_a_longer_stack_shows_that_the_limit_was_raised(tmp_path):
    def marks(*depths):
        samples = (sample(2 + n, 7, *[0x1010] * depth) for n, depth in enumerate(depths))
        path = write(tmp_path / "p.data", mmap(1, 7, 0x1000, 0x1000, "/no/app"), *samples)
        return [stack[0] == CUT for stack in named_stacks(load(path))]

    assert marks(126, 127) == [False, True]
    assert marks(127, 128) == [False, False]


def test_a_kernel_leaf_that_the_reader_adds_is_not_counted(tmp_path):
    def in_kernel(time_ns, depth):
        record = bytearray(sample(time_ns, 7, *[0x1010] * depth))
        record[4] = 1  # the CPU's mode
        return bytes(record)

    parts = mmap(1, 7, 0x1000, 0x1000, "/no/app"), in_kernel(2, 126), in_kernel(3, 127)
    path = write(tmp_path / "p.data", *parts, flags=EXCLUDE_KERNEL_CHAIN)

    assert [stack[0] == CUT for stack in named_stacks(load(path))] == [False, True]


def test_a_stack_whose_kernel_frames_used_up_the_limit_is_marked(tmp_path):
    only = sample(2, 7, *[0xFFFF_FFFF_8100_0000] * 127, USER_MARKER, kernel=True)

    (stack,) = named_stacks(load(write(tmp_path / "p.data", only)))

    assert stack[0] == CUT
