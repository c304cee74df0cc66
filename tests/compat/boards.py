"""A board with a daemon of one version, a laptop with a client of another, and their runs."""

import contextlib
import functools
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.compat.versions import TIMEOUT_S, environment
from tests.compat.wire import Wire
from tests.support import poll, require

IS_ROOT = os.geteuid() == 0
FRAMES = 12
# The program ends after a fixed amount of work, so a loaded machine gives as many samples.
_WORK = [FRAMES, 5, 7]
_TWO_PASSES = ["--mode", 1, "-d", 0, "--second-duration", 0, "-e", "page-faults"]
_RECORDINGS = {
    "two-passes": [*_TWO_PASSES, *(["--system-event", "context-switches"] if IS_ROOT else [])],
    "process": ["-e", "page-faults", "--keep"],
    "dwarf": ["--call-graph", "dwarf", "-F", 250],
    "off-cpu": ["--off-cpu"],
}
RUNS = [*_RECORDINGS, "system", "snapshot", "unconverted"]


def wait_until(condition, what):
    return poll(condition, what, TIMEOUT_S / 2, pause_s=0.05)


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def _free_port():
    """One below the kernel's own range, so that it stays free while a daemon is replaced."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.SystemRandom().randrange(15000, 30000)))
            return probe.getsockname()[1]


class Board(contextlib.ExitStack):
    """A data folder and an address, which daemons of different versions can have in turn."""

    def __init__(self, release, folder):
        super().__init__()
        self.release = release
        self.data = folder / "data"
        self.log = folder / "daemon.log"
        self.address = f"127.0.0.1:{_free_port()}"
        # A socket's path is limited to 107 bytes, which pytest's folders can exceed.
        self.endpoint = f"ipc://{self.enter_context(tempfile.TemporaryDirectory())}/socket"
        self._daemon = None
        self.callback(self.stop)

    def start(self, version):
        listen = ["--listen", self.endpoint, "--listen", f"tcp://{self.address}"]
        version.run("keys", "init", *self.location)
        self.serve(version, *listen, *self.location)

    @property
    def location(self):
        return ["--config", os.devnull, "--data-dir", self.data]

    def serve(self, version, *arguments, **variables):
        with self.log.open("w") as log:
            self._daemon = subprocess.Popen(
                [version.command, "serve", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(**variables),
            )
        with self.connect() as wire:
            wire.send("GetStatus")
            wait_until(
                lambda: self._daemon.poll() is not None or wire.has_reply(0), "the daemon answers"
            )
        assert self._daemon.poll() is None, f"{version.name}: {self.log.read_text()}"

    def stop(self):
        if daemon := self._daemon:
            daemon.terminate()
            try:
                daemon.wait(60)
            finally:
                daemon.kill()

    def connect(self):
        return Wire(self.release, self.endpoint)

    def ask(self, kind, reply, body=None, **fields):
        with self.connect() as wire:
            wire.send(kind, body and wire.encode(body, **fields))
            return wire.wait_for(reply)

    def status(self):
        return self.ask("GetStatus", "Status")

    def report(self, run):
        return self.ask("GetReport", "ReportToFront", "RunS", Run=run)

    def run_ids(self):
        return [run["RunId"] for run in self.ask("ListRuns", "Runs").get("Runs", [])]

    def start_endless_run(self, program):
        """Returns its id once the program has run, so that there is something to keep."""
        settings = json.dumps({"eventAnalysis": {"duration": 0, "frequency": 1000}})
        with tempfile.TemporaryDirectory() as folder:
            command = f"sh -c '{program} 6 3 0; touch {folder}/ran; exec sleep 600'"
            fields = {"RunMode": 2, "RunCMD": command, "RunAdvancedSettings": settings}
            run_id = self.ask("RunPerfRecord", "Ack", "RunPerfRecordS", **fields)["RunId"]
            wait_until(Path(folder, "ran").exists, "the program has run")
        return run_id


class Laptop:
    """A client that reaches one board over TCP, with CURVE."""

    def __init__(self, version, board, folder, program):
        self.version = version
        self.board = board
        self.folder = folder
        self.program = program
        self.environment = environment(PERFBOARD_HOME=folder / "home")
        self.recorded = functools.cache(self._record)

    def pair(self, board_version):
        own_key = self.version.run("keys", "show", env=self.environment).stdout.strip()
        allowed = board_version.run("keys", "allow", "laptop", own_key, *self.board.location)
        pairing = ["keys", "pair", self.board.address, "--board-key", allowed.stdout.split()[-1]]
        self.version.run(*pairing, env=self.environment)

    def run(self, command, *arguments, status=0):
        words = [command, "--board", self.board.address, *arguments]
        return self.version.run(*words, status=status, env=self.environment, cwd=self.folder)

    def run_all(self, command_lines):
        """The standard output of each."""
        aimed = (
            [command, "--board", self.board.address, *rest] for command, *rest in command_lines
        )
        return [each["stdout"] for each in self.version.outputs(aimed, self.environment)]

    def json(self, *arguments):
        return json.loads(self.run(*arguments, "--json").stdout)

    def script(self, name, *arguments):
        return self.version.script(name, self.board.address, *arguments, env=self.environment)

    def _record(self, name):
        """Make one of RUNS, and return the folder that it was fetched into."""
        folder = self.folder / name
        work = ["--", self.program, *_WORK]
        if name == "system":
            require(IS_ROOT, "recording the whole system needs root")
            self.run("record", "-o", folder, "--system", "-d", 0.3, "-F", 200)
        elif name == "snapshot":
            rule = ["--when", "span:frame>33ms", "--before", 1, "--after", 0.1, "-F", 499]
            # Every frame is slow, so the one that fires the rule has samples, whatever the load.
            self.run("watch", "-o", folder, *rule, "--", self.program, 0, 1, 0)
            return folder / "0001"
        elif name == "unconverted":
            # `fetch` would convert it.
            self.run("record", "--conversion", "skip", "--no-fetch", *work)
            shutil.copytree(self.board.report("latest")["Folder"], folder)
        else:
            self.run("record", "-o", folder, *_RECORDINGS[name], *work)
        return folder
