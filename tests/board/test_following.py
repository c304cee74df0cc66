"""What an IDE and a fleet ask of the service on an ARM board."""

import contextlib

import pytest

from perfboard import Client
from perfboard_proto import perfboard_pb2 as wire
from tests.board.emulator import PATIENCE_S, wait_until
from tests.fleet.harness import Fleet
from tests.fleet.stand_in import StandIn

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]


def test_a_run_is_followed_and_then_analyzed_on_the_board(board, monkeypatch):
    monkeypatch.setenv("PERFBOARD_HOME", board.laptop_environment["PERFBOARD_HOME"])
    settings = {"eventAnalysis": {"duration": 0, "frequency": 100}, "callGraph": "fp"}
    command, output = ["sh", "-c", "echo begun; exec /opt/duty 100000"], b""
    with Client(board.address, patience_s=PATIENCE_S) as client:
        run_id = client.start(2, command=command, settings=settings)
        for news in client.follow(run_id):
            output += news.Data if isinstance(news, wire.CommandOutputR) else b""
            if getattr(news, "Samples", 0) > 500:
                break
        loads = client.load().Processes
        client.cancel(run_id)
        client.report(run_id)

        assert (news.Functions[0].Name, output) == ("heavy", b"begun\n")
        # duty works two fifths of the time, which the daemon may exceed on an emulator.
        [duty_share] = [each.CpuShare for each in loads if each.Process.Name == "duty"]
        assert 0.1 < duty_share < 0.6
        shares = [each.CpuShare for each in loads]
        assert shares == sorted(shares, reverse=True)
        assert client.analysis(run_id)["functions"][0]["name"] == "heavy"
        assert b"heavy" in client.html_report(run_id)


def test_a_fleet_has_its_metrics_and_pushes_its_profile(board, tmp_path):
    with (
        contextlib.closing(StandIn()) as server,
        board.running_as_alice("/opt/duty 100000"),
        contextlib.closing(
            Fleet(
                tmp_path,
                *("--board", f"cam1={board.address}", "--pyroscope", server.url),
                environment=board.laptop_environment,
            )
        ) as fleet,
    ):
        fleet.start()
        wait_until(lambda: server.accepted, "a profile")
        # The program works for 40 % of the time, and the armed recorder adds to that.
        fleet.until("cpu_usage_ratio", lambda ratio: 0.35 < ratio < 0.7, board="cam1")

    assert {b"duty", b"heavy"} <= set(server.accepted[0].profile.string_table)
