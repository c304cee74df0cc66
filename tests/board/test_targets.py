"""Cgroups under real systemd, from inside the unit's sandbox."""

import pytest

from tests.board.emulator import wait_until

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

SERVICE = "/system.slice/perfboard.service"


def test_a_launched_command_has_a_cgroup_inside_the_service(board, tmp_path):
    script = "cat /proc/self/cgroup; exec /opt/duty 100"  # far more than its start-up

    manifest = board.record(tmp_path, "--frequency=200", "--", "sh", "-c", script)

    assert (tmp_path / "output.log").read_text().startswith(f"0::{SERVICE}/perfboard-")
    assert "-G" in manifest["passes"][0]["command"]
    assert board.analyze(tmp_path)["functions"][0]["name"] == "heavy"
    assert "perfboard-" not in board.run(f"ls /sys/fs/cgroup{SERVICE}")


def test_a_unit_is_followed_through_a_restart(board, tmp_path):
    def main_pid():
        pid = board.run("systemctl show camera --value --property MainPID")
        wait_until(lambda: int(board.run(f"cut -d' ' -f14 /proc/{pid}/stat")) > 300, "its work")
        return int(pid)

    board.run("systemd-run --unit camera /opt/duty 100000")
    flags = ["--unit=camera", "--duration=0", "--frequency=100", "--output", tmp_path]
    flags.append("--call-graph=fp")  # an emulator cannot unwind at that rate
    try:
        with board.start_on_laptop("record", *flags) as record:
            wait_until(lambda: board.status().get("Run", {}).get("Phase") == "recording", "perf")
            first = main_pid()
            board.run("sleep 2; systemctl restart camera")
            second = main_pid()
            board.laptop("cancel")
            assert record.wait() == 0, record.stderr.read()
    finally:
        board.run("systemctl stop camera")

    analysis = board.analyze(tmp_path)
    assert {thread["pid"] for thread in analysis["threads"]} == {first, second}
    assert analysis["functions"][0]["name"] == "heavy"
