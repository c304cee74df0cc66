"""Setting the daemon up as a systemd service, on this machine or in a board's image."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from perfboard_controller.config import Config, load_config
from perfboard_controller.errors import SetupError
from perfboard_core.errors import InputError, PerfboardError
from perfboard_core.files import write_durably

NAME = "perfboard.service"
UNIT = PurePosixPath("/etc/systemd/system", NAME)
BOOT_LINK = PurePosixPath("/etc/systemd/system/multi-user.target.wants", NAME)
CONFIG = PurePosixPath("/etc/perfboard/perfboard.toml")
STATE_DIR = "/var/lib/perfboard"

_SHIPPED_PYTHON = "/usr/bin/python3"
_PREFIXES = ("/opt/perfboard", "/usr/local", "/usr")
_MAX_LINKS = 40


class Root:
    """A board's file system, at `/` or in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))

    def resolve(self, path: PurePosixPath | str) -> Path:
        """Follow links as the board would: an image's absolute links must not lead to the host."""
        found: list[str] = []
        pending = str(path).split("/")
        links = 0
        while pending:
            part = pending.pop(0)
            here = self.folder.joinpath(*found, part)
            if part == "..":
                found = found[:-1]
            elif part in ("", "."):
                continue
            elif here.is_symlink():
                links += 1
                if links > _MAX_LINKS:
                    raise InputError(f"the links at {here} form a loop: fix them")
                target = os.readlink(here)
                found = [] if target.startswith("/") else found
                pending = target.split("/") + pending
            else:
                found.append(part)
        return self.folder.joinpath(*found)

    def entry(self, path: PurePosixPath) -> Path:
        """The file or link itself, not what it points to."""
        return self.resolve(path.parent) / path.name


def shipped_folder() -> Path:
    package = Path(__file__).resolve().parent
    in_wheel, in_checkout = package / "systemd", package.parent.parent / "systemd"
    return in_wheel if in_wheel.exists() else in_checkout


def shipped(name: str) -> str:
    return (shipped_folder() / name).read_text(encoding="utf-8")


def render_unit(python: str, data_dir: str, settings: str = str(CONFIG)) -> str:
    places = {_SHIPPED_PYTHON: python, str(CONFIG): settings}
    unit = re.sub("|".join(places), lambda found: _unit_path(places[found[0]]), shipped(NAME))
    if data_dir == STATE_DIR:
        return unit
    # StateDirectory would fail the start where /var/lib is read-only.
    writable = f"ReadWritePaths={_unit_path(data_dir, prefix='-')}\n"
    unit = re.sub(r"(?m)(^StateDirectory.*\n)+", lambda _: writable, unit)
    return unit.replace("\n\n[Service]", f"\nRequiresMountsFor={_unit_path(data_dir)}\n\n[Service]")


def render_config(data_dir: str) -> str:
    example = shipped(CONFIG.name)
    if data_dir == STATE_DIR:
        return example
    return example.replace(f'#data_dir = "{STATE_DIR}"', f'data_dir = "{data_dir}"')


def checked_path(path: str) -> str:
    if not path.startswith("/") or not path.isprintable() or re.search(r"""["'\\$]""", path):
        raise InputError(
            f"{path!r} cannot be used in a service: give an absolute path on the board, "
            "without quotes, backslashes or dollar signs"
        )
    return path


def _unit_path(path: str, prefix: str = "") -> str:
    escaped = prefix + checked_path(path).replace("%", "%%")
    return f'"{escaped}"' if " " in path else escaped


def find_python(root: Root) -> str:
    """The interpreter that has perfboard, by the path that it has on the board."""
    for prefix in _PREFIXES:
        if any(root.resolve(prefix).glob("lib*/python3*/*-packages/perfboard_controller")):
            # The distribution's own interpreter also reads /usr/local.
            shared = [_SHIPPED_PYTHON] if prefix == "/usr/local" else []
            for python in [f"{prefix}/bin/python3", *shared]:
                if root.resolve(python).is_file():
                    return python
    raise InputError(
        f"found no Python with perfboard under {', '.join(_PREFIXES)} in {root.folder}: "
        "install the wheel there, or give the interpreter's path on the board with --python"
    )


def _configured_data_dir(root: Root) -> str | None:
    """None where there is no configuration yet."""
    if not os.path.lexists(root.entry(CONFIG)):
        return None
    try:
        config = load_config(root.resolve(CONFIG), {}, {})
    except SetupError as error:
        raise InputError(str(error)) from None
    if config.data_dir == Config().data_dir:
        return STATE_DIR  # the default depends on the user, and the service's is root
    return str(PurePosixPath("/", config.data_dir))


