"""When a pass's files can be read, and how the worker shares the CPU."""

import os
import subprocess
from pathlib import Path

import psutil
import pytest

from perfboard.commands import terminal
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually
from tests.support import PERFBOARD

# It stops the worker as it exits, so that its priority can be read, whatever the load.
PAUSING = """
import atexit, os, signal, sys
if "perfboard_controller.worker" in sys.orig_argv:
    atexit.register(os.kill, os.getpid(), signal.SIGSTOP)
"""


def test_the_first_reports_file_can_be_read_during_the_second_pass(daemon):
    client = daemon.raw()
    passes = {"firstAnalysis": {"duration": 0.1}, "secondAnalysis": {"duration": 0}}
    client.run(1, passes, RunCMD="sleep 100")
    first = client.report()
    client.send(wire.ReadFile, wire.ReadFileS(Run=first.MaxPath))
    assert client.expect(wire.FileChunk).Data == Path(first.MaxPath).read_bytes()
    for name in ("perf-second.data.part", "manifest.json", "Trace-first./../../../lock"):
        client.send(wire.ReadFile, wire.ReadFileS(Run=first.RunId, Name=name))
        assert client.expect(wire.Error).Code == "busy"
    client.send(wire.CancelAnalysis)
    assert client.report().Status == "cancelled"


@pytest.mark.parametrize("has_second_pass", [False, True])
def test_a_local_conversion_yields_only_to_its_own_recording(perf, tmp_path, has_second_pass):
    (tmp_path / "sitecustomize.py").write_text(PAUSING)
    flags = ["-d", "0.1", *(["--second-duration", "0"] if has_second_pass else [])]
    record = psutil.Popen(
        [*PERFBOARD, "record", "-o", tmp_path / "out", *flags, "--", "sleep", "100"],
        env={**os.environ, "PYTHONPATH": str(tmp_path)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    seen = []

    def paused_worker():
        for child in record.children(recursive=True):
            try:
                is_worker = "perfboard_controller.worker" in child.cmdline()
                if is_worker and child not in seen and child.status() == psutil.STATUS_STOPPED:
                    seen.append(child)
                    return child
            except psutil.NoSuchProcess:
                continue
        return None

    try:
        if has_second_pass:
            assert eventually(paused_worker).nice() > record.nice()
            # A stop while perf is still attaching would leave no second pass to convert.
            assert b"recording the second pass\n" in record.stderr
            record.terminate()  # which ends the second pass
        for _ in range(1 + has_second_pass):
            worker = eventually(paused_worker)
            assert worker.nice() == record.nice()
            worker.resume()
        assert record.wait() == 0
    finally:
        if record.poll() is None:
            record.kill()
        record.stderr.close()


def test_a_long_conversion_shows_progress_in_a_log_too(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "_REPEAT_S", 0)
    with terminal.StatusLine() as line:
        for stage in ("recording", "converting"):
            for detail in ("1 s", "6 s"):
                line.show(stage, detail, repeats=stage == "converting")
    assert capsys.readouterr().err == "recording\nconverting\nconverting 6 s\n"


LOG_IMPORTS = """
import os, sys
log = os.open(os.path.dirname(__file__) + "/imports", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
sys.addaudithook(lambda event, given: event == "import" and os.write(log, f"{given[0]} ".encode()))
"""


def test_a_board_that_skips_conversion_only_saves_symbols(start_daemon, build, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(LOG_IMPORTS)
    client = start_daemon(environment={"PYTHONPATH": str(tmp_path)}).client()

    settings = {"conversion": "skip"}
    report = client.report(client.start(2, command=[build("duty.c"), "3"], settings=settings))

    names = {file.Name for file in report.Files}
    assert "perf-process.symbols.zip" in names
    assert not [name for name in names if name.startswith("Trace-")]
    imported = set((tmp_path / "imports").read_text().split())
    assert "perfboard_converters.symbols.bundle" in imported
    hosts_work = ("perfboard_analyzer", "perfboard_converters.writers", "jinja2", "rich")
    assert [name for name in imported if name.startswith(hosts_work)] == []
