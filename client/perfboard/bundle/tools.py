"""Running the host's programs that a build needs."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from perfboard_core.errors import PerfboardError

_SHOWN_LINES = 15


def need(program: str, package: str) -> None:
    if not shutil.which(program):
        raise PerfboardError(
            f"building a bundle needs {program}: on Debian or Ubuntu, run `sudo apt install "
            f"{package}`; elsewhere, deploy one that was built there, with --bundle FILE"
        )


def run(
    doing: str,
    *command: str | Path,
    cwd: Path | None = None,
    variables: Mapping[str, str] | None = None,
) -> bytes:
    """Its standard output. `doing` completes "could not"."""
    environment = {**os.environ, **(variables or {})}
    result = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, cwd=cwd, env=environment
    )
    if result.returncode:
        said = (result.stdout + result.stderr).decode(errors="replace").strip().splitlines()
        raise PerfboardError(f"could not {doing}:\n" + "\n".join(said[-_SHOWN_LINES:]))
    return result.stdout
