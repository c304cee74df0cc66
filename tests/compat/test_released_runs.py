"""The new code opens a release's runs whole, and takes over a release's board."""

import json
import re
import shutil
import subprocess
from collections import Counter
from dataclasses import replace

import pytest

from tests.compat.boards import FRAMES, IS_ROOT, RUNS, Laptop, manifest_of
from tests.compat.matching import assert_same, assert_same_but_for_callers, codes
from tests.compat.versions import CURRENT, from_both, table_rows

pytestmark = pytest.mark.compat

_OUTPUTS = {
    "trace": "slices.json",
    "trace-samples": "samples.json",
    "cpuprofile": "all.cpuprofile",
    "pprof": "all.pb.gz",
    "folded": "all.folded",
}


def figures(analysis):
    """What a conversion must keep."""
    functions = [(each["name"], each["self_us"]) for each in analysis["functions"]]
    return {
        "active_us": analysis["activity"]["active_us"],
        "functions": sorted(f"{name} {self_us:.0f}" for name, self_us in functions if self_us),
        "spans": [[each["name"], each["count"]] for each in analysis.get("spans", [])],
    }


def folded_stacks(text):
    """With only the busiest thread's name: the release gave a sample its thread's last name."""
    stacks, threads = Counter(), Counter()
    for line in text.splitlines():
        path, weight = line.rsplit(" ", 1)
        thread, _, stack = path.partition(";")
        stacks[stack] += int(weight)
        threads[thread] += int(weight)
    return [max(threads, key=threads.get), *sorted(f"{s} {weight}" for s, weight in stacks.items())]


@pytest.mark.parametrize("name", RUNS)
def test_analyze_and_compare(release, released, name):
    run = released.recorded(name)
    manifest = manifest_of(run)
    questions = [["analyze", run]]
    for each in manifest["passes"]:
        for event in each["events"][1:]:
            if each["top_functions"].get(event):
                questions.append(["analyze", run, "--pass", each["name"], "--event", event])
        if each["name"] != manifest["main_pass"]:
            questions.append(["analyze", run, "--pass", each["name"]])
    if name == "system":
        questions.append(["compare", run, run])
    else:
        deadline = ["--deadline", "frame=33ms"]
        places = ["--function", "rebuild", "--region", "rebuild", "--between", "frame", "rebuild"]
        questions.append(["analyze", run, *deadline, *places])
        # The release judged callers that only an unwound side has, which is corrected.
        baseline = run if name == "dwarf" else released.recorded("process")
        questions.append(["compare", baseline, run, *deadline])
    old, new = from_both(release, lambda version: version.answers(questions))
    assert old[0]["samples"] > 0
    assert_same(old, new)


def test_a_released_run_has_its_elapsed_time(released):
    run = released.recorded("process")
    analysis, comparison = CURRENT.answers(
        [["analyze", run], ["compare", run, run, "--fail-over-elapsed", 0]]
    )
    assert analysis["elapsed"]["ran_to_end"]
    assert comparison["elapsed"]["before_us"] == analysis["elapsed"]["total_us"] > 0


def test_the_runs_hold_what_they_are_meant_to(release, released):
    """Otherwise the other tests would compare nothing with nothing."""
    names = ["two-passes", "dwarf", "off-cpu", "snapshot", "unconverted"]
    runs = {name: released.recorded(name) for name in names}
    answers = release.answers(["analyze", run] for run in runs.values())
    two_passes, dwarf, off_cpu, snapshot, unconverted = answers
    passes = {each["name"] for each in manifest_of(runs["two-passes"])["passes"]}
    assert passes >= {"first", "second", "process"}
    assert "page-faults" in [event["name"] for event in two_passes["events"]]
    assert any("render_frame" in stack["frames"] for stack in dwarf["stacks"])
    assert off_cpu["spans"][0]["count"] == FRAMES
    assert off_cpu["off_cpu"]["threads"]
    assert snapshot["run"]["trigger"]["rule"].startswith("span:frame")
    assert "not-converted" in codes(unconverted["run"]["verdict"])
    assert not list(runs["unconverted"].glob("Trace-*"))


