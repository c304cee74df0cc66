import json
import os
import time

import psutil
import pytest

from perfboard_controller.usage.readings import parse_cpu_ticks, parse_memory_bytes
from perfboard_controller.usage.sensors import Sensors
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually, timed


def test_a_stream_has_the_documented_frames_and_ends_with_a_last_one(daemon):
    client = daemon.raw()
    client.subscribe(50)
    frame = client.frame()
    cpu, memory = frame["system"][:2]
    assert (frame["run"], frame["events"]) == (None, [])
    assert frame["time"] == pytest.approx(time.time(), abs=30)
    assert cpu["product"][:2] == [f"CPU{n}" for n in range(min(2, os.cpu_count()))]
    assert 0 <= cpu["series"][0] <= 100
    assert memory["series"][0] == pytest.approx(psutil.virtual_memory().percent, abs=10)
    assert [(row["name"], row["process"]) for row in frame["data"]] == [
        ("CPU", None),
        ("Memory", None),
    ]
    client.send(wire.StopUsageTransfer)
    client.skip_to(wire.TotalUsage, lambda usage: usage.IsRunning == 0)
    assert client.is_quiet()


@pytest.mark.parametrize("body", [b"\x08\x00", b"\x08\x65", b""])
def test_a_refused_rate_gives_one_last_frame(daemon, body):
    client = daemon.raw()
    client.socket.send(wire.Envelope(Type=wire.StartUsageTransfer, Body=body).SerializeToString())
    last = client.expect(wire.TotalUsage)
    assert (last.IsRunning, "Frequency" in json.loads(last.JsonResult)["error"]) == (0, True)


def test_each_client_has_its_own_rate_and_can_change_it(daemon):
    steady, changing = daemon.raw(), daemon.raw()
    steady.subscribe(1)
    changing.subscribe(1)
    changing.frame()
    changing.subscribe(100)
    times = [changing.frame()["time"] for _ in range(20)]
    first, second = steady.frame()["time"], steady.frame()["time"]
    assert times[-1] - times[0] < 5 and second - first > 0.5
    steady.socket.close()
    changing.socket.close()


def test_frames_show_the_run_its_target_and_its_event_rates(daemon):
    client = daemon.raw()
    client.subscribe(10)
    busy = "sh -c 'while :; do head -c 1000000 /dev/zero; done >/dev/null'"
    client.run(2, timed(0, checkedEvents={"process": ["page-faults"]}), RunCMD=busy)

    def shows_work(usage):
        frame = json.loads(usage.JsonResult)
        return frame["events"] and frame["events"][0]["series"][1] and frame["data"][0]["process"]

    frame = json.loads(client.skip_to(wire.TotalUsage, shows_work).JsonResult)
    assert (frame["run"]["phase"], frame["run"]["duration_s"]) == ("recording", None)
    assert frame["events"][0]["product"] == ["system", "process"]
    assert (frame["events"][0]["unit"], frame["events"][0]["series"][0]) == ("1/s", None)
    client.send(wire.CancelAnalysis)
    client.skip_to(wire.ReportToFront)
    client.socket.close()


def test_a_client_that_does_not_read_loses_frames_but_not_its_report(daemon):
    stalled, other = daemon.raw(rcvhwm=1, rcvbuf=1024), daemon.raw()
    stalled.subscribe(100)
    for _ in range(900):  # replies that fill the socket's buffers, faster than frames would
        stalled.send(wire.GetStatus)
    stalled.run(2, timed(0, conversion="skip"), RunCMD="sleep 60")
    watcher = daemon.client()
    run_id = eventually(lambda: watcher.status().Run.RunId)
    stall_start_s = time.time()  # the daemon has answered all that came before the run
    other.subscribe(50)
    assert all(other.frame() for _ in range(40))
    watcher.cancel()
    watcher.report(run_id)
    stall_end_s = time.time()
    types, frame_times_s = [], []
    while wire.ReportToFront not in types:
        message_type, body = stalled.receive()
        types.append(message_type)
        if message_type == wire.TotalUsage:
            frame_times_s.append(json.loads(body.JsonResult)["time"])
    assert types.count(wire.Status) == 900
    assert sum(stall_start_s < time_s < stall_end_s for time_s in frame_times_s) <= 1
    stalled.socket.close()
    other.socket.close()


def test_a_client_that_only_asks_is_told_to_read(daemon):
    greedy = daemon.raw(rcvhwm=1, rcvbuf=1024)
    for _ in range(20_000):
        greedy.send(wire.GetStatus)
    assert daemon.client().status().Version
    assert greedy.skip_to(wire.Error).Code == "too-many-requests"
    greedy.socket.close()


def test_a_client_that_vanishes_is_unsubscribed(start_daemon):
    daemon = start_daemon()
    leaver, watcher = daemon.raw(), daemon.client()
    leaver.subscribe(1)
    leaver.frame()
    assert watcher.status().Subscribers == 1
    leaver.socket.close()
    eventually(lambda: watcher.status().Subscribers == 0)


def test_a_cpu_keeps_its_number_when_another_is_offline():
    stat = b"cpu  9 9 9 9 9 9 9 9\ncpu0 1 2 3 40 5 6 7 8 1 0\ncpu2 1 0 0 9 0 0 0 0 0 0\nintr 5"
    assert parse_cpu_ticks(stat) == {0: (19, 72), 2: (1, 10)}


def test_memory_in_use_on_old_and_new_kernels():
    rest = b"Buffers: 10 kB\nCached: 20 kB\nSwapCached: 0 kB\nActive: 1 kB\n"
    head = b"MemTotal: 1000 kB\nMemFree: 100 kB\n"
    assert parse_memory_bytes(head + b"MemAvailable: 400 kB\n" + rest) == (1024_000, 600 * 1024)
    assert parse_memory_bytes(head + rest) == (1024_000, 870 * 1024)


def test_sensors_that_this_machine_may_lack(tmp_path):
    files = {
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1200000",
        "sys/devices/system/cpu/cpu1/online": "0",
        "sys/class/thermal/thermal_zone0/type": "soc",
        "sys/class/thermal/thermal_zone0/temp": "61500",
        "sys/class/thermal/thermal_zone1/type": "gpu",
        "sys/class/thermal/thermal_zone1/temp": "-274000",
        "sys/block/mmcblk0/device": "",
        "sys/block/mmcblk0/stat": "1 0 100 0 1 0 200 0 0 0 0",
        "proc/net/dev": "\n".join(["h", "h", *(f"{n}: " + "5 " * 16 for n in ("lo", "eth0"))]),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    sensors = Sensors(tmp_path)
    assert [entry["series"] for entry in sensors.read()] == [
        [1200, None],
        [61.5, None],
        [None, None],
        [None, None],
    ]
    (tmp_path / "sys/block/mmcblk0/stat").write_text("1 0 100 0 1 0 900 0 0 0 0")
    *_, disk, network = sensors.read()
    assert (disk["series"][0], disk["series"][1] > 0, network["series"]) == (0, True, [0, 0])
