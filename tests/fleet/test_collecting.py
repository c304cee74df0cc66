"""Real snapshots of real daemons, through a collector that is away or is killed."""

import json
import os
import shutil
import signal
import time
from collections import Counter

import psutil
import pytest

from perfboard_core.files import sha256_of
from tests.daemon.harness import PATIENCE_S, eventually, is_running, timed
from tests.fleet.harness import SPANS_RULE, summary_of, take_snapshot

pytestmark = pytest.mark.fleet


def arm_by_hand(daemon, frame_loop):
    client = daemon.client()
    command, settings = [frame_loop, "0", "0", "0"], {"conversion": "skip", "callGraph": "fp"}
    client.watch(command=command, settings=settings, count=0, before_s=1, after_s=0, cooldown_s=0)
    return client


def collected(folder):
    return sorted(folder.glob("*/[0-9]*"))


def test_one_lock_on_two_boards_is_one_line(root, start_daemon, start_fleet, frame_loop, tmp_path):
    daemons = {name: start_daemon() for name in ("a", "b")}
    for daemon, glitches in zip(daemons.values(), (["0", "20"], ["31", "20"]), strict=True):
        client = daemon.client()
        client.report(client.start(2, command="true", settings=timed(1)))  # this is no snapshot
        options = {"settings": {"offCpu": True}, "frequency_hz": 999, "after_s": 1.5, "count": 1}
        client.watch([SPANS_RULE], command=[frame_loop, "0", *glitches], **options)
        eventually(lambda client=client: client.status().Watch.State == "ended")
    daemons["b"].stop()

    boards = [f"{name}={daemon.endpoint}" for name, daemon in daemons.items()]
    fleet = start_fleet("--board", *boards, "--collect", folder := tmp_path / "glitches")
    fleet.until("up", lambda up: up == 0, board="b")
    daemons["b"].start()
    eventually(lambda: summary_of(folder)["snapshots"] == 2)

    causes = summary_of(folder)["causes"]
    [lock] = [each for each in causes if "lock in lock_scene ← render_frame" in each["cause"]]
    [burn] = [each for each in causes if each["cause"] == "running in rebuild_glyph_cache"]
    assert (lock["boards"].keys(), burn["boards"].keys()) == ({"a", "b"}, {"b"})
    assert f"'frame' was late {lock['count']} times on 2" in (folder / "summary.txt").read_text()
    analyses = [json.loads((each / "analysis.json").read_text()) for each in collected(folder)]
    assert sum(each["count"] for each in causes) == sum(x["spans"][0]["misses"] for x in analyses)
    assert all((each / "report.html").exists() for each in collected(folder))


def test_a_cpu_rule_names_the_busiest_process_and_not_the_target(
    root, start_daemon, start_fleet, spawn, frame_loop, tmp_path
):
    client = (daemon := start_daemon()).client()
    hog = shutil.copy(shutil.which("sha256sum"), tmp_path / "hog")
    hogs = [spawn("nice", "-n", "-10", hog, "/dev/zero") for _ in os.sched_getaffinity(0)]
    options = {"settings": {"conversion": "skip"}, "before_s": 1, "after_s": 0, "count": 1}
    client.watch(["cpu>50 for 1s"], command=[frame_loop, "0", "0", "0"], **options)
    eventually(lambda: client.status().Watch.State == "ended")
    for process in hogs:
        process.kill()

    start_fleet("--board", f"a={daemon.endpoint}", "--collect", folder := tmp_path / "glitches")

    [found] = eventually(lambda: summary_of(folder)["causes"])
    assert found["cause"] == "hog was the busiest process"


