"""A board on loopback: a real sshd, with mounts, processes and a network of its own.

The laptop's commands run in that network too, so no port opens on this machine.
"""

import contextlib
import fcntl
import hashlib
import io
import json
import os
import platform
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import psutil

from perfboard.bundle.architectures import for_machine
from perfboard.bundle.archive import archive_name, open_bundle
from perfboard.bundle.build import build_bundle
from perfboard.bundle.own_code import source_sha256
from tests.support import PERFBOARD, REPOSITORY, poll

HERE = Path(__file__).parent
BUNDLES = REPOSITORY / "build" / "bundles"
SSH_CONFIG = """
Host jumped
    ProxyJump board
Host no-forwarding
    Port 23
Host closed
    Port 24
Host cut-after-*
    ProxyCommand sh -c '{python} {cut} $(echo %n | tr -dc 0-9) /nowhere'
Host cut-in-install
    ProxyCommand {python} {cut} 999999999 {folder}/opt/upper/perfboard/installer.pid
Host *
    HostName 127.0.0.1
    IdentityFile {folder}/key
    UserKnownHostsFile {folder}/known_hosts
    StrictHostKeyChecking accept-new
    BatchMode yes
    RequestTTY force
"""


def built_bundle(architecture=None, has_perf=True):
    """Built again only when the code has changed."""
    architecture = architecture or for_machine(platform.machine())
    path = BUNDLES / archive_name(architecture, has_perf=has_perf)
    BUNDLES.mkdir(parents=True, exist_ok=True)
    with open(f"{path}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists() or open_bundle(path).contents.source_sha256 != source_sha256():
            build_bundle(architecture, path, print, has_perf=has_perf)
    return path


def another_version(bundle, path, changed=None):
    """The bundle with other contents in some of its files."""
    changed = changed or {"README": b"another version"}
    with tarfile.open(bundle) as old, tarfile.open(path, "w:gz", compresslevel=1) as new:
        contents = json.load(old.extractfile("perfboard/contents.json"))
        for files in (component["files"] for component in contents["components"]):
            for name in files.keys() & changed.keys():
                files[name] = hashlib.sha256(changed[name]).hexdigest()
        changed = {**changed, "contents.json": json.dumps(contents).encode()}
        for member in old:
            data = changed.get(member.name.removeprefix("perfboard/"))
            file = old.extractfile(member) if data is None else io.BytesIO(data)
            member.size = member.size if data is None else len(data)
            new.addfile(member, file)
    return path


def eventually(condition, what):
    return poll(condition, what, patience_s=120, pause_s=0.2)


def ssh_with_configuration(folder, text):
    """A folder for PATH. ssh takes its user's home from /etc/passwd, and not from a variable."""
    subprocess.run(
        ["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"], check=True
    )
    (folder / "ssh_config").write_text(text)
    (folder / "bin").mkdir()
    wrapper = f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/ssh_config "$@"\n'
    (folder / "bin/ssh").write_text(wrapper)
    (folder / "bin/ssh").chmod(0o755)
    return folder / "bin"


class LoopbackBoard:
    def __init__(self, folder):
        self.folder = folder
        text = SSH_CONFIG.format(folder=folder, python=sys.executable, cut=HERE / "cut.py")
        self.environment = {
            **os.environ,
            "PATH": f"{ssh_with_configuration(folder, text)}:{os.environ['PATH']}",
            "PERFBOARD_HOME": str(folder / "laptop"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }
        self.power_on()

    def power_on(self):
        namespaces = ["unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc"]
        self._process = subprocess.Popen(
            [*namespaces, "--kill-child", "sh", HERE / "boot.sh", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"},
        )
        assert self._process.stdout.readline() == b"up\n"
        (self.init,) = psutil.Process(self._process.pid).children()

    def power_off(self):
        """When its first process ends, the kernel kills all the others."""
        self._process.communicate()

    def attempt(self, script):
        command = ["nsenter", "--all", "--target", str(self.init.pid), "sh", "-ec", script]
        options = {"env": {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, "text": True}
        result = subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
        )
        return result.returncode, result.stdout.strip()

    def run(self, script):
        status, output = self.attempt(script)
        assert status == 0, f"{script}\n{output}"
        return output

    def on_laptop(self, *arguments):
        network = ["nsenter", "--net", "--target", str(self.init.pid)]
        return [*network, *PERFBOARD, *map(str, arguments)]

    def try_laptop(self, *arguments, **variables):
        return subprocess.run(
            self.on_laptop(*arguments),
            env=self.environment | variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )

    def laptop(self, *arguments, **variables):
        result = self.try_laptop(*arguments, **variables)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def refusal(self, *arguments):
        result = self.try_laptop(*arguments)
        assert result.returncode == 2, result.stdout + result.stderr
        return result.stderr

    def daemon(self):
        """None if it is not running."""
        for process in self.init.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if "perfboard_controller" in process.cmdline():
                    return process
        return None

    def drop_ssh_connections(self):
        for server in self.init.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                for process in server.children(recursive=True) if server.name() == "sshd" else ():
                    with contextlib.suppress(psutil.NoSuchProcess):  # one takes another with it
                        process.kill()

    def files(self):
        """Those of perfboard's that would outlast a reboot."""
        uppers = [self.folder / top / "upper" for top in ("etc", "usr", "opt", "var")]
        return sorted(
            f"/{upper.parent.name}/{path.relative_to(upper)}"
            for upper in uppers
            for path in upper.rglob("*")
            if "perfboard" in str(path.relative_to(upper)) and not path.is_char_device()
        )
