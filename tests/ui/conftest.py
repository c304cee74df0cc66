import pytest

from perfboard import pairing
from perfboard_controller import keys
from tests.daemon.conftest import spawn, start_daemon  # noqa: F401
from tests.daemon.test_access import allow
from tests.html.conftest import browser  # noqa: F401
from tests.html.test_firefox import firefox  # noqa: F401
from tests.ui.harness import Ui, free_port


@pytest.fixture
def start_ui(tmp_path):
    """None may have logged its token or a traceback by the test's end."""
    servers = []

    def start(*arguments, **options):
        servers.append(Ui(tmp_path, *arguments, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def board(start_daemon, tmp_path, monkeypatch):  # noqa: F811
    """A daemon on TCP with CURVE. It admits this test's key, and `pair(address)` trusts its own."""
    monkeypatch.setenv("PERFBOARD_HOME", str(tmp_path / "home"))
    port = free_port()
    daemon = start_daemon("--listen", f"tcp://127.0.0.1:{port}", is_started=False)
    key = keys.ensure_pair(keys.board_key_path(daemon.data_dir / "keys")).public
    allow(daemon, laptop=pairing.own_pair().public)
    daemon.port, daemon.address = port, f"127.0.0.1:{port}"
    daemon.pair = lambda address: pairing.remember_board(pairing.endpoint_of(address), key)
    return daemon.start()
