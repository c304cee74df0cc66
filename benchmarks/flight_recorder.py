"""What an armed flight recorder costs. The argument is how many seconds to measure: 600."""

import subprocess
import sys
import time

import psutil
from live import Meter, compile_program, resident_mib, running_daemon
from measure import BUILD, print_table


def main() -> None:
    length_s = float(sys.argv[1]) if len(sys.argv) > 1 else 600
    with running_daemon() as daemon, daemon.client() as client:
        # The whole system, with a program that writes 60 spans a second and never glitches.
        client.watch(["span:frame>10s", "memory>99"], frequency_hz=99)
        (perf,) = daemon.process.children()
        options = perf.cmdline()[: perf.cmdline().index("--overwrite")]
        streaming = [*options, "-a", "-o", str(BUILD / "streaming.data")]
        peer = psutil.Popen(streaming, stderr=subprocess.DEVNULL)
        program = psutil.Popen([compile_program("examples/frame_loop.c"), "0", "0", "0"])
        try:
            time.sleep(20)  # until the history is full
            meter = Meter(daemon.process, perf, peer)
            memory_mib = []
            for _ in range(20):
                memory_mib.append(resident_mib(daemon.process) + resident_mib(perf))
                time.sleep(length_s / 20)
            memory_mib.append(resident_mib(daemon.process) + resident_mib(perf))
            rows = meter.rows(length_s, "under 1 %")
        finally:
            for process in (peer, program):
                process.terminate()
                process.wait()
            (BUILD / "streaming.data").unlink()
        assert client.stop_watch().Taken == 0
    memory = f"{memory_mib[0]:.1f} MiB at first, {max(memory_mib):.1f} at most"
    print_table(
        [
            f"Armed at 99 Hz for {length_s:g} s",
            "Target",
            "Measured",
            "Peer: `perf record -a` to a file",
        ],
        [*rows, ("Resident, with the ring", "flat", memory, "")],
    )


if __name__ == "__main__":
    main()
