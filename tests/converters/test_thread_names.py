"""Threads whose names change, or look like another part of `perf script`'s lines."""

import io
import subprocess
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_converters import export
from perfboard_converters.load import load
from perfboard_converters.select import Selection
from tests.converters.test_perf_script import read
from tests.perf_data.recordings import record
from tests.support import REPOSITORY

DATA = REPOSITORY / "tests/data"
MS = 1_000_000


def by_name(profile, **selection):
    result = analyze(profile, AnalysisOptions(selection=Selection(**selection))).result
    return {(each.process, each.name): each.active_weight for each in result.threads}


def sample(name, ids, time_ms):
    return f"{name} {ids} 1.{time_ms:03}000: {MS} cpu-clock:\n\t10 in_{name} (/app)\n\n"


def test_samples_keep_the_name_that_their_thread_had():
    profile = load(DATA / "renamed-at-exec.txt")
    launcher, server = {("launcher", "launcher"): 2 * MS}, {("server", "server"): MS}
    assert by_name(profile) == by_name(profile, processes=10) == launcher | server
    assert by_name(profile, processes="launcher") == launcher
    assert by_name(profile, threads="launcher") == launcher
    assert by_name(profile, processes="server") == server
    export.write(profile, folded := io.BytesIO(), "folded")
    assert folded.getvalue() == b"launcher;main;parse 2000000\nserver;main;crunch 1000000\n"


@pytest.mark.parametrize("to", ["trace", "trace-samples", "cpuprofile"])
@pytest.mark.parametrize("others", ["", sample("other", 11, 1)], ids=["one", "several"])
def test_our_files_give_the_names_back(tmp_path, to, others):
    profile = read("".join(sample(name, 10, n) for n, name in enumerate("aabccc")) + others)
    with open(tmp_path / "out", "wb") as stream:
        export.write(profile, stream, to)
    assert by_name(load(tmp_path / "out")) == by_name(profile)


def test_a_name_that_comes_back():
    profile = read("".join(sample(name, 10, n) for n, name in enumerate("abacb")))
    assert by_name(profile) == {("a", "a"): 2 * MS, ("b", "b"): 2 * MS, ("c", "c"): MS}
    assert by_name(profile, threads="a") == {("a", "a"): 2 * MS}
    assert by_name(profile, threads=["a", "c"]) == {("a", "a"): 2 * MS, ("c", "c"): MS}


def test_other_threads_are_of_the_program_that_started_them():
    turns = [("sh", 10), ("sh", 11), ("pool", 12), ("server", 10), ("pool", 12)]
    profile = read("".join(sample(name, f"10/{tid}", n) for n, (name, tid) in enumerate(turns)))
    assert by_name(profile, processes="server") == {
        ("server", "pool"): 2 * MS,
        ("server", "server"): MS,
    }


def test_a_filter_by_name_keeps_only_the_waits_under_that_name():
    def switch(name, time_ms, way):
        return f"{name} 10 1.{time_ms:03}000: PERF_RECORD_SWITCH {way}\n"

    text = sample("a", 10, 0) + switch("a", 1, "OUT") + switch("a", 11, "IN")
    text += sample("b", 10, 12) + switch("b", 13, "OUT") + switch("b", 43, "IN")
    text += sample("a", 10, 44) + switch("a", 45, "OUT") + switch("a", 50, "IN")
    for name, blocked_ms in (("a", 15), ("b", 30), ("?", 45)):
        options = AnalysisOptions(selection=Selection(processes=name))
        (states,) = analyze(read(text), options).result.off_cpu.threads
        assert (states.thread.name, states.blocked_ns) == (name.replace("?", "a"), blocked_ms * MS)


def test_a_pool_that_renames_its_thread_for_each_task():
    """Any step that is quadratic in the renamings takes minutes here."""
    tasks = 8_000
    lines = (
        f"{name} 10/{tid} {1 + n}.00{step}000: {MS} cpu-clock: 10 f (/app)\n"
        for n in range(tasks)
        for step, (name, tid) in enumerate((("a", 10), ("helper", 11 + n // 4), ("b", 10)))
    )
    profile = read("".join(lines))
    assert by_name(profile, threads="a") == {("a", "a"): tasks * MS}


def test_a_real_exec_and_renaming_agree_with_perf(perf, tmp_path):
    spin = "sum(range(2_000_000));"
    python = f"{spin} open('/proc/self/comm', 'w').write('# a 1.000: b'); {spin}"
    shell = 'i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exec "$0" -Sc "$1"'
    command = ["sh", "-c", shell, sys.executable, python]
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", "-c", MS, "-g", *command)

    def script(*options):
        command = [perf, "script", "-i", path, "--no-inline", *options]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    counts = Counter(map(str.strip, script("-G", "-F", "comm").splitlines()))
    assert counts.keys() >= {"sh", "# a 1.000: b"}
    expected = {(name, name): count * MS for name, count in counts.items()}
    for profile in (load(path), read(script("--ns")), read(script("--show-task-events"))):
        assert by_name(profile) == expected
        assert by_name(profile, processes="sh") == {("sh", "sh"): counts["sh"] * MS}


def test_a_thread_named_like_a_comment():
    profile = load(DATA / "hash-thread-name.txt")
    assert by_name(profile) == {("app", "app"): MS, ("# worker", "# worker"): 2 * MS}
    assert profile.warnings == []


LOOKALIKES = [
    *("#", "# worker", "#1", "# arch : x", "\tdead f", "|12 x", "12", "a 12", "7/8", "a [001]"),
    *("a 1 U", "a 1 cycles:", "PERF_RECORD_X", "dead", "1 f (/a)", "a.c:12", "insn: 48", "ABI:2"),
    *("[]", "{}", '{"a":1}', "[{"),
]


def three_samples(name, fields, has_chain):
    frame = f"{0x401010:16x} crunch+0x10 (/opt/app)\n"
    if has_chain:
        return "".join(f"{n} {11:5} {fields}\n\t{frame}\n" for n in (name, name, name))
    return f"{name:>16} {11:5} {fields} {frame}" * 3


@pytest.mark.parametrize("has_chain", [True, False], ids=["chain", "one-line"])
@pytest.mark.parametrize("time", ["  100.000000: ", ""], ids=["timed", "untimed"])
def test_names_that_look_like_other_things(tmp_path, time, has_chain):
    for name in LOOKALIKES + (["1.000000:", "a 1 1.000: b"] if time else []):
        (tmp_path / "text").write_text(three_samples(name, f"{time}{MS:10} cpu-clock: ", has_chain))
        profile = load(tmp_path / "text")
        assert by_name(profile) == {(name.strip(), name.strip()): 3 * MS}, name
        assert [frame.name for frame in profile.stacks.frames] == ["crunch"], name
        assert len(profile.warnings) == (not time), name


@given(st.text("#|\t 019.:/[]()-aU", min_size=1, max_size=15).filter(str.strip), st.booleans())
def test_any_name(name, has_chain):
    profile = read(three_samples(name, f"  100.000000: {MS:10} cpu-clock: ", has_chain))
    assert [(thread.tid, thread.name) for thread in profile.threads] == [(11, name.strip())]
    assert (len(profile.samples["cpu-clock"]), profile.warnings) == (3, [])
