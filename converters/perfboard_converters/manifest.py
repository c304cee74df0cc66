"""A run's manifest.json. It may come from anywhere, so no name in it leads out of its folder."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec

from perfboard_converters.errors import InputError

FILE_NAME = "manifest.json"
FORMAT = 1
_MAX_BYTES = 16 << 20

_PLAIN_NAME = re.compile(r"\w[\w.+-]{0,199}", re.ASCII)
_Time = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Pass(msgspec.Struct):
    name: str
    data: str
    start_ns: _Time | None = None
    end_ns: _Time | None = None
    only_pids: list[int] | None = None
    window_ns: tuple[_Time, _Time] | None = None


class Trigger(msgspec.Struct):
    rule: str
    time_ns: _Time
    detail: str = ""


class Contents(msgspec.Struct):
    """The keys that reading and converting depend on."""

    passes: list[Pass]
    main_pass: str | None = None
    status: str = ""
    error: str | None = None
    trigger: Trigger | None = None
    board: dict[str, Any] = {}
    files: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Manifest:
    folder: Path
    json: dict[str, Any]
    contents: Contents

    def find_pass(self, name: str | None) -> Pass:
        """The pass of this name, or by default the main one."""
        passes = self.contents.passes
        if not passes:
            cause = f": {self.contents.error}" if self.contents.error else ""
            raise InputError(f"the run in {self.folder} recorded nothing{cause}")
        by_name = {each.name: each for each in passes}
        if name is None:
            # A run that was cancelled early never reached its main pass.
            return by_name.get(self.contents.main_pass or "", passes[-1])
        if name not in by_name:
            raise InputError(f"the run has no pass '{name}'; it has: {', '.join(by_name)}")
        return by_name[name]

    def file(self, name: str) -> Path | None:
        """The folder's file of this name, if there is one."""
        return _file_in(self.folder, name)


def read_manifest(folder: Path) -> Manifest:
    path = _file_in(folder, FILE_NAME)
    if path is None:
        raise InputError(
            f"{folder} is a folder with no {FILE_NAME}, so it is not a run: name a run's own "
            "folder, or a file"
        )
    if path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path} is over {_MAX_BYTES >> 20} MiB, so it is no run's manifest")
    try:
        json = msgspec.json.decode(path.read_text("utf-8-sig"), type=dict[str, Any])
        if json.get("format") != FORMAT:
            raise InputError(
                f"{path} has format {json.get('format')!r:.20}, and this perfboard reads format "
                f"{FORMAT}: if it is a run's manifest, upgrade perfboard"
            )
        contents = msgspec.convert(json, Contents)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}): fetch the run again") from error
    for name in (name for each in contents.passes for name in (each.name, each.data)):
        if not _PLAIN_NAME.fullmatch(name):
            raise InputError(f"{path} names {name!r:.80}, which is not a plain name in its folder")
    return Manifest(folder, json, contents)


def _file_in(folder: Path, name: str) -> Path | None:
    path = folder / name
    if not path.is_file():
        return None
    if path.resolve().parent != folder.resolve():
        raise InputError(f"{path} is a link that leads out of the run's folder: copy the file in")
    return path
