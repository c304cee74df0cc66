"""Reading a run's usage.json: its frames as counters, and its event totals."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from perfboard_converters import usage_names
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Counter
from perfboard_converters.tables import in_time_order
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError
from perfboard_core.manifest import EventTotal
from perfboard_core.usage_file import read_usage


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


class _Memory(msgspec.Struct, gc=False):
    used_bytes: float | None = None
    resident_bytes: float | None = None
    anonymous_bytes: float | None = None


class _UsageFrame(msgspec.Struct, gc=False):
    monotonic_ns: Annotated[int, msgspec.Meta(ge=0, le=2**62)]
    system: list[_Chart] = []
    events: list[_Chart] = []
    data: list[_Share] = []
    memory: _Memory | None = None
    pressure: dict[str, float | None] = {}


def read_usage_frames(
    path: Path, builder: ProfileBuilder, start_ns: int, end_ns: int
) -> list[EventTotal]:
    """Add the frames of this stretch to the profile, and return the event totals."""
    counters: dict[tuple[str, str, str], Counter] = {}
    decoder = msgspec.json.Decoder(_UsageFrame)
    try:
        usage = read_usage(path)
        for frame in map(decoder.decode, usage.frames):
            for key, value in _values(frame) if start_ns <= frame.monotonic_ns <= end_ns else ():
                if value is not None:
                    counter = counters.get(key) or counters.setdefault(key, Counter(*key))
                    counter.time_ns.append(frame.monotonic_ns)
                    counter.value.append(value)
    except (InputError, ValueError, msgspec.DecodeError, RecursionError) as error:
        message = f"{path.name} is damaged ({error}), so usage is left out"
        builder.warn(skipped(message, "fetch the run again"))
        return []
    builder.counters += map(in_time_order, counters.values())
    return usage.events


def _values(frame: _UsageFrame) -> Iterator[tuple[tuple[str, str, str], float | None]]:
    for chart in (*frame.system, *frame.events):
        for name, value in zip(chart.product, chart.series, strict=False):
            yield (chart.name, name, chart.unit), value
    for share in frame.data:
        yield (f"{share.name} share", "system", share.unit), share.system
        yield (f"{share.name} share", "process", share.unit), share.process
    if memory := frame.memory:
        yield usage_names.TARGET_ANONYMOUS, memory.anonymous_bytes
        yield usage_names.TARGET_RESIDENT, memory.resident_bytes
        yield usage_names.BOARD_USED, memory.used_bytes
    for name, percent in frame.pressure.items():
        yield (usage_names.PRESSURE, name, "%"), percent
