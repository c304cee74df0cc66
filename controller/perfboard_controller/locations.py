"""Where things are when no setting says otherwise."""

import os
from pathlib import Path

SYSTEM_CONFIG = Path("/etc/perfboard/perfboard.toml")
SYSTEM_SOCKET = Path("/run/perfboard/perfboard.sock")


def is_root() -> bool:
    return hasattr(os, "geteuid") and os.geteuid() == 0


def default_data_dir() -> Path:
    if is_root():
        return Path("/var/lib/perfboard")
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "perfboard"


def default_socket() -> Path:
    if is_root():
        return SYSTEM_SOCKET
    runtime_dir = os.environ.get("XDG_RUNTIME_DIR")
    return (
        Path(runtime_dir, "perfboard") if runtime_dir else default_data_dir()
    ) / "perfboard.sock"
