"""IPv6, a libzmq with no CURVE, idle connections, and tight limits. All of it is on loopback."""

import contextlib
import json
import os
import re
import resource
import socket

import psutil
import pytest

from perfboard import Client, pairing
from perfboard_controller import keys
from perfboard_controller.config import Config
from perfboard_controller.transport.access import _is_local
from perfboard_controller.transport.endpoints import _spellings
from tests.daemon.harness import eventually, timed
from tests.daemon.test_access import allow
from tests.support import require, run_cli
from tests.test_exit_codes import limited

CURVE_GREETING = b"\xff" + bytes(8) + b"\x7f\x03\x01" + b"CURVE".ljust(52, b"\0")


@pytest.fixture
def start_paired(start_daemon, tmp_path, monkeypatch):
    """Start a daemon on TCP that admits this test's laptop."""
    monkeypatch.setenv("PERFBOARD_HOME", str(tmp_path / "laptop"))

    def start(host, **options):
        daemon = start_daemon("--listen", f"tcp://{host}:*", is_started=False, **options)
        daemon.key = keys.ensure_pair(keys.board_key_path(daemon.data_dir / "keys")).public
        allow(daemon, laptop=pairing.own_pair().public)
        daemon.port = int(re.search(r"listening on .*tcp://\S+:(\d+)", daemon.start().log)[1])
        return daemon

    return start


def test_ipv6_works_by_address_and_by_name(start_paired, monkeypatch):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        require(False, "loopback has no IPv6 address")
    daemon = start_paired("[::1]")
    paired = run_cli("keys", "pair", f"[0:0::01]:{daemon.port}", "--board-key", daemon.key)
    assert paired.returncode == 0, paired.stderr
    with Client(f"[::1]:{daemon.port}") as client:
        assert client.status().Version

    real = socket.getaddrinfo
    for addresses in (["::1"], ["127.0.0.1", "::1"]):
        found = [each for address in addresses for each in real(address, None)]
        monkeypatch.setattr(socket, "getaddrinfo", lambda *_, found=found, **__: found)
        pairing.remember_boards({f"tcp://cam6.invalid:{daemon.port}": daemon.key})
        with Client(f"cam6.invalid:{daemon.port}") as client:
            assert client.status().Version


@pytest.mark.parametrize(
    ("others", "insecure", "tries_ipv6"),
    [
        ((), False, [True, False]),  # the second is for a kernel without IPv6
        (("tcp://[::1]:7411",), False, [True, False]),
        (("tcp://[::1]:7410",), False, [False]),
        ((), True, [False]),
    ],
)
def test_a_star_takes_ipv6_only_with_keys_and_a_free_port(others, insecure, tries_ipv6):
    star = "tcp://*:7410"
    config = Config(listen=(star, *others), insecure=insecure)
    assert list(_spellings(star, config)) == [(star, each) for each in tries_ipv6]


def test_no_ip_address_is_taken_for_the_local_socket():
    addresses = [b"localhost:0:0:7", b"", b"127.0.0.1", b"::1", b"::ffff:192.0.2.7"]
    assert list(map(_is_local, addresses)) == [True, True, False, False, False]


@pytest.mark.parametrize(
    ("typed", "endpoint"),
    [
        ("::1", "tcp://[::1]:7410"),
        ("[2001:DB8:0::1]:99", "tcp://[2001:db8::1]:99"),
        ("fe80::1%enP2s0.7", "tcp://[fe80::1%enP2s0.7]:7410"),
    ],
)
def test_an_ipv6_address_has_one_spelling(typed, endpoint):
    assert pairing.endpoint_of(typed) == endpoint


def test_a_libzmq_without_curve_is_named(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import zmq\nzmq.has = lambda name: name != 'curve'")
    variables = {**os.environ, "PYTHONPATH": str(tmp_path), "PERFBOARD_HOME": str(tmp_path)}
    keys.write_list(tmp_path / "boards.json", {"tcp://127.0.0.1:7410": "0" * 64})
    for command in [
        ("keys", "init", "--data-dir", tmp_path),
        ("keys", "pair", "127.0.0.1"),
        ("status", "--board", "127.0.0.1"),
        ("serve", "--data-dir", tmp_path, "--listen", "tcp://127.0.0.1:*"),
        ("doctor", "--json", "--perf", tmp_path / "none"),  # which spares it trying every event
    ]:
        result = run_cli(*command, env=variables, cwd=tmp_path)
        said = result.stdout + result.stderr
        assert (result.returncode, "built without CURVE" in said) == (2, True), said
    checks = json.loads(result.stdout)["Checks"]
    assert [each["Level"] for each in checks if "CURVE" in each["Message"]] == ["warning"]


def test_connections_that_never_finish_a_handshake_keep_no_one_out(start_paired):
    daemon = start_paired("127.0.0.1", preexec_fn=limited(resource.RLIMIT_NOFILE, 128))
    board = f"127.0.0.1:{daemon.port}"
    pairing.remember_boards({f"tcp://{board}": daemon.key})
    with contextlib.ExitStack() as stack:
        silent = stack.enter_context(Client(board, patience_s=0))
        for count in range(300):
            idle = stack.enter_context(socket.create_connection(("127.0.0.1", daemon.port)))
            idle.recv(1)
            idle.sendall(CURVE_GREETING[: count % 3 * 32])
        eventually(lambda: psutil.Process(daemon.process.pid).num_fds() < 64, patience_s=20)
        assert not silent._link._connection.has_dropped()
        newcomer = stack.enter_context(Client(board, patience_s=0))
        run_id = newcomer.start(2, command="true", settings=timed(0, conversion="skip"))
        assert silent.report(run_id).Status == "finished"
    assert daemon.log.count("have not finished a handshake") == 1


@pytest.mark.parametrize("command", [["serve"], ["record", "--", "true"]])
def test_too_few_descriptors_are_named(tmp_path, command):
    variables = {**os.environ, "PERFBOARD_DATA_DIR": str(tmp_path)}
    variables["PERFBOARD_LISTEN"] = f"ipc://{tmp_path}/socket"
    limit = limited(resource.RLIMIT_NOFILE, 24)
    result = run_cli(*command, env=variables, cwd=tmp_path, preexec_fn=limit)
    assert (result.returncode, "the limit is 24" in result.stderr) == (2, True), result.stderr


def test_a_record_fits_in_256_mib_of_address_space(perf, build, tmp_path):
    flags = ["-o", tmp_path, "-e", "page-faults", "--system-event", "page-faults"]
    limit = limited(resource.RLIMIT_AS, 256 << 20)
    result = run_cli("record", *flags, "--", build("duty.c"), "2", preexec_fn=limit)
    assert (result.returncode, "heavy" in result.stdout) == (0, True), result.stderr


@pytest.mark.parametrize("command", [["status"], ["serve"]])
def test_threads_that_cannot_start_are_named_before_libzmq_aborts(tmp_path, command):
    variables = {**os.environ, "PERFBOARD_DATA_DIR": str(tmp_path)}
    variables["PERFBOARD_BOARD"] = variables["PERFBOARD_LISTEN"] = f"ipc://{tmp_path}/socket"

    def make_stacks_too_large():  # root is exempt from the limit on threads itself
        limited(resource.RLIMIT_STACK, 600 << 20)()
        limited(resource.RLIMIT_DATA, 500 << 20)()

    result = run_cli(*command, env=variables, preexec_fn=make_stacks_too_large)
    assert (result.returncode, "no thread could be started" in result.stderr) == (2, True)
