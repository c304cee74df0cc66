"""Every run, wherever it is: one list of those on the boards and here, and fetching them."""

import contextlib
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict

from msgspec.structs import replace

from perfboard.client import DEFAULT_PATIENCE_S
from perfboard.commands import results
from perfboard.ui.board import Board
from perfboard.ui.library import Entry, Library
from perfboard.ui.recording import KEPT_OUTPUT_BYTES, has_recording
from perfboard.ui.tasks import Complete, Input, Workers
from perfboard.ui.views import RunView, Work, describe_error
from perfboard_core.errors import InputError, PerfboardError
from perfboard_core.manifest import UNFINISHED
from perfboard_core.run_files import MANIFEST, OUTPUT
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire


class SearchPaths(TypedDict):
    symfs: list[str]
    source_folders: list[str]


def input_of(entry: Entry) -> Input:
    return Input(entry.view.name, os.fsencode(entry.path))


class Runs:
    def __init__(self, library: Library, workers: Workers, search_paths: SearchPaths) -> None:
        self.boards: Sequence[Board] = ()
        self.why_no_board = ""
        self.library = library
        self.workers = workers
        self.search_paths = search_paths
        self._work: dict[str, Work] = {}  # by key: the fetches that go on, or that failed
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._collected: set[str] = set()

    def views(self) -> list[RunView]:
        """Newest first."""
        views = {key: replace(entry.view) for key, entry in self.library.entries().items()}
        for index, board in enumerate(self.boards):
            for key, run in board.runs().items():
                view = views.setdefault(key, _board_view(key, board, run))
                if not board.is_private:
                    view.board, view.is_kept = index, run.Keep
        for key, view in views.items():
            view.work = self._work.get(key)
        return sorted(views.values(), key=lambda view: -(view.started_s or 0))

    def work_on(self, key: str) -> Work | None:
        return self._work.get(key)

    def on_board(self, key: str) -> tuple[Board, wire.RunSummary] | None:
        holders = ((board, board.runs().get(key)) for board in self.boards)
        return next(((board, run) for board, run in holders if run), None)

    def local(self, key: str, held: tuple[Board, wire.RunSummary] | None = None) -> Entry:
        """It is fetched first if need be, which takes as long as it takes."""
        with self._locks[key]:
            if key not in self.library.entries(0) and (held := held or self.on_board(key)):
                work = self._work[key] = Work(text="fetching")
                try:
                    self._fetch(key, *held, work)
                except Exception as error:
                    self._work[key] = Work("failed", describe_error(error))
                    raise
                del self._work[key]
        if entry := self.library.entries(0).get(key):
            return entry
        raise InputError("there is no such run: it was removed, or its board is not connected")

    def keep(self, key: str, is_kept: bool) -> None:
        board, run = self._held(key)
        with board.client() as client:
            client.keep(run.RunId, is_kept)

    def remove(self, key: str, *, from_board: bool, from_here: bool) -> None:
        held = self.on_board(key)
        if from_board or (held and held[0].is_private):
            board, run = self._held(key)
            with board.client() as client:
                client.remove(run.RunId)
        with self._locks[key]:
            if from_here and (entry := self.library.entries(0).get(key)):
                self.library.remove(entry)
            self._work.pop(key, None)

    def collect(self, board: Board) -> None:
        """Start to fetch what must not stay behind, and the runs that the page has made."""
        own = board.own_run_ids()
        for key, run in board.runs().items():
            is_wanted = board.is_private or run.RunId in own
            if is_wanted and run.Status not in UNFINISHED and key not in self._collected:
                self._collected.add(key)
                threading.Thread(target=self._try_fetching, args=(key,), daemon=True).start()

    def _try_fetching(self, key: str) -> None:
        with contextlib.suppress(PerfboardError, OSError):  # its row shows the reason
            self.local(key)

    def _held(self, key: str) -> tuple[Board, wire.RunSummary]:
        if held := self.on_board(key):
            return held
        raise InputError("no board holds this run any more")

    def _fetch(self, key: str, board: Board, run: wire.RunSummary, work: Work) -> None:
        def show(stage: str, done: int, total: int | None) -> None:
            work.text, work.fraction = stage, done / total if total else None

        parent = self.library.parent
        with board.connect(DEFAULT_PATIENCE_S) as client:
            client.report(run.RunId, lambda progress: show(printable(progress.Phase), 0, None))
            if board.is_private:
                folder = results.next_folder(parent)
            else:
                folder = parent / results.fetched_name(client.status().Hostname, run.RunId)
                if (folder / MANIFEST).exists():  # another board has the same name, or it was wiped
                    folder = folder.with_name(f"{folder.name}-{key}")
            report = client.fetch(run.RunId, folder, show)
        self.library.entries(0)
        _show_output(board, run.RunId, folder / OUTPUT)
        if has_recording(report):
            show("converting", 0, None)
            source = Input(folder.name, os.fsencode(folder))
            self.workers.run(Complete(source, board.is_private, **self.search_paths), work)


def _show_output(board: Board, run_id: str, log: Path) -> None:
    """An older board sends none while it records."""
    recording = board.recording
    if recording and recording.run_id == run_id and not recording.output.text and log.is_file():
        with open(log, "rb") as file:
            offset = file.seek(max(0, log.stat().st_size - KEPT_OUTPUT_BYTES))
            recording.add_output(offset, file.read())


def _board_view(key: str, board: Board, run: wire.RunSummary) -> RunView:
    hostname = board.monitor.state.status.Hostname
    return RunView(
        key=key,
        name="New run" if board.is_private else results.fetched_name(hostname, run.RunId),
        target=printable(run.Target),
        status=printable(run.Status),
        started_s=run.StartedAt or None,
        size_bytes=run.Size,
        hostname=printable(hostname),
    )
