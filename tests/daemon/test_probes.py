"""Probes in real programs, through a real daemon."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from perfboard import BoardError
from perfboard_controller.probes import uprobes
from perfboard_controller.probes.hits import Hits
from perfboard_controller.probes.sites import Code
from perfboard_converters.symbols.elf import Elf
from perfboard_converters.symbols.functions import find_function
from tests.daemon.harness import eventually, is_running
from tests.probes.spans import CALL_COUNTS, SCENES, definitions_by, probe_messages, spans_of
from tests.support import WORKLOADS, require, run_cli

QUICK = {"conversion": "skip", "callGraph": "fp", "eventAnalysis": {"duration": 0}}


@pytest.fixture(scope="module", autouse=True)
def can_probe():
    problem = uprobes.why_unavailable()
    require(not problem, str(problem))


@pytest.fixture(scope="module")
def probed(build):
    return build("probed.c", "-O2", "-fomit-frame-pointer")


def record(daemon, command, *probes):
    client = daemon.client()
    report = client.report(client.start(2, command=command, settings={**QUICK, "probes": probes}))
    assert report.Status == "finished", report.Error
    return report


def has_breakpoint(pid, program):
    """Whether its code differs from the file's."""
    with open(f"/proc/{pid}/mem", "rb") as memory:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            extent, permissions, offset, *_, path = line.split()
            if "x" in permissions and path == str(program):
                start, end = (int(each, 16) for each in extent.split("-"))
                memory.seek(start)
                return (
                    memory.read(end - start)
                    != program.read_bytes()[int(offset, 16) :][: end - start]
                )
    raise AssertionError("it is not mapped")


def test_every_way_out_of_a_function_in_any_of_the_targets_processes(daemon, probed, build):
    throws = build("throws.cpp", "-O2")
    probes = [f"{probed}:{name}" for name in (*CALL_COUNTS, "tiny")]
    script = f"{throws} & {probed} {SCENES} hot; wait"

    report = record(daemon, f"sh -c '{script}'", f"{throws}:step", *probes)

    spans, messages = spans_of(report.Folder), [each.Message for each in report.Findings]
    assert sorted(Path(report.Folder, "output.log").read_text().splitlines()) == [
        "caught 10",
        "done",
    ]
    assert 0 < len(spans.pop("tiny")) < 1_000_000
    assert {name: len(spans[name]) for name in spans} == {**CALL_COUNTS, "tick": 21, "step": 90}
    for name in ("descend", "relay", "step"):  # each has a sleep of 2 ms within it
        assert min(span["dur"] for span in spans[name]) >= 2000
    assert spans["rarely"][2]["dur"] >= 2000
    for start in ("10 of 100 calls of 'step'", "5 of 10 calls of 'leap'", "'tiny' is called too"):
        assert any(message.startswith(start) for message in messages), messages


def test_a_rule_fires_on_a_stripped_program_and_spares_another(daemon, probed, spawn, tmp_path):
    stripped, symfs = tmp_path / "stripped", probed.parent
    subprocess.run(["strip", probed, "-o", stripped], check=True)
    target, other = (spawn(stripped, "spike", stdin=subprocess.PIPE) for _ in range(2))
    flags = ["--board", daemon.endpoint, "--pid", target.pid, "--call-graph=fp", "--symfs", symfs]
    flags += ["--after=0", "--conversion=skip", "-o", tmp_path]

    result = run_cli("watch", *flags, "--probe=pause_for", "--when=span:pause_for>29ms")

    assert result.returncode == 0, result.stderr
    (span,) = json.loads(run_cli("analyze", tmp_path / "0001", "--json").stdout)["spans"]
    assert (span["name"], span["worst_us"] > 29_000) == ("pause_for", True)
    assert {each["pid"] for each in spans_of(tmp_path / "0001")["pause_for"]} == {target.pid}
    assert other.poll() is None


def test_probes_go_after_any_kill_and_another_daemons_stay(daemon, start_daemon, probed, spawn):
    def arm(owner, function, scene):
        target = spawn(probed, scene, stdin=subprocess.PIPE)
        settings = {**QUICK, "probes": [function], "pids": [target.pid]}
        client = owner.client()
        run_id = client.start(2, settings=settings)
        helper = owner.find_descendant("perfboard_controller.probes.helper")
        eventually(lambda: client.status().Run.Phase == "recording")
        assert has_breakpoint(target.pid, probed) and definitions_by(helper.pid)
        return target, helper, lambda: client.report(client.cancel(run_id))

    doomed = start_daemon()
    bystander, lasting_helper, finish_lasting = arm(daemon, "relay", "pointer")
    target, helper, _ = arm(doomed, "tick", "steady")
    helper.suspend()
    doomed.stop(signal.SIGKILL)
    helper.kill()
    eventually(lambda: not is_running(helper) and not has_breakpoint(target.pid, probed))
    doomed.start()
    assert not definitions_by(helper.pid)
    assert has_breakpoint(bystander.pid, probed) and definitions_by(lasting_helper.pid)

    lasting_helper.kill()
    eventually(lambda: not definitions_by(lasting_helper.pid))
    report = finish_lasting()
    assert "killed by signal 9" in probe_messages(report.Findings)["probe-lost"]
    assert min(span["dur"] for span in spans_of(report.Folder)["relay"]) >= 2000
    assert not has_breakpoint(bystander.pid, probed)
    assert target.poll() is bystander.poll() is None


