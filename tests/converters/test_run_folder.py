import hashlib
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.load import load
from perfboard_converters.model import Mark, Span
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.markers import read_markers
from perfboard_core.errors import InputError
from perfboard_core.manifest import EventTotal
from perfboard_core.markers import MAX_LINE_BYTES
from tests.converters.profiles import MS, make_profile, make_run, record, slices_of, written
from tests.support import run_cli

FORK = "app 10/10 1.000000: PERF_RECORD_FORK(20:20):(10:10)\n"
DATA = FORK + "".join(
    f"p{pid} {pid}/{pid} 1.00{n}000: 1000000 cpu-clock:\n\t1 f{pid} (/app)\n"
    for n in range(10)
    for pid in (10, 20, 30)
)
SECOND = 1000 * MS


def run_in(tmp_path, **changes):
    return make_run(tmp_path / "run", DATA.encode(), **changes)


def with_markers(*events):
    builder = ProfileBuilder.extending(make_profile([(1, 11, "a")]))
    lines = [e if isinstance(e, bytes) else json.dumps(e).encode() for e in events]
    read_markers(io.BytesIO(b"\n".join(lines)), builder, 1000, 9 * MS)
    return builder.build()


def test_usage_markers_and_trigger_are_those_of_the_window(tmp_path):
    window = {"window_ns": [SECOND + 2 * MS, SECOND + 5 * MS], "only_pids": [10]}
    trigger = {"rule": "cpu>90", "detail": "CPU0 at 97 %", "time_ns": SECOND + 4 * MS}
    run = run_in(tmp_path, recording=window, trigger=trigger)
    chart = {"name": "CPU", "unit": "%", "product": ["CPU0", "CPU1"]}
    frames = [
        {"monotonic_ns": SECOND + n * MS, "system": [{**chart, "series": [n, None]}]}
        for n in range(10)
    ]
    usage = {"format": 1, "frames": frames, "events": [{"name": "cycles"}]}
    (run / "usage.json").write_text(json.dumps(usage))
    span = {"ph": "X", "name": "frame", "pid": 10, "tid": 10, "dur": 1500.5}
    spans = [{**span, "ts": 1_000_000 + 1000 * n} for n in (0, 1, 6)]
    (run / "markers.jsonl").write_text("".join(json.dumps(each) + "\n" for each in spans))

    profile = load(run)
    assert (profile.start_ns, profile.end_ns) == tuple(window["window_ns"])
    pids = [profile.threads[thread].pid for thread in profile.samples["cpu-clock"].thread]
    assert pids == [10, 20] * 4
    assert [(c.group, c.name, list(c.value)) for c in profile.counters] == [
        ("CPU", "CPU0", [2, 3, 4, 5])
    ]
    assert [(s.start_ns, s.duration_ns) for s in profile.spans] == [(SECOND + MS, 1_500_500)]
    assert [(m.name, m.time_ns) for m in profile.marks] == [("trigger: cpu>90", SECOND + 4 * MS)]
    assert profile.run.event_totals == [EventTotal("cycles")]
    assert (profile.metadata["hostname"], profile.warnings) == ("cam1", [])

    slices = {event["name"]: event for event in slices_of(written(profile, "trace"))}
    assert slices["f10"]["ts"] - slices["frame"]["ts"] == 1000


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"format": 2}, "format 2.*upgrade"),
        ({"passes": "x"}, "damaged"),
        ({"passes": [], "error": "perf is missing"}, "recorded nothing: perf is missing"),
        ({"recording": {"data": "../outside"}}, "not a plain name"),
        ({"recording": {"data": "..\\outside"}}, "not a plain name"),
        ({"recording": {"name": "a/../../b"}}, "not a plain name"),
        ({"recording": {"data": "link"}}, "leads out"),
        ({"recording": {"data": "absent"}}, "has no absent"),
        ({"recording": {"window_ns": [1, 2**70]}}, "damaged"),
    ],
)
def test_a_manifest_is_not_trusted(tmp_path, changes, message):
    run = run_in(tmp_path, **changes)
    (tmp_path / "outside").write_text(DATA)
    (run / "link").symlink_to(tmp_path / "outside")
    with pytest.raises(InputError, match=message):
        load(run)


def test_other_folders_and_passes_are_refused(tmp_path):
    with pytest.raises(InputError, match="not a run"):
        load(tmp_path)
    with pytest.raises(InputError, match="no pass 'second'; it has: process"):
        load(run_in(tmp_path), ReadOptions(run_pass="second"))


@pytest.mark.parametrize("junk", [None, 5, "text", [1], {"findings": 3, "description": 3}])
@pytest.mark.parametrize("key", ["quality", "target", "event_totals"])
def test_a_damaged_description_is_reported_and_does_not_hide_the_samples(tmp_path, key, junk):
    profile = load(run_in(tmp_path, **{key: junk}))
    assert len(profile.samples["cpu-clock"]) == 30
    assert f"`{key}` is damaged" in profile.diagnostics[0].message


def test_converting_keeps_the_keys_of_a_later_release(tmp_path):
    run = run_in(tmp_path, recording={"later": 1}, also_later=[2])
    assert run_cli("convert", run).returncode == 0
    manifest = json.loads((run / "manifest.json").read_text())
    assert (manifest["passes"][0]["later"], manifest["also_later"]) == (1, [2])


def test_damaged_usage_does_not_hide_the_samples(tmp_path):
    run = run_in(tmp_path)
    (run / "usage.json").write_text('{"format":1,"frames":[{"monot')
    profile = load(run)
    assert len(profile.samples["cpu-clock"]) == 30
    assert "usage.json is damaged" in profile.warnings[0]


