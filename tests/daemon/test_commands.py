"""The commands as a new user meets them, with no daemon set up."""

import json
import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.daemon.harness import AS_NOBODY, eventually, is_running, timed
from tests.support import ARM64, PERFBOARD, require, run_cli


def test_record_ends_with_the_top_functions_and_the_files(perf, build, tmp_path):
    result = run_cli("record", "--", build("duty.c"), 3, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert re.search(r"Top functions\n.*\n.* heavy .*\n.* light ", result.stdout)
    assert "perf and the daemon used" in result.stderr
    assert [path.name for path in (tmp_path / "perfboard-runs").iterdir()] == ["0001"]
    for name in ("report.html", "Trace-process.json", "Trace-process.cpuprofile"):
        assert f"perfboard-runs/0001/{name}" in result.stdout
        assert (tmp_path / "perfboard-runs/0001" / name).stat().st_size


def test_recording_into_a_used_folder_loses_nothing(perf, tmp_path):
    for word in ("one", "two\x1b[2J"):
        result = run_cli("record", "-o", tmp_path, "--", "echo", word)
    assert (tmp_path / "earlier-1/output.log").read_text() == "one\n"
    assert "earlier-1" in result.stderr and "two\\x1b[2J" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP], ids=["Ctrl-C", "hang-up"])
def test_an_interrupt_keeps_what_was_recorded(perf, build, tmp_path, number):
    command = [
        "env",
        "--default-signal",
        *PERFBOARD,
        "record",
        "-o",
        tmp_path,
        "--",
        build("duty.c"),
        "1000",
    ]
    record = psutil.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True)

    def busy_target():
        children = [p for p in record.children(recursive=True) if is_running(p)]
        return [p for p in children if p.name() == "duty" and p.cpu_times().user > 0.1] and children

    family = eventually(lambda: _ignoring_exits(busy_target))
    os.killpg(record.pid, number)
    assert "heavy" in record.communicate(timeout=60)[0] and record.returncode == 0
    assert json.loads((tmp_path / "manifest.json").read_text())["status"] == "cancelled"
    assert not any(map(is_running, family))


def _ignoring_exits(look):
    try:
        return look()
    except psutil.NoSuchProcess:
        return None


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["record"], "say what to record"),
        (["record", "--pid", "x"], "positive numbers"),
        (["record", "--unit", "a", "--", "true"], "one kind of target"),
        (["record", "--name", "app", "--", "sleep", "5"], "use --duration"),
        (["watch", "--", "ls", "--no-such-flag"], "--no-such-flag"),
        (["record", "--", "no-such-command"], "was not found"),
        (["record", "--perf", "/no/perf", "--", "true"], "apt install"),
        (["record", "-o", "/proc/nowhere", "--", "true"], "cannot make the folder"),
        (["watch", "--when", "cpu"], "is not a rule"),
        (["status", "--board", "ipc:///no/socket"], "no daemon is listening"),
        (["status", "--board", "a b"], "not a board's address"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(perf, tmp_path, arguments, cause):
    result = run_cli(*arguments, cwd=tmp_path)
    assert (result.returncode, cause in result.stderr) == (2, True), result.stderr
    assert not list(tmp_path.iterdir())


def test_top_draws_a_bar_for_each_cpu(perf):
    screen = run_cli("top", "--count", 1).stdout
    assert len(re.findall(r"CPU\d+ +\[[| ]+\] +[\d.]+ %", screen)) == os.cpu_count()


def test_status_and_cancel(daemon):
    environment = {**os.environ, "PERFBOARD_BOARD": daemon.endpoint}
    run_id = daemon.client().start(2, command="sleep 60", settings=timed(0, conversion="skip"))
    assert f"Run: {run_id} on sleep 60" in run_cli("status", env=environment).stdout
    assert f"Run {run_id} cancelled" in run_cli("cancel", env=environment).stdout
    assert "no run" in run_cli("cancel", env=environment).stdout


def test_doctor_fails_without_perf(tmp_path):
    result = run_cli("doctor", "--perf", "/no/perf", cwd=tmp_path)
    assert (result.returncode, "apt install" in result.stdout) == (2, True)


def test_a_user_without_root_profiles_user_space_and_is_told_what_is_missing(perf, root, build):
    paranoid = Path("/proc/sys/kernel/perf_event_paranoid").read_text().strip()
    if paranoid != "2":
        pytest.skip("this shows perf_event_paranoid 2")
    require(Path("/usr/bin/setpriv").exists(), "setpriv, of util-linux, is not installed")
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, 65534, 65534)
        program = Path(home, "duty")
        program.write_bytes(build("duty.c").read_bytes())
        program.chmod(0o755)

        def run(*arguments):
            return subprocess.run(
                ["prlimit", "--memlock=65536", *AS_NOBODY, *arguments],
                capture_output=True,
                text=True,
                cwd=home,
            )

        events = ["-e", "page-faults", "-e", "page-faults:u", "-e", "context-switches"]
        result = run("record", "--mode", "1", *events, "--", "./duty", "3")
        assert result.returncode == 0, result.stderr
        assert re.search(r"context-switches +process +unavailable", result.stdout)
        plain, user = re.findall(r"page-faults(?::u)? +process +(\d+)", result.stdout)
        assert plain == user and "heavy" in result.stdout
        assert "only user space" in result.stderr and "perf_event_paranoid=1" in result.stderr
        assert "perf_event_paranoid=0" in run("record", "--system").stderr
        assert "another user" in run("record", "--pid", str(os.getpid())).stderr
        assert "sudo sysctl kernel.perf_event_paranoid=1" in " ".join(run("doctor").stdout.split())


def test_a_users_own_manifest_is_never_moved(perf, tmp_path):
    (tmp_path / "manifest.json").write_text('{"name": "my app"}')
    result = run_cli("record", "-o", tmp_path, "--", "true")
    assert (result.returncode, "not a run's" in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]


def test_a_closed_pipe_is_not_taken_for_a_regression():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*PERFBOARD, "analyze", ARM64 / "tiny.perf-script.txt", "--json"]
    assert subprocess.run(command, stdout=writer).returncode == 141
    os.close(writer)
