import contextlib
import subprocess
from pathlib import Path

import pytest

from scripts.releases import RELEASES, install
from tests.compat.boards import Board, Laptop
from tests.compat.versions import Version


@pytest.fixture(scope="session", params=RELEASES)
def release(request):
    folder = install(request.param)
    return Version(f"release {request.param}", folder / "venv/bin/python", folder / "source")


@pytest.fixture(scope="session")
def program(release, tmp_path_factory):
    """The release's example, built with the release's header, as a user's program would be."""
    header = release.run_python("-m", "perfboard.markers").stdout.strip()
    sources = [release.source / "examples/frame_loop.c", Path(__file__).with_name("marks.c")]
    path = tmp_path_factory.mktemp("program") / "frame_loop"
    flags = ["-O1", "-g", "-fno-omit-frame-pointer", "-pthread", f"-I{header}"]
    subprocess.run(["gcc", *flags, *sources, "-o", path], check=True)
    return path


@pytest.fixture(scope="session")
def paired(release, perf, program, tmp_path_factory):
    """Gives a laptop of one version, paired with a new board of another."""

    @contextlib.contextmanager
    def pair(*, client, daemon):
        with Board(release, tmp_path_factory.mktemp("board")) as board:
            board.start(daemon)
            laptop = Laptop(client, board, tmp_path_factory.mktemp("laptop"), program)
            laptop.pair(daemon)
            yield laptop

    return pair


@pytest.fixture(scope="session")
def released(release, paired):
    """The release on both sides: what users have today."""
    with paired(client=release, daemon=release) as laptop:
        yield laptop
