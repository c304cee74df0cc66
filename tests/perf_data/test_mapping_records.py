"""Mappings that perf made up itself, and whose fields cannot all be believed."""

import os
import shutil
import struct
import subprocess
from collections import Counter

import pytest

from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import records
from tests.perf_data.perf_peer import script_samples
from tests.perf_data.recordings import doubts, leaf_counts, record, recorder
from tests.support import require

SPIN = "i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; echo; read _"


@pytest.fixture(scope="module")
def of_a_running_process(perf, tmp_path_factory):
    path = tmp_path_factory.mktemp("attached") / "perf.data"
    shell = ["sh", "-c", f"echo; read _; {SPIN}"]
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        target.stdout.readline()
        with recorder(perf, path, "-e", "cpu-clock:u", "-p", target.pid):
            target.stdin.write(b"\n")
            target.stdin.flush()
            target.stdout.readline()
    return path, target.pid


def patched(source, copy, change):
    """A copy in which each MMAP2 record has been changed."""
    data = bytearray(source.read_bytes())
    position, size = struct.unpack_from("<QQ", data, 40)
    end = position + size
    while position < end:
        kind, size = struct.unpack_from("<I2xH", data, position)
        if kind == records.MMAP2:
            change(data, position)
        position += size
    copy.write_bytes(data)
    return copy


def test_a_generation_from_proc_is_ignored(of_a_running_process, tmp_path):
    def garble(data, at):
        struct.pack_into("<Q", data, at + 56, 0x7FFD_0000_0000 + at)

    path, _ = of_a_running_process
    sound, old = load(path), load(patched(path, tmp_path / "old.data", garble))
    assert any(frame.resolved for frame in sound.stacks.frames)
    assert (leaf_counts(old), old.warnings) == (leaf_counts(sound), sound.warnings)


def test_a_list_that_perf_gave_up_on(of_a_running_process, tmp_path):
    def time_out(data, at):
        data[at + 5] |= 1 << 4

    path, pid = of_a_running_process
    warnings = load(patched(path, tmp_path / "slow.data", time_out)).warnings
    (added,) = set(warnings) - set(load(path).warnings)
    assert f"process {pid}," in added
    assert "--proc-map-timeout" in added


def test_injected_javascript_has_the_names_that_perf_gives(perf, tmp_path):
    require(shutil.which("node"), "node is not installed: run `sudo apt install nodejs`")
    script = "function crunch(n) { let s = 0; while (n--) s += Math.sqrt(n) % 7; return s }"
    command = ["node", "--perf-prof", "-e", f"{script} for (let k = 0; k < 30; k++) crunch(3e5)"]
    raw = record(perf, tmp_path / "raw", "-k", "mono", "-e", "cpu-clock", *command, cwd=tmp_path)
    path = tmp_path / "injected"
    subprocess.run([perf, "inject", "--jit", "-i", raw, "-o", path], check=True, cwd=tmp_path)
    leaves = (frames[0] for *_, frames in script_samples(perf, path) if frames)
    expected = Counter(name for name, library in leaves if "crunch" in name and "jitted" in library)
    profile = load(path)
    assert expected
    assert {name: n for name, n in leaf_counts(profile).items() if "crunch" in name} == expected
    assert not [text for text in profile.warnings if "jitted" in text]


def test_a_binary_whose_name_is_not_utf8(perf, program, tmp_path):
    binary = shutil.copy(program("busy"), tmp_path / os.fsdecode(b"caf\xe9"))
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", binary)
    profile = load(path, ReadOptions(save_symbols=True))
    assert doubts(profile) == []
    busy = next(frame for frame in profile.stacks.frames if frame.name == "busy")
    assert busy.library == f"{tmp_path}/caf\ufffd"
    shutil.copy(program("other"), binary)
    assert leaf_counts(load(path)) == leaf_counts(profile)  # from the bundle
    (tmp_path / "p.symbols.zip").unlink()
    assert any("caf\ufffd" in text and text.encode() for text in load(path).warnings)
