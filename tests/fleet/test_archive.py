"""The folder of snapshots: its quota, what it remembers, and its summary."""

import errno
import json
import os
import shutil
import subprocess
import sys

import pytest

from perfboard.fleet.archive import Archive, NoRoom, snapshot_name
from perfboard.fleet.records import Glitch
from perfboard_controller.config import MIB
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire
from tests.fleet.harness import summary_of

LOCK = "blocked waiting for a lock in lock_scene"


def name_of(number):
    return snapshot_name(wire.RunSummary(RunId=f"{number:04d}", StartedAt=1))


def fetch(archive, board, number, size_bytes=10):
    with archive.receiving(board, {}, name_of(number), size_bytes) as incoming:
        incoming.mkdir()
        (incoming / "perf-snapshot.data").write_bytes(bytes(size_bytes))
    return archive.folder_of(board, name_of(number))


def collect(archive, board, number, size_bytes=10, glitches=None):
    folder = fetch(archive, board, number, size_bytes)
    archive.conclude(folder, glitches or [Glitch("cpu>90 fired", "")], "")
    return folder


def test_a_reflashed_boards_ids_and_odd_ones_get_names_of_their_own():
    runs = [("0001", 5), ("0001", 5.001), ("../0001", 5), ("", 5)]
    names = {snapshot_name(wire.RunSummary(RunId=i, StartedAt=at)) for i, at in runs}
    assert len(names) == 4 and not any("/" in name or "." in name for name in names)


def test_a_noisy_board_loses_its_own_oldest_which_are_not_fetched_again(tmp_path):
    (foreign := tmp_path / "notes" / name_of(1)).mkdir(parents=True)
    archive = Archive(tmp_path, 3 * MIB)
    quiet = collect(archive, "ssh://quiet/7410", 1, 300_000)
    noisy = [collect(archive, "noisy", number, 300_000) for number in range(1, 11)]

    assert quiet.exists() and foreign.exists() and quiet.parent.parent == tmp_path
    assert [folder.exists() for folder in noisy] == [False] * 6 + [True] * 4
    on_disk = sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file())
    assert archive.used_bytes == pytest.approx(on_disk, abs=1000) and on_disk < 3 * MIB
    assert summary_of(tmp_path)["snapshots"] == 5
    shutil.rmtree(noisy[-1])
    assert Archive(tmp_path, 3 * MIB).fetched("noisy") == {folder.name for folder in noisy}


def test_what_waits_for_its_analysis_is_kept_and_taken_up_again(tmp_path):
    folder = fetch(archive := Archive(tmp_path, 2 * MIB), "cam1", 1, 300_000)
    with pytest.raises(NoRoom):
        fetch(archive, "cam2", 1, 300_000)
    (scrap := folder.with_name(f".scrap-{name_of(2)}")).mkdir()

    again = Archive(tmp_path, 1000)

    assert again.unanalyzed() == {folder: "cam1"} and again.fetched("cam1") == {folder.name}
    assert not scrap.exists()


def test_copies_and_links_are_neither_counted_nor_removed(tmp_path):
    archive = Archive(folder := tmp_path, 9 * MIB)
    first, second = (collect(archive, "cam1", number, 300_000) for number in (1, 2))
    shutil.copytree(first.parent, folder / "cam1-keep")
    (folder / "latest").symlink_to("cam1")
    second.symlink_to(second.rename(folder / "moved"))
    (folder / "summary.pdf").write_bytes(bytes(MIB))

    Archive(folder, MIB)
    assert summary_of(folder)["snapshots"] == 1
    Archive(folder, 1000)

    assert not first.exists() and (second / "perf-snapshot.data").exists()
    assert len(list(folder.glob("cam1-keep/*/perf-snapshot.data"))) == 2


@pytest.mark.parametrize("name", ["summary.txt", "summary.json"])
def test_someone_elses_summary_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(InputError, match=f"{name} is not a collector's"):
        Archive(tmp_path, MIB)
    assert (tmp_path / name).read_text() == "{}"


