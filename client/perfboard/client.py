"""Talking to a board. Answers are the messages of perfboard.proto, whose fields are stable."""

from __future__ import annotations

import contextlib
import json
import logging
import os
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.message import Message

from perfboard import pairing, streams
from perfboard.download import Download
from perfboard.errors import BoardError, LinkError
from perfboard.link import Link, body_of
from perfboard_converters.options import Progress
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MessageT

log = logging.getLogger("perfboard")

DEFAULT_PATIENCE_S = 300
_FIRST_PASS_REPORT = 1
_TICK_S = 0.2
# A board that went on without one of these would record something else than was asked for.
_TARGET_SETTINGS = ("cgroup", "unit", "system")
_RULE_NOT_TEXT = "a rule is not UTF-8 text: give a thread with such a name by its tid"


def _command_text(command: str | Sequence[str]) -> str:
    text = command if isinstance(command, str) else shlex.join(map(os.fspath, command))
    return _utf8(text, "the command is not UTF-8 text: wrap it in a script")


def _utf8(text: str, refusal: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InputError(refusal) from None
    return text


class Client:
    """A connection to one daemon. Use it from one thread at a time.

    `board` is HOST, HOST:PORT or an endpoint; by default PERFBOARD_BOARD, or this machine's daemon.
    If the link drops, whatever is safe to repeat is tried again for `patience_s` seconds.
    """

    def __init__(self, board: str | None = None, *, patience_s: float = DEFAULT_PATIENCE_S) -> None:
        endpoint = pairing.endpoint_of(board)
        board_key = pairing.board_key(endpoint)
        self._link = Link(endpoint, board_key, patience_s)
        self._link.on_outage = lambda error: log.warning("%s; trying again", error)
        if endpoint.startswith("tcp://") and board_key is None:
            log.warning("the connection to %s is not encrypted", pairing.short_name(endpoint))

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _query(self, message_type: int, body: Message | None, reply: type[MessageT]) -> MessageT:
        return self._link.persistently(lambda: self._link.ask(message_type, body, reply))

    def status(self) -> wire.StatusR:
        return self._query(wire.GetStatus, None, wire.StatusR)

    def abilities(self) -> wire.AbilitiesR:
        return self._query(wire.GetAbilities, None, wire.AbilitiesR)

    def processes(self) -> wire.ProcessesR:
        return self._query(wire.ListProcesses, None, wire.ProcessesR)

    def load(self, limit: int = 20) -> wire.LoadR:
        """The busiest processes, and the busiest threads of each."""
        return self._query(wire.GetLoad, wire.GetLoadS(Limit=limit), wire.LoadR)

    def events(self) -> wire.EventsR:
        return self._query(wire.ListEvents, None, wire.EventsR)

    def ping(self, timeout_s: float = 3) -> wire.PongR:
        """It is not tried again, so that a caller learns of a dropped link."""
        try:
            return self._link.ask(wire.Ping, None, wire.PongR, timeout_s)
        except LinkError:
            self._link.close()
            raise

    def runs(self) -> wire.RunsR:
        return self._query(wire.ListRuns, None, wire.RunsR)

    def _settings_text(self, settings: Mapping[str, Any] | None) -> str:
        given = dict(settings or {})
        for key in filter(given.get, _TARGET_SETTINGS):
            if key not in (status := self.status()).Settings:
                what = "the whole system during a command" if key == "system" else f"a {key}"
                raise BoardError(
                    f"the board's perfboard {status.Version} cannot record {what}, as it has no "
                    f"setting '{key}': upgrade perfboard on the board",
                    "unsupported",
                )
        return json.dumps(given)

    def start(
        self,
        mode: int,
        *,
        command: str | Sequence[str] = "",
        pid: int = 0,
        settings: Mapping[str, Any] | None = None,
    ) -> str:
        """Start a run, and return its id. `settings` is the protocol's RunAdvancedSettings."""
        request = wire.RunPerfRecordS(
            RunMode=mode,
            RunCMD=_command_text(command) or None,
            RunPid=pid or None,
            RunAdvancedSettings=self._settings_text(settings),
        )
        try:
            return self._link.ask(wire.RunPerfRecord, request, wire.AckR).RunId
        except LinkError as error:
            raise LinkError(f"{error}. The run may have started: see `perfboard status`") from None

    def report(
        self, run: str = "latest", on_progress: Callable[[wire.ProgressR], None] | None = None
    ) -> wire.ReportToFrontR:
        """A run's final report, waiting for it if the run is in progress."""

        def attempt() -> wire.ReportToFrontR:
            nonlocal run
            first = self._link.reply_to(self._link.send(wire.GetReport, wire.RunS(Run=run)))
            if first.Type == wire.ReportToFront:
                return body_of(first, wire.ReportToFrontR)
            run = body_of(first, wire.AckR).RunId
            return self._await_report(run, on_progress)

        return self._link.persistently(attempt)

    def _await_report(
        self, run_id: str, on_progress: Callable[[wire.ProgressR], None] | None
    ) -> wire.ReportToFrontR:
        progress, began_s = wire.ProgressR(), 0.0
        while True:
            message = self._link.receive(_TICK_S)
            if message is not None and message.Type == wire.ReportToFront:
                report = body_of(message, wire.ReportToFrontR)
                if report.RunId == run_id and report.JsonType != _FIRST_PASS_REPORT:
                    return report
            elif message is not None and message.Type == wire.Progress:
                news = body_of(message, wire.ProgressR)
                if news.RunId == run_id:
                    progress, began_s = news, time.monotonic() - news.ElapsedSeconds
            if on_progress and progress.Phase:
                progress.ElapsedSeconds = time.monotonic() - began_s
                if progress.DurationSeconds:
                    progress.Fraction = min(1, progress.ElapsedSeconds / progress.DurationSeconds)
                on_progress(progress)

    def cancel(self, run: str = "") -> str | None:
        """Stop the active run, or only `run` if one is named. Returns its id, or None."""
        try:
            return self._link.ask(wire.CancelAnalysis, wire.RunS(Run=run), wire.AckR).RunId
        except BoardError as error:
            if error.code != "not-found":
                raise
            return None

    def usage(self, rate_hz: int = 1) -> Iterator[dict[str, Any]]:
        """Usage frames, until the iterator is closed or the daemon stops."""
        return streams.usage_frames(self._link, rate_hz)

    def follow(
        self, run: str = "latest", *, output_offset: int = 0, stop: threading.Event | None = None
    ) -> Iterator[streams.RunNews]:
        """A run's progress, live profile and output as they come, and last its final report.

        It resumes after a dropped link, and ends with no report once `stop` is set.
        """
        return streams.follow_run(self._link, run, output_offset, stop or threading.Event())

    def analysis(self, run: str = "latest", **filters: Any) -> dict[str, Any]:
        """The object of `perfboard analyze --json`, made on the board."""
        try:
            return dict(json.loads(streams.analysis_bytes(self._link, run, "json", filters)))
        except (ValueError, TypeError, RecursionError):
            raise BoardError("the board's analysis is no JSON object", "unreadable") from None

    def html_report(self, run: str = "latest", **filters: Any) -> bytes:
        """The page of `perfboard analyze --html`, made on the board."""
        return streams.analysis_bytes(self._link, run, "html", filters)

    def fetch(
        self, run: str, folder: str | os.PathLike[str], progress: Progress | None = None
    ) -> wire.ReportToFrontR:
        """Bring a run's files into `folder`, checked, resuming where an earlier fetch stopped."""
        report = self.report(run)
        self._download(Download(self._link, report, Path(folder), progress), report)
        return report

    def _download(self, download: Download, report: wire.ReportToFrontR) -> None:
        """A private daemon's client overrides this, to link the files."""
        download.run(log.warning)

    def remove(self, run: str) -> str:
        return self._link.ask(wire.RemoveRun, wire.RunS(Run=run), wire.AckR).RunId

    def keep(self, run: str, keep: bool = True) -> str:
        """A run that is kept is never removed to make room."""
        return self._query(wire.KeepRun, wire.KeepRunS(Run=run, Keep=keep), wire.AckR).RunId

    def watch(
        self,
        rules: Sequence[str] = (),
        *,
        command: str | Sequence[str] = "",
        settings: Mapping[str, Any] | None = None,
        before_s: float | None = None,
        after_s: float | None = None,
        cooldown_s: float | None = None,
        count: int | None = None,
        frequency_hz: int | None = None,
        buffer_mib: int | None = None,
    ) -> wire.WatchStateR:
        """Arm the flight recorder. It stays armed when this client has gone."""
        request = wire.StartWatchS(
            Rules=[_utf8(rule, _RULE_NOT_TEXT) for rule in rules],
            RunCMD=_command_text(command) or None,
            RunAdvancedSettings=self._settings_text(settings),
            BeforeSeconds=before_s,
            AfterSeconds=after_s,
            CooldownSeconds=cooldown_s,
            Count=count,
            Frequency=frequency_hz,
            BufferMiB=buffer_mib,
        )
        return self._link.ask(wire.StartWatch, request, wire.WatchStateR)

    def watch_state(self, wait_s: float = 0) -> wire.WatchStateR:
        """The flight recorder's state, after waiting up to `wait_s` for news of this client's."""
        deadline_s = time.monotonic() + wait_s
        with contextlib.suppress(LinkError):  # asking for the status connects again
            while (left_s := deadline_s - time.monotonic()) > 0:
                message = self._link.receive(left_s)
                if message is not None and message.Type == wire.WatchState:
                    break
        return self.status().Watch

    def stop_watch(self) -> wire.WatchStateR:
        return self._link.ask(wire.StopWatch, None, wire.WatchStateR)

    def snapshot(self) -> str:
        """Have the flight recorder save what it holds. Returns the new run's id."""
        # The answer comes only after the watch's own seconds after the trigger.
        return self._link.ask(wire.TakeSnapshot, None, wire.AckR, timeout_s=900).RunId
