"""Downloading debug files, binaries and sources by build id, from debuginfod servers.

The variables and the cache are those of elfutils' client, so gdb and perfboard share their files.
That client is a C library, which a host on macOS or Windows does not have.
"""

import base64
import http.client
import os
import queue
import re
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO, Literal
from urllib.parse import quote, unquote, urlsplit

from perfboard_converters.symbols.elf import Elf, open_elf, same_build
from perfboard_core.diagnostics import Diagnostic, skipped

ElfKind = Literal["debuginfo", "executable"]
Warn = Callable[[Diagnostic], None]

_DEFAULT_LIMITS = {
    "DEBUGINFOD_TIMEOUT": 30,  # seconds with no answer, or no more of it
    "DEBUGINFOD_MAXTIME": 600,  # seconds for a file
    "DEBUGINFOD_MAXSIZE": 2 << 30,  # bytes of a file
}
_REMEMBER_MISS_S = 600
_BLOCK_BYTES = 1 << 18
_MAX_NAME_BYTES = 255
_BUILD_ID = re.compile(r"(?:[0-9a-f]{2}){2,64}")
_CHECK_THE_SERVER = "check the server, or take it out of DEBUGINFOD_URLS"


class _DownloadError(Exception):
    """Its text is a clause about the server, and has no part of the URL."""

    def __init__(self, reason: str, remedy: str = _CHECK_THE_SERVER, *, is_down: bool = False):
        super().__init__(reason)
        self.remedy = remedy
        self.is_down = is_down  # so it is not asked again


@dataclass(repr=False)
class _Server:
    name: str  # safe to show: a token may be in the path, as a password may be before the host
    url: str
    authorization: str
    failure: Diagnostic | None = None  # once it is known to be down
    refused: dict[str, Diagnostic] = field(default_factory=dict)  # by what was asked for


class Debuginfod:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._cache = _cache_folder(environment)
        self._servers: list[_Server] = []
        self._bad_settings: list[Diagnostic] = []
        for number, url in enumerate(environment["DEBUGINFOD_URLS"].split(), 1):
            if server := _parse_server(url):
                self._servers.append(server)
            else:
                message = f"entry {number} of DEBUGINFOD_URLS is not an http or https URL"
                self._bad_settings.append(skipped(message, "write it as https://HOST[:PORT]"))
        self._timeout_s, self._max_time_s, self._max_bytes = (
            self._limit(name, environment.get(name, "")) for name in _DEFAULT_LIMITS
        )

    def _limit(self, name: str, text: str) -> int:
        if text and not re.fullmatch(r"-?[0-9]{1,15}", text):
            message = f"{name} is not a whole number, so {_DEFAULT_LIMITS[name]} was used"
            self._bad_settings.append(skipped(message, "correct it or unset it"))
        elif text and int(text) > 0:
            return int(text)
        return _DEFAULT_LIMITS[name]

    def find_elf(self, build_id: str, kind: ElfKind, warn: Warn) -> Elf | None:
        def is_right(path: Path) -> bool:
            elf = open_elf(path)
            return bool(elf and elf.build_id and same_build(elf.build_id, build_id))

        path = self._find(build_id, kind, kind, is_right, warn)
        return open_elf(path) if path else None

    def find_source(self, build_id: str, file: str, warn: Warn) -> Path | None:
        if not file.startswith("/"):  # the protocol has only absolute paths
            return None
        resource = f"source{quote(file, errors='replace')}"
        return self._find(build_id, resource, _source_name(file), lambda _: True, warn)

    def _find(
        self, build_id: str, resource: str, name: str, is_right: Callable[[Path], bool], warn: Warn
    ) -> Path | None:
        if not _BUILD_ID.fullmatch(build_id):  # it comes from the input, and names a folder
            return None
        for diagnostic in self._bad_settings:
            warn(diagnostic)
        build_id = _without_padding(build_id)
        path = self._cache / build_id / name
        with suppress(OSError):
            status = path.stat()
            if status.st_size and is_right(path):
                return path
            if not status.st_size and 0 <= time.time() - status.st_mtime < _REMEMBER_MISS_S:
                return None
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            return self._ask_servers(f"buildid/{build_id}/{resource}", path, is_right, warn)
        except OSError as error:
            message = f"debuginfod's cache in {self._cache} cannot be written: {error.strerror}"
            warn(skipped(message, "name another folder in DEBUGINFOD_CACHE_PATH"))
            return None

    def _ask_servers(
        self, resource: str, path: Path, is_right: Callable[[Path], bool], warn: Warn
    ) -> Path | None:
        failures = []
        for server in self._servers:
            if not (server.failure or resource in server.refused):
                try:
                    if self._save(server, resource, path, is_right):
                        return path
                except _DownloadError as error:
                    message = f"the debuginfod server {server.name} {error}"
                    message += "" if error.is_down else f" for {resource}"
                    subject = f"{server.name} {error}"
                    server.refused[resource] = skipped(message, error.remedy, subject=subject)
                    server.failure = server.refused[resource] if error.is_down else None
            if failure := server.failure or server.refused.get(resource):
                failures.append(failure)
        for failure in failures:
            warn(failure)
        if self._servers and not failures:  # an empty file stands for a miss
            path.unlink(missing_ok=True)
            path.touch()
        return None

    def _save(
        self, server: _Server, resource: str, path: Path, is_right: Callable[[Path], bool]
    ) -> bool:
        """False if the server does not have it. Nothing unchecked gets the cached file's name."""
        deadline_s = time.monotonic() + self._max_time_s
        response = _open(server, resource, min(self._timeout_s, self._max_time_s))
        if response is None:
            return False
        with response, tempfile.TemporaryDirectory(dir=path.parent) as folder:
            part = Path(folder, "part")
            with part.open("wb") as stream:
                self._copy(response, stream, deadline_s)
            if not is_right(part):
                raise _DownloadError("sent a file with the wrong build id, which was not used,")
            part.replace(path)
        return True

    def _copy(self, response: http.client.HTTPResponse, to: BinaryIO, deadline_s: float) -> None:
        while to.tell() + (response.length or 0) <= self._max_bytes:
            try:
                block = response.read1(_BLOCK_BYTES)
            except (OSError, http.client.HTTPException, ValueError) as error:
                raise _connection_error(error) from None
            if not block and response.length:
                raise _DownloadError("sent only part of the file")
            if not block:
                return
            if time.monotonic() > deadline_s:
                reason = f"took over {self._max_time_s} s to send a file"
                raise _DownloadError(reason, "raise DEBUGINFOD_MAXTIME", is_down=True)
            to.write(block)
        raise _DownloadError(f"has over {self._max_bytes:,} bytes", "raise DEBUGINFOD_MAXSIZE")


