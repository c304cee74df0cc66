"""Callers with no flags: what the daemon chooses, and unwinding on the way to the disk."""

import os
import platform
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import perfboard
from perfboard_controller.perf.commands import Sampling
from perfboard_controller.perf.session import EXIT_NOTICE_S
from perfboard_controller.runs import callers
from perfboard_controller.watch import callers as watch_callers
from perfboard_converters.symbols.linking import find_linked
from tests.daemon.harness import AS_NOBODY, codes, eventually, is_running, manifest_of, timed
from tests.daemon.test_adapter import spec_of
from tests.perf_data.recordings import named_stacks
from tests.support import require

HERE = Path(__file__).parent
AS_SHIPPED = ("-O2", "-g0", "-fomit-frame-pointer")
SECRET = b"correct horse battery staple"
UNWINDER = "perfboard_controller.unwinder"
# No machine is fast enough to unwind all this at the default frequency.
UNAFFORDABLE = {
    "eventAnalysis": {"duration": 0, "frequency": "auto"},
    "stackKiB": 63,
    "checkedEvents": {
        "process": [
            *("task-clock", "page-faults", "minor-faults", "major-faults"),
            *("alignment-faults", "emulation-faults"),
        ]
    },
}


@pytest.fixture(scope="module")
def secret(build):
    return build(HERE / "secret.c", *AS_SHIPPED)


def with_callers(**settings):
    return timed(0, containSoftwareEvents=True, conversion="skip") | settings


def run(daemon, *command, **settings):
    client = daemon.client()
    return client.report(
        client.start(2, command=list(map(str, command)), settings=with_callers(**settings))
    )


def finding(report, code):
    (found,) = [each for each in report.Findings if each.Code == code]
    return found


def callers_of(profile, function):
    stacks = named_stacks(profile, "cpu-clock")
    return {stack[: stack.index(function)] for stack in stacks if function in stack}


def check_inner_is_called_by_outer(profile):
    (above,) = callers_of(profile, "inner")
    assert (above[0], *above[-2:]) == ("_start", "main", "outer")


def check_three_to_one(folder):
    stacks = named_stacks(perfboard.load(folder))
    counts = Counter(name for stack in stacks for name in {"large", "small"} & set(stack))
    assert counts["large"] / len(stacks) == pytest.approx(0.75, abs=0.03)
    assert counts["small"] / len(stacks) == pytest.approx(0.25, abs=0.03)


def test_a_program_as_it_ships_has_its_true_callers_in_a_small_ordinary_file(daemon, build, perf):
    report = run(daemon, build("two_callers.c", *AS_SHIPPED), 30)
    check_three_to_one(report.Folder)
    assert "unwinding 24 KiB" in finding(report, "call-graph").Message
    (recorded,) = manifest_of(report)["passes"]
    assert (recorded["call_graph"], recorded["unwound"]) == ("dwarf", True)

    data = Path(report.Folder, recorded["data"])
    assert data.stat().st_size < 500 * len(perfboard.load(data).samples["cpu-clock"])
    table = [perf, "report", "-i", data, "--stdio", "-g", "none", "--sort", "sym"]
    share = re.search(r"([\d.]+)% .* large", subprocess.check_output(table, text=True))
    assert float(share[1]) == pytest.approx(75, abs=3)


def test_so_has_an_unprivileged_users(perf, root, build):
    require(shutil.which("setpriv"), "setpriv, of util-linux, is not installed")
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        program = shutil.copy(build("two_callers.c", *AS_SHIPPED), home)
        command = [*AS_NOBODY, "record", "-o", "run", "--", program, "40"]
        subprocess.run(command, check=True, capture_output=True, cwd=home)
        check_three_to_one(Path(home, "run"))


def test_stack_memory_is_stored_only_on_request(daemon, secret):
    for is_raw in (False, True):
        report = run(daemon, secret, 100, rawStacks=is_raw)
        stored = [SECRET in path.read_bytes() for path in Path(report.Folder).iterdir()]
        assert any(stored) == is_raw
        check_inner_is_called_by_outer(perfboard.load(report.Folder))


