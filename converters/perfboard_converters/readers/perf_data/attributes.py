"""A recorded event: what it counts, and how its records are laid out."""

import re
import struct
from dataclasses import dataclass, field
from functools import cached_property

from perfboard_converters.model import CallGraphMethod
from perfboard_core.errors import InputError
from perfboard_core.events import SAMPLING_TERM

# sample_type
IP, TID, TIME, ADDR, READ, CALLCHAIN, ID, CPU, PERIOD, STREAM_ID, RAW, BRANCH_STACK = (
    1 << bit for bit in range(12)
)
REGS_USER, STACK_USER, IDENTIFIER = 1 << 12, 1 << 13, 1 << 16
_SAMPLE_ORDER = (IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD)
_TRAILER_ORDER = (TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER)

# The attribute's flag bits.
EXCLUDE_USER, EXCLUDE_KERNEL, FREQUENCY = 1 << 4, 1 << 5, 1 << 10
_DATA_MAPS, SAMPLE_ID_ALL = 1 << 17, 1 << 18
EXCLUDE_KERNEL_CHAIN, _EXCLUDE_USER_CHAIN = 1 << 21, 1 << 22
WRITE_BACKWARD, KSYMBOL, DEFER_CHAIN = 1 << 27, 1 << 29, 1 << 38

HARDWARE, SOFTWARE, TRACEPOINT, CACHE, RAW_EVENT = range(5)
_READ_GROUP, _KNOWN_READ_FORMAT = 8, 31
_BRANCH_CALL_STACK, _BRANCH_INDEX, _BRANCH_COUNTERS = 1 << 11, 1 << 17, 1 << 19
_ARM64_LINK_REGISTER = 1 << 30
_FIELDS = struct.Struct("<I4xQQQQQ24xQQI16xH")
_SAMPLE_TYPE_AT, _FLAGS_AT, _USER_REGISTERS_AT = 24, 40, 80

_NAMES = {
    HARDWARE: "cycles instructions cache-references cache-misses branches branch-misses bus-cycles "
    "stalled-cycles-frontend stalled-cycles-backend ref-cycles",
    SOFTWARE: "cpu-clock task-clock page-faults context-switches cpu-migrations minor-faults "
    "major-faults alignment-faults emulation-faults dummy bpf-output cgroup-switches",
}
_CACHES = ("L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node")
_CACHE_ACCESSES = (("load", "loads"), ("store", "stores"), ("prefetch", "prefetches"))
_WITH_TERMS = re.compile(rf"([^/]+)/(?:{SAMPLING_TERM.pattern},?)*/(\w*)")


class UndecodableError(Exception):
    """A recording that is left to `perf script`; the text says what is special about it."""


