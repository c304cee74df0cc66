"""Reading the text that `perf script` prints, with whichever fields it was asked for."""

from collections.abc import Iterator
from typing import BinaryIO

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_script import lines, trailing
from perfboard_converters.readers.perf_script.samples import UNNAMED_EVENT, SampleReader
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError

MAX_LINE_BYTES = 1 << 20
_MAX_LEADING_NOISE = 1000  # lines; a saved terminal session has only a few before the samples
_MAX_REMEMBERED = 200_000
_MAX_STRAY_NULS = 8
_QUOTED_CHARACTERS = 60
_NOT_ONLY_HEADERS = "\t#|"  # these begin frames, comments and source code, and a name may too

_NOT_A_PROFILE = (
    "this is not a format that perfboard reads: perf.data, `perf script` text, .cpuprofile, "
    "trace_event JSON or a run's folder"
)


def read_perf_script(stream: BinaryIO, options: ReadOptions) -> Profile:
    """Read the samples, and any lines of switch, task and lost events, from valid UTF-8."""
    reader = _LineReader()
    batch: list[bytes] = []
    for batch in _line_batches(stream):
        reader.read(batch)
    builder = reader.finish()
    if batch and _is_cut(batch[-1], builder):
        message = "the text seems cut off within its last sample, so later ones may be missing"
        builder.warn(skipped(message, "save it again"))
    return builder.build()


def _is_cut(unended_line: bytes, builder: ProfileBuilder) -> bool:
    """Where frames have libraries, a whole sample ends with one, or with a source line."""
    has_libraries = any(frame.library for frame in builder.stacks.frames)
    line = unended_line.decode().rstrip()
    if (
        trailing.is_only_fields(line)
        or trailing.is_instruction(line)
        or trailing.is_source_code(line)
    ):
        return False
    line = trailing.without_fields(line)
    return has_libraries and not (line.endswith(")") or lines.parse_source(line))


