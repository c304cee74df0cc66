"""Orders and kinds of record that are hard to get from a real perf on demand."""

import json
import struct

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from perfboard_converters.load import load
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import call_chains, read_perf_data, records, replay
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.symbols.ranges import Ranges
from tests.perf_data.crafted import FIELDS, ROUND, comm, fork, mmap, note, raw, sample, write
from tests.perf_data.perf_peer import disagreements
from tests.perf_data.recordings import NO_PERF, check_invariants, named_stacks, record


def read(folder, *parts, **options):
    profile = load(write(folder / "p.data", *parts, **options), NO_PERF)
    check_invariants(profile)
    return profile


def leaves(profile):
    return [stack[-1] for stack in named_stacks(profile)]


@given(st.lists(st.tuples(st.sampled_from("ssssmr"), st.integers(0, 2)), min_size=1, max_size=80))
def test_records_from_several_cpus_are_played_in_time_order(tmp_path_factory, steps):
    """As perf does, a round empties one CPU's ring while the others go on filling."""
    rings, parts, expected, library, turn = [[], [], []], [], [], "unknown", 0
    for time_ns, (step, cpu) in enumerate([*steps, ("s", 0), *[("r", 0)] * 3], 1):
        if step == "s":
            rings[cpu].append(sample(time_ns, 7, 0x1010))
            expected.append(f"[{library}]")
        elif step == "m":
            library = f"lib{time_ns}"
            rings[cpu].append(mmap(time_ns, 7, 0x1000, 0x1000, f"/no/{library}"))
        else:
            parts += [*rings[turn], *([ROUND] if turn == 2 else [])]
            rings[turn], turn = [], (turn + 1) % 3
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(replay, "_MIN_ROUND_BYTES", 0)
        patch.setattr(replay, "_BATCH_SAMPLES", 2)
        patch.setattr(call_chains, "_CACHE_BYTES", 300)
        assert leaves(read(tmp_path_factory.mktemp("order"), *parts)) == expected


def test_samples_that_break_the_promise_of_rounds_are_still_sorted(tmp_path, monkeypatch):
    monkeypatch.setattr(replay, "_MIN_ROUND_BYTES", 0)
    parts = [part for time_ns in (50, 60, 70, 10) for part in (sample(time_ns, 7, 1), ROUND)]
    assert list(read(tmp_path, *parts).samples["cpu-clock"].time_ns) == [10, 50, 60, 70]


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20))))
def test_ranges_equal_painting_each_address(spans):
    ranges, painted = Ranges(None), [None] * 21
    for value, (start, end) in enumerate(spans):
        ranges.insert(start, end, value)
        painted[start:end] = [value] * (end - start)
    assert [ranges.at(address) for address in range(21)] == painted


def test_a_reused_pid_and_an_exec_forget_the_old_maps(tmp_path):
    profile = read(
        tmp_path,
        mmap(1, 7, 0x1000, 0x1000, "/no/old"),
        mmap(1, 8, 0x5000, 0x1000, "/no/parent"),
        sample(2, 7, 0x1010),
        fork(3, 7, 8),
        sample(4, 7, 0x1010),
        sample(5, 7, 0x5010),
        comm(6, 7, "new", by_exec=True),
        sample(7, 7, 0x5010),
    )
    assert leaves(profile) == ["[old]", "[unknown]", "[parent]", "[unknown]"]


