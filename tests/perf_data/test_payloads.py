"""Tracepoints' fields, decoded by the formats in the recording."""

import re
import struct
import subprocess
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_converters.readers.perf_data.records import strided
from perfboard_converters.select import Selection, select
from perfboard_core.tracepoints import parse_tracing_data
from tests.perf_data.crafted import FIELDS, sample, tracing_data, with_payload, write
from tests.perf_data.recordings import NO_PERF, check_invariants, record
from tests.support import require

EVENT_ID = 300
INTEGER_TYPES = {
    "u8": "B",
    "__s8": "b",
    "short": "h",
    "unsigned short int": "H",
    "pid_t": "i",
    "unsigned int": "I",
    "uint32_t": "I",
    "long long": "q",
    "u64": "Q",
}
WAKING = [
    ("unsigned short common_type", 0, 2, 0),
    ("unsigned char common_flags", 2, 1, 0),
    ("char comm[TASK_COMM_LEN]", 8, 16, 1),
    ("pid_t pid", 24, 4, 1),
]


def read(folder, fields, payloads, long_bytes=8, name="probe"):
    """A recording of a tracepoint whose fields are a declaration, an offset, a size and a sign."""
    lines = "".join("\tfield:{};\toffset:{};\tsize:{};\tsigned:{};\n".format(*f) for f in fields)
    text = f'name: {name}\nID: {EVENT_ID}\nformat:\n{lines}\nprint fmt: "field:x;"\n'
    samples = (with_payload(sample(n, 7, 1), each) for n, each in enumerate(payloads, 1))
    options = {"fields": FIELDS | layout.RAW, "event": (layout.TRACEPOINT, EVENT_ID, 1)}
    path = write(folder / "p.data", tracing_data(text, long_bytes), *samples, **options)
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    return profile


def rows_of(samples):
    return [{name: f[row] for name, f in samples.payload.items()} for row in range(len(samples))]


def integers(code):
    bits = 8 * struct.calcsize(code)
    low = -(1 << bits - 1) if code.islower() else 0
    return st.integers(low, low + (1 << bits) - 1)


@st.composite
def tracepoints(draw):
    """Fields of each kind at any alignment, and some rows of values with their payloads."""
    rows = [({}, bytearray(), []) for _ in range(draw(st.integers(1, 4)))]
    fields = []
    for name in (f"field{number}" for number in range(draw(st.integers(1, 6)))):
        c_type = draw(st.sampled_from(["char", *INTEGER_TYPES]))
        code, count = INTEGER_TYPES.get(c_type, "b"), draw(st.integers(1, 5))
        shape = draw(st.sampled_from(["one", count, "SOME_LEN", "__data_loc", "__rel_loc"]))
        is_dynamic, gap = shape in ("__data_loc", "__rel_loc"), bytes(draw(st.integers(0, 3)))
        offset = len(rows[0][1]) + len(gap)
        for values, fixed, dynamic in rows:
            length = draw(st.integers(0, 5)) if is_dynamic else 1 if shape == "one" else count
            if c_type == "char" and shape != "one":
                values[name] = draw(st.text("ab =", max_size=length))
                content = (values[name].encode() + b"\0junk")[:length]
            else:
                items = draw(st.tuples(*[integers(code)] * length))
                values[name] = items[0] if shape == "one" else items
                content = struct.pack(f"<{length}{code}", *items)
            fixed += gap + (bytes(4) if is_dynamic else content)
            dynamic += [(offset, shape, content)] if is_dynamic else []
        declaration = f"{c_type} {name}" + ("" if shape == "one" else f"[{shape}]")
        declaration = f"{shape} {c_type}[] {name}" if is_dynamic else declaration
        fields.append((declaration, offset, len(rows[0][1]) - offset, int(code.islower())))
    for _, payload, dynamic in rows:
        for offset, shape, content in dynamic:
            start = len(payload) - (offset + 4 if shape == "__rel_loc" else 0)
            struct.pack_into("<HH", payload, offset, start, len(content))
            payload += content
    return fields, [values for values, _, _ in rows], [bytes(payload) for _, payload, _ in rows]


@given(tracepoints())
def test_any_format_gives_back_what_was_packed(tmp_path_factory, tracepoint):
    fields, expected, payloads = tracepoint
    profile = read(tmp_path_factory.mktemp("format"), fields, payloads)
    assert rows_of(profile.samples["probe"]) == expected
    assert profile.warnings == []


WORDS = ["__data_loc ", "__rel_loc ", "char ", "long ", "u16 ", "* ", "[", "]", "0", "3", "²", "x"]
DECLARATIONS = st.sampled_from([each[0] for each in WAKING]) | st.lists(
    st.sampled_from(WORDS), max_size=6
).map("".join)
NUMBERS = st.integers(0, 9) | st.integers(0, 10**6)


