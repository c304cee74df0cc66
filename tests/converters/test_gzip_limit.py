"""A small gzip that unpacks without end is refused; one that only packs well is read."""

import gzip
import json
import os
import subprocess
import tracemalloc

import pytest

from perfboard_converters.load import load
from perfboard_converters.readers import source
from perfboard_core.errors import InputError
from tests.support import PERFBOARD
from tests.traces.files import node

NODES = json.dumps([node(1, "(root)"), node(2, "(idle)", parent=1)]).encode()
SAMPLES = b'{"nodes":%b,"startTime":0,"samples":[' % NODES
ENDLESS = {
    "samples": (SAMPLES, b"2,"),
    "nodes": (b'{"nodes":[', json.dumps(node(1, "a")).encode() + b","),
    "events": (b"[", b'{"name":"a","ph":"X","ts":1,"dur":1,"pid":1,"tid":1},'),
    "space": (b'{"samples":[', b" "),
    "string": (b'{"a":"', b"x"),
    "text": (b"", b"app 1 1.000000: 1000 cpu-clock:\n\t 4005d0 main+0x10 (/opt/app)\n\n"),
    "newlines": (b"", b"\n"),
    "perf.data": (b"PERFILE2", bytes(range(48))),
}


def endless(kind, mebibytes):
    """Gzip members may follow each other, which spares packing it all."""
    head, unit = ENDLESS[kind]
    return gzip.compress(head) + gzip.compress(unit * (2**20 // len(unit))) * mebibytes


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(source, "FREE_UNPACKED_BYTES", 2**20)


@pytest.mark.parametrize("kind", ENDLESS)
def test_an_endless_file_is_refused(kind, tmp_path, small_limit):
    (tmp_path / "a.gz").write_bytes(endless(kind, 30))
    with pytest.raises(InputError, match=r"a\.gz: .*limit of 1 MiB plus [12]00 times.*gunzip"):
        load(tmp_path / "a.gz")


def test_two_megabytes_of_samples_are_refused_in_little_memory(tmp_path):
    (tmp_path / "a.gz").write_bytes(endless("samples", 2000))
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 64 MiB"):
            load(tmp_path / "a.gz")
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()


def test_an_endless_pipe_is_refused():
    command = [*PERFBOARD, "analyze", "-"]
    result = subprocess.run(command, input=endless("string", 500), capture_output=True)
    assert result.returncode == 2
    assert b"limit of 64 MiB" in result.stderr


def test_an_idle_profile_is_judged_as_a_whole(tmp_path, small_limit):
    count = 1_000_000
    jitter = os.urandom(count // 10).translate(b"0123456789" * 25 + b"012345")
    deltas = b"1000," * (count - len(jitter)) + b",".join(b"100%c" % digit for digit in jitter)
    text = SAMPLES + b"2," * (count - 1) + b'2],"timeDeltas":[%b]}' % deltas
    (tmp_path / "a.gz").write_bytes(gzip.compress(text, 6))
    profile = load(tmp_path / "a.gz")
    assert (len(profile.samples["cpu-profile"]), profile.warnings) == (count, [])


def test_a_deep_recursion_as_text_is_read(tmp_path, small_limit):
    stack = "\t 4005d0 some_rather_long_function_name+0x10 (/opt/app)\n" * 120
    text = "".join(f"app 1 {1 + n / 1000:.6f}: 1000 cpu-clock:\n{stack}\n" for n in range(1000))
    packed = gzip.compress(text.encode())
    assert len(text) > 2**20 + 100 * len(packed)
    (tmp_path / "a.gz").write_bytes(packed)
    assert len(load(tmp_path / "a.gz").samples["cpu-clock"]) == 1000