@pytest.mark.parametrize("name", RUNS)
def test_convert_in_place(release, released, name, tmp_path):
    """Each version converts a copy. Then the release reads both, as a colleague's laptop would."""

    def convert(version):
        copy = shutil.copytree(released.recorded(name), tmp_path / version.name)
        for file in copy.glob("Trace-*"):
            file.unlink()
        version.run("convert", copy)
        return copy

    old, new = from_both(release, convert)
    written = sorted(file.name for file in old.glob("Trace-*"))
    assert written
    assert [file for file in written if not (new / file).exists()] == []
    inputs = ["", *(file for file in written if ".event-" not in file)]
    answers = release.answers(["analyze", run / file] for run in (old, new) for file in inputs)
    found = list(map(figures, answers))
    assert_same(found[: len(inputs)], found[len(inputs) :])


def test_convert_to_each_format(release, released, tmp_path):
    run = released.recorded("off-cpu")

    def convert(version):
        folder = tmp_path / version.name
        folder.mkdir()
        version.outputs(
            ["convert", run, "--to", to, "-o", folder / f] for to, f in _OUTPUTS.items()
        )
        readable = [*folder.glob("*.json"), *folder.glob("*.cpuprofile")]
        answers = release.answers(["analyze", file] for file in sorted(readable))
        return {
            "written": [(folder / file).stat().st_size > 0 for file in _OUTPUTS.values()],
            "read_back": list(map(figures, answers)),
            "folded": folded_stacks((folder / "all.folded").read_text()),
        }

    assert_same(*from_both(release, convert))


def test_single_files_of_a_run(release, released, tmp_path):
    run = released.recorded("off-cpu")
    files = [*run.glob("Trace-*"), run / "perf-process.data"]
    # With no bundle beside it, a DWARF recording is unwound here.
    files.append(shutil.copy(released.recorded("dwarf") / "perf-process.data", tmp_path))
    old, new = from_both(release, lambda v: v.answers(["analyze", file] for file in files))
    assert_same_but_for_callers(old.pop(), new.pop())
    assert_same(old, new)


def test_stripped_functions_add_up_to_the_releases_row(release, released, tmp_path):
    program = tmp_path / "stripped"
    subprocess.run(["strip", "-o", program, released.program], check=True)
    release.run("record", "-o", tmp_path / "run", "--", program, FRAMES)
    own_us = [Counter(), Counter()]
    for version, total in zip((release, replace(CURRENT, site=None)), own_us, strict=True):
        functions = version.answers([["analyze", tmp_path / "run"]])[0]["functions"]
        for each in functions:
            total[re.sub(r"(.+)\+0x\w+$", r"[\1]", each["name"])] += each["self_us"]
    assert any(each["name"].startswith("stripped+0x") for each in functions)
    assert +own_us[1] == pytest.approx(+own_us[0])


DEEP_RECURSION = """
volatile long sum;
void down(int depth) {
    if (depth) down(depth - 1);
    else for (long i = 0; i < 100000000; i++) sum += i;
}
int main(void) { down(200); }
"""


def test_a_stack_at_the_frame_limit_gains_only_a_mark(release, tmp_path):
    program, run, marked = tmp_path / "deep", tmp_path / "run", tmp_path / "marked.json"
    subprocess.run(["cc", "-xc", "-o", program, "-"], input=DEEP_RECURSION.encode(), check=True)
    release.run("record", "-o", run, "--", program)
    unchanged = replace(CURRENT, site=None)
    unchanged.run("convert", run, "--to", "trace", "-o", marked)
    old, new = from_both(release, lambda v: v.answers([["analyze", run], ["analyze", marked]]))
    assert_same(old, new)
    was, now = (each["stacks"][0] for each in (old[0], *unchanged.answers([["analyze", run]])))
    assert now == was | {"frames": ["(cut: frame limit)", *was["frames"]]}


def test_python_api(release, released, tmp_path):
    run = released.recorded("off-cpu")
    old, new = from_both(release, lambda v: v.script("use_api.py", run, tmp_path / v.name))
    rows = table_rows(release.page("api.md"), "Attribute")
    documented = {name.partition("(")[0] for row in rows for cell in row for name in cell}
    used = set(re.findall(r'"(\w+)"', json.dumps(old)))
    assert documented - used <= {"stacks", "ns", "count"}
    assert_same(old, new)


def examples(release, page):
    return "\n".join(re.findall(r"```python\n(.*?)```", release.page(page), re.DOTALL))


