"""The checks of unwinding that both boards share."""

import perfboard
from tests.unwind import stacks

PYTHON_WORK = """
import json, re, time, zlib
while time.process_time() < 8:
    text = json.dumps([{"n": n, "root": n ** 0.5, "at": time.monotonic()} for n in range(300)])
    sorted(re.findall(r"\\d+", text), key=int), json.loads(text), zlib.compress(text.encode())
"""
ENOUGH_SAMPLES = 2000  # for chance to move a share by one point
ROUND_S = 0.04
FLAGS = ("--frequency=100", "--call-graph=dwarf", "--conversion=skip")


def check_two_callers_with_no_flags(board, folder, program):
    """The frequency that an emulator affords depends on its host, and so must the run's length."""
    (trial,) = board.record(folder / "trial", "--", program, "10")["passes"]
    rounds = round(ENOUGH_SAMPLES / (trial["frequency_hz"] * ROUND_S))

    board.record(folder / "run", "--", program, rounds)

    stacks.check_two_callers(stacks.user_stacks(perfboard.load(folder / "run")))


def check_two_callers_in_raw_stacks(board, folder, program):
    flags = ("--frequency=137", "--raw-stacks", "--conversion=skip")
    board.record(folder, *flags, "--", program, "250")

    stacks.check_two_callers(stacks.user_stacks(perfboard.load(folder)))


def record_odd_frames(board, folder, program, *flags):
    cases = (*stacks.WHOLE_CASES, *stacks.CUT_CASES)
    board.record(folder, *FLAGS, *flags, "--", program, "800", *cases)
    return stacks.user_stacks(perfboard.load(folder))


def check_odd_frames_on(board, folder, program, *flags):
    stacks.check_odd_frames(record_odd_frames(board, folder, program, *flags), least_samples=20)


def check_python_on(board, folder, *flags, least_percent):
    board.record(folder, *FLAGS, *flags, "--", "python3", "-c", PYTHON_WORK)

    found = stacks.user_stacks(perfboard.load(folder))
    print(f"{stacks.percent_whole(found):.1f} % of {found.total()} stacks are whole")
    assert found.total() > 500
    assert stacks.percent_under(found, "Py_BytesMain") >= least_percent
