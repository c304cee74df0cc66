import contextlib
import gzip
import io
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters import export
from perfboard_converters.assessment import assess
from perfboard_converters.load import load
from perfboard_converters.model import Frame, FrameKind, SwitchKind
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_script import read_perf_script
from perfboard_converters.timeline import waits
from perfboard_core.errors import InputError
from tests.converters.profiles import record, totals, written
from tests.support import ARM64, REPOSITORY, corpus_cases

TEXT = """\
# cmdline : /usr/bin/perf record -g ./app
app 10/11 [001] 5.000000001:    1000000 cpu-clock:u:
\t            11d0 heavy+0x37 (/opt/app)
\t            12bb main+0x17 (/opt/app)

app 10/11 [000] 5.001000:    1000000 cpu-clock:u:
\t            11f0 light+0x7 (/opt/app)
\t            12bb main+0x17 (/opt/app)
"""


def read(text):
    return read_perf_script(io.BytesIO(text.encode()), ReadOptions())


def only_path(profile):
    (samples,) = profile.samples.values()
    (stack,) = samples.stack
    return profile.stacks.path(stack)


@pytest.mark.parametrize(("path", "expected"), corpus_cases("perfscript"))
def test_public_files(path, expected):
    profile = load(path)
    assert {event: len(s) for event, s in profile.samples.items()} == expected["samples_by_event"]
    assert profile.has_wall_clock == expected["has_time"]
    assert (max(profile.stacks.parent) >= 0) == expected["has_callgraph"]
    assert not any("skipped" in warning for warning in profile.warnings)


def test_arm64_text():
    profile = load(ARM64 / "tiny.perf-script.txt")
    leaves = [profile.stacks.leaf(stack).name for stack in profile.samples["cycles"].stack]
    assert (leaves.count("leaf_a"), leaves.count("leaf_b")) == (176, 52)


@pytest.mark.parametrize(
    ("header", "thread", "event", "weight"),
    [
        (
            "Web Content 2  7564/7570  25.839818:  9 cycles:uppp: ",
            (7564, 7570, "Web Content 2"),
            "cycles:uppp",
            9,
        ),
        ("   kworker/0:1  12 [003] 1.000001: cycles: ", (12, 12, "kworker/0:1"), "cycles", 1),
        (
            "[ET_NET 0] 77 [000] U 1.000001:  3 cpu/event=0x3c,period=3/u:",
            (77, 77, "[ET_NET 0]"),
            "cpu/event=0x3c,period=3/u",
            3,
        ),
        ("pool 7 19983 cycles:", (19983, 19983, "pool 7"), "cycles", 1),
        ("cc1 19983          5 cycles:", (19983, 19983, "cc1"), "cycles", 5),
        ("dd 4/5 [001] 6 cycles:", (4, 5, "dd"), "cycles", 6),
        (
            ":88    88 1.000001: 1 sched:sched_switch: prev_comm=a 1.5: b",
            (88, 88, ""),
            "sched:sched_switch",
            1,
        ),
        ("app 1.000001: ", (1, 1, "app"), "samples", 1),
        (" 31/32  1.000001:         40 ", (31, 32, ""), "samples", 40),
        ("app   31/32 ", (31, 32, "app"), "samples", 1),
        ("app 31 2026-01-02 03:04:05.678901 1.000001: cycles:", (31, 31, "app"), "cycles", 1),
    ],
)
def test_headers(header, thread, event, weight):
    profile = read(f"{header}\n\t  12bb main (/opt/app)\n")
    assert [(t.pid, t.tid, t.name) for t in profile.threads] == [thread]
    assert list(profile.samples[event].weight) == [weight]
    assert only_path(profile) == [Frame("main", "/opt/app")]


@pytest.mark.parametrize(
    ("line", "frame"),
    [
        (
            "1 f(int (*)(char)) const+0x1 (/a b/l (x).so)",
            Frame("f(int (*)(char)) const", "/a b/l (x).so"),
        ),
        ("1 f (/tmp/gone (deleted))", Frame("f", "/tmp/gone")),
        ("1 f (/lib/a.so+0x1234)", Frame("f", "/lib/a.so")),
        ("1 g(int)", Frame("g(int)")),
        ("1 a::operator-> (/a)", Frame("a::operator->", "/a")),
        ("1 _ZN1a1bEv (/a)", Frame("a::b", "/a")),
        ("1 [unknown] (/lib/libc.so.6)", Frame("[libc.so.6]", "/lib/libc.so.6", resolved=False)),
        ("1 [unknown] ([unknown])", Frame("[unknown]", resolved=False)),
        ("bf001000 probe ([wifi])", Frame("probe", "[wifi]", kind=FrameKind.KERNEL)),
        ("1 now ([vdso])", Frame("now", "[vdso]")),
        ("main (/a)", Frame("main", "/a")),
    ],
)
def test_frames(line, frame):
    assert only_path(read(f"app 1 1.000001: cycles:\n\t{line}")) == [frame]


