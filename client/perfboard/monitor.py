"""Keeping one board connected, and knowing what state it is in.

A monitor is one thread with one connection. It subscribes to usage frames, asks for the status now
and then, and lists the runs when the status hints at a change. Each piece of news makes a new
`BoardState`, which is never changed, so other threads read it without a lock.

Every question has a short deadline, so a pulled cable is noticed within seconds. The monitor then
keeps the last state, says why it is stale, and connects again for as long as it lives.
"""

import contextlib
import dataclasses
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import msgspec
from google.protobuf.message import Message

from perfboard import pairing
from perfboard.errors import BoardError, LinkError
from perfboard.link import Link, body_of
from perfboard_core.errors import PerfboardError
from perfboard_core.faults import describe_fault
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MessageT

# `refused` needs a person, as for a key that is not paired; `unreachable` may pass by itself.
LinkState = Literal["connecting", "connected", "unreachable", "refused"]

_ANSWER_S = 6
_TICK_S = 0.2
_RUNS_EVERY_S = 5
_LOAD_EVERY_S = 2
_ATTENTION_S = 5
_RETRY_S = (0.5, 4)  # the first pause and the longest
_REFUSED_RETRY_S = 10


class UsageSeries(msgspec.Struct):
    name: str
    unit: str
    product: list[str]  # labels `series`
    series: list[float | None]


class UsageFrame(msgspec.Struct):
    """The parts of a frame that describe the board. docs/protocol.md has their meanings."""

    system: list[UsageSeries] = []
    memory: dict[str, float | None] = {}
    pressure: dict[str, float | None] = {}

    def values(self, name: str) -> list[float | None]:
        return next((each.series for each in self.system if each.name == name), [])


@dataclass(frozen=True)
class BoardState:
    """While the link is down, all but `link` and `problem` are the last that was known."""

    link: LinkState = "connecting"
    problem: str = ""  # why it is not connected, and the fix
    since_s: float = dataclasses.field(default_factory=time.time)  # when `link` last changed
    is_outdated: bool = False  # it is of the first release: no ping, load, live data or event list
    instance_id: str = ""
    restarted_s: float | None = None  # when a restart was last noticed; never if it is outdated
    status: wire.StatusR = dataclasses.field(default_factory=wire.StatusR)
    runs: wire.RunsR | None = None
    frame: UsageFrame | None = None
    frame_s: float = 0  # when it came, by the monotonic clock
    load: wire.LoadR | None = None  # only while someone calls `attend`
    totals: wire.WatchTotalsR | None = None  # only if they are wanted, and the board has them


