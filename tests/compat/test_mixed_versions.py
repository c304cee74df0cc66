"""A released client with the new daemon, and the new client with a released daemon, over CURVE."""

import json

import pytest

from perfboard_converters.load import load
from perfboard_converters.model import SwitchKind
from perfboard_converters.options import ReadOptions
from tests.compat.boards import FRAMES, RUNS, Laptop, manifest_of, wait_until
from tests.compat.matching import (
    assert_same,
    assert_same_but_for_wakeups,
    assert_same_keys,
    codes,
)
from tests.compat.versions import CURRENT, from_both

pytestmark = pytest.mark.compat


@pytest.fixture(scope="module")
def old_client(release, paired):
    with paired(client=release, daemon=CURRENT) as laptop:
        yield laptop


@pytest.fixture(scope="module")
def new_client(release, paired):
    with paired(client=CURRENT, daemon=release) as laptop:
        yield laptop


@pytest.fixture(params=["old_client", "new_client"])
def laptop(request, release) -> Laptop:
    return request.getfixturevalue(request.param)


def take_out_the_hold(analysis, folder, recorded):
    """A command is held until perf is ready, which the release counts as an unexplained wait."""
    threads = (analysis.get("off_cpu") or {}).get("threads", [])
    for times in threads:
        if times["thread"]["tid"] == recorded.get("launched_pid"):
            profile = load(folder, ReadOptions(run_pass=recorded["name"]))
            tids = [profile.threads[thread].tid for thread in profile.switches.thread]
            first = tids.index(recorded["launched_pid"])
            if profile.switches.kind[first] == SwitchKind.IN:
                held_us = (profile.switches.time_ns[first] - profile.start_ns) / 1000
                times["off_cpu_unexplained_us"] = float(times["off_cpu_unexplained_us"] - held_us)


def assert_whole(release, folder):
    """The fetched files are all there, and both versions find the samples that the board did."""
    manifest = manifest_of(folder)
    assert manifest["status"] == "finished"
    assert [file for file in manifest["files"] if not (folder / file["name"]).exists()] == []
    passes = manifest["passes"]
    questions = [["analyze", folder, "--pass", each["name"]] for each in passes]
    questions += [["analyze", folder / f"Trace-{manifest['main_pass']}.json"]]
    old, new = from_both(release, lambda version: version.answers(questions))
    for each, analysis in zip(passes, old, strict=False):
        take_out_the_hold(analysis, folder, each)
    for before, after in zip(old, new, strict=True):
        has_every_wakeup = "sched:sched_wakeup" in before["samples_by_event"]
        (assert_same_but_for_wakeups if has_every_wakeup else assert_same)(before, after)
    for each, analysis in zip(passes, old, strict=False):
        assert analysis["samples_by_event"]["cpu-clock"] > 0
        if each["samples"] is not None:
            assert analysis["samples_by_event"]["cpu-clock"] == each["samples"]
    return old[0]


@pytest.mark.parametrize("name", [name for name in RUNS if name != "process"])
def test_record_fetch_and_analyze(release, laptop, name):
    folder = laptop.recorded(name)
    if name == "unconverted":
        run_id, folder = manifest_of(folder)["id"], laptop.folder / "converted-here"
        assert "not-converted" in codes(laptop.board.report(run_id)["Findings"])
        laptop.run("fetch", run_id, "-o", folder)
    analysis = assert_whole(release, folder)
    assert (folder / "report.html").exists()
    if name != "system":
        assert any("render_frame" in stack["frames"] for stack in analysis["stacks"])
        assert name == "snapshot" or analysis["spans"][0]["count"] == FRAMES