@pytest.mark.parametrize(
    "rest",
    [
        "cycles:  ffffffff8beead90 start ([kernel.kallsyms])",
        "cycles: 8beead90 start ([kernel.kallsyms])",
        "1 block:issue: 259,76 R 4096 () 5762 + 8 [fio]         8beead90 start ([kernel.kallsyms])",
        "1 page-faults:     7f00aa001000 ffffffff8beead90 start ([kernel.kallsyms])",
        "1  ffffffff8beead90 start ([kernel.kallsyms])",
    ],
)
def test_samples_on_one_line(rest):
    assert [frame.name for frame in only_path(read(f"  fio 2 1.791544: {rest}"))] == ["start"]


def test_source_lines_and_inlined_frames():
    chain = "\t11d0 inner+0x3\n  /src/a.h:{} (inlined)\n\t11d0 outer+0x3 (/a)\n  /src/a.c:9\n"
    chain += "\t1090 _start (/a)\n  ??:0\n\n"
    profile = read("".join(f"a 1 1.00000{n}: cycles:\n" + chain.format(n) for n in (5, 4, 6)))
    (stack,) = set(profile.samples["cycles"].stack)
    assert profile.stacks.path(stack) == [
        Frame("_start", "/a"),
        Frame("outer", "/a", "/src/a.c", 9),
        Frame("inner", "/a", "/src/a.h", 4, inlined=True),
    ]


@pytest.mark.parametrize("suffix", ["", " (inlined)"])
@pytest.mark.parametrize("sample", ["\n\t", " "], ids=["chain", "one-line"])
@pytest.mark.parametrize(
    ("printed", "file", "line"),
    [
        ("a.c:12", "a.c", 12),
        ("/my src/a (old).c:12", "/my src/a (old).c", 12),
        ("a.c:12 (discriminator 3)", "a.c", 12),
        ("a.c:0", "a.c", 0),
        ("a.c:?", "a.c", 0),
        (":0", "", 0),
        (":?", "", 0),
        (":12", "", 0),
        ("??:0", "", 0),
        ("??:?", "", 0),
        ("app[11d0]", "", 0),
        ("[kernel.kallsyms][ffffffff8beead90]", "", 0),
        ("[JIT] tid 7[7f0011d0]", "", 0),
        ("[11d0]", "", 0),
        ("parse+16", "", 0),
        ("add(int, char const*)+16", "", 0),
        ("+16", "", 0),
    ],
)
def test_every_form_of_source_line(printed, file, line, sample, suffix):
    text = f"app 1 1.000001: 1 cycles:{sample}11d0 parse+0x10 (/a)\n  {printed}{suffix}"
    for profile in (read(text + "\n"), read(text)):
        assert only_path(profile) == [Frame("parse", "/a", file, line, inlined=bool(suffix))]
        assert profile.warnings == []


def test_a_source_line_without_a_file_is_not_skipped():
    profile = load(REPOSITORY / "tests/data/unknown-source-line.txt")
    assert (len(profile.samples["cpu-clock"]), profile.warnings) == (2, [])
    assert profile.stacks.frames == [
        Frame("start", "/opt/app"),
        Frame("parse", "/opt/app", "parse.c", 12),
    ]


@pytest.mark.parametrize("numbers", [(0, 7, 9), (9, 0, 7), (7, 9, 0)])
def test_an_unknown_line_is_not_a_functions_lowest(numbers):
    profile = read("".join(f"a 1 1.000001: 1 cycles:\n\t11d0 f (/a)\n  a.c:{n}\n" for n in numbers))
    assert profile.stacks.frames == [Frame("f", "/a", "a.c", 7)]


