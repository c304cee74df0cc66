"""The bundles' sizes, the time that a deploy takes, and the bundled daemon's memory.

Needs root, and what `make test-deploy` installs. The board is the tests' sshd on loopback.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import BUILD, print_table

from perfboard.bundle.architectures import ARCHITECTURES
from perfboard.bundle.archive import open_bundle

sys.path.append(str(BUILD.parent))
from tests.deploy.loopback import LoopbackBoard, built_bundle

RUNS = 5


def sizes() -> None:
    rows = []
    for name, architecture in ARCHITECTURES.items():
        row = [name]
        for path in (built_bundle(architecture, has_perf) for has_perf in (True, False)):
            row += [f"{path.stat().st_size / 1e6:.1f}", f"{open_bundle(path).disk_bytes / 1e6:.1f}"]
        rows.append(row)
    print_table(["MB", "Packed (25)", "Unpacked (65)", "No perf, packed", "Unpacked (40)"], rows)


def one_deploy(bundle: Path) -> tuple[float, float, float]:
    """Seconds for a deploy and for a bare copy, and the idle daemon's MiB."""
    with tempfile.TemporaryDirectory() as folder:
        board = LoopbackBoard(Path(folder))
        try:
            start_s = time.monotonic()
            board.laptop("deploy", "board", "--bundle", bundle)
            deploy_s = time.monotonic() - start_s
            resident_mib = board.daemon().memory_info().rss / 2**20
            copy = ["nsenter", "--net", f"--target={board.init.pid}"]
            copy += ["ssh", "-T", "board", "tar -xzC /var"]
            with open(bundle, "rb") as archive:
                start_s = time.monotonic()
                subprocess.run(copy, stdin=archive, env=board.environment, check=True)
            return deploy_s, time.monotonic() - start_s, resident_mib
        finally:
            board.power_off()


def main() -> None:
    sizes()
    runs = [one_deploy(built_bundle()) for _ in range(RUNS)]
    deploy_s, copy_s, resident_mib = map(statistics.median, zip(*runs, strict=True))
    rows = [
        ["A first deploy", "under 15 s", f"{deploy_s:.1f} s", f"ssh and tar: {copy_s:.1f} s"],
        ["The daemon after it", "under 30 MiB", f"{resident_mib:.1f} MiB", ""],
    ]
    print_table([f"Median of {RUNS}", "Target", "Measured", "Peer"], rows)


if __name__ == "__main__":
    main()
