"""`perfboard deploy` under systemd, over a released pip installation."""

import json

import pytest

from perfboard.bundle.architectures import ARCHITECTURES
from scripts import releases
from tests.board import emulator, rigs
from tests.board.image import DATA_DIR
from tests.board.small import let_ssh_reach
from tests.deploy.loopback import built_bundle

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]


@pytest.fixture
def released(root, tmp_path):
    source = releases.install(releases.RELEASES[-1]) / "source"
    rigs.call(*rigs.PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source)
    settings = f'data_dir = "{DATA_DIR}"\n' + (source / "systemd/perfboard.toml").read_text()
    with emulator.boot(rigs.ARM64, next(tmp_path.glob("*.whl")), settings, tmp_path) as board:
        # The proxy says that only SSH leads there.
        proxy = "ProxyCommand bash -c 'exec 3<>/dev/tcp/%h/%p; cat <&3 & cat >&3; kill $!'"
        key = let_ssh_reach(board, tmp_path, "127.0.0.1", board.ssh_port, proxy)
        board.run(f"""mount -o remount,rw /; perfboard service install
            cp -an /data/dropbear/usr/sbin /data/dropbear/usr/lib /usr
            mkdir -p /root/.ssh /etc/dropbear; echo '{key}' > /root/.ssh/authorized_keys
            echo /bin/bash >> /etc/shells; dropbear -R""")
        yield board


def test_the_service_is_upgraded_removed_and_run_from_ram(released, tmp_path):
    board, bundle = released, built_bundle(ARCHITECTURES["aarch64"])
    board.pair()
    board.record(tmp_path / "old", "--frequency=100", "--conversion=skip", "--", "/opt/duty", "30")
    del board.laptop_environment["PYTHONPATH"]
    stored = f"sha256sum {DATA_DIR}/keys/* {DATA_DIR}/runs/*/* /etc/perfboard/perfboard.toml"
    before = board.run(stored)

    board.laptop("deploy", "board", "--bundle", bundle)

    assert "path=/opt/perfboard/bundle/bin/python " in board.service("ExecStart")
    assert (board.service("ActiveState"), board.service("UnitFileState")) == ("active", "enabled")
    assert board.run(stored) == before
    assert board.output_of(tmp_path / "new", "id -un") == "nobody\n"
    assert len(json.loads(board.laptop("runs", "--json"))["Runs"]) == 2

    board.laptop("deploy", "board", "--remove")

    assert (board.service("LoadState"), board.service("MainPID")) == ("not-found", "0")
    assert board.attempt("ls /opt/perfboard")[0] != 0
    assert set(before.splitlines()) < set(board.run(stored).splitlines())

    board.run("mount -o remount,ro /")
    board.laptop("deploy", "board", "--bundle", bundle, "--temporary")

    assert board.service("FragmentPath") == "/run/systemd/system/perfboard.service"
    assert "perfboard-temporary" in board.laptop("status", "--board=ssh://board")
