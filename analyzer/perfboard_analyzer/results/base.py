"""The parts that all results share, and the rules by which a result becomes JSON.

- A field that has a default is left out while it holds that default. One without is always there.
- Times are nanoseconds here and microseconds in JSON, where `_ns` in a name becomes `_us`.
- A key that ends in `_weight` is in the unit of the sampled event; see `in_unit`.
"""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from functools import cache
from itertools import cycle
from typing import Any, TypeVar

import msgspec

from perfboard_converters.model import TIME_UNIT, UNKNOWN, Frame, FrameKind, Profile


class Time(int):
    """Nanoseconds. A moment counts from the input's start, whatever the filters."""

    __slots__ = ()

    @classmethod
    def optional(cls, ns: float | None) -> Time | None:
        return None if ns is None else cls(round(ns))


class Percent(float):
    """In JSON it has two decimals, and is null if it is not finite."""

    __slots__ = ()


class Stack:
    """Frames, outermost first. JSON has only their names."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.frames = frames


class Result(msgspec.Struct, omit_defaults=True, rename=lambda name: name.replace("_ns", "_us")):
    pass


class Function(Result):
    """A function's name, and whatever is known of its place."""

    # The fields of a Frame, in its order: JSON has them beside a function's figures.
    name: str
    library: str = ""
    file: str = ""
    line: int = 0
    column: int = 0
    kind: FrameKind = FrameKind.CODE
    inlined: bool = False
    resolved: bool = True

    @property
    def frame(self) -> Frame:
        return Frame._make(msgspec.structs.astuple(self)[: len(Frame._fields)])


class ThreadInfo(msgspec.Struct, frozen=True):
    pid: int
    tid: int
    name: str
    process: str

    @classmethod
    def of(cls, profile: Profile, index: int) -> ThreadInfo:
        thread = profile.threads[index]
        return cls(thread.pid, thread.tid, thread.name, thread.process_name)

    @classmethod
    def optional(cls, profile: Profile, index: int) -> ThreadInfo | None:
        return None if index == UNKNOWN else cls.of(profile, index)


R = TypeVar("R", bound=Result)


def in_unit(result: R, *units: str) -> R:
    """The result with each weight of time under a `_us` key, in place of its `_weight` key.

    Give one unit, or one for each weight. The attributes keep their names and values.
    """
    kind: type[Result] = type(result)
    timed, names = _with_times(kind, units)
    values = msgspec.structs.asdict(result)
    converted: R = timed(**values | {name: Time(round(values[name])) for name in names})
    return converted


@cache
def _with_times(kind: type[Result], units: tuple[str, ...]) -> tuple[type[Any], list[str]]:
    """A Struct's keys belong to its class, so other keys need a subclass."""
    keys = dict(zip(kind.__struct_fields__, kind.__struct_encode_fields__, strict=True))
    weights = [name for name, key in keys.items() if key.endswith("_weight")]
    names = [name for name, unit in zip(weights, cycle(units)) if unit == TIME_UNIT]
    fields = [(n, Time, msgspec.field(name=keys[n].replace("_weight", "_us"))) for n in names]

    def reduce(result: Result) -> tuple[Any, ...]:  # pickle cannot find the subclass by its name
        return in_unit, (kind(**msgspec.structs.asdict(result)), *units)

    methods = {"__reduce__": reduce}
    timed = msgspec.defstruct(kind.__name__, fields, bases=(kind,), kw_only=True, namespace=methods)
    return timed, names


def encode_json(result: Result, *, indent: bool = False) -> bytes:
    try:
        text = msgspec.json.encode(result, enc_hook=_plain_value)
    except UnicodeEncodeError:  # a lone surrogate, as in an argument that is not UTF-8
        return json.dumps(msgspec.to_builtins(result, enc_hook=_plain_value)).encode()
    return msgspec.json.format(text) if indent else text


def _plain_value(value: object) -> object:
    if isinstance(value, Time):
        return value / 1000 if value % 1000 else value // 1000
    if isinstance(value, Percent):
        return round(value, 2) if math.isfinite(value) else None
    if isinstance(value, Stack):
        return [frame.name for frame in value.frames]
    raise NotImplementedError(type(value))