def test_the_folder_may_be_a_disk_of_its_own(tmp_path):
    (tmp_path / "lost+found").mkdir(mode=0)
    as_a_user = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    code = "import pathlib, perfboard.fleet.archive as a; a.Archive(pathlib.Path(), 1000)"
    subprocess.run([*as_a_user, sys.executable, "-c", code], cwd=tmp_path, check=True)
    (tmp_path / "lost+found").rmdir()


def test_a_kill_during_a_boards_first_file_leaves_nothing(tmp_path):
    (tmp_path / "cam1").mkdir()
    (tmp_path / "cam1/.fetched.json.0123abcd.part").touch()
    Archive(tmp_path, MIB)
    assert not list(tmp_path.rglob(".*"))


def test_the_summary_catches_up_with_a_full_disk_and_with_removals(tmp_path, monkeypatch, caplog):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    first = collect(archive := Archive(tmp_path, 9 * MIB), "cam1", 1)
    second = fetch(archive, "cam1", 2)
    with monkeypatch.context() as full_disk:
        full_disk.setattr(os, "fsync", fail)
        archive = Archive(tmp_path, 9 * MIB)
        with pytest.raises(OSError):
            archive.conclude(second, [Glitch("cpu>90 fired", "")], "")
        archive.refresh()
    assert caplog.text.count("out of date") == 1 and summary_of(tmp_path)["snapshots"] == 1

    archive.refresh()
    assert summary_of(tmp_path)["snapshots"] == 2
    shutil.rmtree(first)
    archive.refresh()
    assert summary_of(tmp_path)["causes"][0]["snapshots"] == [f"cam1/{second.name}"]


def test_a_fetch_that_fails_leaves_nothing(tmp_path):
    archive = Archive(tmp_path, 2 * MIB)
    with pytest.raises(OSError), archive.receiving("cam1", {}, name_of(1), 10) as incoming:
        incoming.mkdir()
        raise OSError
    assert not incoming.exists() and not archive.fetched("cam1")
    assert collect(archive, "cam1", 1).exists()


def test_damaged_records_are_made_again_and_later_formats_refused(tmp_path):
    folder = collect(Archive(tmp_path, 2 * MIB), "cam1", 1)
    for path in (folder / "collected.json", folder.parent / "fetched.json"):
        assert json.loads(path.read_text())["format"] == 1
        path.write_text("{")

    assert Archive(tmp_path, 2 * MIB).unanalyzed() == {folder: "cam1"}

    (folder / "collected.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match=r"has format 2.*upgrade"):
        Archive(tmp_path, 2 * MIB)


def test_one_cause_on_many_boards_is_one_line(tmp_path):
    archive = Archive(tmp_path, 100 * MIB)
    for number in range(9):
        late = Glitch("'frame' was late", LOCK, 7 if number == 4 else 3, 60_000 + 1000 * number)
        worst = collect(archive, f"cam{number}", 1, glitches=[late])
    other = collect(archive, "cam1", 2, glitches=[Glitch("cpu>90 fired", "a\x1b was the busiest")])
    archive.conclude(failed := fetch(archive, "cam1", 3), None, "it is damaged")

    assert (tmp_path / "summary.txt").read_text().splitlines() == [
        "11 snapshots from 9 boards, by main cause",
        "",
        f"* 'frame' was late 31 times on 9 boards: {LOCK}. "
        f"The worst took 68.0 ms: cam8/{worst.name}",
        f"* cpu>90 fired 1 time on 1 board: a\\x1b was the busiest. Last: cam1/{other.name}",
        "* the analysis failed 1 time on 1 board: see the error in collected.json. "
        f"Last: cam1/{failed.name}",
    ]
    assert summary_of(tmp_path)["causes"][0]["boards"]["cam4"] == 7
    assert Archive(tmp_path, 100 * MIB).unanalyzed() == {failed: "cam1"}
