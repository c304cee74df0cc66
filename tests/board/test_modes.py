"""A paired laptop runs each mode on the arm64 board, whose PMU counts cycles and no cache event."""

import json

import pytest

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

EVENTS = ("--event=cycles", "--event=cache-misses")


def check_events(folder, scope):
    events = json.loads((folder / "usage.json").read_text())["events"]
    cycles, misses = sorted(events, key=lambda event: event["name"], reverse=True)
    assert (cycles["name"], cycles["scope"], cycles["sampled"]) == ("cycles", scope, True)
    assert cycles["total"] > 10**8
    assert "heavy" in [function["name"] for function in cycles["top_functions"]]
    assert (misses["name"], misses["available"], misses["total"]) == ("cache-misses", False, None)
    assert misses["reason"]


def busiest(analysis):
    return analysis["functions"][0]["name"]


def test_mode_1_launches_a_command_and_records_it_twice(board, tmp_path):
    passes = ["--duration=5", "--frequency=200", "--second-duration=5", "--second-frequency=100"]

    board.record(tmp_path, *passes, *EVENTS, "--", "/opt/duty", "100000")

    check_events(tmp_path, "process")
    for name in ("first", "second"):
        assert busiest(board.analyze(tmp_path, "--pass", name)) == "heavy"
        assert busiest(board.analyze(tmp_path / f"Trace-{name}.cpuprofile")) == "heavy"
    assert board.attempt("pgrep -x duty")[0] == 1


def test_mode_2_attaches_and_streams_event_rates(board, tmp_path):
    with board.running_as_alice("/opt/duty 100000") as pid:
        arguments = ["--duration=0", "--frequency=200", *EVENTS, f"--pid={pid}", "--no-fetch"]
        with board.start_on_laptop("record", *arguments) as record:
            with board.start_on_laptop("top", "--json", "--count=600") as top:
                frames = (json.loads(line) for line in top.stdout)
                rates = (event for frame in frames for event in frame["events"])
                counted = (rate for rate in rates if any(rate["series"]))
                seen = [next(counted) for _ in range(10)]
                top.kill()
            board.laptop("cancel")
            assert record.wait() == 0, record.stderr.read()
    board.laptop("fetch", "latest", "--output", tmp_path)

    assert {(rate["name"], rate["unit"]) for rate in seen} == {("cycles", "1/s")}
    check_events(tmp_path, "process")
    analysis = board.analyze(tmp_path, "--event=cycles")
    assert busiest(analysis) == "heavy"
    assert analysis["samples_by_event"]["cycles"] > 50


def test_mode_3_records_the_whole_board(board, tmp_path):
    with board.running_as_alice("/opt/duty 100000"):
        manifest = board.record(tmp_path, "--system", "--duration=5", "--frequency=200", *EVENTS)

    assert manifest["board"]["arch"] == "aarch64"
    assert manifest["asked_by"].startswith("laptop")
    check_events(tmp_path, "system")
    assert busiest(board.analyze(tmp_path, "--process=duty")) == "heavy"
