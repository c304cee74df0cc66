"""Linux 5.10 with its own perf, on a small board."""

import pytest

from perfboard import Client
from tests.board import rigs, small
from tests.board.emulator import PATIENCE_S

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

FLAGS = ("--duration=3", "--frequency=100", "--conversion=skip")


@pytest.fixture(scope="module")
def board(root, tmp_path_factory):
    with small.boot(rigs.ARM64, tmp_path_factory.mktemp("old"), is_old=True) as board:
        assert board.run("uname -r").startswith("5.10.")
        assert "perf 5.10.223 at /usr/bin/perf records" in board.deploy("aarch64")
        yield board


@pytest.fixture
def duty(board):
    pid = board.run("/opt/duty 100000 >/dev/null 2>&1 </dev/null & echo $!")
    yield pid
    board.run(f"kill {pid}")


def test_mode_1(board, tmp_path):
    second = ("--second-duration=3", "--second-frequency=100", "--event=cycles")
    events = ("--settings", '{"eventAnalysis": {"frequency": 100}}')
    # The emulator cannot unwind two passes at once: it may lose most samples. Other tests unwind.
    board.record(tmp_path, *FLAGS, *second, *events, "--call-graph=fp", "--", "/opt/duty", "100000")

    for name in ("first", "second"):
        assert board.busiest(tmp_path, "--pass", name) == "heavy"
    assert board.busiest(tmp_path, "--pass=process", "--event=cycles") == "heavy"


def test_mode_2_with_off_cpu_stacks(board, duty, tmp_path):
    board.record(tmp_path, *FLAGS, "--off-cpu", f"--pid={duty}")

    analysis = board.analyze(tmp_path)
    assert analysis["functions"][0]["name"] == "heavy"
    longest = analysis["off_cpu"]["waits"][0]
    assert longest["cause"] == "sleep" and "nap" in longest["stack"]


def test_mode_3(board, duty, tmp_path):
    board.record(tmp_path, *FLAGS, "--system")

    assert board.busiest(tmp_path, "--process=duty") == "heavy"


def test_the_flight_recorder(board, duty, tmp_path, monkeypatch):
    monkeypatch.setenv("PERFBOARD_HOME", board.laptop_environment["PERFBOARD_HOME"])
    with Client(board.address, patience_s=PATIENCE_S) as client:
        client.watch(before_s=5, after_s=2, count=0)
        run_id = client.snapshot()
        client.report(run_id)
        client.stop_watch()
    board.laptop("fetch", run_id, "--output", tmp_path)

    assert board.busiest(tmp_path, "--process=duty") == "heavy"
