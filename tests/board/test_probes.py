"""Probes in Arm code, from inside the unit's sandbox."""

import pytest

from tests.board import emulator, rigs
from tests.probes.spans import CALL_COUNTS, SCENES, spans_of

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

LIGHT = ["--frequency=50", "--call-graph=fp", "--conversion=skip"]
DEFINITIONS = "cat /sys/kernel/tracing/uprobe_events"


def play(board, folder, program, scenes=SCENES, functions=CALL_COUNTS):
    probes = [f"--probe={name}" for name in functions]
    manifest = board.record(folder, *LIGHT, *probes, "--", program, *scenes.split())
    assert (folder / "output.log").read_text() == "done\n"
    assert not board.run(DEFINITIONS)
    return spans_of(folder), str(manifest["quality"])


def refusal(board, *arguments):
    with board.start_on_laptop("record", *LIGHT, "--no-fetch", *arguments) as record:
        assert record.wait() != 0
        return record.stderr.read()


@pytest.mark.parametrize("program", ["/opt/probed", "/opt/probed-signed"])
def test_every_way_out_of_an_arm64_function(board, tmp_path, program):
    spans, quality = play(board, tmp_path, program, "recursion tail jump cold loop")

    assert {name: len(spans[name]) for name in CALL_COUNTS} == {**CALL_COUNTS, "tick": 0}
    assert min(span["dur"] for span in spans["relay"] + spans["descend"]) >= 2000
    assert "5 of 10 calls of 'leap'" in quality


def test_a_later_process_keeps_its_probes_on_a_kernel_that_swaps_events(board, tmp_path):
    script = "sleep 5 | taskset -c 0 /opt/probed steady" + " family" * 20
    board.record(tmp_path, *LIGHT, "--probe=/opt/probed:tick", "--", "sh", "-c", script)

    spans = spans_of(tmp_path)["tick"]
    assert [span["tid"] for span in spans[-5:]] == [spans[0]["pid"]] * 5
    assert spans[-6]["pid"] != spans[0]["pid"]  # so those were its last, after its last child's


def test_a_tail_call_is_followed_to_a_caller_through_a_pointer(board, tmp_path):
    script = "sleep 10 | /opt/probed pointer"
    board.record(tmp_path, *LIGHT, "--probe=/opt/probed:relay", "--", "sh", "-c", script)

    assert min(span["dur"] for span in spans_of(tmp_path)["relay"]) >= 2000


def test_a_library_function_of_another_users_running_program(board, tmp_path):
    board.run("systemd-run --unit ticks --uid alice sh -c 'sleep 3000 | /opt/probed steady'")
    try:
        board.record(tmp_path, *LIGHT, "--duration=3", "--probe=libc:usleep", "--unit=ticks")
        pid = int(board.run("pgrep -x probed"))
    finally:
        board.run("systemctl stop ticks")

    assert {span["pid"] for span in spans_of(tmp_path)["usleep"]} == {pid}
    assert [span["name"] for span in board.analyze(tmp_path)["spans"]] == ["usleep"]


def test_go_on_arm64(board, tmp_path):
    play(board, tmp_path, "/opt/goroutines", "", ["main.step", "main.deepen"])

    counts = {span["name"]: span["count"] for span in board.analyze(tmp_path)["spans"]}
    assert counts == {"main.step": 40, "main.deepen": 840}


def test_32_bit_code_on_a_64_bit_kernel_is_refused(board):
    assert "kernel's own kind" in refusal(board, "--probe=tick", "--", "/opt/probed-32")


def test_a_32_bit_board_probes_arm_code_and_refuses_thumb(wheel, tmp_path):
    with emulator.boot(rigs.ARMHF, wheel, "", tmp_path) as board:
        board.pair()
        spans, quality = play(
            board, tmp_path / "run", "/opt/probed", "recursion tail jump cold loop"
        )
        thumb = refusal(board, "--probe=tick", "--", "/opt/probed-thumb")

    assert {name: len(spans[name]) for name in CALL_COUNTS} == {
        **CALL_COUNTS,
        "tick": 0,
        "relay": 0,
    }
    assert "3 of 3 calls of 'relay'" in quality
    assert "-marm" in thumb
