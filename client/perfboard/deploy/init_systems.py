"""The daemon as a service of systemd or of an init script, on the board that this runs on."""

import contextlib
import importlib.resources
import os
import shlex
import socket
import stat
import subprocess
from pathlib import Path

from perfboard import service
from perfboard.deploy.changes import Changes
from perfboard.deploy.layout import INITTAB, Layout
from perfboard_core.errors import PerfboardError
from perfboard_core.files import write_durably

_START_TIMEOUT_S = 180  # as the unit's
_LOG_LINES = 10
_DIED = "The daemon died"  # as the script logs it
_SYSV_LINKS = [
    *(Path(f"/etc/rc{level}.d/S90perfboard") for level in "2345"),
    *(Path(f"/etc/rc{level}.d/K10perfboard") for level in "016"),
]


def render_script(python: str, settings: str, runtime_folder: str) -> str:
    text = importlib.resources.files("perfboard.deploy").joinpath("perfboard.init").read_text()
    for name, value in (("PYTHON", python), ("SETTINGS", settings), ("RUNTIME", runtime_folder)):
        text = text.replace(f"=@{name}@\n", f"={shlex.quote(value)}\n", 1)
    return text


class SystemdService:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def write(self, changes: Changes, data_dir: str) -> None:
        layout = self._layout
        unit = service.render_unit(str(layout.python), data_dir, str(layout.settings))
        changes.write(layout.service_file, unit.encode())
        if not layout.is_temporary:
            changes.link(service.BOOT_LINK, service.UNIT)

    def remove(self) -> None:
        Path(self._layout.service_file).unlink(missing_ok=True)
        if not self._layout.is_temporary:
            Path(service.BOOT_LINK).unlink(missing_ok=True)
        service.reload_units()

    def is_running(self) -> bool:
        return service.is_running()

    def start(self) -> None:
        service.restart()

    def stop(self) -> None:
        service.stop()


class ScriptService:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._script = Path(layout.service_file)
        self._inittab_line = f"::once:{self._script} start\n".encode()

    def write(self, changes: Changes, data_dir: str) -> None:
        layout = self._layout
        places = (layout.python, layout.settings, layout.runtime_folder)
        changes.write(self._script, render_script(*map(str, places)).encode(), 0o755)
        if layout.is_temporary:
            return
        if layout.init == "sysv":
            for link in (each for each in _SYSV_LINKS if each.parent.is_dir()):
                changes.link(link, self._script)
        elif layout.init == "inittab":
            inittab = Path(INITTAB).resolve()
            if self._inittab_line not in (lines := inittab.read_bytes()):
                lines = lines.removesuffix(b"\n") + b"\n" + self._inittab_line
                changes.write(inittab, lines, stat.S_IMODE(inittab.stat().st_mode))

    def remove(self) -> None:
        if not self._layout.is_temporary:
            for link in _SYSV_LINKS:
                link.unlink(missing_ok=True)
            inittab = Path(INITTAB).resolve()
            if inittab.is_file() and self._inittab_line in (lines := inittab.read_bytes()):
                mode = stat.S_IMODE(inittab.stat().st_mode)
                write_durably(inittab, [lines.replace(self._inittab_line, b"")], mode)
        self._script.unlink(missing_ok=True)

    def is_running(self) -> bool:
        return self._script.exists() and self._run("status").returncode == 0

    def start(self) -> None:
        folder = Path(self._layout.runtime_folder)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        (folder / "notify").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as notices:
            notices.bind(str(folder / "notify"))
            notices.settimeout(1)
            said = self._run("start").stderr
            for _ in range(_START_TIMEOUT_S):
                with contextlib.suppress(TimeoutError):
                    if notices.recv(4096).startswith(b"READY=1"):
                        return
                if not self.is_running() or _DIED in self._log():
                    break
        said += self._log().partition(_DIED)[0]
        raise service.start_failure("\n".join(said.splitlines()[-_LOG_LINES:]))

    def stop(self) -> None:
        if self._script.exists() and (result := self._run("stop")).returncode:
            raise PerfboardError(result.stderr.strip())

    def _log(self) -> str:
        path = Path(self._layout.runtime_folder, "log")
        return path.read_text(errors="replace") if path.exists() else ""

    def _run(self, action: str) -> subprocess.CompletedProcess[str]:
        """As at boot: with nothing of this login's environment, session or terminal."""
        return subprocess.run(
            ["/bin/sh", self._script, action],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env={"PATH": os.defpath},
            start_new_session=True,
        )


Service = SystemdService | ScriptService


def service_of(layout: Layout) -> Service:
    return SystemdService(layout) if layout.init == "systemd" else ScriptService(layout)