@dataclass(eq=False)
class EventAttr:
    """The parts of the kernel's `perf_event_attr` that the reader uses."""

    type: int
    config: int
    rate: int  # a frequency or a period
    sample_type: int
    read_format: int
    flags: int
    branch_type: int
    user_registers: int
    ids: list[int] = field(default_factory=list)
    recorded_name: str = ""
    stack_bytes: int = 0  # that were copied for each sample
    max_frames: int = 0  # in a call chain; 0 leaves it to kernel.perf_event_max_stack

    def offset(self, sample_field: int) -> int | None:
        """Where one of the fixed fields lies in a sample."""
        present = [each for each in _SAMPLE_ORDER if self.sample_type & each]
        return 8 + 8 * present.index(sample_field) if sample_field in present else None

    def trailer_offset(self, sample_field: int) -> int | None:
        """Where a field lies in any other record, counted back from its end."""
        present = [each for each in _TRAILER_ORDER if self.sample_type & each]
        if sample_field not in present or not self.flags & SAMPLE_ID_ALL:
            return None
        return 8 * (present.index(sample_field) - len(present))

    @cached_property
    def fixed_size(self) -> int:
        return 8 + 8 * sum(bool(self.sample_type & each) for each in _SAMPLE_ORDER)

    def chain_offset(self, sample: bytes) -> int:
        """Where the counter values end, and the call chain begins."""
        position = self.fixed_size
        if not self.sample_type & READ:
            return position
        times = (self.read_format & 3).bit_count()
        per_value = 1 + (self.read_format & 20).bit_count()  # with its id and its lost count
        if self.read_format & _READ_GROUP:
            members = int.from_bytes(sample[position : position + 8], "little")
            return position + 8 * (1 + times + members * per_value)
        return position + 8 * (times + per_value)

    def payload(self, sample: bytes) -> bytes:
        """A tracepoint's raw data, which follows the call chain."""
        position = self.chain_offset(sample)
        if self.sample_type & CALLCHAIN:
            position += 8 + 8 * int.from_bytes(sample[position : position + 8], "little")
        size = int.from_bytes(sample[position : position + 4], "little")
        return sample[position + 4 : position + 4 + size]

    def registers_offset(self, sample: bytes, chain_end: int) -> int:
        """Where the user registers begin, given where the call chain ends."""
        position = chain_end
        if self.sample_type & RAW:
            position += 4 + struct.unpack_from("<I", sample, position)[0]
        if self.sample_type & BRANCH_STACK:
            (count,) = struct.unpack_from("<Q", sample, position)
            position += 16 if self.branch_type & _BRANCH_INDEX else 8
            position += count * (32 if self.branch_type & _BRANCH_COUNTERS else 24)
        return position

    @property
    def is_complete(self) -> bool:
        """Whether every occurrence makes a sample."""
        return not (self.flags & FREQUENCY or self.is_clock) and self.rate <= 1

    @property
    def call_graph(self) -> CallGraphMethod | None:
        if self.sample_type & STACK_USER or (self.stack_bytes and self.sample_type & CALLCHAIN):
            return "dwarf"
        if self.sample_type & BRANCH_STACK and self.branch_type & _BRANCH_CALL_STACK:
            return "lbr"
        return "fp" if self.sample_type & CALLCHAIN else None

    @property
    def pmu_type(self) -> int:
        """A generic event has the number of its PMU, if it names one, above its own."""
        return self.config >> 32 if self.type in (HARDWARE, CACHE) else self.type

    @property
    def is_clock(self) -> bool:
        return self.type == SOFTWARE and self.config in (0, 1)

    @property
    def samples_its_group(self) -> bool:
        return bool(self.sample_type & READ and self.read_format & _READ_GROUP)

    @property
    def needs_unwinding(self) -> bool:
        """Whether the user part of its stacks is elsewhere than in the call chain."""
        return bool(self.sample_type & STACK_USER or self.flags & DEFER_CHAIN) or (
            self.call_graph == "lbr"
        )

    @property
    def has_link_register(self) -> bool:
        """perf 5.17 and later add it on arm64, where a leaf function keeps no frame."""
        only_that = self.user_registers == _ARM64_LINK_REGISTER
        return only_that and self.sample_type & (REGS_USER | BRANCH_STACK) == REGS_USER

    @property
    def name(self) -> str:
        terms = _WITH_TERMS.fullmatch(self.recorded_name)
        if terms:
            return f"{terms[1]}:{terms[2]}" if terms[2] else terms[1]
        if self.recorded_name:
            return self.recorded_name
        modes = {EXCLUDE_KERNEL: ":u", EXCLUDE_USER: ":k"}
        return self._generic_name() + modes.get(self.flags & (EXCLUDE_USER | EXCLUDE_KERNEL), "")

    def _generic_name(self) -> str:
        names = _NAMES.get(self.type, "").split()
        config = self.config & 0xFFFFFFFF  # the upper half may pick one PMU of a hybrid CPU
        if config < len(names):
            return names[config]
        cache, access, missed = config & 255, config >> 8 & 255, config >> 16
        if self.type == CACHE and cache < len(_CACHES) and access < len(_CACHE_ACCESSES):
            one, many = _CACHE_ACCESSES[access]
            return f"{_CACHES[cache]}-{one}-misses" if missed else f"{_CACHES[cache]}-{many}"
        if self.type == TRACEPOINT:
            return f"tracepoint-{self.config}"
        return f"r{self.config:x}" if self.type == RAW_EVENT else f"pmu{self.type}-r{self.config:x}"

    def check_decodable(self) -> None:
        if self.sample_type & READ and self.read_format & ~_KNOWN_READ_FORMAT:
            raise UndecodableError("its counter values have an unknown layout")
        if not self.sample_type & TID:
            raise UndecodableError("its samples name no thread")


def without_stack_copy(attribute: bytes) -> bytes:
    """The attribute for samples that have been unwound. Its size of the copy stays, to say so."""
    if not parse_event(attribute, b"").sample_type & STACK_USER:
        return attribute
    changed = bytearray(attribute)
    for at, cleared in (
        (_SAMPLE_TYPE_AT, REGS_USER | STACK_USER),
        (_FLAGS_AT, _EXCLUDE_USER_CHAIN | _DATA_MAPS),
        (_USER_REGISTERS_AT, -1),
    ):
        struct.pack_into("<Q", changed, at, struct.unpack_from("<Q", changed, at)[0] & ~cleared)
    return bytes(changed)


def parse_event(attribute: bytes, ids: bytes) -> EventAttr:
    """Attributes have grown from 64 bytes; what is missing from an old one is zero."""
    if len(attribute) < 64:
        raise InputError("the description of its events is damaged")
    *fields, stack_bytes, max_frames = _FIELDS.unpack_from(attribute.ljust(_FIELDS.size, b"\0"))
    event = EventAttr(*fields)
    event.stack_bytes, event.max_frames = stack_bytes, max_frames
    event.ids = list(struct.unpack_from(f"<{len(ids) // 8}Q", ids))
    return event