def write_files(root: Root, python: str, data_dir: str | None) -> Iterator[str]:
    """Check everything, then write. Yields a line for each step."""
    if not root.resolve(python).is_file():
        raise InputError(f"there is no {python} in {root.folder}: give its path on the board")
    configured = _configured_data_dir(root)
    data_dir = str(PurePosixPath(data_dir or configured or STATE_DIR))
    if configured not in (None, data_dir):
        raise InputError(
            f"{root.entry(CONFIG)} keeps the data in {configured}, and is never overwritten: "
            f'set data_dir = "{data_dir}" in it, and run this again'
        )
    unit = render_unit(python, data_dir)
    if configured:
        yield f"Kept {root.entry(CONFIG)}"
    else:
        yield _write(root.entry(CONFIG), render_config(data_dir))
    yield _write(root.entry(UNIT), unit)
    link = root.entry(BOOT_LINK)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(UNIT)
    yield f"Enabled {NAME}, to start at boot"
    if data_dir == STATE_DIR:
        # On a read-only root, nothing can be mounted there unless the folder exists.
        root.resolve(STATE_DIR).mkdir(mode=0o700, parents=True, exist_ok=True)
    yield f"Runs and keys go in {data_dir}, which must be writable and survive a reboot"


def _write(path: Path, text: str) -> str:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_durably(path, [text.encode()], mode=0o644)
    return f"Wrote {path}"


def are_shipped_settings(path: Path) -> bool:
    is_plain_file = path.is_file() and not path.is_symlink()
    return is_plain_file and path.read_bytes() == shipped(CONFIG.name).encode()


def remove_files(root: Root) -> Iterator[str]:
    """Runs, keys and a configuration that was changed all stay."""
    ours = [root.entry(BOOT_LINK), root.entry(UNIT)]
    present = [path for path in ours if os.path.lexists(path)]
    if not present:
        yield f"{NAME} is not installed in {root.folder}"
        return
    config = root.entry(CONFIG)
    if are_shipped_settings(config):
        present.append(config)
    elif config.is_file() and not config.is_symlink():
        yield f"Kept {config}, which has your settings"
    for path in present:
        path.unlink()
        yield f"Removed {path}"
    yield "Kept the runs and the keys"


def install_image(folder: Path, python: str | None, data_dir: str | None) -> Iterator[str]:
    root = Root(folder)
    yield from write_files(root, python or find_python(root), data_dir)


def install_live(python: str | None, data_dir: str | None) -> Iterator[str]:
    root = _live_root()
    yield from write_files(root, python or sys.executable, data_dir)
    restart()
    yield f"Started {NAME}. On your laptop, run: perfboard keys pair HOST"


def uninstall_live() -> Iterator[str]:
    root = _live_root()
    if root.entry(UNIT).exists():
        stop()
        yield f"Stopped {NAME}"
    yield from remove_files(root)
    reload_units()


def reload_units() -> None:
    _systemctl("daemon-reload")


def is_running() -> bool:
    return _run("systemctl", "is-active", "--quiet", NAME).returncode == 0


def restart() -> None:
    reload_units()
    try:
        _systemctl("restart", NAME)
    except PerfboardError:
        journal = _run("journalctl", "--unit", NAME, "--lines", "10", "--output", "cat").stdout
        raise start_failure(journal) from None


def stop() -> None:
    if _run("systemctl", "stop", NAME).returncode and is_running():  # else there is no such unit
        raise PerfboardError(f"{NAME} could not be stopped: see `systemctl status {NAME}`")
    _run("systemctl", "reset-failed", NAME)  # itself fails where the service had not


def start_failure(log: str) -> PerfboardError:
    return PerfboardError(f"the service did not start. Its log ends:\n{log}")


def _live_root() -> Root:
    if not os.path.isdir("/run/systemd/system"):
        raise PerfboardError(
            "systemd is not running here: use --root DIR for an image, "
            "`perfboard deploy` from another machine, or have your init run `perfboard serve`"
        )
    root = Root(Path("/"))
    if os.geteuid() != 0:
        raise PerfboardError("only root can change a service: run this with sudo")
    if not os.access(root.resolve(UNIT.parent), os.W_OK):
        raise PerfboardError(
            f"{UNIT.parent} is read-only: remount it, or change the board's image with --root DIR"
        )
    return root


def _run(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, capture_output=True, text=True, errors="replace")


def _systemctl(*arguments: str) -> None:
    result = _run("systemctl", *arguments)
    if result.returncode:
        raise PerfboardError(f"`systemctl {' '.join(arguments)}` failed: {result.stderr.strip()}")
