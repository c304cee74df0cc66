"""The scheduler's events for the threads that the rules name. The kernel filters out the rest."""

import contextlib
import errno
import mmap
import re
import struct
import time
from bisect import bisect_right
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import NamedTuple

from perfboard_controller.errors import Code, Failure
from perfboard_controller.perf.buffers import ring_pages
from perfboard_controller.perf.cores import online_cpus
from perfboard_controller.perf.live_events import PAYLOAD_AT, SAMPLE, LiveEvents
from perfboard_controller.perf.messages import MOUNT_TRACEFS, paranoid_remedy
from perfboard_controller.perf.tracefs import find_tracepoint
from perfboard_controller.watch.delays import RENAMING, SWITCH, WAKING, Event
from perfboard_core.events import SCHEDULER_SWITCHES, WAKEUPS
from perfboard_core.spec import WakeupRule
from perfboard_core.tracepoints import FieldKind, Storage

_RENAMES = "task:task_rename"
_BUFFER_BYTES = 1 << 20  # for each CPU: a quarter of a second of 15,000 wake-ups a second
_ROOM_BYTES = 256  # with less than this free, a record may not have fitted
_CANNOT = "a `wakeup:` rule cannot be used here"
_NEVER_NS = 1 << 63
_LITERAL = re.compile(rb"[\w ./:@+-]+")
_read_head = struct.Struct("<I2xH").unpack_from
_read_sample = struct.Struct("<16xQ4xH").unpack_from  # its time, and its tracepoint's id
_time_of = itemgetter(0)


class Batch(NamedTuple):
    events: list[Event]  # in time order, and with none missing
    until_ns: int
    is_cut: bool  # those that followed were lost


class _Source(NamedTuple):
    tracepoint_id: int
    kind: int
    layout: struct.Struct  # of what an event has after its time and kind
    arrange: Callable[[Event], Event]  # the layout's values, in the order that an event has them
    condition: str


def name_filter(field: str, name: bytes) -> str:
    """A filter cannot escape anything, so an unusual name is matched loosely, and checked later."""
    if _LITERAL.fullmatch(name):
        return f'{field} == "{name.decode()}"'
    pattern = re.sub(rb"[^A-Za-z]", b"?", name).decode()
    return f'{field} ~ "{pattern}"'


def _condition(rules: Sequence[WakeupRule], *prefixes: str) -> str:
    tests = (
        f"{prefix}pid == {rule.tid}" if rule.tid else name_filter(f"{prefix}comm", rule.stored_name)
        for rule in rules
        for prefix in prefixes
    )
    return " || ".join(dict.fromkeys(tests))


def _source(name: str, kind: int, wanted: Sequence[str], condition: str) -> _Source:
    found = find_tracepoint(name)
    if found is None:
        raise Failure(Code.UNSUPPORTED, f"{_CANNOT}, as {name} cannot be read", MOUNT_TRACEFS)
    fields = {each.name: each for each in found[1].fields if each.storage is Storage.FIXED}
    if kind == RENAMING and "pid" not in fields:  # as in Linux 6.14
        wanted = wanted[:1]
    if not fields.keys() >= set(wanted):
        cause = f"{_CANNOT}, as this kernel's {name} has a layout that perfboard does not know"
        raise Failure(Code.UNSUPPORTED, cause, "use another rule with --latency")
    places = [(8, "i"), (12, "i")] if kind == SWITCH else []  # the sample's pid and tid
    for field in map(fields.__getitem__, wanted):
        code = f"{field.size}s" if field.kind is FieldKind.STRING else field.typecode
        places.append((PAYLOAD_AT + field.offset, code))
    layout = "<"
    for offset, code in sorted(places):
        layout += f"{offset - struct.calcsize(layout)}x{code}"
    arrange = tuple if places == sorted(places) else itemgetter(*map(sorted(places).index, places))
    return _Source(found[0], kind, struct.Struct(layout), arrange, condition)


def _sources(rules: Sequence[WakeupRule]) -> list[_Source]:
    switch_fields = ("prev_comm", "prev_pid", "prev_state", "next_comm", "next_pid")
    sources = [
        _source(SCHEDULER_SWITCHES, SWITCH, switch_fields, _condition(rules, "prev_", "next_")),
        _source(WAKEUPS, WAKING, ("comm", "pid"), _condition(rules, "")),
    ]
    if by_name := [rule for rule in rules if not rule.tid]:
        sources.append(_source(_RENAMES, RENAMING, ("newcomm", "pid"), _condition(by_name, "old")))
    return sources


