import subprocess

import pytest

from tests.perf_data.recordings import PROGRAMS, record
from tests.support import require


@pytest.fixture(autouse=True)
def no_build_id_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="session")
def system_perf(perf):
    """A perf that may record every CPU, and the kernel."""
    trial = [perf, "record", "-N", "--no-bpf-event", "-a", "-o", "/dev/null", "true"]
    require(
        subprocess.run(trial, capture_output=True).returncode == 0,
        "perf may not record the system: run `sudo sysctl kernel.perf_event_paranoid=-1`",
    )
    return perf


@pytest.fixture(scope="session")
def program(build):
    """Build programs/plugin.c, whose time goes to a function of the given name."""
    return lambda name, *flags: build(PROGRAMS / "plugin.c", f"-DNAME={name}", *flags)


@pytest.fixture(scope="session")
def lifecycle(build, program):
    """A command line that uses dlopen, fork and exec. Both programs load at one address."""
    plugins = [program(name, "-shared", "-fPIC") for name in ("in_first", "in_second")]
    first = build(PROGRAMS / "lifecycle.c", "-ldl", "-no-pie")
    return [first, *plugins, program("after_exec", "-no-pie")]


@pytest.fixture(scope="session")
def lifecycle_data(perf, lifecycle, tmp_path_factory):
    path = tmp_path_factory.mktemp("lifecycle") / "perf.data"
    options = ["-e", "cpu-clock", "-g", "-F", 1500, "--sample-cpu", "--switch-events"]
    return record(perf, path, *options, *lifecycle)