@given(
    st.lists(st.tuples(DECLARATIONS, NUMBERS, NUMBERS, st.integers(0, 2)), max_size=6),
    st.lists(st.binary(max_size=40), min_size=1, max_size=3),
)
def test_a_damaged_format_loses_no_sample(tmp_path_factory, fields, payloads):
    profile = read(tmp_path_factory.mktemp("damaged"), fields, payloads, name="sched_waking")
    assert len(rows_of(profile.samples["sched:sched_waking"])) == len(payloads)


@pytest.mark.parametrize(("long_bytes", "expected"), [(4, (1, 2)), (8, (1 + (2 << 32),))])
def test_a_long_has_the_boards_size(tmp_path, long_bytes, expected):
    fields = [("unsigned long args[NR_ARGS]", 0, 8, 0), ("char buf[]", 8, 0, 1)]
    profile = read(tmp_path, fields, [struct.pack("<II", 1, 2) + b"the rest\0"], long_bytes)
    assert rows_of(profile.samples["probe"]) == [{"args": expected, "buf": "the rest"}]


def test_a_short_payload_is_reported_and_makes_no_wakeup(tmp_path):
    sound = struct.pack("<HB5x16si", EVENT_ID, 0, b"worker", 42)
    profile = read(tmp_path, WAKING, [sound[:10], sound], name="sched_waking")
    rows = rows_of(profile.samples["sched:sched_waking"])  # though the file names no event
    assert [row["comm"] for row in rows] == ["", "worker"]
    assert list(profile.wakeups.woken_tid) == [42]
    for fact in ("damaged records", "wakeups were left out"):
        assert any(fact in text for text in profile.warnings)


def test_an_unaligned_field_of_an_empty_batch():
    """A probe's arguments are packed, and a batch may end before a rare event's next sample."""
    assert not strided(b"", 17, 32, "Q")


def test_arrays_that_never_repeat_cost_little_more_than_their_bytes(tmp_path):
    """The arguments of system calls are such."""
    count = 5000
    payloads = [struct.pack("<6Q", *range(n << 32, (n << 32) + 6)) for n in range(count)]
    tracemalloc.start()
    try:
        profile = read(tmp_path, [("unsigned long args[6]", 0, 48, 0)], payloads)
        held_bytes = tracemalloc.get_traced_memory()[0]
        profile.samples["probe"].payload.clear()
        held_bytes -= tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held_bytes < 2 * 48 * count


@pytest.fixture(scope="module")
def tracefs():
    events = Path("/sys/kernel/tracing/events")
    require((events / "sched").is_dir(), "tracefs is not mounted")
    return events


def test_every_format_of_this_kernel_is_parsed_whole(tracefs):
    for path in tracefs.glob("*/*/format"):
        text = path.read_bytes()
        (tracepoint,) = parse_tracing_data(text).values()
        declared = len(set(re.findall(rb"\tfield:[^;]*?(\w+)(?:\[[^;]*\])?;", text)))
        assert (tracepoint.name, len(tracepoint.fields)) == (path.parent.name, declared)


# Some of what perf prints for each event. The second `sched_waking` is merged with the first.
PRINTED = {
    "sched:sched_waking": "comm={comm} pid={pid} prio={prio} target_cpu={target_cpu:03}",
    "sched:sched_switch": "==> next_comm={next_comm} next_pid={next_pid} next_prio={next_prio}",
    "sched:sched_process_exec": "filename={filename} pid={pid} old_pid={old_pid}",
    "raw_syscalls:sys_enter": "NR {id} ({args[0]:x}, {args[1]:x}, {args[2]:x}, {args[3]:x},",
}


@pytest.mark.parametrize("options", [[], ["-g"]], ids=["plain", "call-chains"])
def test_real_payloads_agree_with_perf_script(system_perf, tracefs, tmp_path, options):
    events = ",".join([*PRINTED, "sched:sched_waking"])
    script = "(sleep 0.05; /bin/echo) | tac"
    path = record(system_perf, tmp_path / "p.data", *options, "-e", events, "sh", "-c", script)
    command = [system_perf, "script", "--ns", "-F", "time,event,trace", "-i", path]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = re.findall(r"(?m)^ *(\d+)\.(\d{9}): +(\S+): (.*)$", text)
    printed = {(event, int(seconds + ns)): trace for seconds, ns, event, trace in lines}
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert set(profile.samples) == set(PRINTED)
    assert sum(map(len, profile.samples.values())) == len(lines)
    for event, samples in profile.samples.items():
        assert samples.is_complete
        for time_ns, row in zip(samples.time_ns, rows_of(samples), strict=True):
            assert PRINTED[event].format(**row) in printed[event, time_ns]

    execs = select(profile, Selection(processes=["tac"])).samples["sched:sched_process_exec"]
    assert [Path(row["filename"]).name for row in rows_of(execs)] == ["tac"]