def test_examples_of_the_api(release, released, tmp_path):
    for name in ("perf.data", "before.data", "after.data"):
        shutil.copy(released.recorded("process") / "perf-process.data", tmp_path / name)
    (tmp_path / "sysroot").mkdir()
    old, new = (
        version.run_python("-c", examples(release, "api.md"), cwd=tmp_path).stdout.splitlines()
        for version in (release, CURRENT)
    )
    assert old[0].startswith("hottest:")
    assert new[:3] == old[:3]


def test_save_bundle_as_documented(release, released, program, tmp_path):
    """Each version reads the other's bundle, with the program out of the way."""
    code = examples(release, "symbols.md")
    assert "save_bundle(" in code
    copy = shutil.copy(program, tmp_path)
    released.run("record", "-o", tmp_path / "run", "--conversion", "skip", "--", copy, 6, 3, 0)

    def save(version):
        folder = tmp_path / version.name
        folder.mkdir()
        shutil.copy(tmp_path / "run/perf-process.data", folder / "perf.data")
        version.run_python("-c", code, cwd=folder)
        assert (folder / "perf.symbols.zip").exists()
        return ["analyze", folder / "perf.data"]

    questions = from_both(release, save)
    (tmp_path / program.name).unlink()
    old, new = from_both(release, lambda version: version.answers(questions))
    assert "rebuild_glyph_cache" in [function["name"] for function in old[0]["functions"]]
    for other in (old[1], *new):
        assert_same(old[0], other)


@pytest.fixture(scope="module")
def upgraded(release, released, paired):
    """A release's board with all its runs, stopped in one more, on which the new daemon starts.

    Gives the release's laptop, and the runs and reports as the release's daemon gave them.
    """
    with paired(client=release, daemon=release) as laptop:
        board = laptop.board
        board.stop()
        for name in RUNS:
            if name != "system" or IS_ROOT:
                released.recorded(name)
        shutil.copytree(released.board.data / "runs", board.data / "runs", dirs_exist_ok=True)
        board.start(release)
        runs = laptop.json("runs")["Runs"]
        reports = [board.report(run["RunId"]) for run in runs]
        interrupted = board.start_endless_run(laptop.program)
        board.stop()
        board.start(CURRENT)
        yield laptop, runs, reports, interrupted


def test_upgraded_board_lists_and_reports_its_runs(upgraded):
    laptop, runs, reports, _ = upgraded
    assert_same(runs, laptop.json("runs")["Runs"][: len(runs)])
    for old in reports:
        new = laptop.board.report(old["RunId"])
        assert codes(old["Findings"]) <= codes(new["Findings"])
        assert len(new["Warnings"]) == len(new["Findings"])
        assert_same({key: old[key] for key in old.keys() - {"Findings", "Warnings"}}, new)


def test_upgraded_board_converts_the_interrupted_run(release, upgraded, tmp_path):
    laptop, _, _, run_id = upgraded
    report = laptop.board.report(run_id)
    assert report["Status"] == "interrupted"
    assert "Trace-process.json" in [file["Name"] for file in report["Files"]]
    assert "rebuild_glyph_cache" in laptop.run("fetch", run_id, "-o", tmp_path).stdout


def test_upgraded_laptop_fetches_and_removes_with_its_old_keys(release, upgraded, tmp_path):
    old_laptop, runs, reports, interrupted = upgraded
    board = old_laptop.board
    laptop = Laptop(CURRENT, board, old_laptop.folder, old_laptop.program)
    laptop.run_all(["fetch", run["RunId"], "-o", tmp_path / run["RunId"]] for run in runs)
    for report in reports:
        folder = tmp_path / report["RunId"]
        assert [file for file in report["Files"] if not (folder / file["Name"]).exists()] == []
        assert (folder / "report.html").exists()
    old = release.answers(["analyze", report["Folder"]] for report in reports)
    new = CURRENT.answers(["analyze", tmp_path / report["RunId"]] for report in reports)
    assert_same(list(map(figures, old)), list(map(figures, new)))
    laptop.run("rm", *(run["RunId"] for run in runs))
    assert board.run_ids() == [interrupted]
    laptop.run("record", "--no-fetch", "--", "true")
    assert board.run_ids()[-1] > interrupted