def _open(server: _Server, resource: str, timeout_s: int) -> http.client.HTTPResponse | None:
    """In a thread, since a socket's timeout bounds neither a name's look-up nor slow headers."""
    outcome: queue.SimpleQueue[http.client.HTTPResponse | Exception] = queue.SimpleQueue()

    def ask() -> None:
        try:
            request = urllib.request.Request(f"{server.url}/{resource}")
            if server.authorization:  # never passed on to where a redirect leads
                request.add_unredirected_header("Authorization", server.authorization)
            outcome.put(_http_opener().open(request, timeout=timeout_s))
        except Exception as error:
            outcome.put(error)

    threading.Thread(target=ask, daemon=True).start()
    try:
        answer = outcome.get(timeout=timeout_s)
    except queue.Empty:
        answer = TimeoutError()
    if isinstance(answer, urllib.error.HTTPError):
        answer.close()
        if answer.code == http.HTTPStatus.NOT_FOUND:
            return None
        raise _DownloadError(f"answered with HTTP status {answer.code}")
    if isinstance(answer, Exception):
        raise _connection_error(answer)
    return answer


def _http_opener() -> urllib.request.OpenerDirector:
    """The default one would also follow a redirect to FTP."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler,
        urllib.request.UnknownHandler,
        urllib.request.HTTPHandler,
        urllib.request.HTTPSHandler,
        urllib.request.HTTPDefaultErrorHandler,
        urllib.request.HTTPRedirectHandler,
        urllib.request.HTTPErrorProcessor,
    ):
        opener.add_handler(handler())
    return opener


def _connection_error(error: Exception) -> _DownloadError:
    """Only the system's own words are shown, as a library's may quote the URL."""
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    if isinstance(cause, TimeoutError):
        remedy = f"raise DEBUGINFOD_TIMEOUT, or {_CHECK_THE_SERVER}"
        return _DownloadError("did not answer in time", remedy, is_down=True)
    detail = cause.strerror if isinstance(cause, OSError) else None
    reason = f"could not be reached: {detail}" if detail else "gave no valid HTTP answer"
    return _DownloadError(reason, is_down=True)


def _parse_server(url: str) -> _Server | None:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        # After a `/`, `?` or `#` in a password, its start would pass for the host and the port.
        is_cut = "@" in parts.path + parts.query + parts.fragment
        if is_cut or parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            return None
    except ValueError:
        return None
    name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    authorization = ""
    if parts.username is not None:
        pair = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        authorization = f"Basic {base64.b64encode(pair.encode(errors='replace')).decode()}"
    return _Server(name, name + parts.path.rstrip("/").removesuffix("/buildid"), authorization)


def _cache_folder(environment: Mapping[str, str]) -> Path:
    if chosen := environment.get("DEBUGINFOD_CACHE_PATH"):
        return Path(chosen)
    home = Path(os.path.expanduser("~"))
    if os.path.isdir(older := home / ".debuginfod_client_cache"):
        return older
    return Path(environment.get("XDG_CACHE_HOME") or home / ".cache", "debuginfod_client")


def _source_name(file: str) -> str:
    name = "source" + file.replace("#", "#_").replace("/", "##")
    if len(name.encode(errors="replace")) <= _MAX_NAME_BYTES and not re.search(r"[\\:\0]", name):
        return name
    import hashlib

    return f"source-{hashlib.sha256(file.encode(errors='replace')).hexdigest()}"


def _without_padding(build_id: str) -> str:
    """perf before 5.11 pads an id of 8 or 16 bytes to 20."""
    lengths = (n for n in (16, 32) if len(build_id) == 40 and not build_id[n:].strip("0"))
    return build_id[: next(lengths, len(build_id))]
