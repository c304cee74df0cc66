"""The floor of free space holds while a recording is converted."""

import contextlib
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import perfboard
from perfboard_controller.config import MIB, Config, Storage
from perfboard_controller.processes.busy import BusyMeter
from perfboard_controller.runs.conversion import _Conversion
from perfboard_controller.runs.space_guard import SpaceGuard
from perfboard_controller.runs.store import Store
from perfboard_core.files import is_out_of_room, keeping_free, write_durably
from perfboard_core.manifest import Manifest, Pass
from perfboard_core.run_folder import RunFolder
from tests.daemon.harness import timed
from tests.daemon.test_adapter import spec_of
from tests.daemon.test_storage import add_run, tmpfs
from tests.support import run_cli

FLOOR_BYTES = 32 * MIB


@pytest.fixture
def disk(tmp_path, root):
    yield from tmpfs(tmp_path / "disk", "48m")


@pytest.fixture
def ping_pong(build):
    return build(Path(__file__).with_name("ping_pong.c"))


@contextlib.contextmanager
def floor_holds(disk):
    free_bytes, done = [], threading.Event()

    def look():
        while not done.wait(0.005):
            free_bytes.append(shutil.disk_usage(disk).free)

    looking = threading.Thread(target=look)
    looking.start()
    try:
        yield
    finally:
        done.set()
        looking.join()
    assert min(*free_bytes, shutil.disk_usage(disk).free) >= FLOOR_BYTES


def fill(disk, room_bytes):
    (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - FLOOR_BYTES - room_bytes))


def test_a_file_that_would_break_the_floor_is_not_written(disk):
    with floor_holds(disk), keeping_free(FLOOR_BYTES):
        write_durably(disk / "fits", [bytes(MIB)] * 15)
        with pytest.raises(OSError) as caught:
            write_durably(disk / "does-not", [bytes(MIB)])
    assert is_out_of_room(caught.value)
    assert [path.name for path in disk.iterdir()] == ["fits"]


@pytest.fixture
def between_passes(disk):
    """A run with a first pass of 2 MiB to convert, on a board that holds an older run."""
    store = Store(disk, Storage())
    old = add_run(store, 4).path
    first = Pass(name="first", data="perf-first.data")
    folder = store.create(lambda run_id: Manifest(id=run_id, passes=[first], status="recording"))
    (folder.path / first.data).write_bytes(bytes(2 * MIB))
    services = SimpleNamespace(store=store, config=Config(), is_private=False)
    return services, folder, _Conversion(services, folder, first, print, BusyMeter()), old


def test_files_that_do_not_fit_stop_no_pass_and_remove_no_run(between_passes):
    services, folder, conversion, old = between_passes
    guard = SpaceGuard(services, folder, spec_of(1, {}))
    room_bytes = services.store.free_bytes() - conversion._kept_back_bytes()
    (folder.path / ".Trace-first.json.0.part").write_bytes(bytes(room_bytes))
    assert (guard._check(), old.exists()) == (None, True)


def test_what_a_killed_converter_left_takes_no_room_from_the_next(between_passes):
    _, folder, conversion, old = between_passes
    for name in ("Trace-first.json", ".Trace-first.cpuprofile.0.part"):
        (folder.path / name).write_bytes(bytes(9 * MIB // 2))
    assert conversion._prepare()
    assert (list(folder.path.glob("*Trace-*")), old.exists()) == ([], True)


def test_a_recovered_run_is_converted_only_if_its_files_fit(daemon, start_daemon, disk, ping_pong):
    """Recovery starts from a folder of known size, which a live recording does not have."""
    old = add_run(Store(disk, Storage()), 0).path
    client = daemon.client()
    settings = timed(0, offCpu=True, conversion="skip")
    report = client.report(client.start(2, command=[ping_pong, "1000", "trip"], settings=settings))
    folder = shutil.copytree(report.Folder, old.with_name("0002"))

    def recover():
        run = RunFolder.open(folder)
        run.manifest.id = folder.name
        run.manifest.skip_conversion, run.manifest.conversion_pending = False, True
        run.save()
        (folder / "markers.jsonl").rename(run.partial("markers.jsonl"))
        with floor_holds(disk):
            board = start_daemon("--data-dir", disk)
            findings = board.client().report(folder.name).Findings
            board.stop()
        return [each.Message for each in findings if each.Code == "not-converted"]

    recorded = (folder / "perf-process.data").read_bytes()
    fill(disk, len(recorded) * 11 // 10)
    assert "MiB of files above its floor of 32 MiB free" in recover()[0]
    assert (list(folder.glob("Trace-*")), old.exists()) == ([], True)
    assert (folder / "perf-process.symbols.zip").exists()

    (disk / "filler").rename(old / "perf-process.data")  # now removing the old run makes room
    assert (recover(), old.exists()) == ([], False)
    assert (folder / "perf-process.data").read_bytes() == recorded
    assert len(perfboard.load(folder / "Trace-process.json").spans) == 1000


def test_a_snapshot_counts_its_commands_output_against_the_floor(start_daemon, disk):
    daemon = start_daemon("--data-dir", disk)
    client = daemon.client()
    fill(disk, 3 * MIB)
    with floor_holds(disk):
        command = ["sh", "-c", f"head -c {4 * MIB} /dev/zero; exec sleep 100"]
        client.watch([], command=command, after_s=0)
        daemon.find_descendant("sleep", "100")
        report = client.report(client.snapshot())
    assert (report.ErrorCode, "no room for the snapshot" in report.Error) == ("no-space", True)


def test_a_local_record_keeps_the_floor_and_still_answers(disk, ping_pong):
    fill(disk, 4 * MIB)
    span_name = "x" * 1000  # so that the trace cannot fit, however many switches there are
    with floor_holds(disk):
        result = run_cli("record", "-o", disk / "out", "--", ping_pong, "1800", span_name)
    assert result.returncode == 0, result.stderr
    assert "no room to write the Trace files and leave 32 MiB free" in result.stderr
    assert "perfboard analyze" in result.stdout
    assert (disk / "out/perf-process.data").exists()
