"""One board, as the page uses it: its monitor, its recent load, its run and what can be asked."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator

from perfboard import pairing
from perfboard.client import Client
from perfboard.commands.record import start_run
from perfboard.commands.watch import start_watch
from perfboard.errors import LinkError
from perfboard.monitor import BoardMonitor, BoardState, UsageFrame
from perfboard.private import PrivateDaemon
from perfboard.request import RunRequest
from perfboard.ui.forms import Form, Setting, plan_of
from perfboard.ui.library import run_key
from perfboard.ui.recording import Recording
from perfboard.ui.views import BoardView, Reading, WatchView, lines_of, load_view, notices_of
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

HISTORY_FRAMES = 61
AFTER_RECORDING = ("converting", "finishing")  # phases


class Board:
    """`on_runs` is called, in another thread, whenever the board has listed its runs."""

    def __init__(
        self, setting: Setting, daemon: PrivateDaemon | None, on_runs: Callable[["Board"], None]
    ) -> None:
        self.setting = setting
        self.is_private = daemon is not None
        self.history: deque[Reading] = deque(maxlen=HISTORY_FRAMES)
        self.recording: Recording | None = None
        self.monitor = BoardMonitor(
            daemon.endpoint if daemon else setting.board or "",
            self._on_change,
            before_connecting=daemon.ensure_running if daemon else lambda: None,
        )
        self.name = "This machine" if daemon else pairing.short_name(self.monitor.endpoint)
        self._daemon = daemon
        self._on_runs = on_runs
        self._seen = self.monitor.state
        self._idle_clients: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self._watch_line = ("", "")  # a watch's id, and its command line
        self._lock, self._stopping = threading.Lock(), threading.Lock()

    def close(self) -> None:
        self.monitor.close()
        if self.recording:
            self.recording.close()
        while not self._idle_clients.empty():
            self._idle_clients.get().close()

    def connect(self, patience_s: float = 0) -> Client:
        if self._daemon:
            return self._daemon.client()
        return Client(self.monitor.endpoint, patience_s=patience_s)

    def _connect_if_reachable(self) -> Client:
        self._check_reachable()
        return self.connect()

    def _check_reachable(self) -> None:
        if (state := self.monitor.state).link in ("unreachable", "refused"):
            raise LinkError(state.problem)

    @contextlib.contextmanager
    def client(self) -> Iterator[Client]:
        """Connections are kept for the next request, as one through SSH is a login."""
        self._check_reachable()
        try:
            client = self._idle_clients.get_nowait()
        except queue.Empty:
            client = self.connect()
        try:
            yield client
        except LinkError:
            client.close()
            raise
        finally:
            self._idle_clients.put(client)
            self.monitor.refresh()

    def start(self, form: Form) -> None:
        plan = plan_of(form, self.setting)
        with self.client() as client:
            if isinstance(plan.request, RunRequest):
                run_id = start_run(client, plan.request, client.status().Settings)
                target = plan.request.options.target.description or "the whole system"
                starting = wire.ProgressR(RunId=run_id, Phase="starting", Target=target)
                self._follow(starting).command_line = printable(plan.command_line)
            else:
                watch_id = start_watch(client, plan.request).WatchId
                self._watch_line = watch_id, printable(plan.command_line)

    def stop_run(self, run_id: str) -> None:
        """Only its recording: a second cancel, as from another tab, would end its conversion."""
        with self._stopping, self.client() as client:
            recording = self.recording
            if not recording or recording.run_id != run_id or recording.is_stopping:
                return
            if client.status().Run.Phase not in AFTER_RECORDING:
                client.cancel(run_id)
            recording.is_stopping = True

    def runs(self) -> dict[str, wire.RunSummary]:
        listing = self.monitor.state.runs or wire.RunsR()
        endpoint = self.monitor.endpoint
        # A damaged run has no time, and another board may have one with its id.
        return {run_key(run.RunId, run.StartedAt or endpoint): run for run in listing.Runs}

    def own_run_ids(self) -> set[str]:
        """The last run and the snapshots that were started from the page."""
        watch, recording = self.monitor.state.status.Watch, self.recording
        snapshots = watch.RunIds if watch.WatchId == self._watch_line[0] else ()
        return {*snapshots, *([recording.run_id] if recording and recording.command_line else [])}

    def _keys_by_id(self) -> dict[str, str]:
        return {run.RunId: key for key, run in self.runs().items()}

    def view(self) -> BoardView:
        state = self.monitor.state
        status = state.status
        is_watching = status.Watch.State not in ("", "ended")
        return BoardView(
            printable(self.name),
            self.is_private,
            state.link,
            lines_of(state.problem),
            state.since_s,
            state.restarted_s,
            printable(status.Hostname),
            printable(status.Version),
            state.is_outdated,
            "recording" if _recorded_id(status) else "watching" if is_watching else "idle",
        )

    def live_parts(self) -> dict[str, object]:
        """They change at different times, so the page is sent each by itself."""
        state, recording = self.monitor.state, self.recording
        return {
            "history": list(self.history),
            "frame": state.frame,
            "processes": state.load and list(map(load_view, state.load.Processes)),
            "recording": recording and recording.view(self._keys_by_id().get(recording.run_id)),
            "profile": recording and recording.profile,
            "output": recording and recording.output,
            "watch": self._watch_view(),
        }

    def _watch_view(self) -> WatchView | None:
        watch, keys = self.monitor.state.status.Watch, self._keys_by_id()
        if not watch.State:
            return None
        watch_id, command_line = self._watch_line
        return WatchView(
            printable(watch.State),
            list(map(printable, watch.Rules)),
            printable(watch.Target),
            watch.Taken,
            watch.Count,
            printable(watch.Reason),
            watch.Failed,
            command_line if watch_id == watch.WatchId else "",
            [keys[run_id] for run_id in watch.RunIds if run_id in keys],
            notices_of(watch),
        )

    def _follow(self, progress: wire.ProgressR) -> Recording:
        with self._lock:
            if not (self.recording and self.recording.may_be(progress.RunId)):
                if self.recording:
                    self.recording.close()
                self.recording = Recording(
                    progress, "", self._connect_if_reachable, self.monitor.refresh
                )
            return self.recording

    def _on_change(self, state: BoardState) -> None:
        seen, self._seen = self._seen, state
        if state.frame and state.frame is not seen.frame:
            self.history.append(_reading(state.frame))
        if _recorded_id(state.status) not in ("", _recorded_id(seen.status)):
            self._follow(state.status.Run)
        if state.runs is not seen.runs:
            self._on_runs(self)


def _recorded_id(status: wire.StatusR) -> str:
    """A snapshot that is being converted belongs to the flight recorder."""
    return "" if status.Run.RunId in status.Watch.RunIds else status.Run.RunId


def _reading(frame: UsageFrame) -> Reading:
    temperatures = [each for each in frame.values("Temperature") if each is not None]
    memory = next(iter(frame.values("Memory")), None)
    return Reading(time.time(), frame.values("CPU"), memory, max(temperatures, default=None))
