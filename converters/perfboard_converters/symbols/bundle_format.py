"""The symbol bundle: a zip that holds one JSON document, described in docs/symbols.md."""

import zipfile
import zlib
from pathlib import Path

import msgspec

from perfboard_converters.symbols.elf import Segment
from perfboard_converters.symbols.ranges import Symbol
from perfboard_core.errors import InputError

FORMAT = 1
MEMBER = "symbols.json"
MAX_BUNDLE_BYTES = 256 << 20


class SavedBinary(msgspec.Struct, omit_defaults=True):
    key: str
    path: str
    build_id: str = ""
    segments: list[Segment] = []
    debug_link: str = ""
    symbols: list[Symbol] = []  # only those that were hit
    lack: str = ""
    replaced: bool = False


class Unwound(msgspec.Struct):
    """User stacks that the board unwound, innermost frame first."""

    stacks: list[list[tuple[int, int]]]  # a binary's place in the bundle or -1, and an offset
    samples: list[tuple[int, int, int]]  # tid, time and a place in `stacks`


class Bundle(msgspec.Struct):
    format: int
    recording: str  # ties it to one perf.data file
    binaries: list[SavedBinary]
    unwound: Unwound | None = None


class _Version(msgspec.Struct):
    format: int


def fingerprint(data_path: Path) -> str:
    with data_path.open("rb") as stream:
        return f"{data_path.stat().st_size}-{zlib.crc32(stream.read(1 << 16)):08x}"


def write_bundle(bundle: Bundle, path: Path) -> None:
    from perfboard_converters.export import atomic_output

    with atomic_output(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as zip_:
        # A fixed date, since zip cannot hold the 1970 of a board with no clock.
        zip_.writestr(zipfile.ZipInfo(MEMBER), msgspec.json.encode(bundle), zipfile.ZIP_DEFLATED)


def read_bundle(path: Path, data_path: Path) -> Bundle:
    try:
        with zipfile.ZipFile(path) as archive:
            member = archive.getinfo(MEMBER)
            if member.file_size > MAX_BUNDLE_BYTES or member.compress_type != zipfile.ZIP_DEFLATED:
                raise InputError(f"it is not a deflated bundle of up to {MAX_BUNDLE_BYTES} bytes")
            with archive.open(member) as stream:
                text = stream.read(member.file_size)
        version = msgspec.json.decode(text, type=_Version).format
        if version != FORMAT:
            raise InputError(f"its format is {version}, which needs a newer perfboard")
        bundle = msgspec.json.decode(text, type=Bundle)
    except (
        zipfile.BadZipFile,
        zlib.error,
        msgspec.DecodeError,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(f"it is damaged ({error}); fetch the run again") from error
    if bundle.recording != fingerprint(data_path):
        raise InputError("it belongs to another recording")
    if bundle.unwound and not _is_consistent(bundle.unwound, len(bundle.binaries)):
        raise InputError("its stacks are damaged; fetch the run again")
    return bundle


def _is_consistent(unwound: Unwound, binary_count: int) -> bool:
    return all(0 <= stack < len(unwound.stacks) for _, _, stack in unwound.samples) and all(
        -1 <= binary < binary_count for stack in unwound.stacks for binary, _ in stack
    )
