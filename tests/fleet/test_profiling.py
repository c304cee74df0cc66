"""Background runs on real daemons, and their profiles at the stand-in for Pyroscope."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from perfboard.errors import BoardError
from tests.daemon.harness import eventually, timed
from tests.support import require

pytestmark = [pytest.mark.fleet, pytest.mark.usefixtures("root")]

SECRET = "s3cr3t-token"


def start_background(client, seconds):
    return client.start(3, settings=timed(seconds, background=True))


def stored(daemon):
    return sorted(path.name for path in (daemon.data_dir / "runs").iterdir())


def test_a_stripped_program_is_named_on_the_host_and_pushed(
    start_daemon, start_fleet, start_stand_in, spawn, build, tmp_path
):
    found = [shutil.which("pprof"), *Path("/usr/lib").glob("go-*/pkg/tool/*/pprof")]
    require(pprof := next(filter(None, found), None), "pprof is missing: run `make test-fleet`")
    server = start_stand_in(pprof=pprof, authorization=f"Bearer {SECRET}", tenant="lab")
    server.faults = [(503, "starting")]
    (sysroot := tmp_path / "sysroot").mkdir()
    program = shutil.copy(build("duty.c"), sysroot / "camerad")
    subprocess.run(["strip", program, "-o", tmp_path / "camerad"], check=True)
    spawn(tmp_path / "camerad", 100_000)
    daemon = start_daemon()
    (tmp_path / "fleet.toml").write_text(
        f"[pyroscope]\nurl = '{server.url}'\ntenant = 'lab'\nfrequency_hz = 199\n"
        f"[[boards]]\naddress = '{daemon.endpoint}'\nname = 'cam1'\nlabels = {{ rack = 'a' }}\n"
    )
    began_s = time.time()
    fleet = start_fleet(
        *("--config", tmp_path / "fleet.toml", "--symfs", sysroot),
        *("--profile-every", "2s", "--profile-for", "1s"),
        environment={**os.environ, "PERFBOARD_PYROSCOPE_SECRET": SECRET},
    )

    fleet.until("profiles_total", lambda count: count >= 2, outcome="pushed")

    labels, query, profile, traces = server.accepted[0]
    assert {"board": "cam1", "rack": "a", "service_name": "perfboard"}.items() <= labels.items()
    assert began_s < profile.time_nanos / 1e9 < time.time() - 1
    assert int(query["from"]) == profile.time_nanos // 10**9
    assert profile.duration_nanos == pytest.approx(1e9, rel=0.1)
    assert "Type: cpu" in traces and re.search(
        r"heavy\n(.*\w\n)* +main\n(.*\w\n)* +camerad\n", traces
    )
    assert fleet.values("pyroscope_requests_total", outcome="refused") == [1]
    assert "answered 503 (starting)" in fleet.log and SECRET not in fleet.log + fleet.page()
    assert len(stored(daemon)) <= 1


def test_an_engineers_run_and_watch_are_not_refused(start_daemon, start_fleet, start_stand_in):
    client, server = (daemon := start_daemon()).client(), start_stand_in()
    fleet = start_fleet(
        *("--board", daemon.endpoint, "--pyroscope", server.url),
        *("--profile-every", "60s", "--profile-for", "60s"),
    )
    eventually(lambda: client.status().Background.Phase == "recording")
    assert not client.status().HasField("Run") and not client.runs().Runs
    assert client.watch(command="sleep 100").State == "armed"

    run_id = client.start(2, command="sleep 100", settings=timed(0))

    fleet.until("profiles_total", lambda count: count == 1, outcome="gave_way")
    with pytest.raises(BoardError, match=f"busy with run {run_id}"):
        start_background(daemon.client(), 1)
    assert client.cancel() == run_id and client.report(run_id).Status == "cancelled"
    assert stored(daemon) == [run_id] and not server.paths


def test_a_run_that_has_got_the_same_id_is_neither_pushed_nor_removed(
    start_daemon, start_fleet, start_stand_in
):
    client, server = (daemon := start_daemon()).client(), start_stand_in()
    fleet = start_fleet(
        *("--board", daemon.endpoint, "--pyroscope", server.url),
        *("--profile-every", "60s", "--profile-for", "60s"),
    )
    eventually(lambda: client.status().Background.Phase == "recording")
    background = client.status().Background.RunId
    fleet.process.send_signal(signal.SIGSTOP)
    try:  # a reboot of a board whose runs are in RAM
        daemon.stop(signal.SIGKILL)
        shutil.rmtree(daemon.data_dir / "runs")
        (daemon.data_dir / "last-run").unlink()
        client = daemon.start().client()
        own = client.report(client.start(2, command="true", settings=timed(1))).RunId
    finally:
        fleet.process.send_signal(signal.SIGCONT)

    fleet.until("profiles_total", lambda count: count == 1)
    assert stored(daemon) == [own] == [background] and not server.paths


def test_a_background_run_is_outside_the_quota(start_daemon):
    client = (daemon := start_daemon(config="[storage]\nquota_mib = 2")).client()
    own = client.report(client.start(2, command="true", settings=timed(1))).RunId
    (daemon.data_dir / "runs" / own / "output.log").write_bytes(bytes(3 * 2**20))

    first, second = (client.report(start_background(client, 0.2)) for _ in range(2))

    assert (first.Status, second.Status) == ("finished", "finished")
    assert stored(daemon) == [own, second.RunId]
    assert client.report("latest").RunId == own

    # Nor does one that was left behind take the room of the board's own next run.
    (daemon.data_dir / "runs" / own / "output.log").write_bytes(b"")
    Path(second.Folder, "output.log").write_bytes(bytes(3 * 2**20))
    later = client.report(client.start(2, command="true", settings=timed(1))).RunId
    assert [run.RunId for run in client.runs().Runs] == [own, later]

    start_background(client, 100)
    daemon.stop(signal.SIGKILL)
    assert stored(daemon.start()) == [own, later]
    with pytest.raises(BoardError, match="only with mode 3"):
        daemon.client().start(2, command="true", settings={"background": True})


def test_on_a_full_disk_it_is_refused_and_removes_nothing(start_daemon):
    client = (daemon := start_daemon()).client()
    own = client.report(client.start(2, command="true", settings=timed(1))).RunId
    with open(daemon.data_dir / "runs" / own / "output.log", "wb") as log:
        log.truncate(2**34)  # sparse; it looks as if removing this run would make room
    daemon.stop()
    floor_mib = shutil.disk_usage(daemon.folder).free // 2**20 + 4096
    (daemon.folder / "config.toml").write_text(f"[storage]\nmin_free_mib = {floor_mib}")

    with pytest.raises(BoardError, match="no room"):
        start_background(daemon.start().client(), 1)
    assert stored(daemon) == [own]
