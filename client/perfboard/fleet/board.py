"""One board of the fleet: its monitor, and what the collector has counted and said about it."""

import logging
import threading
import time
from collections import Counter, deque

from perfboard.fleet.settings import BoardSettings
from perfboard.monitor import BoardMonitor, BoardState
from perfboard_core import faults
from perfboard_core.errors import PerfboardError

log = logging.getLogger("perfboard.fleet")

_STATUS_EVERY_S = 2
_STALE_S = 5


class Board:
    def __init__(self, settings: BoardSettings) -> None:
        self.name = settings.name
        self.address = settings.address
        self.labels = {"board": settings.name, **settings.labels}
        self.symfs = settings.symfs
        self.monitor = BoardMonitor(
            settings.address,
            self._on_change,
            status_every_s=_STATUS_EVERY_S,
            wants_runs=False,  # on a slow board with many runs, listing them looks like an outage
            wants_totals=True,
        )
        # By outcome. Each has one thread that writes it, and all its keys before that starts.
        self.fetches: Counter[str] = Counter()
        self.profiles: Counter[str] = Counter()
        self.pushes: Counter[str] = Counter()
        self.runs_changed = threading.Event()  # they may have
        self._activity: object = None
        self._said: dict[object, str] = {}
        self._link_problems: deque[str] = deque(maxlen=8)  # said since it was last connected

    @property
    def fresh_state(self) -> BoardState | None:
        """None while the board is away, or is so slow that what it last said may not hold."""
        state = self.monitor.state
        is_recent = time.monotonic() - state.frame_s < _STALE_S
        return state if state.link == "connected" and state.frame and is_recent else None

    def say(self, level: int, text: str, topic: object = None) -> None:
        """With a topic, the text is logged only if it differs from the last one on that topic."""
        if text and (topic is None or self._said.get(topic) != text):
            log.log(level, "%s: %s", self.name, text)
        if topic is not None:
            self._said[topic] = text

    def _on_change(self, state: BoardState) -> None:
        status = state.status
        if state.link == "connected":
            self.say(logging.INFO, f"connected to perfboard {status.Version}", "link")
            self._link_problems.clear()
        elif state.problem not in self._link_problems:  # one fault may show in two ways by turns
            self._link_problems.append(state.problem)
            self.say(logging.WARNING, f"{state.link}: {state.problem}", "link")
        activity = state.since_s, status.Run.RunId, status.Watch.WatchId, status.Watch.Taken
        if activity != self._activity:
            self._activity = activity
            self.runs_changed.set()


def describe_error(error: Exception) -> str:
    faults.print_traceback_if_asked(error)
    is_expected = isinstance(error, PerfboardError | OSError)
    return str(error) if is_expected else faults.describe_fault(error)
