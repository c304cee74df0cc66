"""What a snapshot holds when a buffer overflows, or perf's ring does not work."""

import json
import os
import sys
import time
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard import BoardError
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.watch.history import History
from perfboard_controller.watch.owners import Owners
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_converters.model import Profile, Span
from perfboard_converters.readers.snapshot import check_trigger, with_delay
from perfboard_core.manifest import AROUND_DELAY_NS, Delay, Pass, Trigger
from tests.daemon.harness import codes, eventually
from tests.daemon.test_watch import ended
from tests.support import run_cli

SKIP = {"conversion": "skip"}  # the tests read the recording themselves
# One late frame with no `pid`, a span with a made-up one, and then more than the daemon keeps.
FLOOD = """
import json, os, threading, time
file = open(os.environ["PERFBOARD_MARKERS"], "a", buffering=1)
def line(ph, name, **rest):
    return json.dumps(dict(ph=ph, name=name, ts=time.monotonic() * 1e6, **rest)) + ",\\n"
file.write(line("B", "frame", tid=os.getpid()) + line("B", "unended"))
time.sleep(0.6)
file.write(line("X", "near", dur=1, pid=1) + line("E", "frame"))
time.sleep(0.4)
for _ in range(30):
    file.write(line("X", "other", dur=0, pid=os.getpid(), args={"pad": "x" * 4000}) * 100)
"""
SWITCHES_AFTER_A_SPAN = """
import json, os, time
time.sleep(0.1)
span = dict(ph="X", name="frame", ts=time.monotonic() * 1e6 - 2000, dur=2000, pid=os.getpid())
print(json.dumps(span), file=open(os.environ["PERFBOARD_MARKERS"], "a"), flush=True)
for _ in range(10_000):
    time.sleep(1e-6)
"""
# perf 4.14 maps the ring writable, which tells the kernel not to overwrite what is unread.
WRITABLE_RING = """
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
void *mmap64(void *at, size_t size, int access, int flags, int file, off_t offset) {
    long ring = -1;
    if (flags == MAP_SHARED)
        ring = syscall(SYS_mmap, at, size, access | PROT_WRITE, flags, file, offset);
    return (void *)(ring != -1 ? ring : syscall(SYS_mmap, at, size, access, flags, file, offset));
}
"""


def test_the_span_that_fired_outlives_a_flood_and_a_short_window(daemon, root):
    client = daemon.client()
    command = [sys.executable, "-S", "-c", FLOOD]
    client.watch(["span:frame>500ms"], command=command, settings=SKIP, before_s=0.1, after_s=60)
    report = client.report(ended(client).RunIds[0])
    spans = {span.name: span for span in perfboard.load(report.Folder).spans}
    assert spans.keys() == {"frame", "near", "other"}
    assert spans["frame"].duration_ns > 500e6
    assert "markers-capped" in codes(report)
    assert Path(report.Folder, "markers.jsonl").stat().st_size < 8.1 * 2**20


@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_a_snapshot_says_that_its_trigger_was_overwritten(daemon, root, call_graph):
    client, settings = daemon.client(), {"offCpu": True, "callGraph": call_graph, **SKIP}
    command = [sys.executable, "-S", "-c", SWITCHES_AFTER_A_SPAN]
    client.watch(["span:frame>1ms"], command=command, settings=settings, after_s=60, buffer_mib=1)
    analysis = perfboard.analyze(client.report(ended(client).RunIds[0]).Folder)

    texts = [each.text for each in analysis.result.run.verdict if each.code == "short-buffer"]
    [text] = [each for each in texts if "overwrote the moment of the trigger" in each]
    assert "--after" in text and "--buffer" in text
    assert ("--call-graph fp" in text) == (call_graph == "dwarf")
    assert not any("filled up (use the snapshot as it is" in each for each in texts)
    first = analysis.to_json()["findings"][0]
    assert ("That moment is not in it" in first) == (analysis.result.run.trigger.at_ns < 0)
    assert call_graph == "fp" or "That moment is not in it" in first


