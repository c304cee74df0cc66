"""The quota, the floor of free space, and getting files out."""

import os
import subprocess
from pathlib import Path

import pytest

from perfboard import BoardError
from perfboard_controller.config import MIB, Storage
from perfboard_controller.errors import Failure
from perfboard_controller.runs.store import Store
from perfboard_core.manifest import Manifest
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import codes, timed
from tests.support import PERFBOARD, require

GREEDY = {"eventAnalysis": {"duration": 0, "frequency": 20000}, "containSoftwareEvents": True}


def add_run(store, size_mib, keep=False):
    def describe(run_id):
        return Manifest(id=run_id, passes=[], keep=keep)

    folder = store.create(describe)
    (folder.path / "perf-process.data").write_bytes(os.urandom(int(size_mib * MIB)))
    folder.seal("finished")
    del store.in_use[folder.manifest.id]
    return folder


def tmpfs(folder, size):
    """The body of a fixture."""
    folder.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "tmpfs", folder])
    require(mounted.returncode == 0, "a tmpfs cannot be mounted here")
    yield folder
    subprocess.run(["umount", "-l", folder], check=True)


@pytest.fixture
def small_disk(tmp_path, root):
    yield from tmpfs(tmp_path / "disk", "4m")


def test_the_oldest_runs_go_first_but_never_a_kept_or_active_one(tmp_path, caplog):
    caplog.set_level("INFO")
    store = Store(tmp_path, Storage(quota_mib=6, min_free_mib=0))
    add_run(store, 1, keep=True)
    store.in_use["0002"] = add_run(store, 1)
    for _ in range(4):
        add_run(store, 1)
    assert store.run_ids() == ["0001", "0002", "0004", "0005", "0006"]
    assert "removed run 0003" in caplog.text and "storage.quota_mib" in caplog.text
    store.make_room(100 * MIB)
    assert store.run_ids() == ["0001", "0002"]


def test_runs_are_not_sacrificed_to_a_disk_that_stays_full(tmp_path):
    add_run(Store(tmp_path, Storage()), 0.1)
    store = Store(tmp_path, Storage(min_free_mib=1e9))
    with pytest.raises(Failure, match="no room"):
        add_run(store, 0.1)
    assert store.run_ids() == ["0001"]


def test_an_id_is_never_used_twice(tmp_path):
    store = Store(tmp_path, Storage())
    store.remove(add_run(store, 0).manifest.id, "a test asked")
    assert add_run(Store(tmp_path, Storage()), 0).manifest.id == "0002"


def test_a_recording_stops_cleanly_at_its_size_limit(daemon, build):
    client = daemon.raw()
    client.run(2, {**GREEDY, "maxSizeMiB": 0.3}, RunCMD=f"{build('duty.c')} 1234")
    report = client.report()
    assert (report.Status, report.TopFunctions[0].Name) == ("finished", "heavy")
    assert "size-limit" in codes(report)


@pytest.mark.parametrize("is_filled_by_another", [False, True])
def test_a_full_disk_stops_the_run_and_keeps_what_it_has(
    start_daemon, small_disk, build, is_filled_by_another
):
    daemon = start_daemon("--data-dir", small_disk, config="[storage]\nmin_free_mib = 0")
    client = daemon.raw()
    client.run(2, GREEDY, request_id=1, RunCMD=f"{build('duty.c')} 1234")
    client.skip_to(wire.Progress, lambda progress: progress.Phase == "recording")
    if is_filled_by_another:
        subprocess.run(["dd", "if=/dev/zero", f"of={small_disk}/filler"], capture_output=True)
    report = client.skip_to(wire.ReportToFront)
    assert (report.Status, "disk-full" in codes(report)) == ("finished", True)
    assert {"perf-process.data", "manifest.json"} <= {file.Name for file in report.Files}
    assert not daemon.descendants()
    assert daemon.client().report("latest") == report
    checks = {check.Code: check for check in daemon.client().abilities().Checks}
    assert "is in RAM" in checks["data-folder"].Message


def test_the_commands_output_is_capped(start_daemon):
    client = start_daemon(environment={"PERFBOARD_STORAGE_MAX_OUTPUT_MIB": "0.5"}).raw()
    client.run(2, timed(0, conversion="skip"), RunCMD="head -c 5000000 /dev/zero")
    report = client.report()
    assert Path(report.Folder, "output.log").stat().st_size == MIB // 2
    assert (report.ExitStatus, "output-capped" in codes(report)) == (0, True)


@pytest.mark.parametrize("shared", ["--data-dir", "--listen"])
def test_a_second_daemon_refuses_to_start(daemon, tmp_path, shared):
    flags = {"--data-dir": tmp_path, "--listen": f"ipc://{daemon.folder}/other"}
    flags[shared] = {"--data-dir": daemon.data_dir, "--listen": daemon.endpoint}[shared]
    command = [*PERFBOARD, "serve", *(word for flag in flags.items() for word in flag)]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (second.returncode, "another perfboard daemon" in second.stderr) == (2, True)
    assert daemon.client().status().Version


def test_only_a_runs_own_files_can_be_read(start_daemon, tmp_path):
    daemon = start_daemon(is_started=False)
    daemon.data_dir.mkdir()
    folder = add_run(Store(daemon.data_dir, Storage()), 0.01).path
    (tmp_path / "secret").write_text("secret")
    (folder / "unlisted").write_text("secret")
    (folder / "usage.json").unlink()
    (folder / "usage.json").symlink_to(tmp_path / "secret")
    (folder.parent / "0002").symlink_to(folder)
    client = daemon.start().raw()
    for run, name in [
        ("0001", "usage.json"),
        ("0001", "unlisted"),
        ("0001", "../../lock"),
        ("0001", str(tmp_path / "secret")),
        ("0002", "manifest.json"),
        ("..", "lock"),
        (f"{folder}/../../lock", ""),
        ("/etc/passwd", ""),
    ]:
        client.send(wire.ReadFile, wire.ReadFileS(Run=run, Name=name))
        assert client.expect(wire.Error).Code == "not-found"
    client.send(
        wire.ReadFile, wire.ReadFileS(Run=f"{folder}/perf-process.data", Offset=5, Length=9)
    )
    assert client.expect(wire.FileChunk).Data == (folder / "perf-process.data").read_bytes()[5:14]


def test_the_active_run_cannot_be_removed(daemon):
    client = daemon.client()
    run_id = client.start(2, command="sleep 60", settings=timed(0, conversion="skip"))
    with pytest.raises(BoardError, match="in progress"):
        client.remove(run_id)
    assert client.cancel("some other run") is None
    client.cancel(run_id)
    client.report(run_id)
    client.keep(run_id)
    assert client.runs().Runs[-1].Keep
    client.remove("latest")
    assert run_id not in [run.RunId for run in client.runs().Runs]