def test_raw_stacks_are_finished_with_tables_that_only_the_host_has(daemon, build, tmp_path):
    # Debug information then has the only table. With a frame of its own, nothing else can help.
    flags = ("-O2", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables")
    with_table, shipped = build(HERE / "secret.c", *flags), tmp_path / "secret"
    subprocess.run(["strip", "-g", "-o", shipped, with_table], check=True)
    folder = run(daemon, shipped, 100, rawStacks=True).Folder
    on_board = perfboard.load(folder)
    assert {above[0] for above in callers_of(on_board, "inner")} == {"(cut: no unwind table)"}
    (cut,) = [each for each in on_board.diagnostics if each.code == "incomplete-stacks"]
    assert "secret" in cut.message and "--symfs" in cut.remedy
    check_inner_is_called_by_outer(perfboard.load(folder, symfs=[with_table.parent]))


def test_frame_pointers_are_chosen_where_all_the_code_keeps_them(daemon, build):
    require(platform.machine() == "x86_64", "the program is for x86-64")
    report = run(daemon, build(HERE / "no_library.c", "-O0", "-static", "-nostdlib"))
    assert manifest_of(report)["passes"][0]["call_graph"] == "fp"
    assert "keeps them" in finding(report, "call-graph").Message
    assert {above[-1] for above in callers_of(perfboard.load(report.Folder), "spin")} == {"_start"}


def test_what_a_program_will_load_is_known_before_it_runs(build, secret, tmp_path):
    linked = find_linked(secret, [])
    loaded = subprocess.check_output(["ldd", secret], text=True)
    assert {path.resolve() for path in linked.files[1:]} == {
        Path(path).resolve() for path in re.findall(r"(/\S+) \(0x", loaded)
    }
    assert (linked.why_more_code, linked.has_one_thread) == ("", True)
    assert not find_linked(build("short_tasks.c"), []).has_one_thread
    assert "other code" in find_linked(Path(sys.executable), []).why_more_code
    (tmp_path / "script").write_text("#!/bin/sh\n")
    assert "script" in find_linked(tmp_path / "script", []).why_more_code


def test_a_perf_that_cannot_copy_stacks_leaves_frame_pointers(start_daemon, faulty_perf, secret):
    perf = faulty_perf("if 'dwarf' in str(arguments): sys.exit('callchain: Unknown method')")
    report = run(start_daemon("--perf", perf), secret, 50, **UNAFFORDABLE)
    assert manifest_of(report)["passes"][0]["frequency_hz"] == 1000
    assert "frequency-lowered" not in codes(report)
    chosen = finding(report, "call-graph")
    assert (report.Status, chosen.Level) == ("finished", "warning")
    assert "frame pointers" in chosen.Message and "Unknown method" in chosen.Message


@pytest.mark.parametrize(
    ("cost_us", "threads", "frequency", "expected_hz"),
    [(40, 1, "auto", 1000), (400, 1, "auto", 220), (400, 0, "auto", 56), (400, 0, 1000, 1000)],
)
def test_a_slow_board_lowers_only_a_frequency_that_nobody_set(
    monkeypatch, cost_us, threads, frequency, expected_hz
):
    monkeypatch.setattr(callers, "sample_cost_s", lambda _: cost_us / 1e6)
    monkeypatch.setattr(os, "cpu_count", lambda: 4)
    spec = spec_of(2, {"eventAnalysis": {"frequency": frequency}})
    chosen = callers.Callers(Sampling(0, "dwarf", unwinds=True), "", threads)
    assert callers.afforded_frequency_hz(spec.main_pass, chosen, 1000, 1) == expected_hz


@pytest.mark.parametrize(("system_wide", "expected"), [(True, [1, 3]), (False, [1, 2])])
def test_buffers_and_time_are_shared_only_by_passes_that_record_together(system_wide, expected):
    events = {"process": ["page-faults"], "system": ["page-faults"]}
    spec = spec_of(1, {"containSoftwareEvents": True, "checkedEvents": events})
    features = SimpleNamespace(system_wide=system_wide)
    assert [callers.count_perfs(spec, stage[0], features) for stage in spec.stages] == expected


def test_a_lowered_frequency_is_reported(daemon, secret):
    report = run(daemon, secret, 20, **UNAFFORDABLE)
    frequency_hz = manifest_of(report)["passes"][0]["frequency_hz"]
    assert f"from 1000 Hz to {frequency_hz} Hz" in finding(report, "frequency-lowered").Message


def test_waits_have_true_callers(daemon, build, root):
    report = run(daemon, build("duty.c", *AS_SHIPPED), 2, offCpu=True)
    wait = perfboard.analyze(report.Folder).to_json()["off_cpu"]["waits"][0]
    assert (wait["count"], wait.get("may_skip_caller", False)) == (2, False)
    assert {"main", "cycle", "nap"} <= set(wait["stack"])
    assert [path.name for path in Path(report.Folder).glob("*.data*")] == ["perf-process.data"]


def test_too_many_waits_are_all_kept_with_frame_pointers(daemon, build, root):
    report = run(daemon, "taskset", "-c", "0", build(HERE / "ping_pong.c"), 8000, offCpu=True)
    assert "too many waits" in finding(report, "call-graph").Message
    assert manifest_of(report)["passes"][0]["call_graph"] == "fp"
    profile = perfboard.load(report.Folder)
    assert len(profile.samples["context-switches"]) + profile.lost_samples >= 2 * 8000 - 2


def test_a_second_perf_that_is_stopped_early_does_not_replace_the_first(daemon, secret, root):
    client = daemon.client()
    run_id = client.start(2, command=[str(secret), "60000"], settings=with_callers(offCpu=True))
    eventually(lambda: client.status().Run.Phase == "recording")
    unwinder = daemon.find_descendant(UNWINDER)
    daemon.find_descendant("dwarf,24576").terminate()
    eventually(lambda: not is_running(unwinder))
    time.sleep(EXIT_NOTICE_S + 0.1)  # any closer, and the two count as ending together
    client.cancel()
    report = client.report(run_id)
    assert manifest_of(report)["passes"][0]["call_graph"] == "fp"
    assert "the second perf" in finding(report, "call-graph").Message


def start_and_find_unwinder(daemon, secret):
    """Returns once some samples are on the disk."""
    client = daemon.client()
    run_id = client.start(2, command=[str(secret), "60000"], settings=with_callers())
    unwinder, data = daemon.find_descendant(UNWINDER), daemon.data_dir / "runs" / run_id
    data /= "perf-process.data.part"
    eventually(lambda: data.exists() and data.stat().st_size > 30_000)
    # Its size may be all in records that are no samples.
    eventually(lambda: len(perfboard.load(data).samples.get("cpu-clock", ())) > 100)
    return client, run_id, unwinder, data


def test_a_killed_unwinder_fails_the_run_and_loses_nothing_it_wrote(daemon, secret):
    client, run_id, unwinder, data = start_and_find_unwinder(daemon, secret)
    written = data.read_bytes()
    unwinder.kill()
    report = client.report(run_id)
    assert (report.Status, "unwinder" in report.Error) == ("failed", True)
    assert data.with_suffix("").read_bytes().startswith(written)
    check_inner_is_called_by_outer(perfboard.load(report.Folder))


def test_the_unwinder_finishes_its_file_when_the_daemon_is_killed(start_daemon, secret, perf):
    daemon = start_daemon()
    *_, unwinder, data = start_and_find_unwinder(daemon, secret)
    daemon.stop(signal.SIGKILL)
    eventually(lambda: not is_running(unwinder))
    assert "outer" in subprocess.check_output([perf, "script", "-i", data], text=True)
    daemon.start()  # which clears away what the killed one left


def test_what_the_unwinder_cannot_keep_up_with_is_counted(daemon, secret):
    client, run_id, unwinder, data = start_and_find_unwinder(daemon, secret)
    target = daemon.find_descendant(str(secret))
    target.cpu_affinity(target.cpu_affinity()[:1])  # each CPU's buffer would hold 170 samples
    unwinder.suspend()
    used_s, size = target.cpu_times().user, data.stat().st_size
    eventually(lambda: target.cpu_times().user > used_s + 0.8)
    unwinder.resume()
    eventually(lambda: data.stat().st_size > size + 100_000)
    client.cancel()
    profile = perfboard.load(client.report(run_id).Folder)
    (lost,) = [each for each in profile.diagnostics if each.code == "lost-samples"]
    assert profile.lost_samples > 200 and "unwinding could not keep up" in lost.message


def test_a_snapshot_has_true_callers_and_no_stack_memory(daemon, secret, spawn, root):
    client, target = daemon.client(), psutil.Process(spawn(secret, 60000).pid)
    settings = {"pids": [target.pid], "conversion": "skip"}
    state = client.watch(settings=settings, before_s=1, after_s=0.3, frequency_hz=49)
    report = client.report(client.snapshot())
    assert "unwinding" in finding(state, "call-graph").Message
    eventually(lambda: not daemon.descendants())
    check_inner_is_called_by_outer(perfboard.load(report.Folder))
    assert not any(SECRET in path.read_bytes() for path in Path(report.Folder).iterdir())
    assert "call-graph" in codes(report)


def test_a_ring_too_small_for_stacks_says_what_it_does_instead(daemon, root):
    client = daemon.client()
    chosen = finding(client.watch(buffer_mib=4), "call-graph")
    client.stop_watch()
    assert "frame pointers" in chosen.Message and "would not fit" in chosen.Message
    assert "BufferMiB" in chosen.Remedy


def test_a_ring_too_expensive_for_stacks_says_so_too(monkeypatch):
    monkeypatch.setattr(watch_callers, "holds_window", lambda *_: True)
    monkeypatch.setattr(watch_callers, "copy_cost_s", lambda size: size * 1e-8)
    spec, said = type("Watch", (), {"recording": spec_of(1, {})}), []
    wanted = callers.Callers(Sampling(99, "dwarf", unwinds=True), "any program may be sampled")
    assert watch_callers.fit_callers(wanted, spec, None, said.append).call_graph == "fp"
    assert ["over 1 % of a core" in each.message for each in said] == [True]


def test_a_script_that_starts_many_programs_is_not_said_to_lack_tables(daemon, root):
    report = run(daemon, "sh", "-c", "for n in $(seq 300); do /bin/true; done")
    outermost = Counter(stack[0] for stack in named_stacks(perfboard.load(report.Folder)))
    blamed = outermost["(cut: no valid caller)"] + outermost["(cut: no unwind table)"]
    assert blamed <= 3 + 0.03 * outermost.total(), outermost
