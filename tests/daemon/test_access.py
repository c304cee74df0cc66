"""Keys, and what may be launched."""

import os
import pwd
import re
import stat
import subprocess
from pathlib import Path

import pytest

from perfboard import BoardError, Client, pairing
from perfboard_controller import keys
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually, timed
from tests.support import PERFBOARD, run_cli


@pytest.fixture
def locked(start_daemon, tmp_path, monkeypatch):
    """A daemon on TCP with a key of its own, and a laptop that it has never met."""
    monkeypatch.setenv("PERFBOARD_HOME", str(tmp_path / "laptop"))
    daemon = start_daemon("--listen", "tcp://127.0.0.1:*", is_started=False)
    daemon.key = keys.ensure_pair(keys.board_key_path(daemon.data_dir / "keys")).public
    daemon.tcp = re.search(r"tcp://127.0.0.1:\d+", daemon.start().log)[0]
    return daemon


def allow(daemon, **clients):
    keys.write_list(keys.clients_path(daemon.data_dir / "keys"), clients)


def connect(daemon, pair, **options):
    curve = {
        "curve_publickey": pair.public,
        "curve_secretkey": pair.secret,
        "curve_serverkey": daemon.key,
    }
    return daemon.raw(
        daemon.tcp, **{name: keys.to_z85(key) for name, key in curve.items()}, **options
    )


def test_pairing_takes_one_command_on_each_side(locked):
    host = locked.tcp.removeprefix("tcp://")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*PERFBOARD, "keys", "pair", host], text=True, **pipes) as laptop:
        instruction = next(line for line in laptop.stdout if "keys allow" in line).split()
        on_board = run_cli(*instruction[2:], "--data-dir", locked.data_dir)
        assert "Paired with" in laptop.communicate(on_board.stdout)[0]
    with Client(host) as client:
        client.report(client.start(2, command="true", settings={"conversion": "skip"}))
    assert f"recording 'true', asked by {instruction[4]} at 127.0.0.1" in locked.log
    assert stat.S_IMODE((locked.data_dir / "keys/board.json").stat().st_mode) == 0o600
    assert stat.S_IMODE((locked.folder / "socket").stat().st_mode) == 0o600

    assert run_cli("keys", "revoke", instruction[4], "--data-dir", locked.data_dir).returncode == 0
    refused = run_cli("status", "--board", host)
    assert (refused.returncode, "does not allow this machine's key" in refused.stderr) == (2, True)


def test_an_ides_z85_key_is_taken_as_it_is(tmp_path):
    key = "-h" + "0" * 38
    assert run_cli("keys", "allow", "ide", key, "--data-dir", tmp_path).returncode == 0
    assert f"{key}  ide" in run_cli("keys", "list", "--z85", "--data-dir", tmp_path).stdout


def test_each_way_of_being_refused_is_told_apart(locked, start_daemon):
    def refusal(endpoint, board_key):
        pairing.remember_boards({endpoint: board_key} if board_key else {})
        with pytest.raises(BoardError) as caught:
            Client(endpoint)
        return str(caught.value)

    assert "needs a key" in refusal(locked.tcp, None)
    assert "does not allow this machine's key" in refusal(locked.tcp, locked.key)
    assert "refused the unlisted key" in locked.log
    allow(locked, laptop=pairing.own_pair().public)
    assert "key may have changed" in refusal(locked.tcp, pairing.own_pair().public)

    plain = start_daemon("--listen", "tcp://127.0.0.1:*", "--insecure")
    endpoint = re.search(r"tcp://127.0.0.1:\d+", plain.log)[0]
    assert "is insecure" in plain.log
    assert "without encryption" in refusal(endpoint, locked.key)
    plain.stop()
    assert "nothing answers" in refusal(endpoint, None)


def test_revoking_ends_an_open_connections_stream_and_requests(locked):
    pair = pairing.own_pair()
    allow(locked, laptop=pair.public)
    client = connect(locked, pair)
    client.subscribe(50)
    client.frame()
    allow(locked)
    assert client.skip_to(wire.Error).Code == "not-permitted"
    assert client.is_quiet()
    client.run(2, RunCMD="true")
    assert "revoked" in client.expect(wire.Error).Text
    assert not locked.client().runs().Runs


