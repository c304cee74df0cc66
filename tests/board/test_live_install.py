"""Installing on the running arm64 board, which has no network, from a wheelhouse."""

import pytest

from tests.board.image import DATA_DIR

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

CONFIG = "/etc/perfboard/perfboard.toml"
INSTALL = "/opt/perfboard/bin/perfboard service install"


@pytest.fixture
def writable(board):
    """The board with a writable root. Its own service is put back afterwards."""
    board.run(f"cp {CONFIG} /tmp/settings; mount -o remount,rw /")
    yield board
    board.run(f"cp /tmp/settings {CONFIG}; perfboard service install; mount -o remount,ro /")


def test_a_read_only_root_is_named(board):
    status, output = board.attempt("perfboard service uninstall")

    assert status == 2
    assert "read-only" in output
    assert board.service("ActiveState") == "active"


def test_uninstall_then_install_from_a_wheelhouse(writable):
    board = writable
    stored = board.run(f"ls {DATA_DIR}/runs {DATA_DIR}/keys")

    board.run("perfboard service uninstall")

    assert (board.service("LoadState"), board.service("MainPID")) == ("not-found", "0")
    assert board.attempt("pgrep -f 'perf record|perfboard_controller'")[0] == 1
    assert board.run(f"ls {DATA_DIR}/runs {DATA_DIR}/keys") == stored

    board.run(f"""rm {CONFIG}
        python3 -m venv /opt/perfboard
        /opt/perfboard/bin/pip install --no-index --find-links /data/wheelhouse perfboard
        {INSTALL}""")

    assert (board.service("ActiveState"), board.service("UnitFileState")) == ("active", "enabled")
    assert "path=/opt/perfboard/bin/python3 " in board.service("ExecStart")
    board.run("perfboard record --board ipc:///run/perfboard/perfboard.sock --no-fetch -- id -un")
    assert board.run("cat /var/lib/perfboard/runs/*/output.log") == "nobody"


def test_a_wrong_setting_is_named_and_is_not_retried(writable):
    writable.run(f'sed -i \'s/"bench"/"benhc"/\' {CONFIG}')

    status, output = writable.attempt("perfboard service install")

    assert status == 2
    assert "launch.user" in output and "benhc" in output
    assert writable.service("SubState") == "failed"
