"""The names of perf's events: their parts, and what a name says about the event."""

import enum
import re

CLOCK = "cpu-clock"
SWITCHES = "context-switches"
WAKEUPS = "sched:sched_waking"

_MODIFIERS = "[ukhIGHpPSDWebR]+"
_WITH_MODIFIERS = re.compile(rf"(.*/)({_MODIFIERS})|(.*):({_MODIFIERS})")


class EventRole(enum.Enum):
    """What a sample of an event stands for."""

    MEASUREMENT = "measurement"  # an amount of the event, charged to the sampled code
    SWITCH = "switch"  # the stack with which a thread left the CPU
    WAKEUP = "wakeup"  # one thread ending another's wait


_ROLES = {
    **dict.fromkeys((SWITCHES, "cs", "sched:sched_switch"), EventRole.SWITCH),
    **dict.fromkeys((WAKEUPS, "sched:sched_wakeup"), EventRole.WAKEUP),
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


def is_clock(name: str) -> bool:
    """Whether the event's periods are nanoseconds of CPU time."""
    return plain_name(name) in (CLOCK, "task-clock")


def role_of(name: str) -> EventRole:
    return _ROLES.get(plain_name(name), EventRole.MEASUREMENT)
