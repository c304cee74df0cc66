"""The bundle for this machine, deployed through a real sshd."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import tempfile

import pytest

from scripts import releases
from tests.deploy.loopback import another_version, eventually

pytestmark = pytest.mark.deploy

IN_USE = "readlink /opt/perfboard/bundle"
SETTINGS = "/etc/perfboard/perfboard.toml"


def top_function(board, address, duty, *flags):
    board.laptop("record", "--board", address, "-o", "run", *flags, "--", duty, 10)
    return json.loads(board.laptop("analyze", "run", "--json"))["functions"][0]["name"]


def answers(board, address="127.0.0.1"):
    return board.try_laptop("status", "--board", address).returncode == 0


def test_one_command_gives_a_board_that_records_also_after_a_reboot(board, bundle, duty):
    (board.folder / "dist").mkdir()
    shutil.copy(bundle, board.folder / "dist")

    said = board.laptop("deploy", "root@board")

    plan = said[: said.index("\nok ")]
    for path in ("/opt/perfboard", SETTINGS, "/etc/init.d/perfboard", "/usr/local/bin/perfboard"):
        assert path in plan
    assert "/etc/perfboard/deployed" in plan
    assert "/opt/perfboard/bundle/bin/perf records" in said
    *_, advice = said.splitlines()
    assert advice.split()[:4] == ["perfboard", "record", "--board", "127.0.0.1"]
    assert "Top functions" in board.laptop(*advice.split()[1:-1], 0.5)
    assert top_function(board, "127.0.0.1", duty, "--conversion=skip") == "heavy"
    mapped = {each.path for each in board.daemon().memory_maps() if each.path.startswith("/")}
    boards_own = "/usr/lib/locale|.*/gconv/|.*/libnss_"  # optional, and only if its settings ask
    assert [path for path in mapped if not re.match(f"/opt/perfboard/|{boards_own}", path)] == []

    board.power_off()
    board.power_on()

    eventually(lambda: answers(board), "the daemon after a reboot")
    assert len(json.loads(board.run("perfboard runs --json"))["Runs"]) == 2
    board.laptop("record", "--board", "127.0.0.1", "-o", "env", "--", "sh", "-c", "id -un; env")
    user, *variables = (board.folder / "env/output.log").read_text().splitlines()
    assert user == "nobody"
    assert {each.partition("=")[0] for each in variables} == {
        *("HOME", "LOGNAME", "PATH", "PERFBOARD_MARKERS", "PWD", "USER")
    }

    (first := board.daemon()).kill()
    eventually(lambda: board.daemon() not in (None, first) and answers(board), "a restart")


def test_an_upgrade_keeps_runs_keys_and_settings_and_removal_keeps_the_runs(
    deployed, bundle, next_bundle, duty
):
    board = deployed
    top_function(board, "127.0.0.1", duty)
    first, daemon = board.run(IN_USE), board.daemon()

    assert "which is this one" in board.laptop("deploy", "board", "--bundle", bundle)
    assert (board.run(IN_USE), board.daemon()) == (first, daemon)

    board.run(f"sed -i 's/^#quota_mib.*/quota_mib = 77/' {SETTINGS}")
    stored = f"cd /var/lib/perfboard; sha256sum keys/* runs/*/* {SETTINGS}"
    before = board.run(stored)
    board.laptop("deploy", "board", "--bundle", next_bundle)
    assert board.run("cat /opt/perfboard/bundle/README") == "another version"
    assert board.run("ls /opt/perfboard").split() == ["bundle", board.run(IN_USE).split("/")[0]]
    assert board.daemon() != daemon
    assert board.run(stored) == before

    board.laptop("deploy", "board", "--remove")
    assert board.daemon() is None
    assert board.run(stored) == before
    left = [path for path in board.files() if not path.startswith("/var/lib/perfboard")]
    assert left == ["/etc/perfboard", SETTINGS]
    assert "Nothing is deployed" in board.laptop("deploy", "board", "--remove")


def test_a_link_that_drops_leaves_a_version_working(deployed, next_bundle):
    board, first, daemon = deployed, deployed.run(IN_USE), deployed.daemon()

    for size_bytes in (1000, 6000, 5_000_000, next_bundle.stat().st_size - 100_000):
        said = board.refusal("deploy", f"cut-after-{size_bytes}", "--bundle", next_bundle)
        assert "dropped" in said or "could not reach" in said
        assert (board.run(IN_USE), board.daemon()) == (first, daemon)
    assert answers(board)

    assert "finishes by itself" in board.refusal(
        "deploy", "cut-in-install", "--bundle", next_bundle
    )
    eventually(lambda: len(board.run("ls /opt/perfboard").split()) == 2, "the installer")
    assert board.run("cat /opt/perfboard/bundle/README") == "another version"
    assert answers(board)


def test_a_version_that_does_not_work_is_taken_back(deployed, bundle, tmp_path):
    board, files = deployed, deployed.files()
    daemon = "lib/python3/dist-packages/perfboard_controller/daemon.pyc"
    cases = [(daemon, "The earlier version is running again"), ("lib/libc.so.6", "does not run")]

    for name, message in cases:
        broken = another_version(bundle, tmp_path / "broken.tar.gz", {name: b"broken"})
        assert message in board.refusal("deploy", "board", "--bundle", broken)
        assert answers(board)
        assert board.files() == files


def test_a_damaged_installation_is_repaired_but_not_during_a_run(deployed, bundle):
    board = deployed
    board.run("echo >> /opt/perfboard/bundle/README")
    command = board.on_laptop("record", "--board", "127.0.0.1", "--no-fetch", "--", "sleep", 500)
    with subprocess.Popen(command, env=board.environment, stderr=subprocess.PIPE) as recording:
        recording.stderr.readline()
        try:
            assert "is in progress" in board.refusal("deploy", "board", "--bundle", bundle)
        finally:
            recording.send_signal(signal.SIGINT)
            recording.communicate()
    assert recording.returncode == 0

    assert "in place of" in board.laptop("deploy", "board", "--bundle", bundle)


def test_a_released_installation_is_upgraded(board, bundle, duty):
    release = releases.install(releases.RELEASES[0])
    old = release / "venv/bin/perfboard"
    key = board.laptop("keys", "show").strip()
    board_key = board.run(f"""mkdir -p /etc/perfboard /opt/perfboard/bin
        touch /opt/perfboard/pyvenv.cfg
        cp {release}/source/systemd/perfboard.toml {SETTINGS}
        sed -i 's|^#data_dir.*|data_dir = "/var/my runs"|' {SETTINGS}
        ln -s {old} /usr/local/bin/perfboard
        perfboard keys allow mine {key}""").split()[-1]
    board.run(f"cp {shutil.copy(shutil.which('perf'), board.folder)} /usr/bin")
    board.run("perfboard serve >/dev/null 2>&1 &")
    eventually(lambda: board.attempt("perfboard status")[0] == 0, "the released daemon")
    board.laptop("keys", "pair", "127.0.0.1", "--board-key", board_key)
    board.laptop("record", "--board", "127.0.0.1", "--no-fetch", "--", duty, 10)
    stored = f"cd '/var/my runs'; sha256sum keys/* runs/*/* {SETTINGS}"
    before = board.run(stored)

    said = board.refusal("deploy", "board", "--bundle", bundle)
    assert "another perfboard daemon is using" in said
    assert answers(board)
    (daemon := board.daemon()).terminate()
    daemon.wait()
    board.laptop("deploy", "board", "--bundle", bundle)

    assert board.run(stored) == before
    assert "heavy" in board.laptop("fetch", "latest", "--board", "127.0.0.1", "-o", "old")
    assert board.run("readlink /usr/local/bin/perfboard") == "/opt/perfboard/bundle/bin/perfboard"


def test_a_temporary_daemon_leaves_nothing(board, bundle, duty):
    board.run("printf '#!/bin/sh\nexit 2' > /usr/bin/perf; chmod +x /usr/bin/perf")

    said = board.laptop("deploy", "board", "--bundle", bundle, "--temporary")

    assert "/dev/shm/perfboard-temporary/bundle/bin/perf records" in said.replace(
        "\n         ", " "
    )
    assert top_function(board, "127.0.0.1", duty) == "heavy"
    assert board.files() == []
    board.laptop("deploy", "board", "--remove")
    assert board.daemon() is None
    assert board.run("ls /dev/shm/perfboard-temporary") == "data"
    assert "perfboard" not in board.run("ls /run")


def test_a_lasting_deploy_replaces_a_temporary_one_and_remembers_its_prefix(board, bundle):
    board.laptop("deploy", "board", "--bundle", bundle, "--temporary")

    board.laptop("deploy", "board", "--bundle", bundle, "--prefix", "/opt/my tools/100%/")

    assert json.loads(board.run("perfboard status --json"))["DataDir"] == "/opt/my tools/100%/data"
    assert "keep the bundle in /opt/my tools/100%" in board.laptop(
        "deploy", "board", "--bundle", bundle, "--dry-run"
    )
    assert "leave out --temporary" in board.refusal(
        "deploy", "board", "--bundle", bundle, "--temporary"
    )


def test_what_stands_in_the_way_is_named_and_nothing_changes(board, bundle):
    board.run("""mkdir /opt/ro; mount -t tmpfs -o ro tmpfs /opt/ro; touch /opt/file
        useradd --password '*' guest; install -d -o guest /opt/theirs""")

    def refusal(*arguments):
        return board.refusal("deploy", "--bundle", bundle, *arguments)

    assert re.search("has 17 MB free.* needs 6\\d MB: free", refusal("board", "--prefix=/mnt/p"))
    assert "/run, which is mounted noexec: name" in refusal("board", "--prefix=/run/p")
    assert "/opt/ro, which is mounted read-only" in refusal("board", "--prefix=/opt/ro/p")
    assert "/opt/file is in the way" in refusal("board", "--prefix=/opt/file/p")
    for shared in ("/opt/theirs", "/mnt"):
        assert "another user can change" in refusal("board", f"--prefix={shared}")
    below = ("board", "--bundle", bundle, "--dry-run", "--prefix=/opt/theirs/p")
    assert "can change /opt/theirs, and" in board.try_laptop("deploy", *below).stderr
    assert "can change" not in board.try_laptop("deploy", *below[:-1]).stderr
    assert "absolute path" in refusal("board", "--prefix=opt")
    assert re.search("need root.*deploy to root@board", refusal("guest@board"))
    assert re.search("`ssh closed` works.*refused", refusal("closed"), re.DOTALL)
    assert "not an SSH address" in refusal("--", "-oProxyCommand=id")
    board.run("echo mine >/etc/init.d/perfboard")
    assert "/etc/init.d/perfboard was not written by a deploy" in refusal("board")
    board.run("rm /etc/init.d/perfboard; mount -o remount,ro /etc")
    assert "mount -o remount,rw /etc" in refusal("board")
    board.run("rm /usr/bin/readlink /usr/bin/tar")
    assert "has no readlink, tar" in refusal("board")
    board.run("mount -t tmpfs tmpfs /proc/sys/kernel")
    assert "CONFIG_PERF_EVENTS=y" in refusal("board")
    assert board.files() == []


def test_a_folder_with_two_names_is_one_deployment(board, bundle):
    board.run("ln -s /dev/shm /opt/shm; mkdir /opt/disk; ln -s disk /opt/link")
    for flags in (["--temporary"], ["--temporary", "--prefix=/opt/shm/perfboard-temporary"]):
        board.laptop("deploy", "board", "--bundle", bundle, *flags)
    board.run("cd /dev/shm/perfboard-temporary; ./perfboard.init status; bundle/bin/perf version")

    board.laptop("deploy", "board", "--bundle", bundle, "--prefix=/opt/link/p")
    said = board.laptop("deploy", "board", "--bundle", bundle, "--prefix=/opt/disk/p")

    assert "remove the bundle" not in said
    board.run("perfboard status")
    board.laptop("deploy", "board", "--remove", "--prefix=/opt/link/p")
    assert board.daemon() is None
    assert "/etc/init.d/perfboard" not in board.files()


def test_a_temporary_daemon_in_run_keeps_its_data_where_it_says(board, bundle):
    board.run("mount -o remount,exec /run")

    board.laptop(
        "deploy", "board", "--bundle", bundle, "--temporary", "--prefix=/run/perfboard-temporary"
    )

    status = json.loads(board.laptop("status", "--board", "127.0.0.1", "--json"))
    assert status["DataDir"] == "/run/perfboard-temporary/data"


def test_changed_settings_take_effect(deployed, bundle):
    board = deployed
    board.run(f"""sed -i 's|^#data_dir.*|data_dir = "var/moved"|' {SETTINGS}""")

    board.laptop("deploy", "board", "--bundle", bundle)

    status = json.loads(board.laptop("status", "--board", "127.0.0.1", "--json"))
    assert status["DataDir"] == "/var/moved"
    board.run(f"sed -i 's|tcp://[*]:7410|tcp://127.0.0.1:22|' {SETTINGS}")
    said = board.refusal("deploy", "board", "--bundle", bundle)
    assert "127.0.0.1:22" in said and "did not start either" in said


def test_removing_works_on_a_full_disk_and_never_ends_halfway(board, bundle):
    board.run("mount -o remount,size=80m /mnt")
    board.laptop("deploy", "board", "--bundle", bundle, "--prefix=/mnt/p")
    board.run("mount -o remount,ro /etc; cat /dev/zero >/mnt/filler || true")

    assert "mount -o remount,rw /etc" in board.refusal("deploy", "board", "--remove")
    assert answers(board)
    board.run("mount -o remount,rw /etc")
    board.laptop("deploy", "board", "--remove")

    assert board.run("ls /mnt/p") == "data"


def test_sudo_and_its_password(board, bundle):
    board.run("""useradd --password '*' pi; echo 'pi ALL=NOPASSWD: ALL' > /etc/sudoers.d/pi
        useradd ubuntu; echo 'ubuntu:se cret' | chpasswd
        echo 'ubuntu ALL=ALL' > /etc/sudoers.d/ubuntu""")
    assert "with sudo" in board.laptop("deploy", "pi@board", "--bundle", bundle, "--dry-run")
    assert "only on a terminal" in board.refusal("deploy", "ubuntu@board", "--bundle", bundle)

    ours, theirs = pty.openpty()
    command = ["setsid", "--ctty", *board.on_laptop("deploy", "ubuntu@board", "--bundle", bundle)]
    pipes = {"stdin": theirs, "stdout": subprocess.PIPE, "stderr": theirs}
    with subprocess.Popen(command, env=board.environment, text=True, **pipes) as deploy:
        for password in (b"wrong\n", b"se cret\n"):
            seen = b""
            while not re.search(b"password on board.* $", seen):
                seen += os.read(ours, 1000)
            eventually(lambda: not pty.tcgetattr(theirs)[3] & 8, "echo to be off")
            os.write(ours, password)
        said = deploy.communicate()[0]
    os.close(ours)
    os.close(theirs)

    assert "paired with this machine" in said


def test_every_command_goes_through_a_tunnel(board, bundle, duty):
    assert "--board ssh://root@jumped " in board.laptop("deploy", "root@jumped", "--bundle", bundle)
    tunnel = ("--board", "ssh://jumped")

    assert top_function(board, "ssh://jumped", duty) == "heavy"
    assert "duty" in board.laptop("runs", *tunnel)
    assert "heavy" in board.laptop("fetch", "latest", *tunnel, "-o", "again")
    assert "needs a key" in board.refusal("status", "--board", "ssh://board")
    assert "AllowTcpForwarding" in board.refusal("status", "--board", "ssh://no-forwarding")
    assert "nothing listens on port 7411" in board.refusal("status", "--board", "ssh://board/7411")
    assert "`ssh closed` works" in board.refusal("status", "--board", "ssh://closed")

    board.laptop("keys", "pair", "ssh://board", "--board-key", board.run("perfboard keys init"))
    with tempfile.TemporaryDirectory() as temporary:  # short enough for a socket's path
        options = {"env": board.environment | {"TMPDIR": temporary}, "stdout": subprocess.PIPE}
        with subprocess.Popen(board.on_laptop("top", "--board", "ssh://board"), **options) as top:
            assert top.stdout.readline()
            top.kill()
        assert os.listdir(temporary) == []

    command = board.on_laptop("record", *tunnel, "-o", "stopped", "--", duty, 100000)
    options = {"env": board.environment, "cwd": board.folder, "start_new_session": True}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **options) as recording:
        next(line for line in recording.stderr if line == "recording\n")
        board.drop_ssh_connections()
        assert "trying again" in recording.stderr.readline()
        os.killpg(recording.pid, signal.SIGINT)  # as Ctrl-C does
        said = recording.stderr.read()
    assert recording.returncode == 0, said
    assert (board.folder / "stopped/report.html").exists()


def test_an_earlier_prefix_that_cannot_be_cleared_is_only_reported(deployed, bundle):
    deployed.run("mount -o bind,ro /opt/perfboard /opt/perfboard")

    result = deployed.try_laptop("deploy", "board", "--bundle", bundle, "--prefix", "/opt/other")

    assert result.returncode == 0, result.stderr
    assert "the earlier bundle could not be removed" in result.stderr
    assert deployed.run("readlink /etc/perfboard/deployed") == "/opt/other"
