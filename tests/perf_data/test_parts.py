"""The folder that `perf record --threads` makes."""

import shutil
import struct

import pytest

from perfboard_converters.load import load
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_core.errors import InputError
from tests.perf_data import crafted
from tests.perf_data.perf_peer import disagreements
from tests.perf_data.recordings import (
    NO_PERF,
    check_invariants,
    doubts,
    leaf_counts,
    named_stacks,
    record,
)
from tests.support import require


@pytest.fixture(scope="module")
def folder(perf, lifecycle, tmp_path_factory):
    path = tmp_path_factory.mktemp("threads") / "perf.data"
    return record(perf, path, "--threads", "-e", "cpu-clock", "-g", "-F", 1500, *lifecycle)


def test_it_is_read_without_perf_and_as_perf_reads_it(perf, folder):
    profile = load(folder, NO_PERF)
    check_invariants(profile)
    assert (disagreements(profile, perf, folder), doubts(profile)) == ({}, [])
    assert leaf_counts(profile).keys() >= {"in_first", "in_second", "after_exec"}
    for path in (folder, folder / "data"):
        assert named_stacks(read_perf_data(path, NO_PERF)) == named_stacks(profile)


@pytest.mark.parametrize("options", [["-g", "-z"], ["--call-graph", "dwarf,4096"]], ids=" ".join)
def test_compressed_and_unwound(perf, program, tmp_path, options):
    arguments = ["--threads", "-e", "cpu-clock", "-F", 500, *options, program("busy")]
    profile = load(record(perf, tmp_path / "p.data", *arguments))
    assert any(stack[-1] == "busy" and len(stack) > 1 for stack in named_stacks(profile))
    assert doubts(profile) == []


def test_missing_and_cut_parts_are_reported(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    parts = sorted(copy.glob("data.*"), key=lambda part: part.stat().st_size)
    parts[-1].write_bytes(parts[-1].read_bytes()[:-3])
    parts[-1].rename(copy / f"data.{len(parts)}")
    warnings = " ".join(load(copy).warnings)
    assert f"the folder has no {parts[-1].name}" in warnings
    assert "cut off within a record" in warnings
    for part in copy.glob("data.*"):
        part.unlink()
    with pytest.raises(InputError, match="copy the whole folder"):
        load(copy)


def test_a_missing_last_part_is_reported(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    last = len(list(copy.glob("data.*"))) - 1
    require(last, "the test needs two CPUs")
    (copy / f"data.{last}").unlink()
    assert any(f"the folder has no data.{last} " in each for each in load(copy).warnings)


def test_a_mapping_in_one_part_applies_to_the_later_samples_of_another(tmp_path):
    """The parts are long enough to be played in several rounds, and one is sparser."""
    attribute = struct.pack("<IIQQQQQ32x", 1, 64, 0, 1000, crafted.FIELDS, 0, layout.SAMPLE_ID_ALL)
    first = crafted.mmap(0, 7, 0x1000, 0x1000, "/no/old")
    head = struct.pack("<8s6Q16xQ24x", b"PERFILE2", 104, 80, 104, 80, 184, len(first), 1 << 24)
    (tmp_path / "data").write_bytes(head + attribute + first)
    dense = [crafted.sample(time_ns, 7, 0x1010) for time_ns in range(1, 60_000)]
    sparse = [crafted.sample(time_ns, 8, 0x10) for time_ns in range(1, 60_000, 4)]
    sparse.insert(10_000, crafted.mmap(40_000, 7, 0x1000, 0x1000, "/no/new"))
    (tmp_path / "data.0").write_bytes(b"".join(dense))
    (tmp_path / "data.1").write_bytes(b"".join(sparse))
    profile = load(tmp_path, NO_PERF)
    check_invariants(profile)
    assert leaf_counts(profile) == {"[old]": 39_999, "[new]": 20_000, "[unknown]": 15_000}
