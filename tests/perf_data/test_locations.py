"""Samples keep the binary and the offset of their leaf and of each caller."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.load import load
from perfboard_converters.locations import location_path, self_weights, without_locations
from perfboard_converters.model import MissingSymbols
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import call_chains, decoding, read_perf_data
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.select import Selection, select
from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.symbols.files import linked_address
from perfboard_converters.symbols.symbolizer import Symbolizer
from tests.perf_data.crafted import mmap, sample, write
from tests.perf_data.recordings import NO_PERF, check_invariants, record
from tests.support import ARM64

TINY = ARM64 / "tiny.perf.data"
WITH_SYMBOLS = ReadOptions(symfs=(ARM64 / "symfs",))


def paths(profile):
    (samples,) = profile.samples.values()
    return [location_path(profile, samples, row) for row in range(len(samples))]


def test_offsets_are_in_the_file_wherever_it_was_mapped(tmp_path):
    path = write(
        tmp_path / "p.data",
        mmap(1, 7, 0x10000, 0x1000, "/no/app", offset=0x3000),
        mmap(1, 7, 0x30000, 0x1000, "/no/unused.so"),
        mmap(1, 8, 0x50000, 0x1000, "/no/app", offset=0x3000),
        sample(2, 7, 0x10010, 0x10100, 0x10200),
        sample(3, 8, 0x50010, 0x50100, 0x50200),
        sample(4, 8, 0x999, 0x888),
    )
    profile = read_perf_data(path, NO_PERF)
    (app,) = profile.binaries
    assert (app.path, app.missing_symbols) == ("/no/app", MissingSymbols.NOT_FOUND)
    in_app = [(app, 0x3200), (app, 0x30FE), (app, 0x3010)]
    found = [[location[:2] for location in path] for path in paths(profile)]
    assert found == [in_app, in_app, [(None, 0), (None, 0x999)]]
    weights = self_weights(profile, profile.samples["cpu-clock"])
    assert {each.offset: weight for each, weight in weights.items()} == {0x3010: 2000, 0x999: 1000}


@pytest.mark.parametrize("call_graph", ["fp", "dwarf,2048"])
def test_locations_are_instructions_and_calls(perf, program, tmp_path, call_graph):
    binary = program("busy")
    options = ["-e", "cpu-clock:u", "--call-graph", call_graph]
    profile = read_perf_data(record(perf, tmp_path / "p.data", *options, binary), ReadOptions())
    check_invariants(profile)
    elf = open_elf(binary)
    listing = subprocess.run(["objdump", "-d", binary], capture_output=True, text=True).stdout
    text_at = {int(at, 16): text for at, text in re.findall(r"(?m)^ +(\w+):\t.*\t(.*)$", listing)}
    in_busy = {tuple(p[-3:]) for p in paths(profile) if p[-1].frames[0].name == "busy"}
    whole = [path for path in in_busy if path[-2].frames[0].name == "run"]
    assert whole
    for _, caller, leaf in whole:
        assert (leaf.binary.build_id, leaf.binary.is_program) == (elf.build_id, True)
        assert linked_address(elf.segments, leaf.offset) in text_at
        call_at = max(at for at in text_at if at <= linked_address(elf.segments, caller.offset))
        assert "<busy>" in text_at[call_at]


def test_locations_survive_a_selection():
    profile = read_perf_data(TINY, WITH_SYMBOLS)
    check_invariants(profile)
    part = select(profile, Selection(start_ns=(profile.end_ns - profile.start_ns) // 2))
    assert 0 < len(paths(part)) < len(paths(profile))
    assert paths(part) == paths(profile)[-len(paths(part)) :]


def test_full_caches_change_no_location(monkeypatch):
    expected = paths(read_perf_data(TINY, WITH_SYMBOLS))
    monkeypatch.setattr(call_chains, "_CACHE_BYTES", 300)
    monkeypatch.setattr(call_chains, "_SHARED_CACHE_BYTES", 300)
    assert paths(read_perf_data(TINY, WITH_SYMBOLS)) == expected


def test_an_input_with_no_addresses_gives_its_frames(tmp_path):
    head = "app     7     1.000000:          5 cycles: \n"
    (tmp_path / "p.txt").write_text(f"{head}\t10 f (/app)\n\t20 main (/app)\n\n")
    profile = load(tmp_path / "p.txt")
    (path,) = paths(profile)
    assert [(each.binary, each.frames[0].name) for each in path] == [(None, "main"), (None, "f")]
    assert self_weights(profile, profile.samples["cycles"]) == {path[-1]: 5}


def test_decoding_looks_for_no_symbols(perf, program, tmp_path, monkeypatch):
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", "-g", "-F", 500, program("busy"))
    monkeypatch.delattr(Symbolizer, "symbols")
    profile = ProfileBuilder("perf.data")
    decoded = decoding.decode(path, ReadOptions(), None, profile)
    assert len(decoded.locations.table) > 0
    assert profile.stacks.frames == []


def test_lines_read_the_recording_once_and_move_no_location(perf, program, tmp_path, monkeypatch):
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock:u", "-g", program("busy"))
    plain = read_perf_data(path, NO_PERF)
    calls = Counter()

    def counted(method):
        def call(self, *arguments, **options):
            calls[self if isinstance(self, Path) else method.__name__] += 1
            return method(self, *arguments, **options)

        return call

    monkeypatch.setattr(Path, "open", counted(Path.open))
    monkeypatch.setattr(RecordScanner, "__iter__", counted(RecordScanner.__iter__))
    with_lines = read_perf_data(path, ReadOptions(lines=True))
    assert (calls[path], calls["__iter__"]) == (1, 1)
    check_invariants(with_lines)
    places = [[[each[:2] for each in path] for path in paths(p)] for p in (plain, with_lines)]
    assert places[0] == places[1]
    leaves = {tuple(frame.name for frame in path[-1].frames) for path in paths(with_lines)}
    assert ("run", "folded_in") in leaves


def test_the_reader_does_not_import_the_bundles_entry_point():
    code = (
        "import sys, perfboard_converters.readers.perf_data.saved_stacks;"
        "sys.exit('perfboard_converters.symbols.bundle' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_dropping_locations_keeps_the_frames():
    profile = read_perf_data(TINY, WITH_SYMBOLS)
    bare = without_locations(profile)
    frames = [[[each.frames for each in path] for path in paths(p)] for p in (profile, bare)]
    assert frames[0] == frames[1]
    assert (len(bare.locations), paths(bare)[0][-1].binary) == (0, None)
