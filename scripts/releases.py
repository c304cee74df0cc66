"""Install released versions from the repository's history, for tests and benchmarks.

    python scripts/releases.py [COMMIT...]

It installs each release, unless that has been done, and prints its folder. The folder holds the
release's files in `source` and its installation in `venv`, so its command is `venv/bin/perfboard`.
"""

import fcntl
import shutil
import subprocess
import sys
from pathlib import Path

# Oldest first.
RELEASES = [
    "cee2fd3",
]

REPOSITORY = Path(__file__).resolve().parent.parent
INSTALLATIONS = (REPOSITORY / "build" / "releases").resolve()


class MissingRelease(Exception):
    """The release's commit is not in this copy of the repository."""


def install(commit: str) -> Path:
    """The folder of this release, installed if it was not."""
    folder = INSTALLATIONS / commit
    INSTALLATIONS.mkdir(parents=True, exist_ok=True)
    with (INSTALLATIONS / f"{commit}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # A virtual environment works only where it was made, and with the Python that made it.
        stamp, expected = folder / "installed", f"{folder}\n{sys.version}\n"
        if not stamp.exists() or stamp.read_text() != expected:
            _install_afresh(commit, folder)
            stamp.write_text(expected)
    return folder


def _install_afresh(commit: str, folder: Path) -> None:
    archive = _archive(commit)
    source, venv = folder / "source", folder / "venv"
    shutil.rmtree(folder, ignore_errors=True)
    source.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    subprocess.run([venv / "bin/pip", "install", "--quiet", source], stdout=sys.stderr, check=True)


def _archive(commit: str) -> bytes:
    archive = _git("archive", commit)
    if archive.returncode == 0:
        return archive.stdout
    if _git("rev-parse", "--is-shallow-repository").stdout.strip() == b"true":
        raise MissingRelease(
            f"release {commit} is not in this shallow clone: run `git fetch --unshallow`"
        )
    raise MissingRelease(
        f"release {commit} cannot be read from the history, so use a full clone of the repository. "
        f"git said: {archive.stderr.decode().strip()}"
    )


def _git(*arguments: str) -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(["git", "-C", REPOSITORY, *arguments], capture_output=True)


if __name__ == "__main__":
    try:
        for release in sys.argv[1:] or RELEASES:
            print(install(release))
    except (MissingRelease, subprocess.CalledProcessError) as error:
        sys.exit(f"error: {error}")