@pytest.mark.board
def test_the_helper_tidies_up_after_a_daemon_that_is_killed(start_daemon, probed, spawn):
    target = spawn(probed, "steady", stdin=subprocess.PIPE)
    daemon = start_daemon(config=f'[watch]\nenabled = true\nprobes = ["{probed}:tick"]')
    helper = daemon.find_descendant("perfboard_controller.probes.helper")
    eventually(lambda: has_breakpoint(target.pid, probed))

    daemon.stop(signal.SIGKILL)

    eventually(lambda: not is_running(helper))
    assert not definitions_by(helper.pid) and not has_breakpoint(target.pid, probed)
    daemon.start()  # which clears away its scratch folder


@pytest.mark.board
def test_the_helpers_own_calls_of_a_library_do_not_count(daemon):
    report = record(daemon, "ls -l /", "malloc", "libc:pthread_mutex_lock")

    spans = spans_of(report.Folder)
    assert len({each["pid"] for each in spans["malloc"] + spans["pthread_mutex_lock"]}) == 1
    assert not probe_messages(report.Findings)


@pytest.mark.parametrize("is_wide", [False, True])
def test_a_dropped_probe_leaves_the_target_though_its_event_is_kept(probed, spawn, is_wide):
    target, elf = spawn(probed, "steady", stdin=subprocess.PIPE), Elf(probed)
    ((start, _),) = find_function([elf], "tick").bodies
    with closing(uprobes.Uprobes()) as definitions, closing(Hits()) as hits:
        (event,) = definitions.define(str(probed), [Code(elf).file_offset(start)], "sp=%sp:u64")
        opened = hits.follow(hits.learn(event), None if is_wide else [target.pid])
        eventually(lambda: hits.read().hits)
        assert has_breakpoint(target.pid, probed)

        hits.unfollow(opened)

        assert not has_breakpoint(target.pid, probed)
    assert not definitions_by(os.getpid())


def test_a_target_with_a_shadow_stack_is_not_probed(daemon, probed):
    variables = [{"key": "GLIBC_TUNABLES", "value": "glibc.cpu.hwcaps=SHSTK"}]
    settings = {**QUICK, "probes": ["tick"], "environmentVariables": variables}
    client = daemon.client()

    report = client.report(client.start(2, command=str(probed), settings=settings))

    assert "uses a shadow stack" in report.Error


def test_a_board_that_restricts_launching_forbids_probes(start_daemon):
    client = start_daemon(config="[launch]\nenabled = false").client()

    with pytest.raises(BoardError, match=r"restricts launching.*probes\.enabled"):
        client.watch([], settings={"probes": ["libc:getppid"]})
    with pytest.raises(BoardError, match="restricts launching"):
        client.start(3, settings={"probes": ["libc:getppid"]})


@pytest.mark.board
def test_go_calls_are_paired_while_stacks_and_goroutines_move(daemon, tmp_path):
    require(shutil.which("go"), "Go is not installed: run `make test-board`")
    program = tmp_path / "goroutines"
    subprocess.run(["go", "build", "-o", program, WORKLOADS / "goroutines.go"], check=True)

    report = record(daemon, str(program), "main.step", "main.deepen")

    spans = json.loads(run_cli("analyze", report.Folder, "--json").stdout)["spans"]
    assert {each["name"]: each["count"] for each in spans} == {"main.step": 40, "main.deepen": 840}
    assert not probe_messages(report.Findings)


@pytest.mark.board
def test_the_worst_span_is_the_step_that_the_program_timed(daemon, late, real_time):
    with real_time():
        report = record(daemon, f"{late} faults", "step")

    printed_us = float(Path(report.Folder, "output.log").read_text().split()[-1])
    steps = spans_of(report.Folder)["step"]
    assert len(steps) == 600
    assert 0.5 * printed_us < max(step["dur"] for step in steps) <= printed_us + 1
