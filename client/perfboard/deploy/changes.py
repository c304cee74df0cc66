"""Changes to a board's files, each of them atomic, which can all be taken back."""

import os
import stat
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePath

from perfboard_core.files import sync_folder, write_durably


def _replace_link(path: Path, target: str) -> None:
    temporary = path.with_name(f".{path.name}.new")
    temporary.unlink(missing_ok=True)
    temporary.symlink_to(target)
    temporary.replace(path)
    sync_folder(path.parent)


class Changes:
    def __init__(self) -> None:
        self._undoing: list[Callable[[], None]] = []

    def write(self, place: PurePath, data: bytes, mode: int = 0o644) -> None:
        write_durably(self._prepare(place), [data], mode)

    def link(self, place: PurePath, target: PurePath) -> None:
        _replace_link(self._prepare(place), str(target))

    def undo(self) -> None:
        while self._undoing:
            self._undoing.pop()()

    def _prepare(self, place: PurePath) -> Path:
        path = Path(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_symlink():
            self._undoing.append(partial(_replace_link, path, os.readlink(path)))
        elif path.exists():
            mode = stat.S_IMODE(path.stat().st_mode)
            self._undoing.append(partial(write_durably, path, [path.read_bytes()], mode))
        else:
            self._undoing.append(partial(path.unlink, missing_ok=True))
        return path
