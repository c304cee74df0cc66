import contextlib
import fcntl
import functools
import os
import random
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, is_hypothesis_test, settings

from tests.support import CORPUS, EXAMPLES, SEED, WORKLOADS, require

settings.register_profile(
    "seeded",
    derandomize=not SEED,
    max_examples=EXAMPLES,
    print_blob=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

os.environ.pop("DEBUGINFOD_URLS", None)  # some distributions set it, and no test may go online

NO_CORPUS = "the public test files are absent: set PERFBOARD_CORPUS"


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    config.addinivalue_line("markers", "property: draws its inputs at random, from PERFBOARD_SEED")
    if SEED:
        config.option.hypothesis_seed = SEED


def pytest_itemcollected(item):
    if is_hypothesis_test(item.obj) or "seeded_random" in item.fixturenames:
        item.add_marker("property")
    is_elsewhere = any(map(item.get_closest_marker, ("board", "browser")))
    if "real_time" in item.fixturenames and not is_elsewhere:
        item.add_marker("real_time")


def pytest_runtest_setup(item):
    require(not item.get_closest_marker("no_corpus"), NO_CORPUS)


@pytest.fixture
def seeded_random():
    """Make a generator from the test's own seed, which PERFBOARD_SEED varies."""
    return lambda seed: random.Random(f"{SEED}/{seed}" if SEED else seed)


@pytest.fixture(scope="session")
def corpus():
    require(CORPUS.is_dir(), NO_CORPUS)
    return CORPUS


@pytest.fixture(scope="session")
def perf():
    """The path of a perf that this user may record with."""
    path = shutil.which("perf")
    require(path, "perf is not installed: run `make setup`")
    trial = [path, "record", "-N", "-e", "cpu-clock:u", "-o", "/dev/null", "true"]
    require(
        subprocess.run(trial, capture_output=True).returncode == 0,
        "perf may not record: run `sudo sysctl kernel.perf_event_paranoid=1`",
    )
    return path


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    """Compile a file of tests/workloads (or any path) with frame pointers, once for each flags."""

    @functools.cache
    def compile_program(source, *flags):
        source = WORKLOADS / source
        program = tmp_path_factory.mktemp("build") / source.stem
        compiler = "g++" if source.suffix == ".cpp" else "gcc"
        common = ["-O1", "-g", "-fno-omit-frame-pointer", "-pthread"]
        subprocess.run([compiler, *common, source, "-o", program, *flags], check=True)
        return program

    return compile_program


@pytest.fixture(scope="session")
def late(build):
    """A real-time loop that is late once, built as software ships."""
    require(os.geteuid() == 0, "real-time priority needs root")
    return build("late.c", "-O2", "-fomit-frame-pointer")


@pytest.fixture(scope="session")
def real_time():
    """`with real_time():` keeps other tests' real-time threads away, in every pytest process."""

    @contextlib.contextmanager
    def alone():
        with open(Path(tempfile.gettempdir(), f"perfboard-real-time-{os.getuid()}"), "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    return alone
