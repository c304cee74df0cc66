"""What a `wakeup:` rule on a 1 kHz thread costs. The argument is the seconds to measure: 60."""

import subprocess
import sys
import time

import psutil
from live import Meter, compile_program, running_daemon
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
            time.sleep(3)
            meter = Meter(daemon.process, perf, peer)
            switches = program.num_ctx_switches().voluntary
            time.sleep(length_s)
            rate = (program.num_ctx_switches().voluntary - switches) / length_s
            rows = meter.rows(length_s, "under 1.5 %")
            state = client.stop_watch()
            codes = {each.Code for each in state.Findings}
            assert not state.Taken
            assert not codes & {"no-thread", "missed-wakeups", "no-latency"}, codes
    finally:
        for process in started:
            process.terminate()
            process.wait()
        output.unlink(missing_ok=True)
    print_table(
        [
            f"Armed for {length_s:g} s, on {rate:.0f} wake-ups a second",
            "Target",
            "Measured",
            "Peer: `perf sched record`",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
