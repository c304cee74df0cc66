"""A bundle's list of what is in it, which is also how a copy is verified."""

from pathlib import Path
from typing import Literal

import msgspec

from perfboard_core.errors import InputError
from perfboard_core.files import sha256_of

FOLDER = "perfboard"  # the archive's only top-level entry
CONTENTS = "contents.json"


class Component(msgspec.Struct):
    name: str
    version: str
    origin: str  # enough to get its source code
    files: dict[str, str] = {}  # each one's SHA-256, by its path in the bundle


class Contents(msgspec.Struct):
    format: Literal[1]
    version: str
    architecture: str
    source_sha256: str  # of perfboard's own code, to tell a bundle that is out of date
    components: list[Component]

    @property
    def files(self) -> dict[str, str]:
        return {path: sum_ for each in self.components for path, sum_ in each.files.items()}


def parse_contents(data: bytes, source: Path) -> Contents:
    try:
        return msgspec.json.decode(data, type=Contents)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{source} is damaged or from a later release ({error}): "
            "build it again with `make bundle`"
        ) from None


def damaged_files(folder: Path, contents_sha256: str) -> list[str]:
    """Those of an unpacked bundle that are missing, or are not what was built."""

    def differs(name: str, expected: str) -> bool:
        return not (folder / name).is_file() or sha256_of(folder / name) != expected

    if differs(CONTENTS, contents_sha256):
        return [CONTENTS]
    contents = parse_contents((folder / CONTENTS).read_bytes(), folder)
    return [name for name, expected in contents.files.items() if differs(name, expected)]
