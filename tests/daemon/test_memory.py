"""Memory in bytes and pressure stalls, from the kernel's files to a finding."""

import json
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard.commands.top import _rows
from perfboard_controller.processes import procfs
from perfboard_controller.processes.memory import MemoryGauge, parse_held_memory
from perfboard_controller.usage.pressure import Pressure, parse_stalls_us
from perfboard_controller.usage.sensors import Sensors
from tests.analyzer.building import answers
from tests.daemon.harness import eventually, timed

MIB = 1 << 20
HOLDER = """
import ctypes, mmap, sys, threading
kept = b"x" * (40 << 20)
with open(sys.argv[1], "rb") as file:
    mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
mapped.find(b"x")
threading.Thread(target=sys.stdin.read).start()
ctypes.CDLL(None).pthread_exit(0)
"""


def stall_lines(**totals_us):
    form = "{} avg10=0.00 avg60=1.50 avg300=0.00 total={}\n"
    return "".join(form.format(*each) for each in totals_us.items())


def test_a_frame_has_the_boards_bytes_and_this_kernels_stalls(daemon):
    client = daemon.raw()
    client.subscribe(20)
    client.frame()
    frame = client.frame()
    client.socket.close()
    memory = frame["memory"]
    assert memory.keys() == {"total_bytes", "used_bytes"}
    assert memory["total_bytes"] == psutil.virtual_memory().total
    percent = 100 * memory["used_bytes"] / memory["total_bytes"]
    assert frame["data"][1]["system"] == pytest.approx(percent, abs=0.051)
    has_stalls = bool(procfs.read_text("/proc/pressure/memory"))
    assert len(Pressure(Path("/proc/pressure")).read(None)) == 5 * has_stalls


def test_a_mapped_file_is_resident_but_not_anonymous(spawn, tmp_path):
    """The process's first thread has ended, too, which empties its own `status`."""
    (tmp_path / "file").write_bytes(bytes(30 * MIB))
    holder = spawn(sys.executable, "-S", "-c", HOLDER, tmp_path / "file", stdin=subprocess.PIPE)
    eventually(lambda: procfs.read_stat(holder.pid).state == "Z")
    gauge = MemoryGauge()
    held = gauge.total([procfs.read_stat(holder.pid)])
    assert 40 * MIB < held.anonymous_bytes < 60 * MIB
    assert held.resident_bytes - held.anonymous_bytes > 30 * MIB
    holder.kill()
    holder.stdin.close()
    os.waitid(os.P_PID, holder.pid, os.WEXITED | os.WNOWAIT)
    assert gauge.total([procfs.read_stat(holder.pid)]) is None


@given(st.integers(0, 2**40), st.integers(0, 2**40), st.integers(0, 2**40))
def test_swapped_pages_are_anonymous_and_an_old_kernel_does_not_say(resident, anonymous, swapped):
    old = f"Name:\tVmRSS: 1 kB\nVmHWM:\t7 kB\nVmRSS:\t{resident:8} kB\nVmSwap:\t{swapped:8} kB\n"
    assert parse_held_memory(old) == (resident * 1024, None)
    new = f"{old}RssAnon:\t{anonymous:8} kB\nRssFile:\t3 kB"
    assert parse_held_memory(new) == (resident * 1024, (anonymous + swapped) * 1024)


@given(st.integers(0, 2**64), st.integers(0, 2**64), st.binary())
def test_stall_totals_are_read_whatever_precedes_them(some, full, junk):
    text = f"{junk.decode(errors='replace')}\n{stall_lines(some=some, full=full)}"
    assert parse_stalls_us(text) == {"some": some, "full": full}


def test_stalls_are_shares_of_the_time_and_absent_ones_are_absent(tmp_path):
    sensors, pressure = Sensors(tmp_path), Pressure(tmp_path)
    sensors.read()
    assert sensors.stalls() == pressure.read(1) == {}
    (tmp_path / "cpu").write_text(stall_lines(some=9_000_000, full=0))
    (tmp_path / "memory").write_text(stall_lines(some=1_000_000, full=700))
    assert pressure.read(1) == {"cpu": None, "memory": None, "memory_full": None}
    (tmp_path / "memory").write_text(stall_lines(some=1_500_000, full=100_700))
    assert pressure.read(2) == {"cpu": 0, "memory": 25, "memory_full": 5}
    assert set(pressure.read(None).values()) == {None}


def test_top_shows_sizes_and_stalls_where_the_board_sends_them():
    old = {
        "run": None,
        "system": [{"name": "Memory", "unit": "%", "product": ["Usage"], "series": [25.0]}],
        "events": [],
        "data": [{"name": "Memory", "unit": "%", "system": 25.0, "process": 12.5}],
    }
    sizes = {"total_bytes": 512, "used_bytes": 128, "resident_bytes": 64, "anonymous_bytes": 48}
    new = old | {
        "memory": {key: mib * MIB for key, mib in sizes.items()},
        "pressure": {"cpu": None, "memory": 7.0, "memory_full": 2.5},
    }
    before, after = ({k: text.plain for k, text in _rows("cam", f, 10)} for f in (old, new))
    assert "Pressure" not in before and before["Memory"].endswith("25.0 %")
    assert after["Memory"].endswith("25.0 %  128 MiB of 512 MiB")
    assert after["Target Memory"].endswith("12.5 %  64.0 MiB, 48.0 MiB anonymous")
    assert after["Pressure"] == "memory 7.0 % (full 2.5 %)"


def test_a_leak_is_found_with_the_stack_that_touched_it(daemon, build):
    client = daemon.client()
    events = {"process": ["page-faults"]}
    settings = timed(0, checkedEvents=events, containSoftwareEvents=True, callGraph="dwarf")
    report = client.report(client.start(2, command=[build("leak.c"), "3"], settings=settings))
    client.close()
    folder = Path(report.Folder)
    result = answers(perfboard.load(folder))
    growth = result["memory"]["growth"]
    assert growth["size_bytes"] == pytest.approx(55 * MIB, abs=15 * MIB)
    stored = json.loads((folder / "usage.json").read_text())["frames"]
    sizes = [frame["memory"].get("anonymous_bytes", 0) for frame in stored]
    # The table that is loaded at the start is no growth. But a reading may catch it nearly loaded,
    # and the rest of it then looks like any later step.
    step_bytes = max(after - before for before, after in pairwise(sizes) if before > 24 * MIB)
    assert growth["from_bytes"] > 24 * MIB - 1.5 * step_bytes
    assert growth["faults"]["fit"] == "more"
    [finding] = (each for each in result["findings"] if "grew steadily" in each)
    assert "remember_frame" in finding and "may free what it touches" in finding, finding
    assert "load_table" not in finding
    from_trace = answers(perfboard.load(folder / "Trace-process.json"))["memory"]
    assert from_trace["peak_anonymous_bytes"] == max(sizes) > 70 * MIB
    assert from_trace["growth"]["size_bytes"] == pytest.approx(growth["size_bytes"], rel=0.1)