def test_every_kind_of_marker():
    here, there = {"pid": 10, "tid": 11}, {"pid": 20, "tid": 21}
    profile = with_markers(
        {"ph": "e", "name": "photo", "id": 7, "ts": 900, "args": {"b": 2}, **there},
        {"ph": "b", "name": "photo", "id": "7", "ts": 100, "args": {"a": 1}, **here},
        {"ph": "B", "name": "outer", "ts": 200, **here},
        {"ph": "B", "name": "inner", "ts": 300.25, **here},
        {"ph": "E", "ts": 400, **here},
        {"ph": "E", "name": "outer", "ts": 500, **here},
        {"ph": "X", "name": "no ids", "ts": 600, "dur": 1, "tid": 11},
        {"ph": "i", "name": "ready", "ts": 700, **there},
        {"ph": "C", "name": "queue", "ts": 800, "args": {"value": 3}, **here},
    )
    assert profile.spans == [
        Span("photo", 100_000, 800_000, 0, 1, True, {"a": 1, "b": 2}),
        Span("outer", 200_000, 300_000, 0, 0, False, None),
        Span("inner", 300_250, 99_750, 0, 0, False, None),
        Span("no ids", 600_000, 1000, 0, 0, False, None),
    ]
    assert profile.marks == [Mark("ready", 700_000, 1, None)]
    assert [(c.group, c.pid, list(c.value)) for c in profile.counters] == [("queue", 10, [3])]
    assert profile.warnings == []


def test_bad_markers_are_counted_and_skipped():
    good = {"ph": "X", "name": "ok", "ts": 5, "dur": 1}
    bad = [
        b'{"ph":"X","na',
        b'{"ph":"i","ts":5,"name":"\xff"}',
        b"x" * (3 * MAX_LINE_BYTES),
        {**good, "args": json.loads('{"a":' * 100 + "1" + "}" * 100)},
        {**good, "dur": -1},
        {**good, "dur": None},
        {**good, "ts": 1e300},
        {**good, "pid": 2**40},
        {**good, "ph": "Z"},
        {**good, "ph": "C", "args": {"value": "high"}},
    ]
    profile = with_markers(good, *bad, b"", good)
    assert len(profile.spans) == 2
    (warning,) = profile.warnings
    assert "skipped: 10 (the first is line 2" in warning


def test_unpaired_markers_and_a_wrong_clock_are_reported():
    assert "left out: 1" in with_markers({"ph": "B", "name": "hang", "ts": 5}).warnings[0]
    assert "CLOCK_MONOTONIC" in with_markers({"ph": "i", "name": "a", "ts": 1.7e15}).warnings[0]


MARKERS = st.fixed_dictionaries(
    {"ph": st.sampled_from("XBEbeiCM"), "ts": st.floats(0, 10_000), "name": st.sampled_from("ab")},
    optional={
        "dur": st.floats(0, 5000),
        "id": st.integers(0, 2),
        "tid": st.integers(10, 12),
        "pid": st.integers(9, 10),
        "args": st.sampled_from([{}, {"n": 2**70}, {"n": 1.5}, {"name": "x"}]),
    },
)


@given(st.lists(MARKERS, max_size=15))
def test_any_markers_give_a_trace_that_nests(events):
    profile = with_markers(*events)
    shown = [e for e in slices_of(written(profile, "trace")) if e["cat"] == "blink.user_timing"]
    assert len(shown) == len(profile.spans)


def test_a_host_with_symbols_rewrites_the_runs_files(perf, build, tmp_path):
    program = tmp_path / "duty"
    program.write_bytes(build("duty.c").read_bytes())
    program.chmod(0o755)
    record(perf, tmp_path / "perf.data", program, 1)
    run = make_run(tmp_path / "run", (tmp_path / "perf.data").read_bytes())
    moved = tmp_path / "sysroot" / program.relative_to("/")
    moved.parent.mkdir(parents=True)
    program.rename(moved)

    assert run_cli("convert", run).returncode == 0
    assert '"heavy"' not in (run / "Trace-process.json").read_text()
    result = run_cli("convert", run, "--symfs", tmp_path / "sysroot")
    manifest = json.loads((run / "manifest.json").read_text())
    assert len(result.stdout.splitlines()) == len(manifest["files"]) == 2
    assert manifest["passes"][0]["converted"] is True
    for entry in manifest["files"]:
        data = (run / entry["name"]).read_bytes()
        assert b'"heavy"' in data
        assert (entry["size"], entry["sha256"]) == (len(data), hashlib.sha256(data).hexdigest())


def test_a_run_is_untouched_when_one_pass_fails_or_files_go_elsewhere(tmp_path):
    passes = [{"name": "process", "data": "perf-process.data"}, {"name": "b", "data": "absent"}]
    run = run_in(tmp_path, passes=passes)
    before = {path: path.read_bytes() for path in run.iterdir()}
    for arguments in (
        [],
        ["--thread", "10"],
        ["-o", run / "manifest.json"],
        ["-o", tmp_path / "x"],
    ):
        assert run_cli("convert", run, *arguments).returncode == 2
    assert not (tmp_path / "x").exists()
    assert run_cli("convert", run, "--pass", "process", "-o", tmp_path / "out").returncode == 0
    assert {path: path.read_bytes() for path in run.iterdir()} == before
    assert len(list((tmp_path / "out").glob("Trace-process.thread-*.cpuprofile"))) == 3


def test_converting_a_run_prints_a_note_as_a_note(tmp_path):
    unnamed = "app 10/10 1.100000: 1000000 cpu-clock:\n\t1 [unknown] (/lib.so)\n"
    result = run_cli("convert", make_run(tmp_path / "run", (DATA + unnamed).encode()))
    assert "note: about 3% of the samples" in result.stderr
