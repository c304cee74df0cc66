"""Rules from 32-bit ARM's code and exception tables, against the compiler's .debug_frame."""

import pytest

from perfboard_converters.unwind.arm_instructions import looks_like_thumb
from tests.unwind import arm_truth
from tests.unwind.binaries import symbols, tables_of
from tests.unwind.processes import ARMHF

LIBRARY = (ARMHF, "frame_shapes.c", "-g1", "-shared", "-fPIC")


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_no_rule_from_the_code_is_wrong_and_few_are_missing(compile_for, mode, level):
    leaves, returns = arm_truth.compare(compile_for(*LIBRARY, mode, level))

    assert leaves["wrong"] == returns["wrong"] == []
    assert arm_truth.share(leaves, "no answer") < 0.07  # endless loops with no call, mostly
    assert len(returns["no answer"]) <= 2
    assert arm_truth.share(leaves, "right") > 0.8


@pytest.mark.parametrize("mode", ["-mthumb", "-marm"])
def test_exception_tables_are_right_at_every_call(compile_for, mode):
    leaves, returns = arm_truth.compare(compile_for(*LIBRARY, mode, "-funwind-tables"))

    assert len(returns["right"]) > 35
    assert returns["wrong"] == returns["no answer"] == leaves["wrong"] == []


def test_the_c_librarys_arm_code_is_not_taken_for_thumb(compile_for):
    program = compile_for(ARMHF, "odd_frames.c", "-static")
    start, tables = symbols(ARMHF, program)["memset"], tables_of(program)

    rules = {tables.leaf_rule(address) for address in range(start, start + 120, 4)}

    assert rules == {tables.machine.frameless}
    assert looks_like_thumb(bytes.fromhex("08467047") * 64)
