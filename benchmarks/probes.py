"""What a probed call costs the program, beside the same probes under bare perf. Needs root."""

import contextlib
import statistics
import subprocess
import tempfile
from pathlib import Path

from measure import BUILD, PERFBOARD, print_table

from perfboard_controller.probes.sites import Code
from perfboard_controller.probes.uprobes import Uprobes
from perfboard_converters.symbols.elf import Elf
from perfboard_converters.symbols.functions import find_function

RUNS = 7
PROGRAM = BUILD / "probed_call"
CALLS = 8000

# Bursts with pauses, to stay under the limit on hits. The median leaves out interrupted bursts.
SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { BURST = 40, BURSTS = CALLS / BURST };
static volatile int sink;
__attribute__((noipa)) void step(void) { sink++; }
static int order(const void *a, const void *b) { return *(long *)a - *(long *)b; }

static long now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

int main(void) {
    long took_ns[BURSTS];
    for (int burst = 0; burst < BURSTS; burst++) {
        usleep(10000);
        long start_ns = now_ns();
        for (int i = 0; i < BURST; i++) step();
        took_ns[burst] = now_ns() - start_ns;
    }
    qsort(took_ns, BURSTS, sizeof *took_ns, order);
    printf("%f\n", took_ns[BURSTS / 2] / 1e3 / BURST);
}
"""


def under_perfboard_us() -> float:
    with tempfile.TemporaryDirectory() as folder:
        record = [*PERFBOARD, "record", "--probe=step", "-o", folder, "--", PROGRAM]
        subprocess.run(record, check=True, capture_output=True)
        assert Path(folder, "markers.jsonl").read_bytes().count(b"\n") == CALLS
        return float(Path(folder, "output.log").read_text())


def under_perf_us() -> float:
    """The same instructions, with no arguments fetched and no sampling beside them."""
    elf = Elf(PROGRAM)
    code, function = Code(elf), find_function([elf], "step")
    assert function
    sites = code.find_sites(function)
    offsets = map(code.file_offset, [*sites.entries, *sites.exits])
    with contextlib.closing(Uprobes()) as uprobes, tempfile.TemporaryDirectory() as folder:
        events = ",".join(uprobes.define(str(PROGRAM), offsets, ""))
        record = ["perf", "record", "-qN", "-e", events, "-o", f"{folder}/perf.data", PROGRAM]
        return float(subprocess.check_output(record))


def main() -> None:
    BUILD.mkdir(exist_ok=True)
    compile_it = ["gcc", "-O2", f"-DCALLS={CALLS}", "-xc", "-", "-o", PROGRAM]
    subprocess.run(compile_it, input=SOURCE, text=True, check=True)
    pairs = [(under_perfboard_us(), under_perf_us()) for _ in range(RUNS)]
    ours_us, peer_us = map(statistics.median, zip(*pairs, strict=True))
    ratios = sorted(ours / peer for ours, peer in pairs)
    measured = (
        f"{ours_us:.2f} µs, {statistics.median(ratios):.2f} × ({ratios[0]:.2f} to {ratios[-1]:.2f})"
    )
    print_table(
        ["Probes", "Target", f"Measured (median of {RUNS})", "Peer"],
        [
            [
                "One call, with two probes",
                "at most 1.2 ×",
                measured,
                f"perf record: {peer_us:.2f} µs",
            ]
        ],
    )


if __name__ == "__main__":
    main()
