"""What a `wakeup:` rule on a 1 kHz thread costs. The argument is the seconds to measure: 60."""

import subprocess
import sys
import time

import psutil
from live import compile_program, cpu_s, running_daemon
from measure import BUILD, print_table


def main() -> None:
    length_s = float(sys.argv[1]) if len(sys.argv) > 1 else 60
    BUILD.mkdir(exist_ok=True)
    output = BUILD / "sched.data"
    program = psutil.Popen([compile_program("benchmarks/periodic.c")])
    started = [program]
    try:
        with running_daemon() as daemon, daemon.client() as client:
            client.watch(["wakeup:control>10s"], settings={"pids": [program.pid]})
            (perf,) = daemon.process.children()
            peer_line = ["perf", "sched", "record", "-o", output]
            started.append(peer := psutil.Popen(peer_line, stderr=subprocess.DEVNULL))
            processes = (daemon.process, perf, peer)
            time.sleep(3)
            before = [(cpu_s(each), each.io_counters().write_bytes) for each in processes]
            switches = program.num_ctx_switches().voluntary
            time.sleep(length_s)
            rate = (program.num_ctx_switches().voluntary - switches) / length_s
            shares, written = [], []
            for process, (used_s, size) in zip(processes, before, strict=True):
                shares.append((cpu_s(process) - used_s) / length_s)
                written.append(process.io_counters().write_bytes - size)
            state = client.stop_watch()
            codes = {each.Code for each in state.Findings}
            assert not state.Taken
            assert not codes & {"no-thread", "missed-wakeups", "no-latency"}, codes
    finally:
        for process in started:
            process.terminate()
            process.wait()
        output.unlink(missing_ok=True)
    cpu = f"{shares[0] + shares[1]:.2%} (perf {shares[1]:.2%})"
    print_table(
        [
            f"Armed for {length_s:g} s, on {rate:.0f} wake-ups a second",
            "Target",
            "Measured",
            "Peer: `perf sched record`",
        ],
        [
            ("Daemon and perf, of one core", "under 1.5 %", cpu, f"{shares[2]:.2%}"),
            ("Written to disk", "0", f"{written[0] + written[1]:,} bytes", f"{written[2]:,} bytes"),
        ],
    )


if __name__ == "__main__":
    main()
