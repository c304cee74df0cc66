"""The shipped files, and a real Prometheus that scrapes real daemons through the collector."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.daemon.harness import eventually
from tests.fleet.harness import SPANS_RULE, take_snapshot
from tests.support import REPOSITORY, require, run_cli

pytestmark = pytest.mark.fleet

SHIPPED = REPOSITORY / "packaging/fleet"


def checked(program, *arguments, **options):
    require(shutil.which(program), f"{program} is not installed: run `make test-fleet`")
    result = subprocess.run([program, *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_the_shipped_files_pass_their_checkers():
    assert (
        "8 rules found" in checked("promtool", "check", "config", SHIPPED / "prometheus.yml").stdout
    )
    checked("promtool", "test", "rules", Path(__file__).with_name("alerts_test.yml"))
    unit = SHIPPED / "perfboard-fleet.service"
    assert checked("systemd-analyze", "verify", "--recursive-errors=no", unit).stderr == ""


def start_prometheus(spawn, folder, target):
    """With the shipped files, whose times are shortened. Returns a function that queries it."""
    require(shutil.which("prometheus"), "prometheus is not installed: run `make test-fleet`")
    for name in ("prometheus.yml", "perfboard-alerts.yml"):
        text = (SHIPPED / name).read_text().replace("127.0.0.1:9410", target)
        (folder / name).write_text(text.replace(": 15s", ": 1s").replace("for: 1m", "for: 2s"))
    flags = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb"]
    with open(log := folder / "prometheus.log", "w") as stderr:
        spawn("prometheus", *flags, "--web.listen-address=127.0.0.1:0", stderr=stderr)
    eventually(lambda: "ready to receive" in log.read_text())
    address = re.search(r'"Listening on" address=(\S+)', log.read_text())[1]

    def query(expression):
        url = f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=10) as response:
            found = json.load(response)["data"]["result"]
        return {each["metric"].get("board"): float(each["value"][1]) for each in found}

    return query


def test_prometheus_sees_a_known_load_and_a_stopped_daemon(
    start_daemon, start_fleet, spawn, frame_loop, tmp_path
):
    daemons = {name: start_daemon() for name in ("a", "b", "c")}
    boards = [f"{name}={daemon.endpoint}" for name, daemon in daemons.items()]
    fleet = start_fleet("--board", *boards, "--label", "rack=1", "--collect", tmp_path / "glitches")
    query = start_prometheus(spawn, tmp_path, fleet.url.split("/")[2])
    client = daemons["a"].client()
    client.watch(["span:frame>10s"], command=[frame_loop, "0", "0", "0"], count=0, after_s=0)
    cpu = min(os.sched_getaffinity(0))
    busy = spawn(sys.executable, "-c", f"import os; os.sched_setaffinity(0, [{cpu}])\nwhile 1: 0")

    eventually(lambda: query('perfboard_up{rack="1"}') == {"a": 1, "b": 1, "c": 1})
    load = f'min_over_time(perfboard_cpu_usage_ratio{{cpu="{cpu}"}}[3s]) > 0.95 <= 1'
    eventually(lambda: query(load).keys() == daemons.keys())
    busy.kill()
    size_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert query("perfboard_memory_size_bytes")["b"] == size_bytes
    # The program draws 60 frames a second, each in 2 ms.
    frames = 'perfboard_span_duration_seconds_{}{{span="frame"}}[4s]'
    eventually(lambda: 55 < query(f"rate({frames.format('count')})").get("a", 0) < 65)
    quickest = f"histogram_quantile(0.01, rate({frames.format('bucket')}))"
    eventually(lambda: 0.001 < query(quickest).get("a", 0) <= 0.0025)
    take_snapshot(client)
    eventually(lambda: query('perfboard_snapshots_total{rule="snapshot"}') == {"a": 1})
    assert query('perfboard_watch_state{state="off"}') == {"a": 0, "b": 1, "c": 1}
    checked("promtool", "check", "metrics", input=fleet.page())
    firing = 'ALERTS{alertname="PerfboardBoardDown", alertstate="firing"}'
    assert not query(firing)

    daemons["b"].stop()
    assert eventually(lambda: query(firing)) == {"b": 1}
    assert query("perfboard_cpu_usage_ratio").keys() == {"a", "c"}

    daemons["b"].start()
    eventually(lambda: not query(firing) and "b" in query("perfboard_cpu_usage_ratio"))


def test_a_hung_an_absent_and_an_unpaired_board_affect_no_other(
    start_daemon, start_fleet, frame_loop, tmp_path
):
    good, hung, absent = start_daemon(), start_daemon(), start_daemon(is_started=False)
    locked = start_daemon("--listen", "tcp://127.0.0.1:*", is_started=False)
    location = ["--config", os.devnull, "--data-dir", locked.data_dir]
    board_key = run_cli("keys", "init", *location).stdout.split()[-1]
    address = re.search(r"tcp://(127.0.0.1:\d+)", locked.start().log)[1]
    home = {**os.environ, "PERFBOARD_HOME": str(tmp_path / "home")}
    boards = [f"good={good.endpoint}", f"hung={hung.endpoint}", f"absent={absent.endpoint}"]
    fleet = start_fleet(
        *("--board", *boards, f"locked={address}", "--collect", tmp_path / "glitches"),
        environment=home,
    )
    fleet.until("cpu_usage_ratio", lambda _: True, board="hung")
    fleet.until("refused", bool, board="locked")
    assert f"perfboard keys pair {address}" in fleet.log

    hung.process.send_signal(signal.SIGSTOP)
    try:
        own_key = run_cli("keys", "show", env=home).stdout.strip()
        run_cli("keys", "allow", "fleet", own_key, *location, check=True)
        run_cli("keys", "pair", address, "--board-key", board_key, env=home, check=True)
        good.client().watch([SPANS_RULE], command=[frame_loop, "0", "30", "0"], after_s=0)
        fleet.until("snapshot_fetches_total", bool, board="good", outcome="collected")
        fleet.until("up", lambda up: up == 0, board="hung")
        assert not fleet.values("cpu_usage_ratio", board="hung")
        assert fleet.values("cpu_usage_ratio", board="good")
        assert fleet.values("snapshots_total", rule=SPANS_RULE) == [1]
        assert fleet.values("up", board="absent") == [0]
    finally:
        hung.process.send_signal(signal.SIGCONT)
    absent.start()
    fleet.until("up", lambda up: up == 4)
    assert fleet.log.count("absent: unreachable") == 1
