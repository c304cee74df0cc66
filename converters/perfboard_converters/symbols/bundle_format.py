"""The symbol bundle: a zip that holds one JSON document, described in docs/symbols.md."""

import re
import zipfile
import zlib
from pathlib import Path

import msgspec

from perfboard_converters.model import MissingSymbols
from perfboard_converters.symbols.dso import Dso
from perfboard_converters.symbols.elf import Segment
from perfboard_converters.symbols.files import SymbolFiles
from perfboard_converters.symbols.ranges import Symbol, listed_symbols
from perfboard_core.errors import InputError
from perfboard_core.files import atomic_file

FORMAT = 1
MEMBER = "symbols.json"
MAX_BUNDLE_BYTES = 256 << 20


# How format 1 spells each reason.
_MISSING_TEXTS = {
    None: "",
    MissingSymbols.STRIPPED: "stripped",
    MissingSymbols.NOT_FOUND: "not found",
    MissingSymbols.OTHER_BUILD: "another build",
    MissingSymbols.ONLY_DEBUG_FILE: "its debug file needs the binary beside it",
    MissingSymbols.NO_JIT_MAP: (
        "no /tmp/perf-{pid}.map: use node --perf-basic-prof, or python -X perf"
    ),
    MissingSymbols.HIDDEN: "hidden: sysctl kernel.kptr_restrict=0",
}
_MISSING_BY_TEXT = {text: reason for reason, text in _MISSING_TEXTS.items()}


class SavedBinary(msgspec.Struct, omit_defaults=True):
    key: str
    path: str
    build_id: str = ""
    segments: list[Segment] = []
    debug_link: str = ""
    symbols: list[Symbol] = []  # only those that were hit
    missing: str = msgspec.field(default="", name="lack")
    replaced: bool = False
    unnamed: list[Symbol] = []  # functions with no symbol that were hit, each as `+0x4f10`

    @classmethod
    def of(
        cls, dso: Dso, files: SymbolFiles, symbols: list[Symbol], unnamed: list[Symbol]
    ) -> "SavedBinary":
        return cls(
            dso.key,
            dso.path,
            files.build_id,
            files.segments,
            files.debug_link,
            symbols,
            _MISSING_TEXTS[files.missing].format(pid=dso.first_mapping.pid),
            files.replaced,
            unnamed,
        )

    def to_files(self) -> SymbolFiles:
        text = re.sub(r"perf--?\d+", "perf-{pid}", self.missing)
        return SymbolFiles(
            [listed_symbols(self.symbols)],
            self.build_id,
            self.segments,
            self.debug_link,
            missing=_MISSING_BY_TEXT.get(text, MissingSymbols.NOT_FOUND),
            replaced=self.replaced,
            unnamed=[listed_symbols(self.unnamed)],
        )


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
    with atomic_file(path) as stream, zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as zip_:
        # A fixed date, since zip cannot hold the 1970 of a board with no clock.
        zip_.writestr(zipfile.ZipInfo(MEMBER), msgspec.json.encode(bundle), zipfile.ZIP_DEFLATED)


def read_bundle(path: Path, data_path: Path) -> Bundle:
    """Raises InputError, whose text is a clause that says why the file cannot be used."""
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
        raise InputError(f"it is damaged ({error})") from error
    if bundle.recording != fingerprint(data_path):
        raise InputError("it belongs to another recording")
    if bundle.unwound and not _is_consistent(bundle.unwound, len(bundle.binaries)):
        raise InputError("its stacks are damaged")
    return bundle


def _is_consistent(unwound: Unwound, binary_count: int) -> bool:
    return all(0 <= stack < len(unwound.stacks) for _, _, stack in unwound.samples) and all(
        -1 <= binary < binary_count and 0 <= offset < 1 << 64
        for stack in unwound.stacks
        for binary, offset in stack
    )
