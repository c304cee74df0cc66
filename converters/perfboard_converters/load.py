"""Reading any input, which is told by its content and never by its name."""

import dataclasses
import io
import os
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from perfboard_converters.assessment import assess
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.source import JSON_START, PERF_DATA_MAGICS, STDIN, open_input
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.errors import InputError
from perfboard_core.run_files import MANIFEST, trace_name

_DEFAULTS = ReadOptions()


def load(path: Path, options: ReadOptions = _DEFAULTS) -> Profile:
    """Read perf.data, perf script text, a .cpuprofile, a trace, a run or a folder of profiles."""
    if is_run(path):
        from perfboard_converters.readers.run import read_run

        profile = read_run(path, options, _load_file)
    elif options.run_pass is not None:
        raise InputError(f"{path} is not a run's folder, so it has no passes: drop --pass")
    elif _is_perf_folder(path):
        profile = _load_file(path / "data", options)
    elif path.is_dir():
        profile = _load_several([path], options)
    else:
        profile = _load_file(path, options)
    source_path = None if path == STDIN else path.absolute()
    return dataclasses.replace(profile, diagnostics=assess(profile), source_path=source_path)


def load_all(paths: Sequence[Path], options: ReadOptions = _DEFAULTS) -> Profile:
    """One input of any kind, or several .cpuprofile files and folders as one program's threads."""
    if len(paths) == 1:
        return load(paths[0], options)
    if not paths:
        raise InputError("there is no input: give at least one path")
    if run := next(filter(is_run, paths), None):
        raise InputError(f"{run} is a run, which cannot be read with others: give it alone")
    if options.run_pass is not None:
        raise InputError("only a run's folder has passes: drop --pass")
    profile = _load_several(paths, options)
    return dataclasses.replace(profile, diagnostics=assess(profile))


def is_run(path: Path) -> bool:
    """Also one that has lost its manifest, whose converted files repeat each other's samples."""
    converted = path.glob(trace_name("*", ".cpuprofile"))
    return path.is_dir() and (os.path.lexists(path / MANIFEST) or any(converted))


def _load_several(paths: Sequence[Path], options: ReadOptions) -> Profile:
    from perfboard_converters.readers.several_profiles import read_several

    return read_several(paths, lambda path: _load_file(path, options))


def _load_file(path: Path, options: ReadOptions) -> Profile:
    damage: list[Diagnostic] = []
    if _is_plain_perf_data(path):
        with _naming(path, damage):
            return _read_perf_data(path, options)
    with (
        open_input(path, warn=damage.append, progress=options.progress) as stream,
        _naming(path, damage),
    ):
        profile = _read_stream(stream, options)
    return dataclasses.replace(profile, diagnostics=[*profile.diagnostics, *damage])


@contextmanager
def _naming(path: Path, damage: list[Diagnostic]) -> Iterator[None]:
    """Readers do not know the input's name, so add it to their errors."""
    try:
        yield
    except InputError as error:
        name = "standard input" if path == STDIN else path
        raise InputError(
            "\n".join([f"{name}: {error}", *(each.text for each in damage)])
        ) from error


def _is_perf_folder(path: Path) -> bool:
    """Whether it is what `perf record --threads` or `--kcore` makes in place of a file."""
    return path.is_dir() and _is_plain_perf_data(path / "data")


def _is_plain_perf_data(path: Path) -> bool:
    if path == STDIN or not path.is_file():  # a pipe can be read only once
        return False
    try:
        with open(path, "rb") as file:
            return file.read(8) in PERF_DATA_MAGICS
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


# Readers are imported as they are needed, since imports are slow on a board.


def _read_stream(stream: io.BufferedReader, options: ReadOptions) -> Profile:
    head = stream.peek()
    if not head:
        raise InputError("it is empty: check that the command that wrote it succeeded")
    if head.startswith(PERF_DATA_MAGICS):
        with tempfile.TemporaryDirectory(prefix="perfboard-") as folder:
            unpacked = Path(folder, "perf.data")
            with open(unpacked, "wb") as file:
                shutil.copyfileobj(stream, file)
            return _read_perf_data(unpacked, options)
    if JSON_START.match(head):
        from perfboard_converters.readers.json_stream import read_json

        return read_json(stream, options)
    from perfboard_converters.readers.perf_script import read_perf_script

    return read_perf_script(stream, options)


def _read_perf_data(path: Path, options: ReadOptions) -> Profile:
    from perfboard_converters.readers.perf_data import read_perf_data

    return read_perf_data(path, options)
