"""What perf's complaints mean, and what to do about them."""

import os
import re

from perfboard_controller.errors import Problem

MOUNT_TRACEFS = (
    "run as root, with CONFIG_EVENT_TRACING and after "
    "`mount -t tracefs tracefs /sys/kernel/tracing`"
)
INSTALL_PERF = (
    "install it (Debian: `apt install linux-perf`; Ubuntu: `apt install linux-tools-$(uname -r)`; "
    "Yocto: add `perf` to IMAGE_INSTALL), or name it with --perf"
)

_DENIED = re.compile(r"perf_event_paranoid|Permission denied|Operation not permitted|No permission")
# A warning that perf prints before it goes on, whatever ends it later.
_ADVICE_ON_SYMBOLS = re.compile(r"kptr_restrict and /proc/sys/kernel/perf_event_paranoid")
_NOISE = re.compile(
    r"^(Error:|WARNING:|Warning:|PID/TID switch .*|\[ perf record:.*|Usage:.*|or:.*|-.*|\\___ )$"
)


def paranoid_remedy(level: int) -> str:
    if os.geteuid() == 0:
        return "give perfboard CAP_SYS_ADMIN (in a container: --cap-add SYS_ADMIN)"
    return f"run `sudo sysctl kernel.perf_event_paranoid={level}`, or run perfboard as root"


def is_denied(stderr: str) -> bool:
    return bool(_DENIED.search(_ADVICE_ON_SYMBOLS.sub("", stderr)))


def explain(stderr: str) -> Problem:
    """One line out of perf's many."""
    if "tracefs" in stderr or "/tracing/" in stderr or "unknown tracepoint" in stderr:
        return Problem("no such tracepoint can be read", MOUNT_TRACEFS)
    if "event syntax error" in stderr:
        return Problem("perf knows no such event", "choose one that `perf list` shows")
    # perf's text for any EACCES lists the paranoid levels, and names this setting among them.
    if "perf_event_mlock_kb" in stderr and not is_denied(stderr):
        return Problem(
            "perf may not lock its buffers", "run `sudo sysctl kernel.perf_event_mlock_kb=16384`"
        )
    if is_denied(stderr):
        return Problem("not permitted", paranoid_remedy(0))
    if "Too many open files" in stderr or "Too many events" in stderr:
        return Problem(
            "perf needs a descriptor for each thread, CPU and event", "raise `ulimit -n`"
        )
    lines = [line.strip() for line in stderr.splitlines()]
    said = " ".join([line for line in lines if line and not _NOISE.match(line)][:4])
    return Problem(said[:400] or "it said nothing")
