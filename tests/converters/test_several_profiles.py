"""Several .cpuprofile files as one input."""

import dataclasses
import gzip
import json
import shutil
import subprocess

import pytest

import perfboard
from perfboard_converters.load import load
from perfboard_converters.model import Gap
from perfboard_converters.readers.several_profiles import read_several
from perfboard_core.errors import InputError
from tests.support import ARM64, require, run_cli
from tests.traces.files import node

MS = 1_000_000
PROGRAM = """
const { Worker, isMainThread } = require("worker_threads");
function spin() { for (let i = 0, x = 0; i < 2e7; i++) x += Math.sqrt(i); }
if (!isMainThread) (function inWorker() { spin(); })();
else if (process.argv[2]) (function inChild() { spin(); })();
else {
  new Worker(__filename);
  require("child_process").fork(__filename, ["child"]);
  (function inMain() { spin(); })();
}
"""


def write(path, function, start_ms, length_ms):
    path.parent.mkdir(exist_ok=True)
    profile = {
        "nodes": [node(1, "(root)"), node(2, function, parent=1)],
        "startTime": start_ms * 1000,
        "endTime": (start_ms + length_ms) * 1000,
        "samples": [2] * length_ms,
        "timeDeltas": [0] + [1000] * (length_ms - 1),
    }
    path.write_text(json.dumps(profile))
    return path


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "prof/CPU.20260101.120000.70.0.001.cpuprofile", "serve", 5000, 100)
    write(tmp_path / "prof/CPU.20260101.120000.70.1.002.cpuprofile", "hash", 5020, 30)
    write(tmp_path / "prof/CPU.20260101.120001.71.0.001.cpuprofile", "hash", 5090, 40)
    return tmp_path / "prof"


def self_ms(source, **selection):
    result = perfboard.analyze(source, selection=perfboard.Selection(**selection)).to_json()
    return {each["name"]: each["self_us"] / 1000 for each in result["functions"]}


def test_real_workers_and_child_processes(tmp_path):
    require(shutil.which("node"), "node is not installed")
    (tmp_path / "app.js").write_text(PROGRAM)
    flags = ["--cpu-prof", "--cpu-prof-dir=prof", "--no-turbo-inlining"]
    subprocess.run(["node", *flags, "app.js"], cwd=tmp_path, check=True)
    profile = perfboard.load(tmp_path / "prof")
    assert profile.has_wall_clock
    assert not [warning for warning in profile.warnings if "profiles" in warning]
    main, *others = profile.threads
    assert {(t.pid == main.pid, t.tid, t.name) for t in others} == {
        (True, 1, "worker"),
        (False, 0, "main"),
    }
    names = {"inMain", "inWorker", "inChild"}
    assert names <= self_ms(profile).keys()
    assert names & self_ms(profile, threads="worker").keys() == {"inWorker"}


def test_each_profile_is_a_thread_on_one_clock(folder):
    profile = perfboard.load(folder)
    assert [(t.pid, t.tid) for t in profile.threads] == [(70, 0), (70, 1), (71, 0)]
    assert (profile.end_ns - profile.start_ns, profile.warnings) == (130 * MS, [])
    times_ns = profile.samples["cpu-profile"].time_ns
    assert list(times_ns) == sorted(times_ns)
    assert self_ms(profile) == {"serve": 100, "hash": 70}
    assert self_ms(profile, threads=1) == {"hash": 30}
    assert self_ms(profile, processes=71) == {"hash": 40}
    assert self_ms(profile, start_ns=40 * MS, end_ns=95 * MS) == {"serve": 55, "hash": 15}
    assert perfboard.compare(folder, folder).to_json()["total"]["before_us"] == 170_000


@pytest.mark.parametrize("to", ["trace", "trace-samples", "cpuprofile"])
def test_converted_files_keep_the_threads(folder, tmp_path, to):
    perfboard.convert(folder, tmp_path / "out", to=to)
    assert self_ms(tmp_path / "out") == {"serve": 100, "hash": 70}
    assert self_ms(tmp_path / "out", processes=71) == {"hash": 40}


