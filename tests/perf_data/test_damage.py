"""Killed recorders, empty recordings, and files that were cut or corrupted."""

import struct
import subprocess
import time
import tracemalloc

import pytest

from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_converters.symbols.dso import RecordingHost
from perfboard_core.errors import InputError
from tests.perf_data.perf_peer import our_samples
from tests.perf_data.recordings import (
    NO_PERF,
    check_invariants,
    leaf_counts,
    named_stacks,
    record,
    recorder,
)
from tests.support import ARM64

PUBLIC_FILES = [
    "lpd-sleep.compressed.pipe",
    "lpd-sleep.compressed2",
    "quipper-ctx_switch_namespaces-4.14",
    "quipper-lost_samples-4.4",
    "quipper-piped.header_features_aligned-6.12",
]


@pytest.fixture
def from_elsewhere(monkeypatch):
    """Spares each reading a look at this machine's kallsyms."""
    monkeypatch.setattr(RecordingHost, "may_be_here", False)


def read_or_refuse(tmp_path, content):
    path = tmp_path / "damaged.data"
    path.write_bytes(content)
    try:
        profile = read_perf_data(path, NO_PERF)
    except InputError:
        return None
    check_invariants(profile)
    return profile


def corrupt(content, generator):
    damaged = bytearray(content)
    for _ in range(generator.choice((1, 3, 30))):
        at = generator.randrange(generator.choice((104, 1000, len(content))))
        extreme = generator.choice((b"\xff" * 8, bytes(8), b"\xff\xff\xff\x7f", b"\x01"))
        patch = generator.choice((extreme, generator.randbytes(generator.choice((1, 2, 8)))))
        at -= at % len(patch)
        damaged[at : at + len(patch)] = patch
    return bytes(damaged)


@pytest.mark.parametrize("name", PUBLIC_FILES)
def test_corrupted_public_files(corpus, tmp_path, name, from_elsewhere, seeded_random):
    content, generator = (corpus / "perfdata" / f"{name}.perf.data").read_bytes(), seeded_random(1)
    results = [read_or_refuse(tmp_path, corrupt(content, generator)) for _ in range(40)]
    assert any(results)


def test_corruption_costs_little_memory(tmp_path, from_elsewhere, seeded_random):
    content, generator = (ARM64 / "tiny.perf.data").read_bytes(), seeded_random(2)
    tracemalloc.start()
    try:
        for _ in range(20):
            read_or_refuse(tmp_path, corrupt(content, generator))
        assert tracemalloc.get_traced_memory()[1] < 32 << 20
    finally:
        tracemalloc.stop()


def test_a_cut_file_gives_the_samples_before_the_cut_and_says_so(
    tmp_path, from_elsewhere, seeded_random
):
    content, generator = (ARM64 / "tiny.perf.data").read_bytes(), seeded_random(3)
    data_at, data_size = struct.unpack_from("<QQ", content, 40)
    whole = [sample[:4] for sample in our_samples(read_or_refuse(tmp_path, content))]
    counts = []
    for size in sorted([0, 7, 16, 103, 104, *generator.sample(range(data_at + data_size), 40)]):
        profile = read_or_refuse(tmp_path, content[:size])
        assert (profile is None) == (size < data_at)
        if profile:
            assert any("cut off" in text for text in profile.warnings)
            assert {sample[:4] for sample in our_samples(profile)} <= set(whole)
            counts.append(len(our_samples(profile)))
    assert counts == sorted(counts)
    without_notes = read_or_refuse(tmp_path, content[: data_at + data_size + 20])
    assert len(our_samples(without_notes)) == len(whole)
    assert any("cut off" in text for text in without_notes.warnings)


@pytest.mark.parametrize("call_graph", ["fp", "dwarf,1024"])
def test_a_killed_recorders_samples_are_recovered(perf, program, tmp_path, call_graph):
    path = tmp_path / "p.data"
    loop = ["sh", "-c", 'read _; while [ ! -e stop ]; do "$0"; done', program("busy")]
    with subprocess.Popen(loop, stdin=subprocess.PIPE, cwd=tmp_path) as target:
        options = ["-e", "cpu-clock", "--call-graph", call_graph, "-m", 4, "-p", target.pid]
        with recorder(perf, path, *options) as process:
            target.stdin.close()
            deadline = time.monotonic() + 60
            while path.stat().st_size < 100_000 and time.monotonic() < deadline:
                time.sleep(0.02)
            process.kill()
        (tmp_path / "stop").touch()
    profile = read_perf_data(path, ReadOptions())
    check_invariants(profile)
    assert any("recorder was killed" in text for text in profile.warnings)
    assert leaf_counts(profile)["busy"] > 0
    assert ("main", "run", "busy") in {stack[-3:] for stack in named_stacks(profile)}
    assert all(f.resolved for f in profile.stacks.frames if f.library == "[kernel.kallsyms]")


def test_an_empty_recording_says_why(perf, tmp_path):
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", "-c", 10**10, "true")
    profile = read_perf_data(path, NO_PERF)
    assert profile.samples == {}
    assert any("no samples of cpu-clock" in text for text in profile.warnings)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"PERFILE2" + bytes(20), "ends within its header"),
        (b"2ELIFREP" + bytes(200), "big-endian, but no-such-perf is not installed"),
    ],
)
def test_what_cannot_be_read_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "p.data").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_perf_data(tmp_path / "p.data", NO_PERF)
