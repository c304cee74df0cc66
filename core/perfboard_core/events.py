"""The names of perf's events: their parts, and what a name says about the event."""

import enum
import re
from collections.abc import Iterable
from typing import NamedTuple

CLOCK = "cpu-clock"
SWITCHES = "context-switches"
WAKEUPS = "sched:sched_waking"
PAGE_FAULTS = "page-faults"
SCHEDULER_SWITCHES = "sched:sched_switch"
# Of its `prev_state`. Above these bits, each kernel has its own for a thread that was preempted.
BLOCKED_STATES = 0xFF
QUEUED = "sched:sched_wakeup"  # follows each of WAKEUPS, and may run on the woken thread's CPU
MIGRATIONS = "sched:sched_migrate_task"
# Each of these has one tracepoint where it begins, and one where it ends.
HARD_INTERRUPTS = ("irq:irq_handler_entry", "irq:irq_handler_exit")
SOFT_INTERRUPTS = ("irq:softirq_entry", "irq:softirq_exit")
TIMER_INTERRUPTS = ("irq_vectors:local_timer_entry", "irq_vectors:local_timer_exit")  # only x86's
DISK_REQUESTS = ("block:block_rq_issue", "block:block_rq_complete")
OFF_CPU_TIME = "offcpu-time"  # of `perf record --off-cpu`: nanoseconds of waiting, in totals

_MODIFIERS = "[ukhIGHpPSDWebR]+"
_WITH_MODIFIERS = re.compile(rf"(.*/)({_MODIFIERS})|(.*):({_MODIFIERS})")
# By name, since a memory controller or an interconnect may have a `cycles` of its own.
_CORE_PMU = re.compile(r"cpu_(core|atom|lowpower)|armv\d+_\w+|apple_\w+_pmu", re.IGNORECASE)
_ANY_CORE = "cpu"
# Terms that say how often or how deep an event is sampled, rather than which event it is.
SAMPLING_TERM = re.compile(
    r"(?:period|freq|call-graph|stack-size|max-stack|time|(?:no-)?(?:overwrite|inherit))(?:=\w+)?"
)


class EventRole(enum.Enum):
    """What a sample of an event stands for."""

    MEASUREMENT = "measurement"  # an amount of the event, charged to the sampled code
    SWITCH = "switch"  # the stack with which a thread left the CPU
    WAKEUP = "wakeup"  # one thread ending another's wait


_ROLES = {
    **dict.fromkeys((SWITCHES, "cs", SCHEDULER_SWITCHES), EventRole.SWITCH),
    **dict.fromkeys((WAKEUPS, QUEUED), EventRole.WAKEUP),
}


def split_modifiers(name: str) -> tuple[str, str]:
    """`("cycles", "u")` for `cycles:u`, and `("cpu/cycles/", "u")` for `cpu/cycles/u`."""
    match = _WITH_MODIFIERS.fullmatch(name)
    return (match[1] or match[3], match[2] or match[4]) if match else (name, "")


def plain_name(name: str) -> str:
    """The event without modifiers, terms or PMU: `cycles` for `cycles:u` or `cpu_core/cycles/`."""
    name, _ = split_modifiers(name)
    if not name.endswith("/"):
        return name
    prefix, _, terms = name[:-1].partition("/")
    first_term = terms.partition(",")[0]
    return split_modifiers(first_term)[0] if first_term and "=" not in first_term else prefix


def alias_of(name: str) -> str:
    """The name that an event has when it is opened on each kind of core: it cannot hold a colon."""
    return name.replace(":", "_")


def as_log(tracepoint: str) -> str:
    """How perf is asked for a tracepoint of which only the times and the payloads are wanted."""
    return f"{tracepoint}/call-graph=no/"


def with_subsystem(tracepoint: str) -> str:
    """A format has a tracepoint's name alone. This completes the names that have a meaning here."""
    pairs = (*HARD_INTERRUPTS, *SOFT_INTERRUPTS, *TIMER_INTERRUPTS, *DISK_REQUESTS)
    known = (WAKEUPS, QUEUED, SCHEDULER_SWITCHES, MIGRATIONS, *pairs)
    return next((each for each in known if each.partition(":")[2] == tracepoint), tracepoint)


def is_clock(name: str) -> bool:
    """Whether the event's periods are nanoseconds of CPU time."""
    return plain_name(name) in (CLOCK, "task-clock")


def role_of(name: str) -> EventRole:
    return _ROLES.get(plain_name(name), EventRole.MEASUREMENT)


def is_core_pmu(pmu: str) -> bool:
    """Whether a PMU is named after a kind of core, as on big.LITTLE and hybrid CPUs."""
    return _CORE_PMU.fullmatch(pmu) is not None


class EventName(NamedTuple):
    """What a name says is counted, however it is spelt and however often it was sampled."""

    core_kind: str  # the PMU, if it is that of one kind of core
    counted: str  # as it is named on any core: `cycles`, or `cpu/event=0x11/`
    modifiers: str

    @classmethod
    def parse(cls, name: str) -> "EventName":
        base, modifiers = split_modifiers(name)
        if not base.endswith("/"):
            return cls("", base, modifiers)
        prefix, _, inside = base[:-1].partition("/")
        inside, inner_modifiers = split_modifiers(inside)  # `cpu_core/cycles:u/`
        modifiers = inner_modifiers + modifiers
        terms = [term for term in inside.split(",") if term and not SAMPLING_TERM.fullmatch(term)]
        kind = prefix if is_core_pmu(prefix) and terms else ""
        if given := [term.removeprefix("name=") for term in terms if term.startswith("name=")]:
            return cls(kind, given[-1].strip("'"), modifiers)
        if not terms:
            return cls("", prefix, modifiers)
        if (kind or prefix == _ANY_CORE) and len(terms) == 1 and "=" not in terms[0]:
            return cls(kind, terms[0], modifiers)
        return cls(kind, f"{_ANY_CORE if kind else prefix}/{','.join(terms)}/", modifiers)

    @property
    def on_any_core(self) -> str:
        """`cycles:u` for `cpu_core/cycles/u`."""
        colon = ":" if self.modifiers and not self.counted.endswith("/") else ""
        return f"{self.counted}{colon}{self.modifiers}"

    def covers(self, other: "EventName") -> bool:
        """Whether it is the same event, on the same kind of core or on any."""
        is_same = (self.counted, sorted(self.modifiers)) == (other.counted, sorted(other.modifiers))
        return is_same and self.core_kind in ("", other.core_kind)


def recorded_name(asked: str, recorded: Iterable[str]) -> str | None:
    """Which of a recording's events is the one that perf was asked for."""

    def parse(name: str) -> EventName:
        """perf adds `H` by itself where it must leave a virtual machine's guests out."""
        parsed = EventName.parse(name)
        return parsed._replace(modifiers=parsed.modifiers.replace("H", ""))

    names = {name: parse(name) for name in recorded}
    if asked in names:
        return asked
    exact, alias = parse(asked), parse(alias_of(asked))
    in_user_space = exact._replace(modifiers=exact.modifiers + "u")  # as it is without root
    for wanted in (exact, alias, alias._replace(modifiers=exact.modifiers), in_user_space):
        found = [name for name, parsed in names.items() if wanted.covers(parsed)]
        if found:
            return min(found, key=lambda name: names[name].core_kind != wanted.core_kind)
    return None