def _line_batches(stream: BinaryIO) -> Iterator[list[bytes]]:
    """The last batch is what follows the last newline."""
    rest = b""
    is_first = True
    while chunk := stream.read(MAX_LINE_BYTES):
        if is_first and chunk.count(0, 0, 1024) > _MAX_STRAY_NULS:
            raise InputError(_NOT_A_PROFILE)
        is_first = False
        chunk = rest + chunk
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r", 0, -1)) + 1
        rest = chunk[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise InputError(f"a line is longer than {MAX_LINE_BYTES >> 20} MiB: {_NOT_A_PROFILE}")
        yield chunk[:end].splitlines()
    if rest.endswith(b"\r"):  # held back in case a `\n` followed
        yield rest.splitlines()
        rest = b""
    yield rest.splitlines()


class _LineReader:
    """Groups lines into samples. A header ends the sample before it; blank lines may be missing."""

    def __init__(self) -> None:
        self._samples = SampleReader()
        self._known_lines: dict[bytes, int] = {}
        self._header: lines.Header | None = None
        self._bare_header: tuple[int, str] | None = None  # until frames confirm it
        self._chain: list[int] = []
        self._line_count = 0
        self._last_blank = 0
        self._framed_samples = 0
        self._skipped = 0
        self._first_skipped = ""

    def read(self, batch: list[bytes]) -> None:
        known_line, chain = self._known_lines.get, self._chain
        for number, line in enumerate(batch, self._line_count + 1):
            known = known_line(line)
            if known is not None:
                chain.append(known)
            elif not line or line.isspace():
                self._last_blank = number
            else:
                self._read_new_line(line, number)
        self._line_count += len(batch)

    def finish(self) -> ProfileBuilder:
        self._end_sample(self._line_count)
        builder = self._samples.finish()
        samples = sum(map(len, builder.samples.values()))
        if self._skipped > samples + self._samples.records and not self._framed_samples:
            raise InputError(f"{_NOT_A_PROFILE} ({self._first_skipped})")
        is_bare = not builder.has_wall_clock or UNNAMED_EVENT in builder.samples
        if is_bare and not self._samples.chains.lines:  # many a log has lines of that shape
            raise InputError(f"{_NOT_A_PROFILE}. If perf printed it, add ip,sym,dso to its -F")
        if self._skipped:
            message = (
                f"lines that are not perf script's samples were skipped: {self._skipped:,}, "
                f"of which the first is {self._first_skipped}"
            )
            remedy = "save only perf script's standard output"
            builder.warn(skipped(message, remedy, subject="foreign lines"))
        return builder

    def _read_new_line(self, raw: bytes, number: int) -> None:
        line = raw.decode()
        header = lines.parse_timed_header(line)
        if header and (line[0] not in _NOT_ONLY_HEADERS or self._is_believable(header)):
            self._end_sample(number)
            self._header = header
        elif self._header and self._last_blank != number - 1 and trailing.is_only_fields(line):
            self._last_blank = number  # it stands where the blank line would
        elif self._header and trailing.is_instruction(line):
            self._last_blank = number
        elif line.startswith("#"):
            self._read_comment(line.rstrip(), number)
        elif header := self._untimed_header(line):
            self._end_sample(number)
            self._header = header
        elif self._header and trailing.is_source_code(line):
            self._last_blank = number
        else:
            self._read_other_line(raw, line.rstrip(), number)

    def _untimed_header(self, line: str) -> lines.Header | None:
        header = lines.parse_untimed_header(line)
        if header is None:
            return None
        if line[0] in _NOT_ONLY_HEADERS:
            return header if self._is_believable(header) else None
        # In `  a.c:1 ilen: 3`, a source line and a field look like an id and an event.
        is_field = trailing.names_a_field(header.what)
        return None if is_field and lines.parse_source(trailing.without_fields(line)) else header

    def _is_believable(self, header: lines.Header) -> bool:
        """For a line that begins as a frame, a comment or source code does."""
        if self._header and trailing.is_source_code(header.who):  # such as `|12   default:`
            lost_its_time = header.time_ns is None and self._header.time_ns is not None
            if lost_its_time or lines.parse_who(header.who).tid is None:
                return False
        return lines.names_a_thread(header.who)

    def _read_comment(self, line: str, number: int) -> None:
        """It may be a sample of a thread whose name begins with `#`, if frames follow."""
        self._samples.comments.add(line)
        header = lines.parse_untimed_header(line) or lines.parse_bare_header(line)
        if header and lines.names_a_thread(header.who):
            self._end_sample(number)
            self._header, self._bare_header = header, (number, line)

    def _read_other_line(self, raw: bytes, line: str, number: int) -> None:
        if part := self._parse_chain_line(line, number):
            if len(self._known_lines) >= _MAX_REMEMBERED:
                self._known_lines.clear()
            self._known_lines[raw] = self._samples.chains.add_line(part)
            self._chain.append(self._known_lines[raw])
        elif line.lstrip().startswith("PERF_RECORD_"):
            self._samples.add(lines.Header("", None, line), [])
        elif self._last_blank == number - 1 or not self._header:
            self._end_sample(number)  # the frames that follow are not the last sample's
            self._header = lines.parse_bare_header(line)
            if self._header:
                self._bare_header = (number, line)
            else:
                self._skip(number, line)
        else:
            self._skip(number, line)

    def _parse_chain_line(
        self, line: str, number: int
    ) -> lines.FrameLine | lines.SourceLine | None:
        if not self._header:
            return None
        source = line.startswith("  ") and lines.parse_source(trailing.without_fields(line))
        part = source or lines.parse_frame(line)
        # A word such as `dd` or `cc1`, or a padded id, reads as an address; a frame shows more.
        is_indented = line[0].isspace() and not lines.is_only_numbers(line)
        is_doubtful = isinstance(part, lines.FrameLine) and not (part.library or is_indented)
        return None if is_doubtful and self._last_blank == number - 1 else part

    def _end_sample(self, number: int) -> None:
        if self._bare_header and not self._chain:
            if not self._bare_header[1].startswith("#"):
                self._skip(*self._bare_header)
        elif self._header:
            self._samples.add(self._header, self._chain)
            self._framed_samples += bool(self._chain)
        elif self._chain:
            self._skip(number, "frames under no sample", len(self._chain))
        self._header = self._bare_header = None
        self._chain.clear()

    def _skip(self, number: int, line: str, count: int = 1) -> None:
        self._skipped += count
        if not self._first_skipped:
            self._first_skipped = f"line {number:,}: '{line.strip()[:_QUOTED_CHARACTERS]}'"
        if self._skipped > _MAX_LEADING_NOISE and not self._samples.builder.threads:
            raise InputError(f"{_NOT_A_PROFILE} ({self._first_skipped})")
