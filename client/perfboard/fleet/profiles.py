"""Profiling a board at intervals, for Pyroscope. Each board has a thread for it."""

import contextlib
import logging
import tempfile
import time
from pathlib import Path

from perfboard.client import Client
from perfboard.errors import BoardError
from perfboard.fleet.board import Board, describe_error
from perfboard.fleet.pyroscope import Pyroscope
from perfboard.fleet.settings import PyroscopeSettings
from perfboard.fleet.tasks import Workers, WriteProfile
from perfboard.request import RecordingOptions, RunRequest, Timing, run_mode, run_settings
from perfboard_core.errors import PerfboardError
from perfboard_core.run_folder import RunFolder
from perfboard_core.spec import TargetSpec
from perfboard_proto import perfboard_pb2 as wire

_PATIENCE_S = 20
_SETTING = "background"


class Profiler:
    def __init__(
        self, board: Board, settings: PyroscopeSettings, server: Pyroscope, workers: Workers
    ) -> None:
        self._board = board
        self._settings = settings
        self._server = server
        self._workers = workers
        self._warned_of: set[str] = set()
        board.profiles.update(pushed=0, dropped=0, gave_way=0, unsupported=0, failed=0)
        board.pushes.update(accepted=0, refused=0, unreachable=0)

    def run_forever(self, first_in_s: float) -> None:
        board, interval_s = self._board, self._settings.interval_s
        first_s = time.monotonic() + first_in_s
        time.sleep(first_in_s)
        while True:
            while board.monitor.state.link == "connecting":
                time.sleep(0.1)
            if board.monitor.state.link == "connected":
                try:
                    outcome = self._profile()
                except Exception as error:
                    outcome = "failed"
                    text = f"it could not be profiled: {describe_error(error)}"
                    board.say(logging.WARNING, text, "profiling")
                board.profiles[outcome] += 1
            # A turn that was missed is not made up for, so the boards stay spread out.
            time.sleep(interval_s - (time.monotonic() - first_s) % interval_s)

    def _profile(self) -> str:
        """Returns the outcome."""
        board = self._board
        if _SETTING not in board.monitor.state.status.Settings:
            text = (
                "it is not profiled, since its perfboard would refuse other runs meanwhile, and "
                "might remove old ones: upgrade it with `perfboard deploy`"
            )
            board.say(logging.WARNING, text, "profiling")
            return "unsupported"
        with tempfile.TemporaryDirectory(prefix="perfboard-fleet-") as scratch:
            folder, output = Path(scratch, "run"), Path(scratch, "profile.pb.gz")
            try:
                with Client(board.address, patience_s=_PATIENCE_S) as client:
                    started_at = self._record(client, folder)
            except BoardError as error:
                # Not found: the board has removed it, to make room for a run of its own.
                if error.code not in ("busy", "not-found"):
                    raise
                return "gave_way"
            task = WriteProfile(str(folder), list(board.symfs), str(output), started_at)
            if (answer := self._workers.run(task)).error:
                raise PerfboardError(answer.error)
            body = output.read_bytes()
        for code in answer.warnings.keys() - self._warned_of:
            board.say(logging.WARNING, f"in its profile, {answer.warnings[code]}")
            self._warned_of.add(code)
        is_pushed = self._server.push(board, body, started_at)
        board.say(logging.INFO, "its profiles reach Pyroscope" if is_pushed else "", "profiling")
        return "pushed" if is_pushed else "dropped"

    def _record(self, client: Client, folder: Path) -> float:
        """Returns when it began, by this machine's clock: a board's may be years off."""
        timing = Timing(self._settings.duration_s, str(self._settings.frequency_hz))
        options = RecordingOptions(TargetSpec(), "auto", conversion="skip")
        request = RunRequest(options, timing, overrides={_SETTING: True})
        run_id = client.start(run_mode(request), settings=run_settings(request))
        started_at = time.time()

        def note_start(progress: wire.ProgressR) -> None:
            nonlocal started_at
            if progress.Phase == "recording":
                started_at = time.time() - progress.ElapsedSeconds

        report = client.report(run_id, note_start)
        if report.Status == "cancelled":
            raise BoardError("another run has taken its place", "busy")
        if report.Status != "finished":
            raise BoardError(report.Error or report.Status)
        client.fetch(run_id, folder)
        # A board that keeps its runs in RAM gives out the same ids again after a reboot.
        if not RunFolder.open(folder).manifest.background:
            raise BoardError("another run has taken its id", "not-found")
        with contextlib.suppress(BoardError):  # or else the next background run removes it
            client.remove(run_id)
        return started_at
