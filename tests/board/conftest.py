import os

import pytest

from tests.board import emulator, image, rigs
from tests.support import require

SETTINGS = f"""
listen = ["tcp://*:7410", "ipc:///run/perfboard/perfboard.sock"]
data_dir = "{image.DATA_DIR}"

[launch]
user = "bench"
groups = ["video"]

[watch]
rules = ["span:frame>60s"]
"""


@pytest.fixture(scope="session")
def root():
    require(hasattr(os, "geteuid") and os.geteuid() == 0, "the rigs are built by root")


@pytest.fixture(scope="session")
def wheel(root, tmp_path_factory):
    return rigs.build_wheel(tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="session")
def board(wheel, tmp_path_factory):
    """The arm64 board, paired. It boots once, for every test."""
    with emulator.boot(rigs.ARM64, wheel, SETTINGS, tmp_path_factory.mktemp("arm64")) as board:
        board.pair()
        yield board
