"""Reading a run's usage.json: its frames as counters, and its event totals."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from perfboard_converters.model import Counter, Profile
from perfboard_converters.tables import in_time_order


class _Chart(msgspec.Struct, gc=False):
    name: str
    unit: str = ""
    product: list[str] = []
    series: list[float | None] = []


class _Share(msgspec.Struct, gc=False):
    name: str
    unit: str = ""
    system: float | None = None
    process: float | None = None


class _Frame(msgspec.Struct, gc=False):
    monotonic_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    system: list[_Chart] = []
    events: list[_Chart] = []
    data: list[_Share] = []


class _Usage(msgspec.Struct):
    format: Literal[1]
    frames: list[msgspec.Raw] = []  # decoded one at a time: a long run has many
    events: list[dict[str, Any]] = []


def read_usage(text: bytes, profile: Profile, start_ns: int, end_ns: int) -> list[dict[str, Any]]:
    """Add the frames of this stretch to the profile, and return the event totals."""
    counters: dict[tuple[str, str, str], Counter] = {}
    decoder = msgspec.json.Decoder(_Frame)
    try:
        usage = msgspec.json.decode(text, type=_Usage)
        for frame in map(decoder.decode, usage.frames):
            for key, value in _values(frame) if start_ns <= frame.monotonic_ns <= end_ns else ():
                if value is not None:
                    counter = counters.get(key) or counters.setdefault(key, Counter(*key))
                    counter.time_ns.append(frame.monotonic_ns)
                    counter.value.append(value)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        profile.warn(f"usage.json is damaged ({error}), so usage is left out. Fetch the run again.")
        return []
    profile.counters += map(in_time_order, counters.values())
    return usage.events


def _values(frame: _Frame) -> Iterator[tuple[tuple[str, str, str], float | None]]:
    for chart in (*frame.system, *frame.events):
        for name, value in zip(chart.product, chart.series, strict=False):
            yield (chart.name, name, chart.unit), value
    for share in frame.data:
        yield (f"{share.name} share", "system", share.unit), share.system
        yield (f"{share.name} share", "process", share.unit), share.process
