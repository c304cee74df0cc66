"""Cgroups, units and the whole system as targets, and CPU time that adds up."""

import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import perfboard
from perfboard_controller.processes import cgroups
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, eventually, manifest_of, timed
from tests.support import require

SPIN = "while :; do :; done"
UNTIL_EXIT = timed(0, conversion="skip")


@pytest.fixture
def cgroup(root):
    """An empty one below this process's."""
    parent = cgroups.own_folder()
    require(parent and os.access(parent, os.W_OK), "no cgroup can be made here")
    require(not cgroups.controllers_below(parent), "a new cgroup would have controllers here")
    folder = Path(parent, f"test-{os.urandom(4).hex()}")
    folder.mkdir()
    yield folder
    assert cgroups.remove(str(folder))


@pytest.fixture
def spin_in(spawn):
    """Start a busy process in a cgroup, and return once it has used some CPU time."""

    def start(folder):
        script = f'echo $$ >"$0/cgroup.procs"; exec sh -c "{SPIN}"'
        process = spawn("sh", "-c", script, folder)
        eventually(lambda: psutil.Process(process.pid).cpu_times().user > 0.03)
        return process

    return start


def start_recording(client, **request):
    run_id = client.start(2, **request)
    eventually(lambda: client.status().Run.Phase == "recording")
    return run_id


def stop(process):
    process.kill()
    process.wait()


def sampled_pids(profile):
    threads = {*profile.samples["cpu-clock"].thread, *profile.switches.thread}
    return {profile.threads[thread].pid for thread in threads} - {-1}  # one that is being reaped


def shortfall(report):
    found = perfboard.load(report.Folder).diagnostics
    return next((each for each in found if each.code == "missing-cpu-time"), None)


def test_short_threads_of_a_launched_command_add_up(daemon, cgroup, build):
    client, steal_s = daemon.client(), psutil.cpu_times().steal
    script = f"cat /proc/self/cgroup; exec {build('short_tasks.c')}"
    report = client.report(client.start(2, command=["sh", "-c", script], settings=timed(0)))
    steal_s = psutil.cpu_times().steal - steal_s  # which samples may include

    output = Path(report.Folder, "output.log").read_text()
    used_s, profile = int(output.split()[-1]) / 1000, perfboard.load(report.Folder)
    assert 0.9 * used_s < sum(profile.samples["cpu-clock"].weight) / 1e9 < 1.1 * used_s + steal_s
    assert report.TopFunctions[0].Name == "handle_request"
    assert "missing-cpu-time" not in codes(report)
    assert {each.process_name for each in profile.threads} <= {"sh", "cat", "short_tasks", ""}
    own = next(line for line in output.splitlines() if "/perfboard-" in line).rpartition("/")[2]
    assert not (cgroup.parent / own).exists()


