"""Running `perf script`, for what only perf can decode."""

import io
import os
import shutil
import struct
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

from perfboard_converters.readers.perf_data.header import PIPE_HEADER_SIZE, Header
from perfboard_converters.readers.perf_data.records import ATTRIBUTE
from perfboard_core.errors import InputError

_MAX_IDS_IN_A_RECORD = 8000


class PerfFailedError(InputError):
    """perf is missing, or it failed; the text is a clause that says which."""


@contextmanager
def perf_script(
    perf: str, path: Path, arguments: list[str], unfinished: Header | None = None
) -> Iterator[BinaryIO]:
    """perf's output as it comes. PerfFailedError follows it if perf did not succeed.

    `unfinished` is the header of a file that perf would refuse as it is.
    """
    program = shutil.which(perf)
    if program is None:
        raise PerfFailedError(f"{perf} is not installed here")
    if path.name == "data" and (path.parent / "data.0").exists():  # from `perf record --threads`
        path, unfinished = path.parent, None
    source = "-" if unfinished else os.path.abspath(path)
    with tempfile.TemporaryFile() as complaints:
        process = subprocess.Popen(
            [program, "script", "--force", "--no-inline", "--ns", "-i", source, *arguments],
            stdin=subprocess.PIPE if unfinished else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=complaints,
            env={**os.environ, "LC_ALL": "C", "DEBUGINFOD_URLS": "", "PERF_CONFIG": os.devnull},
        )
        feeder = threading.Thread(target=_feed, args=(path, unfinished, process.stdin))
        feeder.start()
        try:
            yield cast(BinaryIO, process.stdout)
        except BaseException:
            process.kill()
            raise
        finally:
            cast(BinaryIO, process.stdout).close()
            status = process.wait()
            feeder.join()
        if status:
            complaints.seek(0)
            said = " ".join(complaints.read(300).decode(errors="replace").split())
            raise PerfFailedError(f"`perf script` failed ({said or f'status {status}'})")


def _feed(path: Path, header: Header | None, pipe: IO[bytes] | None) -> None:
    """Send a killed or cut recording in pipe mode, which needs nothing from its end."""
    if header is None or pipe is None:
        return
    with suppress(OSError), pipe, path.open("rb") as stream:
        pipe.write(b"PERFILE2" + struct.pack("<Q", PIPE_HEADER_SIZE))
        for event, attribute in zip(header.events, header.attributes, strict=True):
            ids = event.ids[:_MAX_IDS_IN_A_RECORD]
            body = attribute[:1024] + struct.pack(f"<{len(ids)}Q", *ids)
            pipe.write(struct.pack("<IHH", ATTRIBUTE, 0, 8 + len(body)) + body)
        stream.seek(header.data_start)
        shutil.copyfileobj(stream, pipe, io.DEFAULT_BUFFER_SIZE * 8)
