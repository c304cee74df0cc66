"""usage.json, format 1: a run's usage frames and event totals. docs/files.md describes it."""

import contextlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

import msgspec

from perfboard_core.errors import InputError
from perfboard_core.files import write_durably
from perfboard_core.manifest import EventTotal


class UsageFile(msgspec.Struct):
    format: Literal[1]
    events: list[EventTotal] = []
    frames: list[msgspec.Raw] = []  # left for the reader to decode one at a time


def read_usage(path: Path) -> UsageFile:
    """Raises InputError, whose text is the decoder's, if the file is damaged."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=UsageFile)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(error) from error


def write_usage(path: Path, totals: list[EventTotal], frames: Iterable[bytes]) -> None:
    write_durably(path, _chunks(totals, frames))


def update_totals(path: Path, totals: list[EventTotal]) -> None:
    with contextlib.suppress(InputError):  # it stays as it is, and reading the run reports it
        usage = read_usage(path)
        if totals and totals != usage.events:
            write_usage(path, totals, map(bytes, usage.frames))


def _chunks(totals: list[EventTotal], frames: Iterable[bytes]) -> Iterator[bytes]:
    yield b'{"format":1,"events":' + msgspec.json.encode(totals) + b',"frames":['
    separator = b"\n"
    for frame in frames:
        try:
            msgspec.json.decode(frame, type=msgspec.Raw)
        except msgspec.DecodeError:
            continue  # torn by a power cut or a full disk
        yield separator + frame.rstrip()
        separator = b",\n"
    yield b"]}\n"