@pytest.mark.parametrize(
    ("whole_from_ns", "lost"), [(None, None), (10, None), (15, "start of the span"), (21, "moment")]
)
def test_what_was_overwritten_of_the_span_that_fired_is_named(whole_from_ns, lost):
    profile = Profile("perf.data", spans=[Span("outer", 0, 30, 0, 0), Span("frame", 10, 10, 0, 0)])
    recorded = Pass(name="snapshot", data="", whole_from_ns=whole_from_ns)
    found = list(check_trigger(profile, recorded, Trigger(rule="span:frame>1us", time_ns=20)))
    assert [lost in each.message for each in found] == ([True] if lost else [])


@pytest.mark.parametrize("after_ns", [0, 100_000_000])
@pytest.mark.parametrize(
    "delay", [None, Delay(pid=1, tid=1, thread="a", start_ns=10, duration_ns=10)]
)
def test_a_shorter_after_is_advised_only_where_there_is_one(after_ns, delay):
    profile = Profile("perf.data", start_ns=15, spans=[Span("frame", 10, 10, 0, 0)])
    end_ns = 20 + max(after_ns, AROUND_DELAY_NS if delay else 0)
    recorded = Pass(name="snapshot", data="", whole_from_ns=15, window_ns=(15, end_ns))
    trigger = Trigger(rule="span:frame>1us", time_ns=20, delay=delay)
    profile = with_delay(profile, recorded, trigger)
    [lost] = [*profile.diagnostics, *check_trigger(profile, recorded, trigger)]
    assert ("less time after the trigger" in lost.text) == bool(after_ns)


def test_a_trigger_from_before_the_arming_is_not_blamed_on_the_buffer(daemon, root):
    client = daemon.client()
    client.watch(command="sleep 100", settings=SKIP, after_s=0)
    folder = Path(client.report(client.snapshot()).Folder)
    ended(client)
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["trigger"]["time_ns"] = manifest["passes"][0]["window_ns"][0] - 170_000_000
    (folder / "manifest.json").write_text(json.dumps(manifest))

    first = perfboard.analyze(folder).to_json()["findings"][0]
    assert "That moment is not in it" in first and "buffer" not in first


@pytest.mark.parametrize("next_trigger_ns", [None, 2])
def test_a_full_history_keeps_what_is_nearest_to_the_trigger_and_has_no_gap(next_trigger_ns):
    history, start_s = History(keep_s=60, max_bytes=8), time.monotonic()
    for line in (b"1\n", b"2\n", b"3\n", b"4\n", b"T\n"):
        history.add(line)
    for line in (b"5\n", b"6\n", b"7\n", b"8\n"):
        history.add(line, trigger_ns=1)
    assert (history.since(start_s), history.lost_bytes_since(start_s)) == (b"4\nT\n5\n6\n", 10)
    history.add(b"9\n", trigger_ns=next_trigger_ns)
    assert history.since(start_s) == b"9\n"


def test_a_pid_among_a_spans_args_does_not_keep_its_rule_from_firing():
    owners, watcher = Owners(), SpanWatcher([parse_rule("span:job>1ms")])
    edge = {"name": "job", "tid": os.getpid()}
    events = [{**edge, "ph": "B", "ts": 0, "args": {"pid": 7}}, {**edge, "ph": "E", "ts": 5000}]
    lines = [owners.complete(json.dumps(each).encode() + b"\n", None) for each in events]
    assert [json.loads(each).get("pid") for each in lines] == [os.getpid()] * 2
    assert [len(watcher.check(each, 1)) for each in lines] == [0, 1]


@pytest.mark.parametrize(
    ("phases", "kept_ns", "restored"),
    [("BE", (1, 2), ""), ("BE", (2, 2), "X"), ("BE", (1, 1), "X"), ("be", (2, 2), "b")],
)
def test_only_the_lost_part_of_a_watched_span_is_restored(phases, kept_ns, restored):
    watcher = SpanWatcher([parse_rule("span:frame>1s")])
    for arrived_ns, ph in enumerate(phases, 1):
        event = {"ph": ph, "name": "frame", "ts": 10 * arrived_ns, "id": 1, "args": {ph: 1}}
        watcher.check(json.dumps(event).encode(), arrived_ns)
    (span,) = watcher.recent
    events = list(map(json.loads, span.missing_lines(*kept_ns).splitlines()))
    assert "".join(event["ph"] for event in events) == restored
    if restored == "X":
        assert (events[0]["ts"], events[0]["dur"], events[0]["args"]) == (10, 10, {"B": 1, "E": 1})