class BoardMonitor:
    """`on_change` is called in the monitor's thread, and must be quick."""

    def __init__(
        self,
        board: str,
        on_change: Callable[[BoardState], None] = lambda state: None,
        *,
        status_every_s: float = 1,
        before_connecting: Callable[[], None] = lambda: None,
        wants_runs: bool = True,
        wants_totals: bool = False,
    ) -> None:
        self.endpoint = pairing.endpoint_of(board)
        self.state = BoardState()
        self._on_change = on_change
        self._before_connecting = before_connecting
        self._status_every_s = status_every_s
        self._wants_runs = wants_runs
        self._wants_totals = wants_totals
        self._attended_until_s = 0.0
        self._due_s: dict[str, float] = {}  # when each question is next asked
        self._wake = threading.Event()
        self._is_closed = False
        self._link: Link | None = None
        self._key: str | None = None
        self._thread = threading.Thread(target=self._keep_connected, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        """It does not wait for an attempt to connect, which may take minutes."""
        self._is_closed = True
        self._wake.set()
        if self.state.link == "connected":
            self._thread.join(2 * _TICK_S)

    def refresh(self) -> None:
        """Ask everything again now, or try to connect now."""
        self._due_s = {}
        self._wake.set()

    def attend(self) -> None:
        """Someone is looking. Measuring every process costs the board, so it is done only then."""
        self._attended_until_s = time.monotonic() + _ATTENTION_S

    def _update(self, **changes: Any) -> None:
        if changes.get("link", self.state.link) != self.state.link:
            changes["since_s"] = time.time()
        self.state = dataclasses.replace(self.state, **changes)
        self._on_change(self.state)

    def _keep_connected(self) -> None:
        pause_s = _RETRY_S[0]
        while not self._is_closed:
            self._wake.clear()
            try:
                self._before_connecting()
                with contextlib.closing(self._current_link()) as link:
                    self._listen(link)
            except Exception as error:  # a thread that ended would leave a stale "connected"
                is_refused = not isinstance(error, LinkError)
                was_connected = self.state.link == "connected"
                pause_s = _RETRY_S[0] if was_connected else min(2 * pause_s, _RETRY_S[1])
                is_expected = isinstance(error, PerfboardError | OSError)
                problem = str(error) if is_expected else describe_fault(error)
                self._update(link="refused" if is_refused else "unreachable", problem=problem)
                self._wake.clear()
                # Each refused login counts towards locking the account.
                is_login = is_refused and self.endpoint.startswith("ssh://")
                if not self._is_closed:
                    self._wake.wait(
                        None if is_login else _REFUSED_RETRY_S if is_refused else pause_s
                    )

    def _current_link(self) -> Link:
        """One that has worked is used again, as it takes a hang-up for an outage.

        The key is read each time, so that pairing takes effect at once.
        """
        key = pairing.board_key(self.endpoint)
        if not self._link or key != self._key:
            self._link, self._key = Link(self.endpoint, key, patience_s=0), key
        return self._link

    def _listen(self, link: Link) -> None:
        self._due_s = {}
        self._greet(link)
        frames = link.open_stream(wire.StartUsageTransfer, wire.StartUsageTransferS(Frequency=1), 1)
        while not self._is_closed:
            self._ask_what_is_due(link)
            if not link.has_stream(frames):  # asking has connected again
                raise LinkError(f"the connection to {pairing.short_name(self.endpoint)} was lost")
            if message := link.next_of_stream(frames, _TICK_S):
                self._take_frame(body_of(message, wire.SystemUsageR))

    def _greet(self, link: Link) -> None:
        instance_id, state = "", self.state
        try:
            instance_id = _ask(link, wire.Ping, wire.PongR).InstanceId
        except BoardError as error:
            if error.code != "unknown-type":
                raise
        has_restarted = state.status.Version and instance_id != state.instance_id
        self._update(
            link="connected",
            problem="",
            is_outdated=not instance_id,
            instance_id=instance_id,
            restarted_s=time.time() if has_restarted else state.restarted_s,
            status=_ask(link, wire.GetStatus, wire.StatusR),
        )

    def _is_due(self, question: str, every_s: float) -> bool:
        due_s, now_s = self._due_s, time.monotonic()
        if now_s < due_s.get(question, 0):
            return False
        due_s[question] = now_s + every_s
        return True

    def _ask_what_is_due(self, link: Link) -> None:
        if self._is_due("status", self._status_every_s):
            status = _ask(link, wire.GetStatus, wire.StatusR)
            if _activity(status) != _activity(self.state.status):
                self._due_s.pop("runs", None)
            has_totals = self._wants_totals and status.HasField("Watch")
            self._update(status=status, totals=_ask_totals(link) if has_totals else None)
        is_attended = time.monotonic() < self._attended_until_s
        if self._wants_runs and self._is_due("runs", _RUNS_EVERY_S * (1 if is_attended else 6)):
            self._update(runs=_ask(link, wire.ListRuns, wire.RunsR))
        if not is_attended and self.state.load:
            self._update(load=None)
        elif is_attended and not self.state.is_outdated and self._is_due("load", _LOAD_EVERY_S):
            self._update(load=_ask(link, wire.GetLoad, wire.LoadR, wire.GetLoadS()))

    def _take_frame(self, usage: wire.SystemUsageR) -> None:
        if not usage.IsRunning:  # the daemon is stopping, which the link will soon tell
            return
        try:
            frame = msgspec.json.decode(usage.JsonResult, type=UsageFrame)
            self._update(frame=frame, frame_s=time.monotonic())
        except msgspec.DecodeError as error:
            raise BoardError(f"the board sent nonsense: {error}", "unreadable") from None


def _ask(link: Link, kind: int, reply: type[MessageT], body: Message | None = None) -> MessageT:
    return link.ask(kind, body, reply, _ANSWER_S)


def _ask_totals(link: Link) -> wire.WatchTotalsR | None:
    try:
        return _ask(link, wire.GetWatchTotals, wire.WatchTotalsR)
    except BoardError as error:
        if error.code != "unknown-type":
            raise
        return None


def _activity(status: wire.StatusR) -> tuple[object, ...]:
    """It changes when the list of runs may have."""
    return status.Run.RunId, status.Run.Phase, status.Watch.State, status.Watch.Taken
