"""The grammar of `perf script`'s lines, in which nearly every field is optional."""

import re
from typing import NamedTuple

from perfboard_converters.model import UNKNOWN
from perfboard_converters.off_cpu_totals import MADE_UP_TIME_NS
from perfboard_converters.readers.perf_script.trailing import without_fields
from perfboard_core.events import OFF_CPU_TIME

_MAX_PREFIX = 200  # thread name, ids, CPU and time; the bound keeps the patterns quick
_NAME_COLUMNS = 16  # to which a thread's name may be padded; the name itself has at most 15
_MAX_SOURCE = 4096
_LAST_NS = 2**62

_TIME = re.compile(r"(?<!\S)([1-8]?\d{1,9})\.(\d{3,9}):(?!\S)", re.ASCII)
_MADE_UP_SECONDS = str(MADE_UP_TIME_NS // 10**9)
_MADE_UP_TIME = re.compile(rf"(?<!\S){_MADE_UP_SECONDS}\.\d{{3,9}}:(?!\S)", re.ASCII)
_IDS = r"(?<!\S)(?:(?P<pid>-?\d{1,9})/)?(?P<tid>-?\d{1,9})"
_CPU = r"(?<!\S)\[(?P<cpu>-?\d{1,4})\]"
_MODE = r"(?<=\s)[KUHGgMESp]{1,3}"
_DATE = r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d+"
_WHO = re.compile(
    rf"(?P<comm>.*?)(?:\s*{_IDS})?(?:\s*{_CPU})?(?:(?<=[\d\]])\s+{_MODE})?(?:\s+{_DATE})?", re.ASCII
)
_WHAT = re.compile(r"\s*(?:(\d{1,18})(?!\S)(?=\s+\S+:(?!\S)|\s*$|\s+[0-9a-f]+\s))?\s*", re.ASCII)
_EVENT = re.compile(r"(\S+):(?!\S)")
# Without a time, a sample is known by an event or a record that follows a number.
_UNTIMED = re.compile(r"(?<=[\d\]])\s+(?=[^\s\d]\S*:(?!\S)|PERF_RECORD_)", re.ASCII)
_LAST_NUMBER = re.compile(r"(?<!\s)\s+(\d{1,18})$", re.ASCII)
_ONLY_NUMBERS = re.compile(r"[ \d/]+", re.ASCII)
_PERIOD_COLUMNS = 11

_ADDRESS = re.compile(r"\s*(?:0x)?([0-9a-f]{1,16})(?:\s+|$)")
_ADDRESS_COLUMN = re.compile(r" (?=[ 0-9a-f]{15}[0-9a-f] [^ ])")
_LIBRARY = re.compile(r" \([/\[](?:[^()]|\([^()]*\))*\)(?: \(inlined\))?(?=\s|$)")
_OFFSET = re.compile(r"\+0x[0-9a-f]+$")
# Under a frame, perf prints `file:line`, or else `library[address]` or `symbol+offset`. The file is
# empty or `??` where addr2line knows none, and the symbol is empty where perf does not show it.
_SOURCE = re.compile(
    r"  (?!\s)(?:(?P<file>.*):(?P<line>\d{1,10}|\?)(?: \(discriminator \d+\))?"
    r"|.*\[[0-9a-f]+\]|.*\+\d+)(?P<inlined> \(inlined\))?",
    re.ASCII,
)


class Who(NamedTuple):
    comm: str
    pid: int | None
    tid: int | None
    cpu: int


class Header(NamedTuple):
    who: str  # for `parse_who`; left as text, since it repeats
    time_ns: int | None
    what: str  # for `parse_what`, or a record


class What(NamedTuple):
    period: int | None
    event: str | None
    rest: str


class FrameLine(NamedTuple):
    address: int
    symbol: str
    library: str
    inlined: bool


class SourceLine(NamedTuple):
    """Where the frame on the line above is."""

    file: str  # empty if unknown
    line: int  # 0 if unknown
    inlined: bool


def parse_timed_header(line: str) -> Header | None:
    match = _TIME.search(line, 0, _MAX_PREFIX)
    if not match:
        return None
    if match.end() <= _NAME_COLUMNS:
        match = _past_the_name(_TIME, match)
    time_ns = int(match[1] + match[2].ljust(9, "0"))
    return Header(line[: match.start()], time_ns, line[match.end() :])


def parse_untimed_header(line: str) -> Header | None:
    if _MADE_UP_SECONDS in line and (match := _MADE_UP_TIME.search(line, 0, _MAX_PREFIX)):
        period, event, rest = parse_what(line[match.end() :])
        what = f" {'' if period is None else period} {event or OFF_CPU_TIME}: {rest}"
        is_total = event in (None, OFF_CPU_TIME)
        return Header(line[: match.start()], _LAST_NS, what) if is_total else None
    match = _UNTIMED.search(line, 0, _MAX_PREFIX)
    if not match:
        return None
    if match.end() < _NAME_COLUMNS:
        match = _past_the_name(_UNTIMED, match)
    return _untimed_header(line[: match.start()], line[match.end() :])


def _past_the_name(pattern: re.Pattern[str], first: re.Match[str]) -> re.Match[str]:
    """A thread's name may hold what looks like the time or the event that comes after it."""
    for later in pattern.finditer(first.string, first.end(), _MAX_PREFIX):
        who = first.string[: later.start()]
        who = who if pattern is _TIME else _untimed_header(who, "").who
        if names_a_thread(who) and parse_who(who).tid is not None:
            first = later
    return first


def names_a_thread(who: str) -> bool:
    """Whether what comes before any ids is short enough for a name."""
    return len(parse_who(who).comm) < _NAME_COLUMNS


def _untimed_header(who: str, what: str) -> Header:
    """`name 12 34` is a thread and a period only if 34 fills a period's column."""
    padded = " " + who  # where the period comes first, no field ends in a space before it
    last = _LAST_NUMBER.search(padded)
    if last and (len(last[0]) >= _PERIOD_COLUMNS or _ends_in_ids(padded[: last.start()])):
        return Header(padded[: last.start()], None, f"{last[1]} {what}")
    return Header(who, None, what)


def _ends_in_ids(text: str) -> bool:
    return re.search(r"\s(\d+/\d+|\[\d+\])$", text) is not None


def parse_bare_header(line: str) -> Header | None:
    """A header of only a name, ids or a period, which is believed only if frames follow it."""
    if len(line) <= _MAX_PREFIX and parse_who(line).tid is not None:
        return _untimed_header(line, "")
    return None


def is_only_numbers(line: str) -> bool:
    return _ONLY_NUMBERS.fullmatch(line) is not None


def parse_who(text: str) -> Who:
    match = _WHO.fullmatch(text.strip())
    if not match:
        return Who(text.strip(), None, None, UNKNOWN)
    pid, tid, cpu = (None if n is None else int(n) for n in match.group("pid", "tid", "cpu"))
    return Who(match["comm"], pid, tid, UNKNOWN if cpu is None else max(cpu, UNKNOWN))


def parse_what(text: str) -> What:
    number = _WHAT.match(text)
    assert number  # every part of it is optional
    period = int(number[1]) if number[1] else None
    if event := _EVENT.match(text, number.end()):
        return What(period, event[1], text[event.end() :])
    return What(period, None, text[max(number.end(1), 0) :])  # its spaces show an address column


def parse_lone_frame(rest: str) -> FrameLine | None:
    """The frame that ends a sample's own line, after any payload, where there is no call chain."""
    first_column = _ADDRESS_COLUMN.search(rest)
    rest = without_fields(rest, first_column.end() + 1 if first_column else 0)
    libraries = [] if rest.endswith(")") else list(_LIBRARY.finditer(rest, 0, _MAX_SOURCE))
    if libraries and not _ADDRESS_COLUMN.search(rest + " .", libraries[-1].end()):
        rest = rest[: libraries[-1].end()]  # a field that is not known here, such as a cgroup
    for column in reversed(list(_ADDRESS_COLUMN.finditer(rest))):
        if " " not in rest[column.end() : column.end() + 16].lstrip():
            return parse_frame(rest[column.end() :])
    frame = parse_frame(rest)
    return frame if frame and (frame.library or not frame.symbol) else None


def parse_frame(line: str) -> FrameLine | None:
    address = _ADDRESS.match(line)
    symbol, library = _split_library(line[address.end() if address else 0 :].strip())
    if not address and not line.startswith("\t"):
        return None
    inlined = library == "inlined"
    if inlined:
        symbol, library = _split_library(symbol)
    library = _OFFSET.sub("", library).removesuffix(" (deleted)")
    number = int(address[1], 16) if address else 0
    return FrameLine(number, _OFFSET.sub("", symbol), library, inlined)


def _split_library(text: str) -> tuple[str, str]:
    """Part `symbol (library)`, where both may hold spaces and parentheses."""
    if not text.endswith(")"):
        return text, ""
    if text.endswith(" (inlined)"):
        return text.removesuffix(" (inlined)"), "inlined"
    padded = " " + text
    opening = max(padded.rfind(" (/"), padded.rfind(" (["))
    if opening < 0:
        opening = padded.removesuffix(" (deleted))").rfind(" (")
    if opening < 0 or padded[opening:].count("(") < padded[opening:].count(")"):
        return text, ""
    return padded[:opening].strip(), padded[opening + 2 : -1]


def parse_source(line: str) -> SourceLine | None:
    match = _SOURCE.fullmatch(line) if len(line) < _MAX_SOURCE else None
    if not match:
        return None
    file = "" if match["file"] in (None, "??") else match["file"]
    number = int(match["line"]) if file and match["line"] != "?" else 0
    return SourceLine(file, number, bool(match["inlined"]))
