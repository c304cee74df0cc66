"""What perf's complaints mean, and what to do about them."""

import os
import re

INSTALL_PERF = (
    "install it (Debian: `apt install linux-perf`; Ubuntu: `apt install linux-tools-$(uname -r)`; "
    "Yocto: add `perf` to IMAGE_INSTALL), or name it with --perf"
)

_DENIED = re.compile(r"perf_event_paranoid|Permission denied|Operation not permitted|No permission")
_NOISE = re.compile(r"^(Error:|WARNING:|\[ perf record:.*|Usage:.*|or:.*|-.*|\\___ )$")


def paranoid_remedy(level: int) -> str:
    if os.geteuid() == 0:
        return "give perfboard CAP_SYS_ADMIN (in a container: --cap-add SYS_ADMIN)"
    return f"run `sudo sysctl kernel.perf_event_paranoid={level}`, or run perfboard as root"


def is_denied(stderr: str) -> bool:
    return bool(_DENIED.search(stderr))


def explain(stderr: str) -> str:
    """One line out of perf's many."""
    if "tracefs" in stderr or "/tracing/" in stderr or "unknown tracepoint" in stderr:
        return (
            "no such tracepoint can be read; it needs root, CONFIG_EVENT_TRACING and "
            "`mount -t tracefs tracefs /sys/kernel/tracing`"
        )
    if "event syntax error" in stderr:
        return "perf knows no such event; `perf list` shows those that it does"
    if "perf_event_mlock_kb" in stderr:
        return "perf may not lock its buffers; run `sudo sysctl kernel.perf_event_mlock_kb=16384`"
    if is_denied(stderr):
        return f"not permitted; {paranoid_remedy(0)}"
    if "Too many open files" in stderr or "Too many events" in stderr:
        return "perf needs a descriptor for each thread, CPU and event; raise `ulimit -n`"
    lines = [line.strip() for line in stderr.splitlines()]
    said = " ".join([line for line in lines if line and not _NOISE.match(line)][:4])
    return said[:400] or "it said nothing"