@pytest.mark.parametrize("name", ["two-passes", "snapshot", "unconverted"])
def test_the_new_daemons_files_and_reports(released, old_client, name):
    def describe(laptop):
        folder = laptop.recorded(name)
        manifest = manifest_of(folder)
        report = laptop.board.report(manifest["id"])
        for each in manifest["passes"]:
            # Whether another event was sampled at all is chance.
            each["top_functions"] = each["top_functions"].get("cpu-clock")
        names = [file["Name"] for file in report["Files"]]
        usage = json.loads((folder / "usage.json").read_text())
        fixed = {
            "formats": [manifest["format"], usage["format"]],
            "files": {n: True for n in names if ".thread-" not in n and ".event-" not in n},
            "main_pass": manifest["main_pass"],
            "passes": [
                [each[key] for key in ("name", "data", "call_graph", "frequency_hz", "ended_by")]
                # Passes that run together are listed as they happen to attach.
                for each in sorted(manifest["passes"], key=lambda each: each["name"])
            ],
            "events": [[each["name"], each["scope"], each["unit"]] for each in usage["events"]],
            "type": report["JsonType"],
            "paths": {k: path.rpartition("/")[2] for k, path in report.items() if "Path" in k},
        }
        return fixed, {"manifest.json": manifest, "usage.json": usage, "report": report}

    (old_fixed, old), (new_fixed, new) = describe(released), describe(old_client)
    assert_same(old_fixed, new_fixed)
    assert_same_keys(old, new)


def look_around(laptop):
    """What the commands print as JSON while a run goes on and the flight recorder is armed."""
    laptop.run("watch", "--detach", "--when", "span:never>1s", "--", "sleep", 600)
    run_id = laptop.board.start_endless_run(laptop.program)
    commands = [["status"], ["runs", "--keep", run_id], ["top", "-n", 1, "--rate", 10]]
    try:
        printed = laptop.run_all([*words, "--json"] for words in commands)
        assert run_id in laptop.run_all(commands)[0]
    finally:
        laptop.run_all([["cancel"], ["watch", "--stop"]])
    assert laptop.board.report(run_id)["Status"] == "cancelled"
    assert laptop.board.status()["Watch"]["State"] == "ended"
    laptop.run("rm", run_id)
    assert run_id not in laptop.board.run_ids()
    status, runs, top = map(json.loads, printed)
    status["Watch"].pop("Warnings", None)  # they depend on what else runs on this machine
    assert status["Run"]["RunId"] == top["run"]["id"] == runs["Runs"][-1]["RunId"] == run_id
    return {"status": status, "runs": runs["Runs"][-1], "top": top, "doctor": laptop.json("doctor")}


@pytest.fixture(scope="module")
def released_sights(released):
    return look_around(released)


def test_status_runs_top_doctor_cancel_and_rm(released_sights, laptop):
    old, new = released_sights, look_around(laptop)
    assert_same_keys(old, new)
    assert codes(old["doctor"]["Checks"]) <= codes(new["doctor"]["Checks"])


def test_snapshot_on_request(release, laptop, tmp_path):
    """A fresh file shows that the program has been busy since the recorder was armed."""
    script = f"{laptop.program} 6 3 0; touch {tmp_path}/ran; exec sleep 600"
    laptop.run("watch", "--detach", "--before", 30, "--after", 0, "--", "sh", "-c", script)
    wait_until((tmp_path / "ran").exists, "the program has run")
    laptop.run("snapshot", "-o", tmp_path / "run")
    assert assert_whole(release, tmp_path / "run")["run"]["trigger"]
    wait_until(lambda: laptop.board.status()["Watch"]["State"] == "ended", "the watch ends")


def use_client(laptop):
    found = laptop.script("use_client.py", laptop.program, laptop.folder / "by-python")
    assert (laptop.folder / "by-python/Trace-process.json").exists()
    found["runs"] = found["runs"]["Runs"][-1]
    # The target and the phase are filled in as the run starts.
    found["status"]["Run"] = found["status"]["Run"]["RunId"]
    found["status"].pop("Watch", None)
    for state in ("watch", "watch_state", "stop_watch"):
        found[state].pop("Warnings", None)
    return found


@pytest.fixture(scope="module")
def released_answers(released):
    return use_client(released)


def test_python_client(released_answers, laptop):
    old, new = released_answers, use_client(laptop)
    assert_same_keys(old, new)
    assert list(old["codes"]) == list(old["codes"].values())
    for key in ("keep", "remove", "cancel", "codes"):
        assert new[key] == old[key]


def test_a_released_board_is_said_to_need_an_upgrade_and_top_still_works(new_client):
    errors = new_client.script("ask_for_news.py")
    assert len(errors) == 6
    assert all(code == "unknown-type" and "upgrade" in text for code, text in errors.values())
    top = new_client.run("top", "-n", 2, "--rate", 10)
    assert top.stdout.count("CPU0") == 2 and "PID" not in top.stdout
    assert top.stderr.count("busiest processes: upgrade it") == 1
