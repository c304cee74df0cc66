"""An emulated board, and a laptop that talks to it."""

import base64
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess

from tests.board import image, rigs
from tests.support import PERFBOARD, poll

PATIENCE_S = 900


def wait_until(condition, what):
    return poll(condition, what, PATIENCE_S, pause_s=2)


class Board:
    def __init__(self, machine, shell, address, folder):
        self.machine = machine
        self.address = address
        self.laptop_environment = {
            **os.environ,
            "PERFBOARD_HOME": str(folder / "laptop"),
            "PYTHONPATH": str(folder / "unpacked"),  # the board's wheel, not the checkout
        }
        self._shell = shell
        self._console = folder / "console.log"

    def attempt(self, script):
        """Run a script as root on the board. Returns its status and output."""
        answer = b""
        with contextlib.suppress(ConnectionError):
            self._shell.write(base64.b64encode(script.encode()) + b"\n")
            self._shell.flush()
            answer = self._shell.readline()
        assert answer, (
            f"the board has stopped:\n{self._console.read_text(errors='replace')[-3000:]}"
        )
        status, _, output = answer.partition(b" ")
        return int(status), base64.b64decode(output).decode(errors="replace").strip()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}"
        return output

    def service(self, name):
        return self.run(f"systemctl show perfboard --value --property {name}")

    def journal(self):
        return self.run("journalctl --unit perfboard --output cat")

    def start_on_laptop(self, *arguments):
        return subprocess.Popen(
            [*PERFBOARD, *map(str, arguments)],
            env={**self.laptop_environment, "PERFBOARD_BOARD": self.address},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def laptop(self, *arguments):
        """Run `perfboard` on the host, against this board. Returns its standard output."""
        with self.start_on_laptop(*arguments) as process:
            try:
                output, errors = process.communicate(timeout=PATIENCE_S)
            finally:
                process.kill()
        assert process.returncode == 0, f"{arguments}\n{errors}\n{self.journal()[-3000:]}"
        return output

    def status(self):
        return json.loads(self.laptop("status", "--json"))

    def record(self, folder, *arguments):
        """The manifest of a run that has finished, and has been fetched into the folder."""
        self.laptop("record", "--output", folder, *arguments)
        manifest = json.loads((folder / "manifest.json").read_text())
        assert (manifest["status"], manifest["error"]) == ("finished", None)
        return manifest

    def output_of(self, folder, script):
        """What a script prints when the daemon launches it."""
        self.record(folder, "--frequency=100", "--conversion=skip", "--", "sh", "-c", script)
        return (folder / "output.log").read_text()

    @contextlib.contextmanager
    def running_as_alice(self, command):
        """Yields the PID of a program that is none of the service's."""
        as_alice = "setpriv --reuid alice --regid alice --clear-groups"
        pid = self.run(f"{as_alice} {command} >/dev/null 2>&1 & echo $!")
        try:
            wait_until(lambda: self.run(f"stat -c %U /proc/{pid}/stat") == "alice", command)
            yield pid
        finally:
            self.run(f"kill {pid}")

    def analyze(self, folder, *arguments):
        return json.loads(self.laptop("analyze", folder, "--json", *arguments))

    def pair(self):
        key = re.compile("[0-9a-f]{64}")
        client_key = key.search(self.laptop("keys", "show"))[0]
        answer = self.run(f"perfboard keys allow laptop {client_key}")
        (board_key,) = set(key.findall(answer)) - {client_key}
        self.laptop("keys", "pair", self.address, "--board-key", board_key)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def qemu_command(machine, base, disks, forwards, folder, boot_options):
    """`forwards` has the board's ports, by the host's address that leads to each."""
    rules = [f"hostfwd=tcp:{address}-:{port}" for address, port in forwards.items()]
    network = ",".join(["user,id=net,restrict=on,ipv6=off", *rules])
    boot_options += " console=ttyAMA0 panic=-1 net.ifnames=0"
    command = [
        *("nice", machine.qemu, "-M", "virt", "-accel", "tcg", "-cpu", f"{machine.cpu},pmu=on"),
        *("-m", "1024", "-nodefaults", "-display", "none", "-no-reboot"),
        *("-kernel", base / "kernel", "-initrd", base / "initrd", "-append", boot_options),
        *("-serial", f"file:{folder / 'console.log'}"),
        *("-netdev", network, "-device", "virtio-net-device,netdev=net"),
    ]
    for disk in reversed(disks):  # the last one named becomes vda
        command += ["-drive", f"if=none,id={disk.stem},file={disk},format=raw,cache=unsafe"]
        command += ["-device", f"virtio-blk-device,drive={disk.stem}"]
    return command


@contextlib.contextmanager
def boot(machine, wheel, settings, folder):
    """A board whose start-up has finished. It reaches no network; the host reaches two ports."""
    rigs.need(machine.qemu)
    disks = image.make_disks(machine, wheel, settings, folder)
    shutil.unpack_archive(wheel, folder / "unpacked", "zip")
    address, ssh_port = f"127.0.0.1:{free_port()}", free_port()
    ours, theirs = socket.socketpair()
    ours.settimeout(PATIENCE_S)
    forwards = {address: 7410, f"127.0.0.1:{ssh_port}": 22}
    patient = "systemd.default_timeout_start_sec=600"
    command = qemu_command(machine, rigs.debian_root(machine), disks, forwards, folder, patient)
    command += ["-device", "virtio-serial-device"]
    command += ["-device", "virtserialport,chardev=shell,name=shell"]
    command += ["-chardev", f"socket,id=shell,fd={theirs.fileno()}"]
    with ours, ours.makefile("rwb") as shell:
        with theirs:
            qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        try:
            board = Board(machine, shell, address, folder)
            board.ssh_port = ssh_port
            wait_until(lambda: not board.run("systemctl list-jobs --no-legend"), "start-up")
            yield board
        finally:
            qemu.kill()
            qemu.wait()
            for disk in disks:
                disk.unlink()
