"""Event names: which are safe to hand to perf, and how each is spelt on this board."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from perfboard_controller.errors import Code, Failure, Problem, quoted
from perfboard_core.events import CLOCK, SWITCHES, WAKEUPS, alias_of, split_modifiers

MAX_NAME_LENGTH = 200
_WORD = r"[A-Za-z_][A-Za-z0-9_.\-]*"
_TERM = r"[A-Za-z_][A-Za-z0-9_\-]*(=(0x[0-9a-fA-F]+|[0-9]+))?"
_MODIFIERS = r"[ukhGHp]+"
_NAME = re.compile(
    rf"{_WORD}(:[A-Za-z0-9_]+)?(:{_MODIFIERS})?|[A-Za-z0-9_]+/{_TERM}(,{_TERM})*/({_MODIFIERS})?"
)
_PROGRAM_SUFFIX = re.compile(r"\.(c|o|obj|bpf)(:|$)")  # older perf would load it as BPF
# Terms that change how perf records, not what it counts.
_RECORDING_TERM = re.compile(
    r"[/,](period|freq|time|call-graph|stack-size|max-stack|nr|(no-)?(inherit|overwrite))[=,/]"
)
_NAME_TERM = ",name="
_KERNEL_ONLY = {SWITCHES, "cs", "cpu-migrations", "migrations", "cgroup-switches"}

# The Arm architecture's names for perf's generic events, as the kernel maps them. Kernels to 5.10
# count branches as pc_write_retired, and Cortex-A53 has no br_retired.
_BRANCHES = ("br_retired", "pc_write_retired")
_ARM_NAMES = {
    "cycles": ("cpu_cycles",),
    "cpu-cycles": ("cpu_cycles",),
    "instructions": ("inst_retired",),
    "cache-references": ("l1d_cache",),
    "cache-misses": ("l1d_cache_refill",),
    "branches": _BRANCHES,
    "branch-instructions": _BRANCHES,
    "branch-misses": ("br_mis_pred",),
    "branch-loads": ("br_pred",),
    "branch-load-misses": ("br_mis_pred",),
    "bus-cycles": ("bus_cycles",),
    "stalled-cycles-frontend": ("stall_frontend",),
    "idle-cycles-frontend": ("stall_frontend",),
    "stalled-cycles-backend": ("stall_backend",),
    "idle-cycles-backend": ("stall_backend",),
    "L1-dcache-loads": ("l1d_cache",),
    "L1-dcache-load-misses": ("l1d_cache_refill",),
    "L1-icache-loads": ("l1i_cache",),
    "L1-icache-load-misses": ("l1i_cache_refill",),
    "LLC-loads": ("ll_cache_rd",),
    "LLC-load-misses": ("ll_cache_miss_rd",),
    "dTLB-loads": ("l1d_tlb",),
    "dTLB-load-misses": ("l1d_tlb_refill",),
    "iTLB-loads": ("l1i_tlb",),
    "iTLB-load-misses": ("l1i_tlb_refill",),
}
_RAW = re.compile(r"r(?:0x)?([0-9a-fA-F]{1,16})")
_CACHE = re.compile(r"(L1-?[di]|LLC|L2|[di]-?TLB|branch|bpu|btb|node)[a-z-]*", re.IGNORECASE)

COMMON_EVENTS = (
    *("cycles", "instructions", "cache-references", "cache-misses", "branches", "branch-misses"),
    *("stalled-cycles-frontend", "stalled-cycles-backend", "L1-dcache-load-misses"),
    *(CLOCK, "task-clock", "page-faults", "major-faults", SWITCHES, "cpu-migrations", WAKEUPS),
)


@dataclass(frozen=True)
class ProbedEvent:
    """An event as this board was found to handle it."""

    name: str
    selectors: tuple[str, ...]  # for -e: one, or one for each kind of core
    counted: bool = False
    sampled: bool = False
    problem: Problem | None = None  # why it cannot be counted, or sampled
    # By selector, the CPUs to count it on where its PMU also lists some that are offline.
    cpu_lists: Mapping[str, str] = field(default_factory=dict)

    @property
    def reason(self) -> str | None:
        return str(self.problem) if self.problem else None

    @property
    def label(self) -> str:
        """What perf calls it, give or take decoration."""
        is_renamed = len(self.selectors) > 1 or any(_NAME_TERM in s for s in self.selectors)
        return alias_of(self.name) if is_renamed and "/" not in self.name else self.name


def check_name(name: str) -> None:
    if (
        len(name) > MAX_NAME_LENGTH
        or not _NAME.fullmatch(name)
        or _PROGRAM_SUFFIX.search(name)
        or _RECORDING_TERM.search(name)
    ):
        raise Failure(
            Code.INVALID,
            f"{quoted(name)} is not an event name: give one event as `perf list` prints it, such "
            "as cycles, cache-misses:u, sched:sched_switch, r08 or armv8_pmuv3/event=0x11/",
        )


def with_term(selector: str, term: str) -> str:
    """The selector with a setting of its own. A tracepoint takes none, and is left as it is."""
    base, modifiers = split_modifiers(selector)
    if base.endswith("/"):
        return f"{base[:-1]},{term}/{modifiers}"
    return selector if ":" in base else f"{base}/{term}/{modifiers}"


def needs_kernel(name: str) -> bool:
    """Whether it happens only in the kernel, so that a user-space count would be a false zero."""
    base, modifiers = split_modifiers(name)
    return base in _KERNEL_ONLY or ":" in base or "k" in modifiers


def selectors_for(
    name: str, pmus: Mapping[str, frozenset[str]], *, user_only: bool
) -> Sequence[str]:
    """`pmus` has the names of the events of each kind of core."""
    base, modifiers = split_modifiers(name)
    if user_only and "u" not in modifiers:
        modifiers += "u"
    spellings = native_spellings(base, pmus)
    if len(pmus) > 1 and len(spellings) == len(pmus):
        # Older kernels open a generic or a raw event on one cluster only.
        return [
            f"{pmu}/{native}{_NAME_TERM}{alias_of(name)}/{modifiers}"
            for pmu, native in spellings.items()
        ]
    return [base + modifiers if base.endswith("/") or not modifiers else f"{base}:{modifiers}"]


def native_spellings(base: str, pmus: Mapping[str, frozenset[str]]) -> dict[str, str]:
    """What each PMU that has the event calls it. One name that they all have is preferred."""
    if raw := _RAW.fullmatch(base):
        return dict.fromkeys(pmus, f"config=0x{raw[1]}")
    names = [*_ARM_NAMES.get(base, ()), base, base.lower()]
    names.sort(key=lambda native: not all(native in known for known in pmus.values()))
    return {
        pmu: native
        for pmu, known in pmus.items()
        if (native := next((each for each in names if each in known), None))
    }


def is_generic_hardware(base: str) -> bool:
    """Whether the kernel chooses the PMU for it."""
    return base in _ARM_NAMES or base == "ref-cycles" or bool(_CACHE.fullmatch(base))


def with_quoted_name(selector: str) -> str:
    """From 5.9, perf's parser takes a name such as r08 for an event. It knows quotes from 4.18."""
    return re.sub(rf"{_NAME_TERM}([^/,]+)", rf"{_NAME_TERM}'\1'", selector)
