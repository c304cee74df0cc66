"""Event names: which are safe to hand to perf, and how each is spelt on this board."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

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
_KERNEL_ONLY = {SWITCHES, "cs", "cpu-migrations", "migrations", "cgroup-switches"}

# The Arm architecture's names for perf's generic events, as the kernel maps them.
_ARM_NAMES = {
    "cycles": "cpu_cycles",
    "cpu-cycles": "cpu_cycles",
    "instructions": "inst_retired",
    "cache-references": "l1d_cache",
    "cache-misses": "l1d_cache_refill",
    "branches": "br_retired",
    "branch-instructions": "br_retired",
    "branch-misses": "br_mis_pred",
    "bus-cycles": "bus_cycles",
    "stalled-cycles-frontend": "stall_frontend",
    "stalled-cycles-backend": "stall_backend",
    "L1-dcache-loads": "l1d_cache",
    "L1-dcache-load-misses": "l1d_cache_refill",
    "L1-icache-loads": "l1i_cache",
    "L1-icache-load-misses": "l1i_cache_refill",
    "dTLB-load-misses": "l1d_tlb_refill",
    "iTLB-load-misses": "l1i_tlb_refill",
}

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

    @property
    def reason(self) -> str | None:
        return str(self.problem) if self.problem else None

    @property
    def label(self) -> str:
        """What perf calls it, give or take decoration."""
        return alias_of(self.name) if len(self.selectors) > 1 else self.name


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


def core_pmus(sys_root: Path = Path("/sys")) -> dict[str, frozenset[str]]:
    """Each kind of core's PMU, with the names of its events."""
    return {
        cpus.parent.name: frozenset(event.name for event in cpus.parent.glob("events/*"))
        for cpus in sorted(sys_root.glob("bus/event_source/devices/*/cpus"))
    }


def selectors_for(
    name: str, pmus: Mapping[str, frozenset[str]], *, user_only: bool
) -> Sequence[str]:
    base, modifiers = split_modifiers(name)
    if user_only and "u" not in modifiers:
        modifiers += "u"
    native = _ARM_NAMES.get(base, base)
    if len(pmus) > 1 and all(native in known for known in pmus.values()):
        # Older kernels open a generic event on one cluster only.
        return [f"{pmu}/{native},name={alias_of(name)}/{modifiers}" for pmu in pmus]
    return [base + modifiers if base.endswith("/") or not modifiers else f"{base}:{modifiers}"]
