"""An emulated board as Buildroot makes them: BusyBox, Dropbear, one disk and 256 MB of RAM."""

import contextlib
import os
import re
import shutil
import subprocess

from perfboard.bundle.architectures import ARCHITECTURES
from tests.board import rigs
from tests.board.emulator import PATIENCE_S, Board, free_port, qemu_command, wait_until
from tests.board.image import GUEST
from tests.board.rigs import call
from tests.deploy.loopback import built_bundle, ssh_with_configuration
from tests.support import WORKLOADS

RUN_SCRIPTS = 'for script in /etc/init.d/S??*; do "$script" start; done\n'
SSH_CONFIG = """
Host board
    HostName {host}
    Port {port}
    User root
    IdentityFile {folder}/key
    UserKnownHostsFile {folder}/known_hosts
    StrictHostKeyChecking accept-new
    BatchMode yes
"""


def let_ssh_reach(board, folder, host, port, more=""):
    """Gives the laptop an ssh that knows the board. Returns the laptop's public key."""
    text = SSH_CONFIG.format(host=host, port=port, folder=folder) + more
    path = f"{ssh_with_configuration(folder, text)}:{os.environ['PATH']}"
    board.laptop_environment["PATH"] = path
    return (folder / "key.pub").read_text()


class SmallBoard(Board):
    def __init__(self, machine, base, folder, opens_daemon_port):
        # An address of its own, on which the daemon's usual port is free.
        self.host = f"127.{'.'.join(str(1 + byte % 254) for byte in os.urandom(3))}"
        super().__init__(machine, None, self.host if opens_daemon_port else "ssh://board", folder)
        self._base, self._folder, self._qemu = base, folder, None
        port = free_port()
        self.client_key = let_ssh_reach(self, folder, self.host, port)
        self._forwards = {f"{self.host}:{port}": 22}
        self._forwards |= {f"{self.host}:7410": 7410} if opens_daemon_port else {}

    def power_on(self, *options):
        disks, folder = [self._folder / "root.img"], self._folder
        init = "board_init=/sbin/init"
        command = qemu_command(self.machine, self._base, disks, self._forwards, folder, init)
        command += ["-m", "256", "-device", "virtio-rng-device", *options]
        self._qemu = subprocess.Popen(command, stdin=subprocess.DEVNULL)
        wait_until(lambda: self.attempt("true")[0] == 0, "Dropbear")

    def reboot(self, *options):
        self.attempt("reboot")
        self._qemu.wait(PATIENCE_S)
        self.power_on(*options)

    def power_off(self):
        if self._qemu:
            self._qemu.kill()
            self._qemu.wait()

    def attempt(self, script):
        assert self._qemu.poll() is None, self._console.read_text(errors="replace")[-3000:]
        result = subprocess.run(
            ["ssh", "-oLogLevel=error", "-oConnectTimeout=20", "board", "sh -e"],
            input=f"PATH=$PATH:/sbin:/usr/sbin\n{script}",
            env=self.laptop_environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        return result.returncode, result.stdout.strip()

    def journal(self):
        return self.attempt("cat /run/perfboard/log; dmesg | tail -n 20")[1]

    def deploy(self, architecture):
        return self.laptop("deploy", "board", "--bundle", built_bundle(ARCHITECTURES[architecture]))

    def busiest(self, folder, *arguments):
        return self.analyze(folder, *arguments)["functions"][0]["name"]

    def wait_for_daemon(self):
        wait_until(lambda: "is listening on" in self.journal(), "the daemon")


@contextlib.contextmanager
def boot(machine, folder, *, is_old=False, runs_scripts=True, opens_daemon_port=True):
    rigs.need(machine.qemu, "mke2fs", f"{machine.triplet}-gcc")
    source = rigs.old_root() if is_old else rigs.small_root(machine)
    base = source if is_old else rigs.debian_root(machine)
    board, root = SmallBoard(machine, base, folder, opens_daemon_port), folder / "root"
    call("cp", "-a", source / "root", root)
    for name in ("proc", "sys", "dev", "run", "tmp", "opt", "sbin", "root/.ssh", "etc/init.d"):
        (root / name).mkdir(parents=True, exist_ok=True)
    for name in ("sbin/init", "bin/sh"):
        (root / name).unlink(missing_ok=True)
        (root / name).symlink_to("/bin/busybox")
    for levels in root.glob("etc/rc?.d"):
        shutil.rmtree(levels)
    files = {
        "etc/passwd": "root:x:0:0::/root:/bin/sh\n",
        "etc/group": "root:x:0:\n",
        "etc/inittab": "::sysinit:/etc/init.d/rcS\n::shutdown:/bin/mount -o remount,ro /\n",
        "etc/init.d/rcS": (GUEST / "rcS").read_text() + RUN_SCRIPTS * runs_scripts,
        "root/.ssh/authorized_keys": board.client_key,
    }
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "etc/init.d/rcS").chmod(0o755)
    for name in ("duty", "two_cores"):
        flags = ["-O1", "-pthread", "-static", WORKLOADS / f"{name}.c"]
        call(f"{machine.triplet}-gcc", *flags, "-o", root / "opt" / name)
    call("mke2fs", "-q", "-t", "ext4", "-d", root, folder / "root.img", "500M")
    shutil.rmtree(root)
    try:
        board.power_on()
        yield board
    finally:
        board.power_off()
        (folder / "root.img").unlink()


def two_kinds_of_core(folder):
    """QEMU's options for two CPUs, each with a PMU of its own kind."""
    rigs.need("dtc")
    options = ["-M", "virt,gic-version=3", "-smp", "2", "-m", "256"]
    dump = ["-cpu", "cortex-a53,pmu=on", "-nodefaults", "-M", f"dumpdtb={folder}/virt.dtb"]
    call(rigs.ARM64.qemu, *options, *dump, "-display", "none")
    tree = call("dtc", "-q", "-O", "dts", folder / "virt.dtb")
    tree = re.sub(r"(?ms)^\t(pcie@\w+|pmu) \{.*?^\t\};\n", "", tree)
    # A fourth cell of each interrupt names the CPUs that it is for.
    tree = tree.replace("#interrupt-cells = <0x03>", "#interrupt-cells = <0x04>")
    tree = re.sub(
        r"(?<=\tinterrupts = <).*(?=>;)",
        lambda cells: re.sub(r"(\S+ \S+ \S+)", r"\1 0", cells[0]),
        tree,
    )
    for cpu, kind in enumerate(("a53", "a72")):
        tree += f"""
        &{{/intc@8000000}} {{ ppi-partitions {{
            part{cpu}: interrupt-partition-{cpu} {{ affinity = <&{{/cpus/cpu@{cpu}}}>; }};
        }}; }};
        / {{ pmu-{kind} {{
            compatible = "arm,cortex-{kind}-pmu";
            interrupts = <1 7 4 &part{cpu}>;
        }}; }};"""
    call("dtc", "-q", "-O", "dtb", "-o", folder / "two.dtb", input=tree)
    return [*options, "-dtb", folder / "two.dtb"]
