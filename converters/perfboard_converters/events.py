"""What the name of a sampled event tells."""

import re

_MODIFIERS = re.compile(r":[ukhIGHpPSDWebR]+$")
_PMU_FORM = re.compile(r"(?P<first>[\w.-]+)/(?P<terms>[^/]*)/\w*")


def plain_name(event: str) -> str:
    """The event without modifiers or settings: `cycles` for `cycles:u` or `cpu_core/cycles/`."""
    if match := _PMU_FORM.fullmatch(event):
        term = match["terms"].partition(",")[0]
        return _MODIFIERS.sub("", term) if term and "=" not in term else match["first"]
    return _MODIFIERS.sub("", event)


def is_clock(event: str) -> bool:
    """Whether the event's periods are nanoseconds of CPU time."""
    return plain_name(event) in ("cpu-clock", "task-clock")


def is_switch(event: str) -> bool:
    """Whether a sample of the event is a thread leaving the CPU."""
    return plain_name(event) in ("context-switches", "cs", "sched:sched_switch")


def is_wakeup(event: str) -> bool:
    return plain_name(event) in ("sched:sched_waking", "sched:sched_wakeup")
