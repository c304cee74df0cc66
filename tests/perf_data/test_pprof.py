"""Recordings written for pprof, and read back by the real one."""

import gzip
import re
import runpy
import shutil
import subprocess
import sys
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from perfboard_converters import export
from perfboard_converters.load import load
from perfboard_converters.locations import location_path, self_weights
from perfboard_converters.options import ReadOptions
from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.writers import pprof, pprof_pb2
from tests.perf_data.recordings import leaf_counts, record
from tests.support import ARM64, REPOSITORY, require, run_cli


@pytest.fixture(scope="module")
def real_pprof():
    found = [shutil.which("pprof"), *Path("/usr/lib").glob("go-*/pkg/tool/*/pprof")]
    program = next(filter(None, found), None)
    require(program, "pprof is not installed: it is in Debian's golang-go")

    def run(*arguments):
        result = subprocess.run([program, *arguments], capture_output=True, text=True, check=True)
        assert result.stderr == ""
        return result.stdout

    return run


def write(profile, path):
    with path.open("wb") as stream:
        export.write(profile, stream, "pprof")
    return pprof_pb2.Profile.FromString(gzip.decompress(path.read_bytes()))


@pytest.fixture(scope="module")
def recorded(perf, program, tmp_path_factory):
    """A program that a shell started, so that it is not the first binary in the recording."""
    path, binary = tmp_path_factory.mktemp("pprof") / "p.data", program("busy")
    options = ["-e", "cpu-clock:u", "-g", "-F", 4000, "sh", "-c", '"$0"; true', binary]
    return load(record(perf, path, *options), ReadOptions(lines=True)), binary


def test_addresses_lead_back_to_offsets_in_the_main_binary(recorded, tmp_path, monkeypatch):
    profile, binary = recorded
    monkeypatch.setattr(pprof, "_SAMPLES_IN_A_PART", 2)
    message = write(profile, tmp_path / "p.pb.gz")
    main, texts = message.mapping[0], [text.decode() for text in message.string_table]
    assert (texts[main.filename], texts[main.build_id]) == (str(binary), open_elf(binary).build_id)
    locations = {each.id: each for each in message.location}
    written = Counter()
    for sample in message.sample:
        if (leaf := locations[sample.location_id[0]]).mapping_id == main.id:
            assert main.memory_start <= leaf.address < main.memory_limit
            written[leaf.address - main.memory_start + main.file_offset] += sample.value[1]
    weights = self_weights(profile, profile.samples["cpu-clock:u"])
    in_main = [each for each in weights if each.frames[0].library == str(binary)]
    assert written == {each.offset: weights[each] for each in in_main} != {}


@pytest.mark.browser
def test_pprof_shows_the_binary_and_its_functions(recorded, real_pprof, tmp_path):
    profile, binary = recorded
    write(profile, path := tmp_path / "p.pb.gz")
    top = real_pprof("-top", "-sample_index=samples", path)
    assert f"File: {binary.name}\nBuild ID: {open_elf(binary).build_id}\n" in top
    assert re.search(r"(?m)^Time: ", top)
    counts = leaf_counts(profile)
    assert re.search(rf"(?m)^ *{counts['busy']} .* busy$", top)
    assert re.search(rf"(?m)^ *{counts['folded_in']} .* folded_in \(inline\)$", top)


def sampled_lines(profile):
    """The samples on each line of the workload's own file."""
    samples = profile.samples["cpu-clock:u"]
    leaves = (location_path(profile, samples, row)[-1] for row in range(len(samples)))
    places = (leaf.lines[-1] for leaf in leaves if leaf.lines)
    return Counter(line for file, line in places if file.endswith("/plugin.c"))


@pytest.mark.browser
def test_pprof_lists_the_sampled_lines(recorded, real_pprof, tmp_path):
    write(recorded[0], path := tmp_path / "p.pb.gz")
    listing = real_pprof("-list=busy|folded_in|run|main", "-sample_index=samples", path)
    rows = re.findall(r"(?m)^ +(\d+) +\d+ +(\d+):", listing)
    assert {int(line): int(count) for count, line in rows} == sampled_lines(recorded[0]) != {}
    assert re.search(r"(?m)^ +\. +\d+ +11: +folded_in\(\);", listing)


@pytest.mark.browser
def test_pprof_finds_each_sample_in_its_disassembly(perf, program, real_pprof, tmp_path):
    fixed = program("busy", "-no-pie")  # the pprof that comes with Go cannot relocate a C program
    profile = load(record(perf, tmp_path / "p.data", "-e", "cpu-clock:u", fixed))
    write(profile, path := tmp_path / "p.pb.gz")
    listing = real_pprof("-disasm=busy", "-sample_index=samples", path)
    flat = re.findall(r"(?m)^ +(\d+) +\d+ +[0-9a-f]+: ", listing)
    assert sum(map(int, flat)) == leaf_counts(profile)["busy"] > 0


@pytest.mark.parametrize("clock", [["-k", "mono"], []], ids=["clock-data", "file-time"])
def test_the_time_of_a_recording(perf, program, tmp_path, clock):
    before_ns = time.time_ns()
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock:u", *clock, program("busy"))
    after_ns = time.time_ns()
    profile = load(shutil.copy(path, tmp_path / "later.data") if clock else path)
    assert (profile.epoch_offset_ns is not None) == bool(clock)
    message = write(profile, tmp_path / "p.pb.gz")
    assert before_ns < message.time_nanos < after_ns - message.duration_nanos


def test_the_time_of_a_run_whose_perf_notes_no_clock(perf, program, tmp_path):
    assert run_cli("record", "-o", tmp_path / "run", "--", program("busy")).returncode == 0
    profile = replace(load(tmp_path / "run"), epoch_offset_ns=None)
    started_ns = write(profile, tmp_path / "p.pb.gz").time_nanos
    assert started_ns / 1e9 == pytest.approx(profile.run.manifest.started_at, abs=1e-3)


def test_a_copy_from_another_machine_has_no_time(tmp_path):
    profile = replace(load(ARM64 / "tiny.perf.data"), epoch_offset_ns=None)
    assert write(profile, tmp_path / "p.pb.gz").time_nanos == 0


def test_only_this_format_imports_protobuf():
    code = "import sys, perfboard_converters.export; sys.exit('google.protobuf' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_generated_code_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts/generate_proto.py"))
    assert Path(pprof_pb2.__file__).read_text() == script["module_source"](script["PPROF"])