def test_switch_task_and_lost_records():
    profile = read("""\
sh 5 [001] 1.000000000: PERF_RECORD_FORK(7:8):(5:5)
sh 8 [001] 1.000000001: PERF_RECORD_COMM exec: a:b:7/8
a:b 8 [001] 1.100000000: PERF_RECORD_SWITCH OUT preempt
a:b 8 [001] 1.200000000: PERF_RECORD_SWITCH_CPU_WIDE IN           prev pid/tid:     0/0
a:b 8 [001] 1.300000000: PERF_RECORD_SWITCH OUT
sh 5 [000] 1.350000000: 1 sched:sched_waking: comm=a:b pid=8 prio=120 target_cpu=001
a:b 8 [001] 1.400000000: PERF_RECORD_SWITCH IN
a:b 8 [001] 1.500000000: PERF_RECORD_LOST lost 42
a:b 8 [001] 1.600000000: PERF_RECORD_EXIT(7:8):(5:5)
""")
    thread = profile.threads[0]
    assert (thread.pid, thread.tid, thread.name, thread.parent_pid) == (7, 8, "a:b", 5)
    assert (thread.start_ns, thread.end_ns, profile.lost_samples) == (10**9, 16 * 10**8, 42)
    assert [(wait.kind, wait.woken_ns) for wait in waits(profile)] == [
        (SwitchKind.PREEMPTED, None),
        (SwitchKind.BLOCKED, 1_350_000_000),
    ]


@pytest.mark.parametrize(
    "data",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n", "\r").encode(),
        TEXT.replace("\n", "\n\n").encode(),
        TEXT.replace("\n\n", "\n").rstrip().encode(),
        TEXT.expandtabs().encode("utf-16"),
        TEXT.replace("\t            ", "").encode("utf-16-be"),
        gzip.compress(TEXT.encode("utf-16")),
    ],
    ids=["bom-crlf", "cr", "double-spaced", "dense", "utf-16", "unindented", "gzip"],
)
def test_as_people_save_it(tmp_path, data):
    (tmp_path / "saved").write_bytes(data)
    profile = load(tmp_path / "saved")
    assert totals(profile) == totals(read(TEXT))
    assert list(profile.samples["cpu-clock:u"].time_ns) == [5_000_000_001, 5_001_000_000]
    assert profile.warnings == []


def test_other_lines_are_counted_and_take_their_frames_with_them():
    profile = read(f"$ perf script\n{TEXT}\napp ?? broken\n\t  12bb main+0x17 (/opt/app)\n")
    assert totals(profile) == totals(read(TEXT))
    assert "skipped: 3, of which the first is line 1: '$ perf script'" in profile.warnings[0]


@pytest.mark.parametrize("missing", [3, 12, 35, 70, 100])
def test_text_cut_within_a_line_says_so(missing):
    assert any("cut off" in warning for warning in read(TEXT[:-missing]).warnings)


def test_text_without_its_last_newline_is_whole():
    assert read(TEXT.rstrip()).warnings == []


def test_a_cut_gzip_gives_what_it_holds(tmp_path):
    (tmp_path / "cut").write_bytes(gzip.compress(TEXT.encode() * 5000)[:-500])
    profile = load(tmp_path / "cut")
    assert 5000 < len(profile.samples["cpu-clock:u"]) < 10_000
    assert any("cut off" in warning for warning in profile.warnings)