def test_sigkill_at_random_moments_loses_and_doubles_nothing(
    start_daemon, start_fleet, frame_loop, seeded_random, tmp_path
):
    random, daemons = seeded_random(15), {name: start_daemon() for name in ("a", "b")}
    clients = {name: arm_by_hand(daemon, frame_loop) for name, daemon in daemons.items()}
    boards = [f"{name}={daemon.endpoint}" for name, daemon in daemons.items()]
    fleet = start_fleet("--board", *boards, "--collect", folder := tmp_path / "glitches")
    taken, first_seen, cut_short = [], {}, Counter()

    for turn in range(60):
        if turn >= 18 and cut_short["fetch"] and cut_short["analysis"]:
            break
        # Fetching takes milliseconds, so half of the kills wait for one to begin. On a busy machine
        # that takes longer than any pause, until one has been hit.
        is_aimed = turn % 2 and not cut_short["fetch"]
        deadline_s = time.monotonic() + (PATIENCE_S if is_aimed else random.uniform(0, 0.8))
        while time.monotonic() < deadline_s and not (
            turn % 2 and (any(folder.glob("*/.scrap-*")) or len(collected(folder)) == len(taken))
        ):
            time.sleep(0.001)
        time.sleep(0 if is_aimed else random.uniform(0, 0.02))
        fleet.process.send_signal(signal.SIGSTOP)  # listing its children takes as long as a fetch
        workers = psutil.Process(fleet.process.pid).children()
        fleet.stop(signal.SIGKILL)
        eventually(lambda workers=workers: not any(map(is_running, workers)))
        cut_short.update(fetch=any(folder.glob("*/.scrap-*")), analysis=bool(workers))
        for each in collected(folder):
            written_ns = (each / "perf-snapshot.data").stat().st_mtime_ns
            assert first_seen.setdefault(each, written_ns) == written_ns
        if turn % 2 == 0:
            name = random.choice("ab")
            taken.append((name, take_snapshot(clients[name])))
        fleet.start()
    for count in range(len(taken)):  # workers yield the CPU, so each may take long
        eventually(lambda count=count: summary_of(folder)["snapshots"] > count)

    assert cut_short["fetch"] and cut_short["analysis"], cut_short
    assert [(x.parent.name, x.name[:4]) for x in collected(folder)] == sorted(taken)
    assert [(x["what"], x["count"]) for x in summary_of(folder)["causes"]] == [
        ("a snapshot was asked for", len(taken))
    ]
    for each in collected(folder):
        on_board = daemons[each.parent.name].data_dir / "runs" / each.name[:4]
        assert sha256_of(each / "perf-snapshot.data") == sha256_of(on_board / "perf-snapshot.data")
        assert json.loads((each / "analysis.json").read_text())["run"]["id"] == each.name[:4]
        assert (each / "report.html").exists() and (each / "Trace-snapshot.json").exists()
    assert not list(folder.rglob(".*"))


def test_a_damaged_snapshot_and_the_quota_hold_up_nothing(
    start_daemon, start_fleet, frame_loop, tmp_path
):
    client = arm_by_hand(daemon := start_daemon(), frame_loop)
    damaged, *others = [take_snapshot(client) for _ in range(4)]
    (daemon.data_dir / "runs" / damaged / "perf-snapshot.data").write_bytes(b"rot")
    folder = tmp_path / "glitches"
    quota_mib = max(run.Size for run in client.runs().Runs) / 2**20 + 0.9  # for one at a time
    flags = ["--collect", folder, "--quota", quota_mib]
    fleet = start_fleet("--board", f"a={daemon.endpoint}", *flags)

    eventually(lambda: f"a/{others[-1]}" in (folder / "summary.txt").read_text())
    assert fleet.values("snapshot_fetches_total", outcome="collected") == [3]
    assert f"run {damaged} was not fetched: perf-snapshot.data does not match" in fleet.log
    assert [each.name[:4] for each in collected(folder)] == others[-1:]
    assert sum(x.stat().st_size for x in folder.rglob("*") if x.is_file()) < quota_mib * 2**20

    fleet.stop()
    last = take_snapshot(client)
    fleet = start_fleet("--board", f"a={daemon.endpoint}", "--collect", folder)  # now with room
    eventually(lambda: f"a/{last}" in (folder / "summary.txt").read_text())
    assert fleet.values("snapshot_fetches_total", outcome="collected") == [1]
