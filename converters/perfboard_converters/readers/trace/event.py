"""One trace event, and the thread and the `args` that it names."""

from collections.abc import Container
from typing import Any, TypeVar

import msgspec

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.readers.cpuprofile.times import Microseconds

T = TypeVar("T")
Id = int | str | float | None

UNNAMED = "(unnamed)"
_NO_VALUE = msgspec.Raw(b"{}")
_EMPTY_ARGS = (b"{}", b"null")
_FIRST_MADE_UP_ID = 1_000_000_000  # above any kernel's


class Event(msgspec.Struct, gc=False, kw_only=True):
    """Most `args` are never wanted, so they stay bytes. They pin the whole run in memory.

    Fields are in the order that Chrome writes them, which is the fastest to decode.
    """

    args: msgspec.Raw = _NO_VALUE
    cat: str | None = ""
    dur: Microseconds | None = None
    id: Id = None
    id2: msgspec.Raw = _NO_VALUE
    name: str | None = ""
    ph: str
    pid: Id = 0
    tdur: Microseconds | None = None
    tid: Id = 0
    ts: Microseconds | None = None
    tts: Microseconds | None = None


def decode_args(event: Event, decoder: msgspec.json.Decoder[T]) -> T | None:
    """The event's `args`, or None if they do not have the decoder's shape."""
    try:
        return decoder.decode(event.args)
    except (msgspec.DecodeError, RecursionError):
        return None


def args_text(event: Event) -> bytes:
    """The JSON text of the event's `args`; empty if it has none."""
    text = b"" if event.args is _NO_VALUE else bytes(event.args)
    return b"" if text in _EMPTY_ARGS else text


def args_texts(events: list[Event], categories: Container[str | None]) -> list[bytes]:
    """`args_text` of each event of these categories, and an empty text for the others."""
    texts = [bytes(e.args) if e.cat in categories else b"" for e in events]
    return [b"" if text in _EMPTY_ARGS else text for text in texts]


def second_id_of(event: Event) -> str:
    """The event's `id2`, however it was spaced."""
    return "".join(bytes(event.id2).decode().split())


ANY_ARGS = msgspec.json.Decoder(dict[str, Any])


class ThreadIndexes(dict[tuple[Id, Id], int]):
    """The index of the thread with this `pid` and `tid`, which may be numbers or names."""

    def __init__(self, builder: ProfileBuilder) -> None:
        self._builder = builder
        self._made_up_ids: dict[str, int] = {}
        self._by_pid: dict[Id, dict[Id, int]] = {}

    def of_each(self, events: list[Event]) -> list[int]:
        """Two look-ups in plain dicts are quicker than making a tuple for one."""
        by_pid = self._by_pid
        try:
            return [by_pid[e.pid][e.tid] for e in events]
        except KeyError:
            return [self[e.pid, e.tid] for e in events]

    def __missing__(self, key: tuple[Id, Id]) -> int:
        pid, tid = map(self.number, key)
        index = self[key] = self._builder.add_thread(pid, tid)
        self._by_pid.setdefault(key[0], {})[key[1]] = index
        thread = self._builder.threads[index]
        if str(key[0]) in self._made_up_ids:
            thread.process_name = str(key[0])
        if str(key[1]) in self._made_up_ids:
            thread.name = str(key[1])
        return index

    def number(self, written: Id) -> int:
        try:
            number = int(written or 0)
            if abs(number) < 2**63:
                return number
        except (ValueError, OverflowError):
            pass
        next_id = _FIRST_MADE_UP_ID + len(self._made_up_ids)
        return self._made_up_ids.setdefault(str(written), next_id)
