"""What the collector stores beside the runs' own files, in format 1. docs/fleet.md describes it."""

from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct

from perfboard_core.errors import InputError
from perfboard_core.files import write_durably

FORMAT = 1
RECORD = "collected.json"  # in a snapshot's folder, as the analysis is
ANALYSIS = "analysis.json"
FETCHED = "fetched.json"  # in a board's folder


def folder_name(board: str) -> str:
    return quote(board, safe=":@[]")


class Stored(Struct, kw_only=True):
    format: int = FORMAT


class Glitch(Struct):
    """Things that went wrong in one way. The texts hold nothing that varies between boards."""

    what: str  # 'frame' was late
    cause: str  # blocked waiting for a lock in lock_scene ← render_frame; empty if there is none
    count: int = 1
    worst_us: float | None = None


class Record(Stored, kw_only=True):
    board: str
    labels: dict[str, str] = {}
    collected_at: float  # Unix seconds, by the collector's clock
    glitches: list[Glitch] | None = None  # None until it has been analyzed
    error: str | None = None  # why the analysis failed


class Fetched(Stored, kw_only=True):
    """The snapshots of a board that have been fetched, also if they have been removed since."""

    snapshots: list[str] = []  # their folders' names, oldest first


class Damaged(InputError):
    pass


S = TypeVar("S", bound=Stored)


def read_stored(path: Path, kind: type[S]) -> S:
    text = path.read_bytes()
    try:
        if (found := msgspec.json.decode(text, type=Stored).format) != FORMAT:
            raise InputError(
                f"{path} has format {found}, and this perfboard reads format {FORMAT}: upgrade it"
            )
        return msgspec.json.decode(text, type=kind)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Damaged(f"{path} is damaged ({error})") from None


def write_stored(path: Path, stored: Stored) -> None:
    write_durably(path, [msgspec.json.format(msgspec.json.encode(stored), indent=1), b"\n"])
