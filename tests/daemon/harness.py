"""A real daemon in its own process, and a client that speaks raw frames to it."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import zmq

from perfboard import Client
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import pack
from tests.support import PERFBOARD, poll

PATIENCE_S = 60
# The interpreter may lie in root's home, so this user may read any file, but no more.
AS_NOBODY = [
    *("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"),
    *("--inh-caps=+dac_override", "--ambient-caps=+dac_override", *PERFBOARD),
]
BODIES = {
    wire.ReportToFront: wire.ReportToFrontR,
    wire.TotalUsage: wire.SystemUsageR,
    wire.Error: wire.ErrorR,
    wire.Ack: wire.AckR,
    wire.Progress: wire.ProgressR,
    wire.Status: wire.StatusR,
    wire.Abilities: wire.AbilitiesR,
    wire.Processes: wire.ProcessesR,
    wire.Runs: wire.RunsR,
    wire.FileChunk: wire.FileChunkR,
    wire.WatchState: wire.WatchStateR,
    wire.LiveProfile: wire.LiveProfileR,
    wire.CommandOutput: wire.CommandOutputR,
    wire.AnalysisChunk: wire.FileChunkR,
    wire.Load: wire.LoadR,
    wire.Events: wire.EventsR,
    wire.Pong: wire.PongR,
}


def eventually(condition, patience_s=PATIENCE_S):
    return poll(condition, "it never happened", patience_s, pause_s=0.02)


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def manifest_of(report):
    return json.loads(Path(report.Folder, "manifest.json").read_text())


def codes(report):
    return {finding.Code for finding in report.Findings}


def timed(seconds, **settings):
    """Settings for a run of mode 2 or 3."""
    return {"eventAnalysis": {"duration": seconds, "frequency": 1000}, **settings}


class RawClient:
    def __init__(self, endpoint, **options):
        self.socket = zmq.Context.instance().socket(zmq.DEALER)
        self.socket.linger = 0
        for name, value in options.items():
            setattr(self.socket, name, value)
        self.socket.connect(endpoint)

    def send(self, message_type, body=None, request_id=None):
        self.socket.send(pack(message_type, body, request_id))

    def run(self, mode, settings=None, request_id=None, **fields):
        if settings is not None:
            fields["RunAdvancedSettings"] = json.dumps(settings)
        self.send(wire.RunPerfRecord, wire.RunPerfRecordS(RunMode=mode, **fields), request_id)

    def subscribe(self, rate_hz):
        self.send(wire.StartUsageTransfer, wire.StartUsageTransferS(Frequency=rate_hz))

    def receive(self, patience_s=PATIENCE_S):
        assert self.socket.poll(patience_s * 1000), "no message came"
        message = wire.Envelope.FromString(self.socket.recv())
        self.request_id = message.RequestId if message.HasField("RequestId") else None
        return message.Type, BODIES[message.Type].FromString(message.Body)

    def expect(self, message_type):
        """The very next message, which must be of this type."""
        got_type, body = self.receive()
        assert got_type == message_type, body
        return body

    def skip_to(self, message_type, condition=lambda body: True):
        while True:
            got_type, body = self.receive()
            if got_type == message_type and condition(body):
                return body

    def report(self):
        return self.expect(wire.ReportToFront)

    def frame(self):
        return json.loads(self.expect(wire.TotalUsage).JsonResult)

    def is_quiet(self, seconds=0.3):
        return not self.socket.poll(seconds * 1000)


class Daemon:
    """`prefix` wraps its command line, and `environment` adds to its variables."""

    def __init__(self, *flags, environment=None, prefix=(), folder=None, config="", **popen):
        self.folder = Path(folder or tempfile.mkdtemp(prefix="pb-"))  # short, for the socket's sake
        self.data_dir = self.folder / "data"
        self.endpoint = f"ipc://{self.folder}/socket"
        self.log_path = self.folder / "log"
        (self.folder / "config.toml").write_text(config)
        self._command = [
            *(*prefix, *PERFBOARD, "serve", "--config", self.folder / "config.toml"),
            *("--listen", self.endpoint, "--data-dir", self.data_dir, *flags),
        ]
        self._popen = {"env": {**os.environ, **(environment or {})}, **popen}
        self._clients = []
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def start(self):
        starts = self.log.count("listening on")
        with open(self.log_path, "a") as log:
            self.process = subprocess.Popen(self._command, stderr=log, **self._popen)
        eventually(
            lambda: self.log.count("listening on") > starts or self.process.poll() is not None
        )
        assert self.process.poll() is None, self.log
        return self

    def raw(self, endpoint=None, **options):
        client = RawClient(endpoint or self.endpoint, **options)
        self._clients.append(client.socket)
        return client

    def client(self):
        self._clients.append(Client(self.endpoint, patience_s=0))
        return self._clients[-1]

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def find_descendant(self, *words):
        def search():
            for process in self.descendants():
                try:
                    if set(words) <= set(process.cmdline()):
                        return process
                except psutil.NoSuchProcess:
                    continue
            return None

        return eventually(search)

    def stop(self, number=signal.SIGTERM):
        if self.process.poll() is None:
            self.process.send_signal(number)
        return self.process.wait(PATIENCE_S)

    def close(self):
        for client in self._clients:
            client.close()
        if self.process:
            self.stop()
        log = self.log
        shutil.rmtree(self.folder, ignore_errors=True)
        assert "Traceback" not in log, log
