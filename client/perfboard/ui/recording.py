"""Following one run of a board, so that any tab can be shown all of it at any time."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from perfboard.client import Client
from perfboard.errors import BoardError, LinkError
from perfboard.streams import RunNews
from perfboard.ui.views import (
    OutputView,
    ProfileView,
    RecordingView,
    lines_of,
    notices_of,
    profile_view,
)
from perfboard_core.errors import PerfboardError
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

KEPT_OUTPUT_BYTES = 64 * 1024
_RETRY_S = 1
_STATUS_LAG_S = 2


def has_recording(report: wire.ReportToFrontR) -> bool:
    return any(file.Name.endswith(".data") for file in report.Files)


@dataclass
class _Tail:
    """The end of the output. It becomes text on request, as most of a flood is never seen."""

    data: bytes = b""
    end: int = 0
    is_at_limit: bool = False

    @cached_property
    def view(self) -> OutputView:
        text = lines_of(self.data.decode(errors="replace"))
        return OutputView(text, self.end - len(self.data), self.is_at_limit)


class Recording:
    """It has a thread and a connection of its own, until the run's final report."""

    def __init__(
        self,
        progress: wire.ProgressR,
        command_line: str,
        connect: Callable[[], Client],
        on_end: Callable[[], None],
    ) -> None:
        self.run_id = progress.RunId
        self.command_line = command_line
        self.is_stopping = False
        self.profile: ProfileView | None = None
        self.report: wire.ReportToFrontR | None = None
        self._progress = progress
        self._began_s = time.monotonic() - progress.ElapsedSeconds  # of the present phase
        self._ended_s = float("inf")
        self._tail = _Tail()
        self._connect, self._on_end = connect, on_end
        self._stop = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    @property
    def output(self) -> OutputView:
        return self._tail.view

    def close(self) -> None:
        self._stop.set()

    def may_be(self, run_id: str) -> bool:
        """A status may be a little older than the report. But a wiped board uses its ids again."""
        return run_id == self.run_id and time.monotonic() < self._ended_s + _STATUS_LAG_S

    def view(self, run_key: str | None) -> RecordingView:
        progress, report = self._progress, self.report
        return RecordingView(
            printable(self.run_id),
            run_key,
            printable(progress.Target),
            printable(progress.AskedBy),
            self.command_line,
            phase=printable(report.Status if report else progress.Phase),
            has_ended=report is not None,
            has_recording=report is not None and has_recording(report),
            is_stopping=self.is_stopping,
            elapsed_s=0 if report else round(time.monotonic() - self._began_s, 1),
            duration_s=progress.DurationSeconds or None,
            fraction=progress.Fraction if progress.HasField("Fraction") else None,
            error=printable(report.Error) if report else "",
            exit_status=report.ExitStatus if report and report.HasField("ExitStatus") else None,
            notices=notices_of(report or progress),
        )

    def _follow(self) -> None:
        while not (self.report or self._stop.is_set()):
            try:
                with self._connect() as client:
                    self._listen(client)
            except PerfboardError as error:
                # The monitor tells the page of a link that is down, or of a revoked key.
                if isinstance(error, BoardError) and error.code == "not-found":
                    self._take(wire.ReportToFrontR(JsonType=0, Status="lost", Error=str(error)))
                elif not isinstance(error, LinkError):
                    self._stop.wait(10 * _RETRY_S)
                self._stop.wait(_RETRY_S)

    def _listen(self, client: Client) -> None:
        try:
            for news in client.follow(self.run_id, output_offset=self._tail.end, stop=self._stop):
                self._take(news)
        except BoardError as error:
            if error.code != "unknown-type":
                raise
            with contextlib.suppress(InterruptedError):  # an older board has only the phases
                self._take(client.report(self.run_id, self._take_unless_closed))

    def _take_unless_closed(self, progress: wire.ProgressR) -> None:
        if self._stop.is_set():
            raise InterruptedError
        self._take(progress)

    def _take(self, news: RunNews) -> None:
        if isinstance(news, wire.ProgressR):
            self._progress, self._began_s = news, time.monotonic() - news.ElapsedSeconds
        elif isinstance(news, wire.LiveProfileR):
            self.profile = profile_view(news)
        elif isinstance(news, wire.CommandOutputR):
            self.add_output(news.Offset, news.Data, is_at_limit=news.IsAtLimit)
        else:
            self.report, self._ended_s = news, time.monotonic()
            self._on_end()

    def add_output(self, offset: int, data: bytes, *, is_at_limit: bool = False) -> None:
        earlier = self._tail.data if offset == self._tail.end else b""
        self._tail = _Tail((earlier + data)[-KEPT_OUTPUT_BYTES:], offset + len(data), is_at_limit)
