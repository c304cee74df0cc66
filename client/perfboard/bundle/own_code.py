"""perfboard's own files, as this installation has them, be it a wheel or a checkout."""

import hashlib
import importlib.metadata
import importlib.resources
from pathlib import Path

from perfboard import service
from perfboard_core.files import sha256_of

_PACKAGES = (
    "perfboard",
    "perfboard_analyzer",
    "perfboard_controller",
    "perfboard_converters",
    "perfboard_core",
    "perfboard_proto",
)


def own_files() -> dict[str, Path]:
    """By the path that each has in a folder of packages."""
    folders = {name: Path(str(importlib.resources.files(name))) for name in _PACKAGES}
    folders["perfboard/systemd"] = service.shipped_folder()
    return {
        f"{name}/{path.relative_to(folder).as_posix()}": path
        for name, folder in folders.items()
        for path in folder.rglob("*")
        if path.is_file() and path.parent.name != "__pycache__"
    }


def source_sha256() -> str:
    digest = hashlib.sha256()
    for name, path in sorted(own_files().items()):
        digest.update(name.encode() + bytes.fromhex(sha256_of(path)))
    return digest.hexdigest()


def own_licence() -> bytes:
    files = importlib.metadata.files("perfboard") or ()
    return next(file for file in files if file.name == "LICENSE").read_binary()
