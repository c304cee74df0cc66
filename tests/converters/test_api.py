import shutil

import pytest

import perfboard
from tests.support import ARM64


def test_a_loaded_profile_is_not_written_over_its_own_file(tmp_path):
    path = shutil.copyfile(ARM64 / "tiny.perf-script.txt", tmp_path / "tiny.txt")
    with pytest.raises(perfboard.InputError, match="is the input"):
        perfboard.convert(perfboard.load(path), path, to="folded")
    assert path.read_bytes() == (ARM64 / "tiny.perf-script.txt").read_bytes()


def test_a_selection_takes_a_lone_value_whole():
    lone = perfboard.Selection(processes="12", threads=7, start_ns=0.5e9)
    assert (lone.processes, lone.threads, repr(lone.start_ns)) == (("12",), (7,), "500000000")
