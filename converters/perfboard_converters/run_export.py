"""Writing a run's Trace files again, as when a host has the symbols that the board lacked."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from perfboard_converters.errors import InputError
from perfboard_converters.export import atomic_output
from perfboard_converters.manifest import FILE_NAME, Manifest

_BLOCK_BYTES = 1 << 18


def trace_stem(pass_name: str) -> str:
    return f"Trace-{pass_name}"


def check_ended(manifest: Manifest) -> None:
    if manifest.contents.status in ("recording", "converting"):
        raise InputError(
            f"the run in {manifest.folder} is still {manifest.contents.status}: wait for it to "
            "end, or write to another folder with -o"
        )


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Where files wait until all of them are whole; a rename then puts each into `folder`."""
    is_new = not folder.exists()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = tempfile.TemporaryDirectory(prefix=".convert-", dir=folder)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error
    try:
        yield Path(staging.name)
    finally:
        staging.cleanup()
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def publish(staged: Iterable[Path], folder: Path) -> list[Path]:
    paths = []
    for path in staged:
        paths.append(folder / path.name)
        os.replace(path, paths[-1])
    return paths


def record_files(manifest: Manifest, paths: Iterable[Path]) -> None:
    """Keep the manifest's sizes and hashes true of these files, which are in its folder."""
    entries = {str(entry.get("name")): entry for entry in manifest.contents.files}
    entries |= {path.name: _describe(path) for path in paths}
    passes = [
        {**entry, "converted": True} if f"{trace_stem(entry['name'])}.json" in entries else entry
        for entry in manifest.json["passes"]
    ]
    contents = {**manifest.json, "passes": passes, "files": [entries[n] for n in sorted(entries)]}
    with atomic_output(manifest.folder / FILE_NAME) as stream:
        stream.write(json.dumps(contents, indent=1).encode() + b"\n")


def _describe(path: Path) -> dict[str, object]:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return {"name": path.name, "size": path.stat().st_size, "sha256": digest.hexdigest()}
