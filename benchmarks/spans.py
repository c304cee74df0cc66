"""What a span costs the program, while perfboard records and while it does not."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BUILD, REPOSITORY, print_table

HELPERS = REPOSITORY / "client" / "perfboard" / "markers"
RUNS = 5

C_LOOP = r"""
#include "perfboard.h"

static double cpu_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return now.tv_sec * 1e9 + now.tv_nsec;
}

int main(int argc, char **argv) {
    static const char line[] =
        "{\"ph\":\"X\",\"name\":\"frame\",\"pid\":1234,\"tid\":1234,"
        "\"ts\":1234567890.123,\"dur\":0.030}\n";
    long count = atol(argv[2]);
    int fd = open(getenv("PERFBOARD_MARKERS"), O_WRONLY | O_APPEND);
    if (perfboard_is_recording() != (fd >= 0)) return 1;
    double start_ns = cpu_ns();
    if (!strcmp(argv[1], "span"))
        for (long i = 0; i < count; i++) {
            PERFBOARD_SCOPE("frame");
            __asm__ volatile("" ::: "memory");
        }
    else if (fd < 0)
        for (long i = 0; i < count; i++) __asm__ volatile("" ::: "memory");
    else
        for (long i = 0; i < count; i++)
            if (write(fd, line, sizeof line - 1) < 0) return 1;
    printf("%f\n", (cpu_ns() - start_ns) / count);
}
"""

PYTHON_LOOP = """
import contextlib, os, sys, time
from perfboard_markers import is_recording, span

path, count = os.environ["PERFBOARD_MARKERS"], int(sys.argv[2])
assert is_recording() == bool(path)
start_ns = time.process_time_ns()
if path and sys.argv[1] == "peer":
    fd, line = os.open(path, os.O_WRONLY | os.O_APPEND), b"x" * 80 + b"\\n"
    for _ in range(count):
        os.write(fd, line)
else:
    block = span if sys.argv[1] == "span" else contextlib.nullcontext
    for _ in range(count):
        with block("frame"):
            pass
print((time.process_time_ns() - start_ns) / count)
"""


def cost_ns(command: list[str], mode: str, count: int, is_recording: bool) -> float:
    with tempfile.NamedTemporaryFile(dir="/dev/shm") as markers:
        path = markers.name if is_recording else ""
        environment = {**os.environ, "PERFBOARD_MARKERS": path, "PYTHONPATH": str(HELPERS)}
        printed = subprocess.check_output([*command, mode, str(count)], env=environment)
        assert Path(markers.name).read_bytes().count(b"\n") == count * is_recording
    return float(printed)


def main() -> None:
    BUILD.mkdir(exist_ok=True)
    c, python = [str(BUILD / "span_cost")], [sys.executable, "-B", "-c", PYTHON_LOOP]
    compile_loop = ["gcc", "-O2", f"-I{HELPERS}", "-xc", "-", "-o", *c]
    subprocess.run(compile_loop, input=C_LOOP, text=True, check=True)
    rows = []
    for name, command, count, is_recording, target, peer in (
        ("C, recording", c, 300_000, True, "under 5,000 ns", "a bare write"),
        ("C, not recording", c, 50_000_000, False, "under 20 ns", "an empty loop"),
        ("Python, recording", python, 50_000, True, "none", "a bare os.write"),
        ("Python, not recording", python, 300_000, False, "none", "contextlib.nullcontext"),
    ):
        span_ns, peer_ns = (
            statistics.median(cost_ns(command, mode, count, is_recording) for _ in range(RUNS))
            for mode in ("span", "peer")
        )
        rows.append([name, target, f"{span_ns:,.1f} ns", f"{peer}: {peer_ns:,.1f} ns"])
    print_table(["CPU time of one span", "Target", f"Measured (median of {RUNS})", "Peer"], rows)


if __name__ == "__main__":
    main()