def test_a_ring_that_keeps_the_oldest_is_found_and_replaced(
    start_daemon, faulty_perf, build, spawn, tmp_path, root
):
    (tmp_path / "writable.c").write_text(WRITABLE_RING)
    library = build(tmp_path / "writable.c", "-shared", "-fPIC")
    perf = faulty_perf(f"if '--overwrite' in arguments: os.environ['LD_PRELOAD'] = '{library}'")
    daemon = start_daemon("--perf", perf)
    client = daemon.client()
    target = psutil.Process(spawn(build("duty.c"), 1234).pid)
    window = {"before_s": 60, "after_s": 0, "frequency_hz": 500, "buffer_mib": 4}
    settings = {"pids": [target.pid], "callGraph": "dwarf", **SKIP}
    assert "no-overwrite" in codes(client.watch(settings=settings, **window))
    (spool,) = (daemon.data_dir / "scratch").glob("*.data")
    eventually(lambda: spool.stat().st_size > 2**20 + spool.stat().st_blocks * 512)
    busy_from_ns, used_s = time.monotonic_ns(), target.cpu_times().user
    eventually(lambda: target.cpu_times().user > used_s + 0.05)
    report = client.report(client.snapshot())
    ended(client)

    assert (report.Status, "no-overwrite" in codes(report)) == ("finished", True)
    assert any("because it filled up" in warning for warning in report.Warnings)
    profile = perfboard.load(report.Folder)
    samples = profile.samples["cpu-clock"]
    assert {profile.threads[each].pid for each in samples.thread} == {target.pid}
    assert "heavy" in {profile.stacks.leaf(each).name for each in samples.stack}
    assert samples.time_ns[-1] > busy_from_ns
    faults = ("conversion", "shallow-stacks")
    assert not [each.message for each in profile.diagnostics if each.code in faults]


def test_a_perf_with_neither_way_is_refused_and_doctor_agrees(start_daemon, faulty_perf):
    perf = faulty_perf(
        "if arguments[0] in ('list', 'stat'): sys.exit(1)\n"  # so that doctor tries no events
        "for option in {'--overwrite', '--tail-synthesize'} & set(arguments):\n"
        "    sys.exit(f'unknown option {option}')"
    )
    client = start_daemon("--perf", perf).client()
    with pytest.raises(BoardError, match=r"cannot run.*unknown option"):
        client.watch(command="true")
    (check,) = (each for each in client.abilities().Checks if each.Code == "flight-recorder")
    assert (check.Level, "cannot run" in check.Message) == ("warning", True)


def test_a_configured_watchs_remedies_name_its_keys(start_daemon, root):
    config = (
        "[watch]\nenabled = true\nbefore_s = 600\nafter_s = 0\nfrequency_hz = 1\nbuffer_mib = 1"
    )
    client = start_daemon(config=config).client()
    eventually(lambda: client.status().Watch.State == "armed")
    report = client.report(client.snapshot())
    for texts in (report.Warnings, [d.text for d in perfboard.load(report.Folder).diagnostics]):
        text = " ".join(texts)
        assert "`before_s` under [watch]" in text and "`frequency_hz` under [watch]" in text
        assert not any(name in text for name in ("--before", "BeforeSeconds", "-F", "Frequency"))


def test_a_wrong_value_under_watch_is_named_by_its_key(tmp_path):
    (tmp_path / "config.toml").write_text("[watch]\nenabled = true\nbefore_s = 601")
    places = ["--data-dir", tmp_path / "data", "--listen", f"ipc://{tmp_path}/s"]
    result = run_cli("serve", "--config", tmp_path / "config.toml", *places)
    assert (result.returncode, "before_s is 601" in result.stderr) == (2, True)
