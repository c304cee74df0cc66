"""The scripts that a profile names, and their files on this disk.

A profile may come from anyone. So a path from it, or from a script that it names, is opened only
if it leads to a regular file that is named like a script or a map, and is of a bounded size.
"""

import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from perfboard_converters.model import Profile
from perfboard_core.errors import InputError

SCRIPT_SUFFIXES = (".js", ".mjs", ".cjs", ".jsbundle", ".bundle")
MAX_FOUND_BYTES = 128 << 20
_TAIL_BYTES = 4096
_LOCAL_URL = re.compile(r"file://(?:localhost)?(?:/(?=[A-Za-z]:/)|(?=/))([^?#]*)")
_LINK_NAME = b"sourceMappingURL="
_LINK_COMMENT = re.compile(rb"/[/*][#@] ?\Z")
_LINK_VALUE = re.compile(rb"\S+")
_END_OF_INLINE_MAP = re.compile(rb"[\w+/=%.~!*'()-]{256}")


def distinct_details(profile: Profile) -> Mapping[int, dict[str, Any]]:
    """By identity, since equal details are one object."""
    details = profile.slices.details.values()
    return dict(zip(map(id, details), details, strict=True))


def scripts_of(profile: Profile) -> list[str]:
    urls = {frame.file for frame in profile.stacks.frames}
    urls.update(each.get("url", "") for each in distinct_details(profile).values())
    return sorted(urls - {""})


def scripts_with_links(profile: Profile) -> dict[str, Path]:
    """The scripts that are on this disk and may name a source map, by their URLs."""
    found = {}
    for url in scripts_of(profile):
        local = _LOCAL_URL.match(url)
        named = Path(unquote(local[1]) if local else url)
        path = safe_file(named, SCRIPT_SUFFIXES) if named.is_absolute() else None
        if path and may_have_link(path):
            found[url] = path
    return found


def safe_file(path: Path, suffixes: tuple[str, ...]) -> Path | None:
    """The file that the path leads to, if reading that can do no harm."""
    if str(path).startswith(("//", "\\\\")):  # on Windows, another machine's
        return None
    try:
        real = Path(os.path.realpath(path))
        status = real.stat()
    except (OSError, ValueError):
        return None
    # The files of /proc, some of which never end, are regular too, but have no size.
    is_plain = stat.S_ISREG(status.st_mode) and 0 < status.st_size <= MAX_FOUND_BYTES
    return real if is_plain and real.name.endswith(suffixes) else None


def may_have_link(script: Path) -> bool:
    """Going by its last bytes, so that most scripts need not be read."""
    try:
        with open(script, "rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
            tail = file.read(_TAIL_BYTES)
    except OSError:
        return False
    return _LINK_NAME in tail or bool(_END_OF_INLINE_MAP.match(tail))


def read_script(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            size_bytes = os.fstat(file.fileno()).st_size
            if size_bytes > MAX_FOUND_BYTES:
                raise InputError(f"{path} is over {MAX_FOUND_BYTES >> 20} MiB: give its .map file")
            return file.read(size_bytes)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def link_in(script: bytes) -> str | None:
    """The URL in the `sourceMappingURL` comment that ends a script."""
    at = script.rfind(_LINK_NAME)
    if at < 0 or not _LINK_COMMENT.search(script, max(at - 4, 0), at):
        return None
    value = _LINK_VALUE.match(script, at + len(_LINK_NAME))
    if not value:
        return None
    # Only other comments, such as `//# debugId=`, may follow. Otherwise it was part of a string.
    rest = script[value.end() :].strip().removeprefix(b"*/").splitlines()
    if not all(line.lstrip()[:2] in (b"", b"//") for line in rest):
        return None
    return value[0].removesuffix(b"*/").decode(errors="replace")


def linked_path(script: Path, link: str) -> Path:
    """Nothing is fetched, so a link to a server leads to the file beside the script."""
    if local := _LOCAL_URL.match(link):
        return Path(unquote(local[1]))
    name = unquote(re.split(r"[?#]", link)[0])
    if re.match(r"//|[A-Za-z][\w+.-]+:", name) or (name[:1] == "/" and not os.path.exists(name)):
        name = name.rpartition("/")[2]
    return script.parent / name