def test_a_snapshots_closing_list_holds_only_since_the_last_exec_or_mapping(tmp_path):
    ring = [
        sample(10, 7, 0x1010),
        comm(20, 7, "new", by_exec=True),
        sample(30, 7, 0x1010),
        sample(40, 8, 0x1010),
        sample(50, 8, 0x5010),
        mmap(60, 8, 0x5000, 0x1000, "/no/plugin"),
        sample(70, 8, 0x5010),
        sample(80, 9, 0x1010),
    ]
    listing = [
        mmap(0, 7, 0x1000, 0x1000, "/no/new"),
        mmap(0, 8, 0x1000, 0x1000, "/no/steady"),
        mmap(0, 8, 0x5000, 0x1000, "/no/plugin"),
    ]
    line = "1000-2000 r-xp 00000000 08:01 12   /no/as it was\n"
    saved = [{"pid": pid, "ppid": 1, "threads": {pid: "gone"}, "maps": line} for pid in (8, 9)]
    (tmp_path / "p.processes.json").write_text(json.dumps({"format": 1, "processes": saved}))
    profile = read(tmp_path, *ring[::-1], ROUND, *listing, flags=layout.WRITE_BACKWARD)
    expected = ["[unknown]", "[new]", "[steady]", "[unknown]", "[plugin]", "[as it was]"]
    assert leaves(profile) == expected
    assert (profile.threads[2].name, profile.threads[2].parent_pid) == ("gone", 1)
    assert profile.metadata["cpu_first_ns"] == {"0": 10}
    assert profile.metadata["cpu_bytes"] == {"0": sum(map(len, ring))}


def test_losses_are_counted_once_and_throttling_is_told(tmp_path):
    profile = read(
        tmp_path,
        sample(1, 7, 1),
        note(records.LOST, 2, 7, struct.pack("<QQ", 0, 30)),
        note(records.LOST_SAMPLES, 3, 7, struct.pack("<Q", 2)),
        note(records.THROTTLE, 4, 7, bytes(24)),
        note(records.LOST_SAMPLES, 0, 0, struct.pack("<Q", 31)),  # perf's closing total
        raw(40, bytes(8)),
    )
    assert (profile.lost_samples, profile.throttle_count) == (33, 1)
    for fact in ("lost 33 samples", "throttled", "unknown types (40)"):
        assert any(fact in text for text in profile.warnings)


def test_samples_with_no_time_or_period(tmp_path):
    bare = raw(records.SAMPLE, struct.pack("<Qii", 0x1010, 7, 7), 2)
    mapping = raw(records.MMAP, struct.pack("<iiQQQ8sii", 7, 7, 0x1000, 0x1000, 0, b"/no/a", 7, 7))
    profile = read(tmp_path, bare, mapping, bare, fields=layout.IP | layout.TID)
    assert leaves(profile) == ["[unknown]", "[a]"]
    assert list(profile.samples["cpu-clock"].weight) == [1000, 1000]
    assert not profile.has_wall_clock


def test_impossible_samples_are_counted(tmp_path):
    short = raw(records.SAMPLE, bytes(8))
    profile = read(
        tmp_path, sample(1, 7, 1), short, sample(2**63, 7, 1), sample(2, 7, 1, period=2**63)
    )
    assert len(profile.samples["cpu-clock"]) == 1
    assert any("damaged records" in text and ": 3 (" in text for text in profile.warnings)


def test_a_long_period_is_kept(tmp_path):
    profile = read(tmp_path, sample(1, 7, 1), sample(2, 7, 1, period=2**40))
    assert list(profile.samples["cpu-clock"].weight) == [1000, 2**40]


def test_a_compression_bomb_ends_quickly(tmp_path):
    packer = zstandard.ZstdCompressor(level=1).compressobj()
    packed = b"".join(packer.compress(bytes(1 << 20)) for _ in range(300)) + packer.flush()
    profile = read(tmp_path, sample(1, 7, 1), raw(records.COMPRESSED, packed))
    assert any("damaged" in text for text in profile.warnings)


@pytest.mark.parametrize(
    ("recorded", "name"),
    [
        ("context-switches/period=1/", "context-switches"),
        ("cpu-clock/freq=999,call-graph=fp/u", "cpu-clock:u"),
        ("cpu_core/cycles:ppp/", "cpu_core/cycles:ppp/"),
        ("", "cpu-clock:u"),
    ],
)
def test_event_names(recorded, name):
    assert EventAttr(1, 0, 1, FIELDS, 0, layout.EXCLUDE_KERNEL, 0, 0, [], recorded).name == name


def test_events_of_one_name_are_merged(perf, program, tmp_path):
    events = "cpu-clock/name=cycles/,task-clock/name=cycles/"
    path = record(perf, tmp_path / "p.data", "-e", events, program("busy"))
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    assert list(profile.samples) == ["cycles"]
    assert disagreements(profile, perf, path) == {}
