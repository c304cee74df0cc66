import os
import subprocess
import sys

import pytest

from tests.daemon.harness import Daemon
from tests.support import require


@pytest.fixture
def start_daemon(perf):
    """Start daemons of this test's own. None may have logged a traceback by its end."""
    daemons = []

    def start(*flags, is_started=True, **options):
        daemons.append(Daemon(*flags, **options))
        return daemons[-1].start() if is_started else daemons[-1]

    yield start
    for daemon in daemons:
        daemon.close()


@pytest.fixture(scope="session")
def shared_daemon(perf):
    daemon = Daemon().start()
    yield daemon
    daemon.close()


@pytest.fixture
def daemon(shared_daemon):
    """A daemon that earlier tests have used. Each must leave it with no child process."""
    yield shared_daemon
    client = shared_daemon.client()
    leftovers = shared_daemon.descendants()
    if run_id := client.cancel():
        client.report(run_id)
    client.close()
    assert not leftovers


@pytest.fixture
def spawn():
    processes = []

    def start(*command, **options):
        processes.append(
            subprocess.Popen(list(map(str, command)), start_new_session=True, **options)
        )
        return processes[-1]

    yield start
    for process in processes:
        if process.returncode is None:
            os.killpg(process.pid, 9)
            process.wait()


@pytest.fixture(scope="session")
def root():
    require(os.geteuid() == 0, "this needs root: run `sudo make test`")


@pytest.fixture
def faulty_perf(tmp_path, perf):
    """A perf that first runs some Python, which sees `arguments` and whether it `is_attaching`."""

    def make(code):
        path = tmp_path / "perf"
        path.write_text(
            f"#!{sys.executable} -S\n"
            "import os, signal, sys, time\n"
            "arguments = sys.argv[1:]\n"
            "is_attaching = arguments[0] == 'record' and arguments[-1] == 'cat'\n"
            f"{code}\n"
            f"os.execv({perf!r}, ['perf', *arguments])\n"
        )
        path.chmod(0o755)
        return path

    return make
