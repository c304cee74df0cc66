"""The analyzer on what the real perf records."""

import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from perfboard_converters.load import load
from perfboard_converters.model import SwitchKind
from tests.analyzer.building import MS, answers, named
from tests.support import REPOSITORY, run_cli, stolen_us

FRAME_LOOP = REPOSITORY / "examples" / "frame_loop.c"
LOCKS = ("lock", "likely_lock")  # by whether the C library's debug symbols are installed


@pytest.fixture(scope="module")
def duty(record, build):
    return record(build("duty.c"), 6)


def test_duty_sleeps_for_three_fifths_of_its_time(record, build):
    program, stolen_before_us = build("duty.c"), stolen_us()
    profile = load(record(program, 6))
    stolen_meanwhile_us = stolen_us() - stolen_before_us
    result = answers(profile)
    [thread] = result["off_cpu"]["threads"]
    wait = result["off_cpu"]["waits"][0]
    assert (wait["cause"], wait["count"]) == ("sleep", 6)
    assert "nanosleep" in wait["stack"][-1]
    # Without wake-ups, a sleep includes the wait for a CPU after it, which depends on the load.
    switches = zip(profile.switches.time_ns, profile.switches.kind, strict=True)
    blocked_us = sum(
        (back_ns - left_ns) / 1000
        for (left_ns, kind), (back_ns, _) in pairwise(switches)
        if kind == SwitchKind.BLOCKED
    )
    assert 6 * 59_000 < wait["total_us"] <= blocked_us + 1
    # The program goes by its CPU clock, which stops while a hypervisor has the CPU. It stays on it.
    assert 0.8 * 6 * 40_000 <= thread["running_us"] <= 1.2 * 6 * 40_000 + stolen_meanwhile_us
    assert result["functions"][0]["name"] == "heavy"


@pytest.mark.parametrize("suffix", ["json", "cpuprofile"])
def test_a_recording_and_its_conversions_give_the_same_top_functions(duty, tmp_path, suffix):
    converted = tmp_path / f"duty.{suffix}"
    assert run_cli("convert", duty, "-o", converted).returncode == 0
    original, copy = (answers(load(path))["functions"][:2] for path in (duty, converted))
    assert list(named(copy)) == list(named(original)) == ["heavy", "light"]
    assert copy[0]["self_us"] == pytest.approx(original[0]["self_us"], rel=0.15)


def test_each_kind_of_wait_is_recognized(record, build):
    result = answers(load(record(build(Path(__file__).with_name("waits.c")), wakers=True)))
    longest = {wait["thread"]["name"]: wait for wait in reversed(result["off_cpu"]["waits"])}
    assert longest["on_lock"]["cause"] in LOCKS
    for kind in ("condition", "pipe", "poll", "sleep"):
        assert longest[f"on_{kind}"]["cause"] == kind
    for kind in ("lock", "condition", "pipe"):
        assert longest[f"on_{kind}"]["waker"]["thread"]["name"] == "waits"
    assert not (longest["on_sleep"]["waker"] or {}).get("thread")


@pytest.mark.parametrize("stripped", [False, True], ids=["installed-libc", "stripped-libc"])
def test_the_frame_loops_two_glitches_are_explained(record, build, tmp_path, stripped):
    program = build(FRAME_LOOP)
    if stripped:  # as on a board: nothing leads from this copy to its debug symbols
        libc = re.search(r"=> (\S+/libc\.so\.6)", subprocess.getoutput(f"ldd {program}"))[1]
        without = ["-R", ".note.gnu.build-id", "-R", ".gnu_debuglink"]
        subprocess.run(["objcopy", *without, libc, tmp_path / "libc.so.6"], check=True)
    run = record("env", f"LD_LIBRARY_PATH={tmp_path}", program, 19, 10, 15, wakers=True)
    result = answers(load(run), deadlines_ns={"frame": 33 * MS})
    [spans] = result["spans"]
    assert spans["count"] == 19
    assert spans["misses"] >= 2
    reported = "\n".join(result["findings"])
    assert "mostly in rebuild_glyph_cache ← render_frame" in reported
    assert re.search(
        r"a lock in .*lock_scene.* asset-loader \(\d+\) (probably )?held the lock", reported
    )
    locked = max(spans["slowest"], key=lambda slow: slow["blocked_us"])
    assert locked["waits"][0]["cause"] in LOCKS
    assert "reload_assets" in locked["waits"][0]["waker"]["stack"]
