"""The image on the arm64 board: what is running after boot, and what keeps it running."""

import pytest

from perfboard import Client
from tests.board.emulator import PATIENCE_S, wait_until
from tests.board.image import DATA_DIR

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]


@pytest.fixture
def client(board, monkeypatch):
    monkeypatch.setenv("PERFBOARD_HOME", board.laptop_environment["PERFBOARD_HOME"])
    with Client(board.address, patience_s=PATIENCE_S) as client:
        yield client


def test_systemd_starts_the_wheel_on_a_read_only_root(board):
    assert board.run("uname -m; findmnt -no OPTIONS /").startswith("aarch64\nro,")
    assert board.service("ActiveState") == "active"
    assert board.service("NRestarts") == "0"
    assert board.status()["DataDir"] == DATA_DIR
    assert board.run("journalctl --quiet --unit perfboard --priority warning") == ""


def test_the_configured_watch_is_armed_from_boot(board, client, tmp_path):
    # The status has no watch until its first arming is done.
    watch = wait_until(lambda: board.status().get("Watch"), "the flight recorder")
    assert (watch["State"], watch["Rules"]) == ("armed", ["span:frame>60s"]), watch

    with board.running_as_alice("/opt/duty 100000"):
        run_id = client.snapshot()
    board.laptop("fetch", run_id, "--output", tmp_path)

    assert "heavy" in [function["name"] for function in board.analyze(tmp_path)["functions"]]


def test_the_watchdog_restarts_a_frozen_daemon_and_a_client_carries_on(board, client):
    frozen = board.service("MainPID")
    runs = client.runs()

    board.run(f"kill -STOP {frozen}")

    assert client.runs() == runs
    assert board.service("MainPID") not in (frozen, "0")
    assert "Watchdog timeout" in board.journal()
    assert board.service("NRestarts") == "1"