@pytest.mark.parametrize(
    "text",
    [
        "hello\nworld\n",
        "a,b\n1,2\n",
        "main;heavy 12\nmain;light 4\n",
        "Chapter 1 intro: why\n",
        "12:00:01 app[12]: started 3 workers: ok\n",
        "[    1.234567] usb 1-1: new device\n",
        "# Title\n\nSome text\n    a list\n",
        "12.345: started\n",
        "[1, 2, 3]",
        "\x7fELF\0\0",
        "x" * (3 << 20),
        "noise\n" * 5000,
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_other_files_are_refused(text):
    with pytest.raises(InputError, match="not a format that perfboard reads"):
        read(text)


@given(
    st.lists(
        st.tuples(
            st.integers(0, len(TEXT)), st.integers(0, 30), st.text("09 \n\t:./([-#", max_size=25)
        )
    )
)
def test_damaged_text_gives_an_error_or_a_profile_that_can_be_written(edits):
    text = TEXT
    for start, length, new in edits:
        text = text[:start] + new + text[start + length :]
    with contextlib.suppress(InputError):
        profile = read(text)
        assert any(profile.samples.values()) or assess(profile)
        for to in export.FORMATS:
            written(profile, to)


@pytest.mark.parametrize(
    ("header", "thread"),
    [
        (" 7328/7330      500000 ", (7328, 7330, "")),
        (" 7330     500000 ", (7330, 7330, "")),
        ("    500000 ", (1, 1, "")),
        ("app     500000 cycles: ", (1, 1, "app")),
        ("app  7330     500000 ", (7330, 7330, "app")),
    ],
)
def test_a_period_without_a_time_is_neither_an_id_nor_a_frame(header, thread):
    profile = read(f"{header}\n\t            12bb main\n\n" * 3)
    assert [(t.pid, t.tid, t.name) for t in profile.threads] == [thread]
    (samples,) = profile.samples.values()
    assert list(samples.weight) == [500_000] * 3
    assert profile.stacks.frames == [Frame("main")]


@pytest.mark.parametrize("period", ["", "     500000"])
def test_one_line_samples_need_neither_event_nor_library(period):
    profile = read(f"   app  7328  5059.457724:{period}      555c0eab41ad main\n")
    assert only_path(profile) == [Frame("main")]


@pytest.fixture(scope="module")
def recording(perf, build, tmp_path_factory):
    path = tmp_path_factory.mktemp("script") / "perf.data"
    record(perf, path, build("duty.c"), 2, options=["--switch-events", "--sample-cpu"])
    return path


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--header --ns --show-switch-events --show-task-events --show-mmap-events",
        "-F +pid,+misc,+srcline",
        "-G",
        "-F comm,tid,event,ip,sym",
        "-F comm,tid,ip,sym,dso",
        "-F tid,time,ip,sym",
    ],
)
def test_real_output_with_any_fields(perf, recording, options):
    command = [perf, "script", "-i", recording, "--no-inline", *options.split()]
    profile = read(subprocess.run(command, capture_output=True, text=True, check=True).stdout)

    def own_leaves(profile):
        (samples,) = profile.samples.values()
        names = (profile.stacks.leaf(stack).name for stack in samples.stack)
        return [name if name in ("heavy", "light") else None for name in names]

    assert own_leaves(profile) == own_leaves(load(recording))
    assert not any("skipped" in warning for warning in profile.warnings)


def test_round_markers_are_no_samples(perf, recording):
    """With this option perf does not sort its records, so it may itself lose names."""
    command = [perf, "script", "-i", recording, "--no-inline", "--show-round-events"]
    profile = read(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    (printed,), (recorded,) = profile.samples.values(), load(recording).samples.values()
    assert len(printed) == len(recorded)
    assert not any("skipped" in warning for warning in profile.warnings)


@pytest.mark.parametrize(
    ("event", "attributes", "call_graph", "user_only"),
    [
        ("cycles", "", None, False),
        ("cycles:u", "", None, True),
        ("cycles:uk", "sample_type = IP|TID|CALLCHAIN", "fp", False),
        ("cycles", "sample_type = CALLCHAIN|STACK_USER, exclude_kernel = 1", "dwarf", True),
        ("cycles", "sample_type = CALLCHAIN, branch_sample_type = USER|CALL_STACK", "lbr", False),
    ],
)
def test_how_an_event_was_recorded(event, attributes, call_graph, user_only):
    text = f"# event : name = {event}, , {attributes}\n" + TEXT.replace("cpu-clock:u", event)
    samples = read(text).samples[event]
    assert (samples.call_graph, samples.user_only) == (call_graph, user_only)


@pytest.mark.parametrize(
    ("comment", "fields", "is_complete"),
    [
        ("", "1 context-switches", True),
        ("", "7 context-switches", False),
        ("", "context-switches", False),
        ("", "sched:sched_switch", True),
        ("cmdline : perf record -F 99", "sched:sched_switch", False),
        ("event : name = cs, { sample_period, sample_freq } = 1, inherit = 1", "cs", True),
        ("event : name = cs, { sample_period, sample_freq } = 1, freq = 1", "cs", False),
    ],
)
def test_whether_every_occurrence_is_there(comment, fields, is_complete):
    text = f"# {comment}\napp 10 5.000001: {fields}:\n\t11d0 heavy (/opt/app)\n"
    assert [each.is_complete for each in read(text).samples.values()] == [is_complete]


def test_a_stray_byte_costs_only_its_character(tmp_path):
    (tmp_path / "text").write_bytes(TEXT.encode().replace(b"heavy", b"h\xe9avy"))
    assert "h\ufffdavy" in [frame.name for frame in load(tmp_path / "text").stacks.frames]