def test_several_files_on_the_command_line(folder):
    files = sorted(folder.iterdir())[:2]
    assert json.loads(run_cli("analyze", *files, "--json").stdout)["samples"] == 130
    folded = run_cli("convert", *files, "--to", "folded", "-o", "-").stdout
    assert sorted(folded.splitlines()) == [f"main;serve {100 * MS}", f"worker;hash {30 * MS}"]
    assert "name the file to write with -o" in run_cli("convert", folder).stderr


def test_profiles_of_another_boot_have_no_timeline(folder):
    write(folder / "CPU.20260102.090000.70.0.001.cpuprofile", "later", 5010, 10)
    profile = perfboard.load(folder)
    assert not profile.has_wall_clock
    assert "not known to share a clock" in profile.warnings[0]
    assert len({(t.pid, t.tid) for t in profile.threads}) == 4
    assert self_ms(profile) == {"serve": 100, "hash": 70, "later": 10}


def test_an_earlier_run_in_the_folder_is_pointed_out(folder):
    write(folder / "CPU.20260101.120100.90.0.001.cpuprofile", "serve", 65_000, 10)
    assert "2 separate stretches" in perfboard.load(folder).warnings[0]


@pytest.mark.parametrize(("start_ms", "is_shared"), [(0, False), (700, True)])
def test_files_of_any_name(tmp_path, start_ms, is_shared):
    write(tmp_path / "ui.cpuprofile", "draw", start_ms, 20)
    write(tmp_path / "db.json", "query", start_ms, 10)
    profile = perfboard.load(tmp_path)
    assert profile.has_wall_clock is is_shared
    assert "clock" in profile.warnings[0]
    assert self_ms(profile, threads="ui") == {"draw": 20}


def test_gaps_stay_with_their_threads(folder):
    def with_gap(path):
        profile = load(path)
        return dataclasses.replace(profile, gaps=[Gap(0, profile.start_ns, profile.start_ns + MS)])

    gaps = read_several([folder], with_gap).gaps
    assert [(gap.thread, gap.start_ns / MS) for gap in gaps] == [(0, 5000), (1, 5020), (2, 5090)]


def test_what_is_left_out_is_named(folder):
    (folder / "notes.txt").write_text("hello")
    (folder / "killed.cpuprofile").touch()
    damaged, foreign = perfboard.load(folder).warnings
    assert "killed.cpuprofile: it is empty" in damaged
    assert foreign.count("notes.txt") == 1


def test_inputs_that_cannot_be_read_together(folder, tmp_path):
    first = min(folder.iterdir())
    (tmp_path / "empty").mkdir()
    for paths, message in (
        ([first, folder], "given twice"),
        ([first, ARM64 / "tiny.perf-script.txt"], "only .cpuprofile files"),
        (tmp_path / "empty", "no manifest.json and no .cpuprofile"),
        ([], "no input"),
    ):
        with pytest.raises(InputError, match=message):
            perfboard.load(paths)
    with pytest.raises(InputError, match="drop --pass"):
        perfboard.load(folder, run_pass="first")


def test_no_output_replaces_or_joins_the_profiles(folder):
    odd = write(folder / "odd.json", "more", 5000, 10)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for source in (folder, perfboard.load(before)):
        with pytest.raises(InputError, match="is the input"):
            perfboard.convert(source, odd)
    with pytest.raises(InputError, match="one more of the profiles"):
        perfboard.convert(folder, folder / "all.cpuprofile")
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_packed_copy_does_not_count_twice(folder):
    path = min(folder.iterdir())
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert self_ms(folder) == {"serve": 100, "hash": 70}
    [warning] = load(folder).warnings
    assert "left out as a copy" in warning
