"""A recording, its trace and its .cpuprofile tell the same story."""

import subprocess

import pytest

from perfboard_analyzer.analysis import analyze
from perfboard_converters.export import write_pass_files
from perfboard_converters.load import load
from tests.support import REPOSITORY


def self_times(path):
    times = {}
    for function in analyze(load(path)).to_json()["functions"]:
        if function["self_us"]:
            times[function["name"], function.get("library")] = function["self_us"]
    return times


@pytest.fixture(scope="module")
def folder(perf, build, tmp_path_factory):
    """Two threads that block often, so that threads lie end to end and slices go off the CPU."""
    folder = tmp_path_factory.mktemp("run")
    options = "-N -k mono --sample-cpu --switch-events -e cpu-clock:u -F 999 -g --user-callchains"
    program = [build(REPOSITORY / "examples" / "frame_loop.c"), "46", "13", "17"]
    command = [perf, "record", *options.split(), "-o", folder / "perf.data", "--", *program]
    subprocess.run(command, check=True, capture_output=True)
    write_pass_files(load(folder / "perf.data"), folder, "Trace")
    return folder


@pytest.mark.parametrize("name", ["Trace.json", "Trace.cpuprofile"])
def test_the_same_top_functions(folder, name):
    recorded, written = self_times(folder / "perf.data"), self_times(folder / name)
    top = ["rebuild_glyph_cache", "reload_assets", "draw_scene"]
    assert [name for name, _ in list(recorded)[:3]] == top
    assert list(written)[:3] == list(recorded)[:3]
    assert written == pytest.approx(recorded, rel=0.01)