def test_short_threads_of_an_attached_process_are_reported(daemon, spawn, build):
    script = f"read go; {build('short_tasks.c')}; echo done; read end"
    shell = spawn("sh", "-c", script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    client = daemon.client()
    run_id = start_recording(client, pid=shell.pid, settings=UNTIL_EXIT)
    shell.stdin.write(b"\n")
    used_ms = int(shell.stdout.readline().split()[1])
    shell.stdout.readline()
    client.cancel()
    report = client.report(run_id)

    assert manifest_of(report)["passes"][0]["target_cpu_s"] == pytest.approx(used_ms / 1e3, abs=0.1)
    found = shortfall(report)
    assert "had a timer of its own" in found.message and "--unit NAME" in found.remedy


def test_the_next_start_removes_a_killed_daemons_cgroup(start_daemon, cgroup):
    daemon = start_daemon(prefix=["sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup])
    start_recording(daemon.client(), command="sh -c 'sleep 600 & wait'", settings=UNTIL_EXIT)
    launcher = daemon.find_descendant("sleep", "600").parent().parent()
    daemon.process.send_signal(signal.SIGSTOP)  # so that neither can clear up after the other
    launcher.kill()
    daemon.stop(signal.SIGKILL)
    assert len(list(cgroup.glob("perfboard-*"))) == 1

    daemon.start()
    assert not list(cgroup.glob("perfboard-*"))


def test_a_cgroup_is_recorded_until_it_is_removed(daemon, cgroup, spin_in):
    target = cgroup / "target"
    (target / "below").mkdir(parents=True)
    client, first, outsider = daemon.client(), spin_in(target), spin_in(cgroup)
    settings = {**UNTIL_EXIT, "cgroup": str(target), "checkedEvents": {"process": ["page-faults"]}}
    run_id = start_recording(client, settings=settings)
    later = spin_in(target / "below")
    for process in (first, outsider, later):
        stop(process)
    cgroups.remove(str(target))
    report = client.report(run_id)

    manifest, profile = manifest_of(report), perfboard.load(report.Folder)
    assert (report.Status, manifest["passes"][0]["ended_by"]) == ("finished", "exit")
    assert sampled_pids(profile) == {first.pid, later.pid}
    assert {profile.threads[each].pid for each in profile.samples["page-faults"].thread} == {
        later.pid
    }
    assert manifest["event_totals"][0]["total"] > 10


def test_a_service_is_followed_through_a_restart(start_daemon, cgroup, spin_in):
    mount = cgroups.perf_mounts(cgroups.read_mounts())[0]
    require(mount.options is None, "systemd keeps no units in perf's hierarchy here")
    service, other = (cgroup / "system.slice" / name for name in ("cam.service", "b.service"))
    for folder in (service, other):
        folder.mkdir(parents=True)
    as_root = f'mount --bind {cgroup} {mount.point}; exec "$@"'
    client = start_daemon(prefix=["unshare", "--mount", "sh", "-c", as_root, "sh"]).client()
    first, _ = spin_in(service), spin_in(other)
    run_id = start_recording(client, settings={**UNTIL_EXIT, "unit": "cam"})
    used_s = psutil.Process(first.pid).cpu_times().user
    eventually(lambda: psutil.Process(first.pid).cpu_times().user > used_s + 0.03)
    stop(first)
    cgroups.remove(str(service))
    service.mkdir()
    second = spin_in(service)
    client.cancel()
    report = client.report(run_id)

    assert sampled_pids(perfboard.load(report.Folder)) == {first.pid, second.pid}


def test_the_whole_system_is_recorded_while_a_command_runs(daemon, root, spawn):
    client, outsider = daemon.client(), spawn("sh", "-c", SPIN)
    settings = {**UNTIL_EXIT, "system": True}
    report = client.report(client.start(3, command="sh -c 'sleep 0.2; exit 3'", settings=settings))

    (recorded,) = manifest_of(report)["passes"]
    assert (report.JsonType, report.ExitStatus, recorded["ended_by"]) == (4, 3, "exit")
    assert outsider.pid in sampled_pids(perfboard.load(report.Folder))


@pytest.mark.parametrize(
    ("mode", "command", "settings", "code", "text"),
    [
        (2, "", {"cgroup": "/no/such"}, "not-found", "no cgroup '/no/such'"),
        (2, "", {"cgroup": "/etc"}, "not-found", "no cgroup"),
        (2, "", {"cgroup": "/a/../.."}, "invalid", "`..`"),
        (2, "", {"unit": "--all"}, "not-found", "'--all.service' is running"),
        (2, "", {"unit": "a/b"}, "invalid", "not a unit's name"),
        (2, "", {"unit": "a", "cgroup": "/"}, "invalid", "only one of"),
        (1, "true", {"unit": "a"}, "invalid", "only one of"),
        (3, "", {"system": True, "pids": [1]}, "invalid", "only with a command"),
        (3, "no-such-command", {"system": True}, "not-found", "no-such-command"),
    ],
)
def test_a_wrong_target_is_refused(daemon, mode, command, settings, code, text):
    with pytest.raises(perfboard.BoardError) as refusal:
        daemon.client().start(mode, command=command, settings=settings)
    assert refusal.value.code == code and text in str(refusal.value)


def test_a_board_without_the_setting_is_not_asked(daemon, monkeypatch):
    client = daemon.client()
    monkeypatch.setattr(client, "status", lambda: wire.StatusR(Version="0.1"))
    with pytest.raises(perfboard.BoardError, match=r"cannot record a unit.*upgrade"):
        client.watch(settings={"unit": "a"})
