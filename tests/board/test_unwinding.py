"""True callers on the arm64 board, in programs that were built as distributions build them."""

from collections import Counter

import pytest

import perfboard
from perfboard_converters.model import StackCut
from tests.board import unwinding
from tests.unwind.stacks import (
    WHOLE_CASES,
    check_odd_frames,
    check_two_callers,
    cut_of,
    percent_under,
    user_stacks,
)

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]


def findings(manifest):
    return {each["code"]: each["message"] for each in manifest["quality"]["findings"]}


def test_a_default_run_unwinds_at_a_frequency_that_the_board_affords(board, tmp_path):
    manifest = board.record(tmp_path, "--", "/opt/two_callers", "100")

    (only,) = manifest["passes"]
    assert only["call_graph"] == "dwarf"
    assert f"from 1000 Hz to {only['frequency_hz']} Hz" in findings(manifest)["frequency-lowered"]
    assert percent_under(user_stacks(perfboard.load(tmp_path)), "main") > 80


def test_two_callers_of_one_library_function_are_told_apart(board, tmp_path):
    unwinding.check_two_callers_with_no_flags(board, tmp_path, "/opt/two_callers")


def test_a_default_run_takes_frame_pointers_where_all_code_keeps_them(board, tmp_path):
    manifest = board.record(tmp_path, "--", "/opt/two_callers-fp", "200")

    assert manifest["passes"][0]["call_graph"] == "fp"
    assert "by frame pointers" in findings(manifest)["call-graph"]
    check_two_callers(user_stacks(perfboard.load(tmp_path)))


def test_odd_frames_are_whole_or_marked(board, tmp_path):
    unwinding.check_odd_frames_on(board, tmp_path, "/opt/odd_frames")


def test_debians_python_has_whole_stacks(board, tmp_path):
    unwinding.check_python_on(board, tmp_path, least_percent=97)


def test_waits_are_unwound_inside_the_units_sandbox(board, tmp_path):
    # The long sleep lets the unwinder catch up with the interpreter's start.
    script = "import time\ntime.sleep(20)\nfor _ in range(40): time.sleep(0.1)"
    flags = ("--frequency=5", "--call-graph=dwarf", "--conversion=skip", "--off-cpu")

    # Left to choose, a board as slow as this gives up unwinding waits.
    manifest = board.record(tmp_path, *flags, "--", "python3", "-c", script)

    assert manifest["passes"][0]["call_graph"] == "dwarf"
    profile = perfboard.load(tmp_path)
    (waits,) = (each for name, each in profile.samples.items() if "switch" in name)
    paths = [path for path in map(profile.stacks.path, waits.stack) if not cut_of(path)]
    sleeps = [path for path in paths if any("nanosleep" in frame.name for frame in path)]
    assert sum("Py_BytesMain" in [frame.name for frame in path] for path in sleeps) >= 40


def test_a_32_bit_program_is_unwound_on_the_64_bit_kernel(board, tmp_path):
    found = unwinding.record_odd_frames(board, tmp_path, "/opt/odd_frames-32")

    # A 64-bit worker has no copy of the 32-bit vDSO.
    in_vdso = Counter({path: n for path, n in found.items() if path[-1].library == "[vdso]"})
    assert set(map(cut_of, in_vdso)) == {StackCut.NO_TABLE}
    check_odd_frames(found - in_vdso, least_samples=20, whole_cases=WHOLE_CASES.keys() - {"vdso"})
