"""What an armed flight recorder costs. The argument is how many seconds to measure: 600."""

import subprocess
import sys
import time

import psutil
from live import compile_program, cpu_s, resident_mib, running_daemon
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
        processes = (daemon.process, perf, peer)
        try:
            time.sleep(20)  # until the history is full
            cpu_before_s = [cpu_s(process) for process in processes]
            written_before = [process.io_counters().write_bytes for process in processes]
            memory_mib = []
            for _ in range(20):
                memory_mib.append(resident_mib(daemon.process) + resident_mib(perf))
                time.sleep(length_s / 20)
            memory_mib.append(resident_mib(daemon.process) + resident_mib(perf))
            shares = [
                (cpu_s(p) - s) / length_s for p, s in zip(processes, cpu_before_s, strict=True)
            ]
            written = [
                p.io_counters().write_bytes - n
                for p, n in zip(processes, written_before, strict=True)
            ]
        finally:
            for process in (peer, program):
                process.terminate()
                process.wait()
            (BUILD / "streaming.data").unlink()
        assert client.stop_watch().Taken == 0
    cpu = f"{shares[0] + shares[1]:.2%} (perf {shares[1]:.2%})"
    memory = f"{memory_mib[0]:.1f} MiB at first, {max(memory_mib):.1f} at most"
    print_table(
        [
            f"Armed at 99 Hz for {length_s:g} s",
            "Target",
            "Measured",
            "Peer: `perf record -a` to a file",
        ],
        [
            ("Daemon and perf, of one core", "under 1 %", cpu, f"{shares[2]:.2%}"),
            ("Written to disk", "0", f"{written[0] + written[1]:,} bytes", f"{written[2]:,} bytes"),
            ("Resident, with the ring", "flat", memory, ""),
        ],
    )


if __name__ == "__main__":
    main()
