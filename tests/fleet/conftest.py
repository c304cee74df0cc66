import contextlib

import pytest

from tests.daemon.conftest import faulty_perf, root, spawn, start_daemon  # noqa: F401
from tests.fleet.harness import Fleet
from tests.fleet.stand_in import StandIn
from tests.support import REPOSITORY


@pytest.fixture
def start_fleet(tmp_path):
    with contextlib.ExitStack() as stack:

        def start(*flags, **options):
            fleet = Fleet(tmp_path, *flags, **options)
            return stack.enter_context(contextlib.closing(fleet)).start()

        yield start


@pytest.fixture
def start_stand_in():
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(StandIn(**options)))


@pytest.fixture(scope="session")
def frame_loop(build):
    return build(REPOSITORY / "examples/frame_loop.c")