def _refusal(error: OSError) -> Exception:
    if error.errno in (errno.EACCES, errno.EPERM):
        cause = f"{_CANNOT}, as this user may not read the scheduler's events on every CPU"
        return Failure(Code.NOT_PERMITTED, cause, paranoid_remedy(-1))
    if error.errno in (errno.EINVAL, errno.ENOENT, errno.ENOSYS, errno.EOPNOTSUPP):
        cause = f"{_CANNOT}, as the kernel refused to filter its events ({error.strerror})"
        return Failure(Code.UNSUPPORTED, cause, "use Linux 4.10 or later, with CONFIG_PERF_EVENTS")
    return error


class SchedulerFeed:
    """Reading is by the clock, and not when a buffer fills, so that its cost has a bound."""

    def __init__(self, rules: Sequence[WakeupRule]) -> None:
        self._sources = _sources(rules)
        self._readers = {
            each.tracepoint_id: (each.kind, each.layout.unpack_from, each.arrange)
            for each in self._sources
        }
        self._pages = ring_pages(_BUFFER_BYTES, sharers=4)
        self._cpus = frozenset[int]()  # on which the events are open
        self._held: list[Event] = []  # too new: other CPUs may have had earlier ones since
        self._open()

    def _open(self) -> None:
        cpus = online_cpus()
        try:
            self._live = LiveEvents(self._pages)
        except OSError as error:
            raise _refusal(error) from error
        try:
            for source in self._sources:
                self._live.add(source.tracepoint_id, condition=source.condition)
        except OSError as error:
            self._live.close()
            raise _refusal(error) from error
        self._last_read = [(0, 0)] * len(self._live.descriptors)  # its bytes, and its last time
        self._cpus, self._whole_from_ns = cpus, time.monotonic_ns()

    def read(self) -> Batch:
        until_ns = time.monotonic_ns()
        if online_cpus() != self._cpus:  # a thread may have run where it was not seen
            self.close()
            self._cpus = frozenset()
            with contextlib.suppress(OSError, Failure):  # they may be changing still: try again
                self._open()
            return Batch([], 0, is_cut=True)
        events = self._held
        # The kernel reports a loss only with that CPU's next event, which may never come. So a
        # buffer is taken to have lost some if it was full, and a second look shows whether it
        # filled during the first.
        full_ns = min(self._drain(events), self._drain(events))
        events.sort(key=_time_of)
        first = bisect_right(events, self._whole_from_ns, key=_time_of)
        after = bisect_right(events, min(until_ns, full_ns), key=_time_of)
        self._held = events[after:]
        if full_ns != _NEVER_NS:
            self._whole_from_ns = time.monotonic_ns()
        return Batch(events[first:after], min(until_ns, full_ns), is_cut=full_ns != _NEVER_NS)

    def _drain(self, events: list[Event]) -> int:
        """Returns the time from which some may be missing."""
        full_ns, room_bytes = _NEVER_NS, self._pages * mmap.PAGESIZE - _ROOM_BYTES
        for index, data in enumerate(self._live.read()):
            last_bytes, last_ns = self._last_read[index]
            found = self._parse(data)
            events += found
            newest_ns = _time_of(found[-1]) if found else last_ns
            if len(data) > room_bytes:
                full_ns = min(full_ns, newest_ns)
            elif last_bytes + len(data) > room_bytes:  # the last took up room until it was read
                full_ns = min(full_ns, last_ns)
            self._last_read[index] = len(data), newest_ns
        return full_ns

    def _parse(self, data: bytes) -> list[Event]:
        events, position, readers = [], 0, self._readers
        while position < len(data):
            record_type, size = _read_head(data, position)
            if record_type == SAMPLE:
                time_ns, tracepoint_id = _read_sample(data, position)
                kind, unpack, arrange = readers[tracepoint_id]
                events.append((time_ns, kind, *arrange(unpack(data, position))))
            position += size
        return events

    def close(self) -> None:
        self._live.close()
