"""Real programs, recorded through the command: what their diagnostics say, and where."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

import perfboard
from tests.support import require, run_cli

FLAT = Path(__file__).with_name("flat.c")
NO_FRAME_POINTERS = ("-O2", "-fomit-frame-pointer")


def record(folder, *arguments):
    result = run_cli("record", "-o", folder, *arguments)
    assert result.returncode == 0, result.stderr
    return result


def analyze(*arguments):
    result = run_cli("analyze", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def manifest_of(run):
    return json.loads((run / "manifest.json").read_text())


def by_code(diagnostics):
    codes = [each["code"] for each in diagnostics]
    assert len(codes) == len(set(codes)), diagnostics
    return dict(zip(codes, diagnostics, strict=True))


def of_the_samples(diagnostics):
    """Without what only the daemon knows, such as its own CPU time."""
    return [{**each, "passes": []} for each in diagnostics if each["origin"] != "recording"]


@pytest.fixture
def stripped(build, tmp_path):
    """A stripped program, and a folder with the same build unstripped."""
    program, symfs = tmp_path / "duty", tmp_path / "symfs"
    symfs.mkdir()
    shutil.copy(build("duty.c"), symfs / "duty")
    subprocess.run(["strip", "-o", program, symfs / "duty"], check=True)
    return program, symfs


def test_board_host_and_bare_file_agree(perf, build, tmp_path):
    run = tmp_path / "run"
    record(run, "--call-graph", "fp", "--", build("two_callers.c", *NO_FRAME_POINTERS), 8)
    on_board = of_the_samples(manifest_of(run)["quality"]["findings"])
    assert "shallow-stacks" in by_code(on_board)
    assert of_the_samples(analyze(run)["diagnostics"]) == on_board

    shutil.copy(run / "perf-process.data", tmp_path / "perf.data")
    assert of_the_samples(analyze(tmp_path / "perf.data")["diagnostics"]) == on_board
    assert of_the_samples(analyze(run / "Trace-process.json")["diagnostics"]) == on_board

    assert run_cli("convert", run).returncode == 0
    assert of_the_samples(manifest_of(run)["quality"]["findings"]) == on_board


def test_a_run_that_the_board_skipped_is_assessed_on_the_host(perf, build, tmp_path):
    run, program = tmp_path / "run", build("two_callers.c", *NO_FRAME_POINTERS)
    said = record(run, "--call-graph", "fp", "--conversion", "skip", "--", program, 8).stderr
    assert said.count("callers are missing") == 1
    assert "--call-graph dwarf" in said
    assert "not converted" not in said

    stored = manifest_of(run)
    for verdict in (stored["quality"]["findings"], analyze(run)["run"]["verdict"]):
        assert "shallow-stacks" in by_code(verdict)
        assert "not-converted" not in by_code(verdict)
    assert stored["passes"][0]["samples"] > 100
    assert "Nothing was found" not in run_cli("analyze", run).stdout


def test_one_cause_in_two_passes_is_one_diagnostic(perf, stripped, tmp_path):
    program, symfs = stripped
    said = record(tmp_path / "run", "--second-duration", 5, "--", program, 3).stderr
    assert said.count("have no function name") == 1
    stored = by_code(manifest_of(tmp_path / "run")["quality"]["findings"])
    assert sorted(stored["unknown-symbols"]["passes"]) == ["first", "second"]
    assert "--symfs" in stored["unknown-symbols"]["remedy"]

    verdict = analyze(tmp_path / "run", "--symfs", symfs)["run"]["verdict"]
    assert str(program) not in json.dumps(verdict)


def test_symfs_renames_everything_in_a_run(perf, stripped, tmp_path):
    (program, symfs), run = stripped, tmp_path / "run"
    record(run, "-e", "task-clock", "--", program, 3)
    assert str(program) in by_code(analyze(run)["diagnostics"])["unknown-symbols"]["message"]
    assert "heavy" not in (run / "report.html").read_text()

    answers = analyze(run, "--symfs", symfs)
    assert str(program) not in json.dumps([answers["diagnostics"], answers["run"]["verdict"]])
    assert answers["events"][0]["top_functions"][0]["name"] == "heavy"

    assert run_cli("convert", run, "--symfs", symfs).returncode == 0
    stored, usage = manifest_of(run), json.loads((run / "usage.json").read_text())
    assert str(program) not in json.dumps(stored["quality"])
    assert stored["passes"][0]["top_functions"]["cpu-clock"][0]["name"] == "heavy"
    assert stored["event_totals"] == usage["events"]
    assert usage["events"][0]["top_functions"][0]["name"] == "heavy"
    assert usage["frames"]
    assert "heavy" in (run / "report.html").read_text()
    for file in stored["files"]:
        assert hashlib.sha256((run / file["name"]).read_bytes()).hexdigest() == file["sha256"]

    shutil.rmtree(symfs)
    assert analyze(run)["functions"][0]["name"] == "heavy"


def test_names_from_a_file_that_could_not_be_checked_are_not_kept(perf, build, tmp_path):
    program, run, symfs = tmp_path / "duty", tmp_path / "run", tmp_path / "symfs"
    unstripped = symfs / program.relative_to("/")
    unstripped.parent.mkdir(parents=True)
    shutil.copy(build("duty.c", "-Wl,--build-id=none"), unstripped)
    subprocess.run(["strip", "-o", program, unstripped], check=True)
    result = record(run, "--symfs", symfs, "--", program, 3)
    assert "heavy" in result.stdout
    assert "was used unchecked" in result.stderr
    assert analyze(run)["functions"][0]["name"].startswith("duty+0x")


@pytest.mark.parametrize("flags", [(), ("-s",), ("-s", "-static")], ids=["named", "-s", "static"])
def test_a_program_with_frame_pointers_is_not_told_to_add_them(perf, build, tmp_path, flags):
    record(tmp_path / "run", "--call-graph", "fp", "--", build(FLAT, *flags))
    diagnostics = by_code(analyze(tmp_path / "run")["diagnostics"])
    assert "omit-frame-pointer" not in json.dumps(diagnostics)
    assert "-static" in flags or "shallow-stacks" not in diagnostics


def test_a_program_without_frame_pointers_is_named(perf, build, tmp_path):
    record(tmp_path / "run", "--call-graph", "fp", "--", build("duty.c", *NO_FRAME_POINTERS), 3)
    shallow = by_code(analyze(tmp_path / "run")["diagnostics"])["shallow-stacks"]
    assert "build duty with -fno-omit-frame-pointer" in shallow["remedy"]
    assert shallow["actions"][0]["setting"] == "callGraph"


def test_callers_that_were_not_asked_for_are_not_missing(perf, build, tmp_path):
    record(tmp_path / "run", "--call-graph", "none", "--", build("duty.c"), 3)
    assert "shallow-stacks" not in by_code(analyze(tmp_path / "run")["diagnostics"])


def test_generated_code_needs_a_map_and_not_symfs(perf, tmp_path):
    require(shutil.which("node"), "node is not installed")
    script = "let s = 0; while (process.cpuUsage().user < 6e5) for (let i = 0; i < 1e7; i++) s ^= i"
    record(tmp_path / "run", "--", "node", "-e", script)
    found = {each.code: each for each in perfboard.load(tmp_path / "run").diagnostics}
    unknown = found["unknown-symbols"]
    assert "--perf-basic-prof" in unknown.actions[0].text
    # Node's own binary or the C library may be stripped as well.
    assert ("--symfs" in unknown.remedy) == ("(stripped)" in unknown.message)


def test_a_sleeping_target_is_told_the_settings_of_its_own_pass(perf, tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as sleeper:
        record(tmp_path / "run", "--pid", sleeper.pid, "-d", 0.2, "--second-duration", 0.2)
    few = by_code(manifest_of(tmp_path / "run")["quality"]["findings"])["few-samples"]
    assert "the target was asleep" in few["message"]
    settings = [action["setting"] for action in few["actions"] if "setting" in action]
    assert settings == ["firstAnalysis.frequency", "offCpu"]
