"""The events that `perf list` prints, with their groups and descriptions.

perf prints an event in one of two ways. Either its kind follows it in brackets, or it stands under
a topic's heading, with its description in brackets on the lines below. Which events are printed
which way changes between versions, and only 6.2 and later can print JSON.
"""

import re
from collections.abc import Iterator

from perfboard_controller.errors import Failure
from perfboard_controller.perf.selectors import check_name
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES, wire_text

_ENTRY = re.compile(
    r"(?m)^(?:(?P<topic>\S[^\n]*):[ \t]*$"
    r"|  (?P<names>[^\s\[]+(?: OR [^\s\[]+)*)[ \t]*(?:\[(?P<kind>[^\]\n]*)\])?[ \t]*$"
    r"(?:\n {3,}\[(?P<text>.*(?:\n {3,}[^\s\[].*)*))?)"
)
_METRICS = re.compile(r"(?m)^Metric")  # they come last, and are formulas rather than events
_GROUPS = {
    "hardware event": "hardware",
    "legacy hardware": "hardware",
    "software event": "software",
    "software": "software",
    "hardware cache event": "cache",
    "legacy cache": "cache",
    "cache": "cache",
    "kernel pmu event": "pmu",
    "tracepoint event": "tracepoint",
}
_GROUP_ORDER = ("hardware", "software", "cache", "pmu", "tracepoint")
# perf lists these, but they count nothing that could be recorded.
_NOT_EVENTS = re.compile(r"dummy|bpf-output|(duration|user|system)_time|rNNN.*")
_DESCRIPTIONS = {
    "cycles": "CPU clock cycles",
    "instructions": "Instructions that were completed",
    "cache-references": "Accesses to a cache; the CPU decides which level",
    "cache-misses": "Accesses that missed a cache; the CPU decides which level",
    "branches": "Branch instructions that were completed",
    "branch-misses": "Branches that were mispredicted",
    "bus-cycles": "Cycles of the bus clock",
    "ref-cycles": "Cycles at a fixed rate, whatever the CPU's frequency",
    "stalled-cycles-frontend": "Cycles spent waiting for instructions",
    "stalled-cycles-backend": "Cycles spent waiting for data or for an execution unit",
    "cpu-clock": "Time on a CPU, by a timer of that CPU",
    "task-clock": "Time on a CPU, by a timer of the thread",
    "page-faults": "Page faults of any kind",
    "minor-faults": "Page faults that were served from memory",
    "major-faults": "Page faults that had to wait for storage",
    "context-switches": "Times that a thread left its CPU",
    "cgroup-switches": "Context switches to a thread of another cgroup",
    "cpu-migrations": "Times that a thread moved to another CPU",
    "alignment-faults": "Unaligned accesses that the kernel had to complete",
    "emulation-faults": "Instructions that the kernel had to emulate",
}
_CACHES = {
    "L1-dcache": "the level 1 data cache",
    "L1-icache": "the level 1 instruction cache",
    "LLC": "the last-level cache",
    "dTLB": "the data TLB",
    "iTLB": "the instruction TLB",
    "branch": "the branch predictor",
    "node": "the local memory node",
}
_CACHE_EVENT = re.compile(rf"({'|'.join(_CACHES)})-(load|store|prefetch)(e?s|-misses)")


def _is_usable(name: str) -> bool:
    try:
        check_name(name)
    except Failure:
        return False
    return not _NOT_EVENTS.fullmatch(name)


def _describe(name: str, group: str) -> str:
    if cache := _CACHE_EVENT.fullmatch(name):
        access = "Prefetches" if cache[2] == "prefetch" else f"{cache[2].capitalize()}s"
        return f"{access} that {'missed' if 'miss' in cache[3] else 'reached'} {_CACHES[cache[1]]}"
    if group == "tracepoint":
        return f"A tracepoint of the kernel's {name.partition(':')[0]} subsystem"
    return _DESCRIPTIONS.get(name, "")


def _entries(listing: str) -> Iterator[wire.EventInfo]:
    topic = ""
    for entry in _ENTRY.finditer(_METRICS.split(listing)[0]):
        if entry["topic"]:
            topic = entry["topic"].lower()
            continue
        kind, names = (entry["kind"] or topic).lower(), entry["names"].split(" OR ")
        if kind == "tool" or (entry["kind"] and kind not in _GROUPS):
            continue  # a pattern to fill in, or a marker that must first be made a probe
        name = next((each for each in names if each in _DESCRIPTIONS), names[0])
        group = "cache" if _CACHE_EVENT.fullmatch(name) else _GROUPS.get(kind, "pmu")
        text = " ".join((entry["text"] or "").split()).removesuffix("]")
        if _is_usable(name):
            description = wire_text(_describe(name, group) or text, 300)
            yield wire.EventInfo(Name=name, Group=group, Description=description or None)


def parse_event_list(listing: str) -> wire.EventsR:
    by_name: dict[str, wire.EventInfo] = {}
    for event in _entries(listing):
        by_name.setdefault(event.Name, event)
    events, size_bytes = wire.EventsR(), 0
    for event in sorted(by_name.values(), key=lambda each: _GROUP_ORDER.index(each.Group)):
        if (size_bytes := size_bytes + event.ByteSize() + 3) <= MAX_CHUNK_BYTES * 3 // 2:
            events.Events.append(event)
    events.Omitted = len(by_name) - len(events.Events)
    return events