def test_another_key_that_takes_a_routing_id_gets_nothing_of_its_last_owner(locked, tmp_path):
    first, second = (keys.ensure_pair(tmp_path / name) for name in "ab")
    allow(locked, first=first.public, second=second.public)

    def usurps(routing_id):
        """ZeroMQ ignores a newcomer that arrives before the owner has gone, which shows nothing."""
        owner = connect(locked, first, routing_id=routing_id)
        owner.subscribe(100)
        owner.run(2, timed(1, conversion="skip"), request_id=1, RunCMD="sleep 60")
        run_id = owner.skip_to(wire.Ack).RunId
        owner.socket.close()
        usurper = connect(locked, second, routing_id=routing_id)
        locked.client().report(run_id)
        assert usurper.is_quiet()
        usurper.send(wire.GetStatus)
        return not usurper.is_quiet(2) and usurper.expect(wire.Status)

    assert any(usurps(b"same-%d" % attempt) for attempt in range(10))


@pytest.mark.parametrize(
    ("flags", "config", "environment", "cause"),
    [
        (["--listen", "tcp://127.0.0.1:*"], "", {}, "needs CURVE keys"),
        (["--listen", "ipc://@anyone"], "", {}, "use tcp://ADDRESS:PORT or ipc://PATH"),
        ([], "[storage]\nqouta_mib = 5", {}, "qouta_mib"),
        ([], "insecure = 'no'", {}, "insecure"),
        ([], "listen = [", {}, "not valid TOML"),
        ([], "", {"PERFBOARD_STORAGE_QUOTA_MIB": "lots"}, "PERFBOARD_STORAGE_QUOTA_MIB"),
        ([], "[launch]\nuser = 'no-such-user'", {}, "launch.user"),
        ([], "[watch]\nrules = ['cpu is high']", {}, "is not a rule"),
    ],
)
def test_a_wrong_setting_is_named_at_start(start_daemon, flags, config, environment, cause):
    daemon = start_daemon(*flags, config=config, environment=environment, is_started=False)
    with pytest.raises(AssertionError):
        daemon.start()
    assert (daemon.process.returncode, cause in daemon.log) == (2, True), daemon.log


def test_launching_can_be_limited_to_a_list(start_daemon, tmp_path):
    entry = 'path = "/bin/echo"\narguments = ["hello"]\nvariables = ["LEVEL"]'
    client = start_daemon(config=f"[[launch.allow]]\n{entry}").client()
    (tmp_path / "echo").symlink_to("/bin/sh")

    def variables(name):
        return {"environmentVariables": [{"key": name, "value": str(tmp_path)}]}

    for command, settings in [
        ("/bin/echo goodbye", {}),
        ("/bin/echo hello again", {}),
        ("/bin/sh hello", {}),
        ("/no/such/file", {}),
        ("/bin/echo hello", variables("LD_PRELOAD")),
        ("echo hello", variables("PATH")),
        ("/bin/echo hello", {"workingDirectory": str(tmp_path)}),
    ]:
        with pytest.raises(BoardError, match=r"launch\.allow.*/bin/echo hello"):
            client.start(2, command=command, settings=settings)
        with pytest.raises(BoardError, match=r"launch\.allow"):
            client.watch(command=command, settings=settings)
    report = client.report(client.start(2, command="/bin/echo hello", settings=variables("LEVEL")))
    assert Path(report.Folder, "output.log").read_text() == "hello\n"


def test_launching_can_be_switched_off(start_daemon):
    client = start_daemon(environment={"PERFBOARD_LAUNCH_ENABLED": "false"}).client()
    with pytest.raises(BoardError, match=r"launch\.enabled") as caught:
        client.start(2, command="true")
    assert caught.value.code == "not-permitted"


def test_a_launched_command_has_nothing_of_the_daemons(start_daemon, root):
    daemon = start_daemon(
        config="[launch]\nuser = 'nobody'", environment={"SECRET": "of the daemon"}
    )
    client = daemon.client()
    run_id = client.start(2, command="sleep 60", settings=timed(0, conversion="skip"))
    target = daemon.find_descendant("sleep", "60")
    eventually(lambda: target.status() == "sleeping")  # while it starts, it has libraries open
    status = Path(f"/proc/{target.pid}/status").read_text()
    nobody = pwd.getpwnam("nobody")
    assert (set(target.uids()), set(target.gids())) == ({nobody.pw_uid}, {nobody.pw_gid})
    assert set(re.findall(r"(?:Cap\w+|SigBlk):\t(\w+)", status)) == {"0" * 16}
    libcs_own = 0b11 << 31  # signals 32 and 33, which make leaves ignored and no program may reset
    assert int(re.search(r"SigIgn:\t(\w+)", status)[1], 16) & ~libcs_own == 0
    assert "NoNewPrivs:\t1" in status
    assert sorted(os.listdir(f"/proc/{target.pid}/fd")) == ["0", "1", "2"]
    assert set(target.environ()) == {"PATH", "HOME", "USER", "LOGNAME", "PERFBOARD_MARKERS"}
    assert stat.S_IMODE(daemon.data_dir.stat().st_mode) == 0o700
    client.cancel()
    client.report(run_id)
