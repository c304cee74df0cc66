"""Someone clears the disk with `rm -rf` under a live daemon."""

import os
import shutil
import stat

import pytest

from perfboard import Client
from perfboard_controller.config import Storage
from perfboard_controller.errors import SetupError
from perfboard_controller.locks import Lock
from perfboard_controller.runs.store import Store
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually, timed
from tests.daemon.test_access import locked  # noqa: F401
from tests.daemon.test_storage import add_run


def record(client):
    return client.report(client.start(2, command="true", settings={"conversion": "skip"}))


def test_each_folder_is_made_again_and_no_id_is_reused(start_daemon):
    daemon = start_daemon()
    client = daemon.client()
    scratch = (daemon.data_dir / "scratch").resolve()
    for number, folders in enumerate([[daemon.data_dir / "runs"], [daemon.data_dir, scratch]], 1):
        for folder in folders:
            shutil.rmtree(folder)
        assert not client.runs().Runs
        report = record(client)
        assert (report.Status, int(report.RunId)) == ("finished", number)
        assert {stat.S_IMODE(folder.stat().st_mode) for folder in folders} == {0o700}
    assert (daemon.data_dir / "scratch").resolve() == scratch
    with pytest.raises(SetupError, match="another perfboard daemon"):
        Lock(daemon.data_dir / "lock", "it", "--data-dir")


def test_a_run_whose_folder_is_removed_stops_and_says_so(daemon):
    client = daemon.raw()
    client.run(2, timed(0), request_id=1, RunCMD="sleep 100")
    client.skip_to(wire.Progress, lambda progress: progress.Phase == "recording")
    (daemon.data_dir / "runs").rename(daemon.data_dir / "gone")  # which no write can race
    shutil.rmtree(daemon.data_dir / "gone")
    report = client.skip_to(wire.ReportToFront)
    assert (report.Status, "was removed while the run" in report.Error) == ("failed", True)
    assert record(daemon.client()).Status == "finished"


def test_sealing_a_removed_run_leaves_the_folders_private(tmp_path):
    store = Store(tmp_path / "data", Storage())
    folder = add_run(store, 0)
    shutil.rmtree(tmp_path / "data")
    store.seal(folder, "failed")
    assert store.open("0001").manifest.status == "failed"
    for each in (store.path, store.path.parent):
        assert stat.S_IMODE(each.stat().st_mode) == 0o700


def test_the_local_socket_is_made_again_and_tcp_stays_locked(locked):  # noqa: F811
    socket = locked.folder / "socket"
    os.unlink(socket)
    eventually(socket.exists)
    assert stat.S_IMODE(socket.stat().st_mode) == 0o600
    assert locked.client().status().Version
    with pytest.raises(Exception, match="needs a key"):
        Client(locked.tcp)
    shutil.rmtree(locked.data_dir)
    eventually(lambda: "no client is admitted over TCP" in locked.log)
    assert (locked.data_dir / "runs").is_dir()
