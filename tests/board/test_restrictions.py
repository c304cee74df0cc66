"""What the unit still allows the daemon, and what it denies a launched command."""

import pytest

import perfboard
from perfboard_converters.model import UNKNOWN
from tests.board.emulator import wait_until
from tests.board.image import DATA_DIR, USERS

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

CAP_PERFMON = 38
VIDEO_GID = 44


def fields(status):
    pairs = (line.partition(":") for line in status.splitlines())
    return {name: value.split() for name, _, value in pairs}


def test_the_daemon_is_restricted_and_does_without_cap_perfmon(board):
    status = fields(board.run(f"cat /proc/{board.service('MainPID')}/status"))

    capabilities = int(status["CapBnd"][0], 16)
    assert capabilities.bit_count() == 12
    assert not capabilities >> CAP_PERFMON & 1
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])


@pytest.mark.parametrize("home", ["/home/alice", "/tmp/alice"])
def test_another_users_private_program_is_profiled_in_full(board, tmp_path, home):
    board.run(f"install -d -o alice -m 700 {home}; install -o alice -m 700 /opt/private {home}")

    with board.running_as_alice(f"{home}/private") as pid:
        board.record(tmp_path, "--duration=6", "--frequency=200", "--off-cpu", f"--pid={pid}")

    for source in (tmp_path, tmp_path / "Trace-process.cpuprofile"):  # named here, and on the board
        names = {function["name"] for function in board.analyze(source)["functions"]}
        assert {"own_work", "generated_work", "chacha_permute"} <= names
    profile = perfboard.load(tmp_path)
    wakeups = zip(profile.wakeups.waker, profile.wakeups.woken_tid, strict=True)
    wakers = {waker for waker, woken in wakeups if woken == int(pid) and waker != UNKNOWN}
    assert "ticker" in {profile.threads[waker].name for waker in wakers}


def test_a_launched_command_is_the_configured_user_with_no_capabilities(board, tmp_path):
    status = fields(board.output_of(tmp_path, "exec cat /proc/self/status"))

    assert status["Uid"] == status["Gid"] == [str(USERS["bench"])] * 4
    assert status["Groups"] == [str(VIDEO_GID), str(USERS["bench"])]
    for name in ("CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"):
        assert int(status[name][0], 16) == 0, name
    assert status["NoNewPrivs"] == ["1"]


def test_a_launched_command_gets_nothing_of_the_daemons(board, tmp_path):
    private = [f"{DATA_DIR}/keys", f"{DATA_DIR}/keys/board.json", f"{DATA_DIR}/runs"]
    private.append("/run/perfboard/perfboard.sock")
    board.run(f"ls -d {' '.join(private)}")
    script = f"""ls /proc/$$/fd; env | cut -d= -f1 | sort
        for path in {" ".join(private)}; do if [ -r $path ]; then echo $path; fi; done"""

    output = board.output_of(tmp_path, script)

    variables = ["HOME", "LOGNAME", "PATH", "PERFBOARD_MARKERS", "PWD", "USER"]
    assert output.split() == ["0", "1", "2", *variables]


def test_a_launched_command_opens_a_device_and_writes_at_home(board, tmp_path):
    board.run("chgrp video /dev/gpiochip0; chmod 660 /dev/gpiochip0; install -do bench /home/bench")

    output = board.output_of(tmp_path, "exec 3<>/dev/gpiochip0 && touch ~/mine && echo opened")

    assert output == "opened\n"
    assert board.run("stat -c %U /home/bench/mine") == "bench"


def test_the_oom_killer_takes_a_launched_command_and_not_the_service(board):
    daemon = board.service("MainPID")
    victim = "echo 1000 >/proc/self/oom_score_adj; exec sleep 3000"
    flags = ["--frequency=10", "--conversion=skip", "--no-fetch"]

    with board.start_on_laptop("record", *flags, "--", "sh", "-c", victim) as record:
        wait_until(lambda: board.attempt("pgrep -xu bench sleep")[0] == 0, "the command")
        board.run("echo f >/proc/sysrq-trigger")
        assert record.wait() == 0, record.stderr.read()

    assert "killed by the OOM killer" in board.journal()
    assert (board.service("ActiveState"), board.service("MainPID")) == ("active", daemon)
