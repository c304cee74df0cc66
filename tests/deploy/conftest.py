import os
import shutil
import subprocess

import pytest

from tests.deploy.loopback import LoopbackBoard, another_version, built_bundle
from tests.support import require


@pytest.fixture(scope="session")
def bundle():
    require(shutil.which("mmdebstrap"), "mmdebstrap is not installed: run `make test-deploy`")
    return built_bundle()


@pytest.fixture(scope="session")
def next_bundle(bundle, tmp_path_factory):
    return another_version(bundle, tmp_path_factory.mktemp("next") / "next.tar.gz")


@pytest.fixture
def board(tmp_path):
    require(os.geteuid() == 0, "the stand-in board needs root")
    require(os.path.exists("/usr/sbin/sshd"), "sshd is not installed: run `make test-deploy`")
    board = LoopbackBoard(tmp_path)
    yield board
    board.power_off()
    subprocess.run(["rm", "-rf", tmp_path / "opt"], check=True)


@pytest.fixture
def deployed(board, bundle):
    board.laptop("deploy", "board", "--bundle", bundle)
    return board


@pytest.fixture
def duty(board, build):
    board.run(f"install -m 755 {build('duty.c')} /opt/duty")
    return "/opt/duty"
