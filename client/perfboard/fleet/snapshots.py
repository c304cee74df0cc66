"""Fetching a board's new snapshots, and having them analyzed. Each board has a thread for it."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

from perfboard.client import Client
from perfboard.errors import BoardError, LinkError
from perfboard.fleet.archive import Archive, NoRoom, snapshot_name
from perfboard.fleet.board import Board, describe_error, log
from perfboard.fleet.tasks import AnalyzeSnapshot, Workers
from perfboard_controller.adapter.reports import SNAPSHOT_TYPE
from perfboard_controller.config import MIB
from perfboard_core.manifest import UNFINISHED
from perfboard_proto import perfboard_pb2 as wire

_PATIENCE_S = 20  # for a link that drops in the middle of a file
_LOOK_EVERY_S = 300  # and whenever the board's status hints at a change
_SOON_S = 3
_RETRY_S = (10, 3600)  # the first pause and the longest


class SnapshotFetcher:
    def __init__(self, board: Board, archive: Archive, workers: Workers) -> None:
        self._board = board
        self._archive = archive
        self._workers = workers
        self._passed_over: set[str] = set()  # runs that are no snapshots, or can never be fetched
        self._retries: dict[str, tuple[float, float]] = {}  # the time of the next, and its pause
        board.fetches.update(collected=0, failed=0, too_large=0, lost=0)

    def run_forever(self) -> None:
        board, pause_s = self._board, float(_LOOK_EVERY_S)
        while True:
            board.runs_changed.wait(pause_s)
            board.runs_changed.clear()
            pause_s = _LOOK_EVERY_S
            if board.monitor.state.link == "connected":
                try:
                    with Client(board.address, patience_s=_PATIENCE_S) as client:
                        pause_s = self._fetch_new(client)
                    board.say(logging.WARNING, "", "collecting")
                except Exception as error:
                    board.fetches["failed"] += 1
                    text = f"snapshots cannot be collected now: {describe_error(error)}"
                    board.say(logging.WARNING, text, "collecting")
                    pause_s = _RETRY_S[0]

    def _fetch_new(self, client: Client) -> float:
        """Returns how soon to look again."""
        board, listing = self._board, client.runs()
        if listing.Omitted:
            text = f"it lists only its last {len(listing.Runs)} runs, so none before is collected"
            board.say(logging.WARNING, text, "omitted")
        runs = {snapshot_name(run): run for run in listing.Runs if run.Status != "damaged"}
        self._passed_over &= runs.keys()
        self._retries = {name: retry for name, retry in self._retries.items() if name in runs}
        known, pause_s = self._archive.fetched(board.name) | self._passed_over, _LOOK_EVERY_S
        watched = board.monitor.state.status.Watch.RunIds
        for name, run in runs.items():
            if name in known or time.monotonic() < self._retries.get(name, (0, 0))[0]:
                continue
            if run.Status in UNFINISHED:
                if run.Status == "converting" or run.RunId in watched:
                    pause_s = _SOON_S
                continue
            try:
                self._attempt(client, name, run)
            except NoRoom:
                return _SOON_S
        return min(
            [pause_s, *(max(at_s - time.monotonic(), 1) for at_s, _ in self._retries.values())]
        )

    def _attempt(self, client: Client, name: str, run: wire.RunSummary) -> None:
        """One snapshot that cannot be fetched must not hold up the later ones."""
        board = self._board
        _, last_pause_s = self._retries.pop(name, (0, 0))
        try:
            self._fetch(client, name, run)
        except (LinkError, NoRoom):
            raise
        except Exception as error:
            is_gone = isinstance(error, BoardError) and error.code == "not-found"
            board.fetches["lost" if is_gone else "failed"] += 1
            pause_s = min(max(2 * last_pause_s, _RETRY_S[0]), _RETRY_S[1])
            self._retries[name] = time.monotonic() + pause_s, pause_s
            board.say(logging.WARNING, f"run {run.RunId} was not fetched: {describe_error(error)}")

    def _fetch(self, client: Client, name: str, run: wire.RunSummary) -> None:
        board, archive, report = self._board, self._archive, client.report(run.RunId)
        size_bytes = sum(file.Size for file in report.Files)
        if report.JsonType != SNAPSHOT_TYPE:
            self._passed_over.add(name)
        elif size_bytes > archive.quota_bytes:
            self._passed_over.add(name)
            board.fetches["too_large"] += 1
            text = f"snapshot {run.RunId} stays on the board, as its {size_bytes / MIB:.1f} MiB"
            board.say(logging.WARNING, f"{text} exceed the whole quota: raise --quota")
        else:
            with archive.receiving(board.name, board.labels, name, size_bytes) as incoming:
                client.fetch(run.RunId, incoming)
            board.fetches["collected"] += 1
            analyze(archive, self._workers, archive.folder_of(board.name, name), board.symfs)


def analyze(archive: Archive, workers: Workers, folder: Path, symfs: Sequence[str]) -> None:
    answer = workers.run(AnalyzeSnapshot(str(folder), list(symfs)))
    if answer.error:
        log.warning("collected %s, but could not analyze it: %s", folder, answer.error)
    elif answer.glitches:
        first = answer.glitches[0]
        log.info("collected %s: %s", folder, ": ".join(filter(None, (first.what, first.cause))))
    try:
        archive.conclude(folder, answer.glitches, answer.error)
    except Exception as error:
        log.warning("the analysis of %s was not stored: %s", folder, describe_error(error))
