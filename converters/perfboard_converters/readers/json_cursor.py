"""Cutting a stream of JSON into pieces that a decoder in C can take whole.

A trace can be gigabytes, and decoding one whole takes about ten times its size in memory. The
streaming parser ijson avoids that, but it was 5 times slower than this module, and its C back end
stops at integers above 2^63. So the cursor only finds where values end, and msgspec decodes them.

The caller walks the outer objects key by key, and reads or skips each value. Nearly all of a file
lies in a few long arrays, which are decoded in runs of about RUN_BYTES. A run of numbers ends at
the buffer's last comma. For a run of objects the cursor guesses, by looking back from the end of
the buffer for a key that only an element has. A wrong guess does no harm, because text that is cut
inside an element does not decode.

When a run does not decode, the cursor follows its strings and brackets to find each element
exactly, and decodes them one by one. That is slow, but a bad element then costs only itself. Each
value that is found this way is first rid of what real writers produce and JSON forbids.

The stream must be valid UTF-8. If it ends early, every whole element is given before `CutOff`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import msgspec

from perfboard_core.errors import InputError

RUN_BYTES = 128 << 10  # small enough for a run and its objects to stay in the CPU's cache
MAX_VALUE_BYTES = 256 << 20  # of one event, node or other value that is decoded whole
MAX_NESTING = 800  # an old `head` tree takes two levels for each of V8's 255 frames

_SPACE = re.compile(rb"[ \t\r\n]*")
_SCALAR = re.compile(rb"[^,\]} \t\r\n]*")
_STRING_BODY = re.compile(rb'[^"\\]*(?:\\.[^"\\]*){0,4096}', re.DOTALL)
# Passes over plain strings too, which leaves few steps to Python. The bound caps re's own stack.
_TO_NEXT_BRACKET = re.compile(rb'[^"\[\]{}]*(?:"[^"\\]*"[^"\[\]{}]*){0,4096}')
_MAY_NEED_FIXING = re.compile(rb"NaN|Infinity|\\u[dD]|[\x00-\x1f]")
_STRING_OR_CONSTANT = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|NaN|-?Infinity', re.DOTALL)
_ESCAPE_OR_CONTROL = re.compile(
    rb"\\ud[89ab]..\\ud[c-f]..|(?P<half_pair>\\ud[89a-f]..)|\\.|(?P<control>[\x00-\x1f])",
    re.IGNORECASE,
)
_SYNTAX_ERROR = re.compile(r"JSON is malformed: (.*) \(byte (\d+)\)")
_QUOTE, _BACKSLASH = b'"\\'


class CutOff(Exception):
    """The input ended inside a value."""


class Elements(NamedTuple):
    """What a run of an array's elements was decoded to."""

    items: list[Any]
    rejected: list[str]  # for each element that did not fit the type, why


class Cursor:
    """A position in a JSON stream, which holds little more than the value being read."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._buffer = b""
        self._at = 0
        self._dropped_bytes = 0

    @property
    def offset(self) -> int:
        return self._dropped_bytes + self._at

    def peek(self) -> bytes:
        """The next byte that is not white space; empty at the end."""
        while True:
            self._at = _end_of(_SPACE, self._buffer, self._at)
            if self._at < len(self._buffer) or not self._read_more():
                return self._buffer[self._at : self._at + 1]

    def first_element(self) -> bytes:
        """The first byte within the array that `peek` has found."""
        while (at := _end_of(_SPACE, self._buffer, self._at + 1)) == len(self._buffer):
            if not self._read_more():
                return b""
        return self._buffer[at : at + 1]

    def is_near(self, pattern: re.Pattern[bytes]) -> bool:
        """Whether it occurs in what has been read ahead."""
        return pattern.search(self._buffer, self._at) is not None

    def keys(self) -> Iterator[str]:
        """An object's keys. The caller reads or skips each one's value."""
        self._take(b"{")
        while self.peek() != b"}":
            self._expect(b'"')
            key = self.value(str, "a key")
            self._take(b":")
            yield key
            if self.peek() != b"}":
                self._take(b",")
        self._take(b"}")

    def value(self, kind: Any, what: str) -> Any:
        try:
            return self._decode_value(msgspec.json.Decoder(kind, strict=False))
        except msgspec.ValidationError as error:
            raise InputError(f"{what} cannot be used: {error}") from None

    def skip_value(self) -> None:
        """Pass over a value of any size."""
        self._pass_value(keep=False)

    def small_value(self, most_bytes: int) -> bytes | None:
        """Pass over a value of any size, and return its text unless that is longer."""
        self.peek()
        while len(self._buffer) - self._at < most_bytes and self._read_more():
            pass
        buffer, at, start = self._buffer, self._at, self.offset
        self.skip_value()
        size = self.offset - start
        return _strict(buffer[at : at + size]) if size <= most_bytes else None

    def number_runs(self, kind: Any, key: str, what: str) -> Iterator[list[Any]]:
        """An array of numbers, as lists of many."""
        decode = msgspec.json.Decoder(list[kind], strict=False).decode
        self._take(b"[")
        while True:
            end = self._buffer.find(b"]", self._at)
            cut = end if end >= 0 else self._buffer.rfind(b",", self._at)
            if cut >= 0:
                try:
                    run = decode(b"[%b]" % self._buffer[self._at : cut])
                except msgspec.DecodeError as error:
                    cause = str(error).partition(" - at ")[0]
                    raise InputError(f"`{key}` is not a list of {what}: {cause}") from None
                self._at = cut + 1
                yield run
            if end >= 0:
                return
            if not self._read_more():
                raise CutOff

    def object_runs(self, kind: Any, usual_key: bytes) -> Iterator[Elements]:
        """An array of objects, many at a time. Most have `usual_key`, and only at their top."""
        decode = msgspec.json.Decoder(list[kind], strict=False).decode
        element_decoder = msgspec.json.Decoder(kind, strict=False)
        self._take(b"[")
        while self.peek() != b"]":
            if len(self._buffer) - self._at < RUN_BYTES // 2:
                self._read_more()
            items = self._decode_guessed_run(decode, usual_key)
            if items is None:
                yield from self._decode_exact_run(element_decoder)
            else:
                yield Elements(items, [])
        self._take(b"]")

    def _decode_guessed_run(self, decode: Callable[[bytes], Any], key: bytes) -> list[Any] | None:
        """Decode up to the last object in the buffer that has this key.

        Braces in strings can mislead the guess, but only a run of whole elements decodes.
        """
        buffer, depth = self._buffer, 0
        start = buffer.rfind(key, self._at)
        while depth >= 0 and start > self._at:
            start, end = buffer.rfind(b"{", self._at, start), start
            depth += buffer.count(b"}", start, end) - 1
        comma = buffer.rfind(b",", self._at, max(start, 0))
        if comma <= self._at:
            return None
        try:
            items: list[Any] = decode(b"".join((b"[", memoryview(buffer)[self._at : comma], b"]")))
        except (msgspec.DecodeError, RecursionError):
            return None
        self._at = comma + 1
        return items

    def _decode_exact_run(self, decoder: msgspec.json.Decoder[Any]) -> Iterator[Elements]:
        """Find and decode each element in turn, to the end of what the buffer holds now."""
        run = Elements([], [])
        stop = self._dropped_bytes + len(self._buffer)
        try:
            while True:
                try:
                    run.items.append(self._decode_value(decoder))
                except msgspec.ValidationError as error:
                    run.rejected.append(str(error).replace("`$.", "`"))
                if self.peek() != b"]":
                    self._take(b",")
                if self.offset >= stop or self.peek() == b"]":
                    break
        except CutOff:
            yield run
            raise
        yield run

    def _decode_value(self, decoder: msgspec.json.Decoder[Any]) -> Any:
        """Pass the next value. Raises ValidationError if it is JSON of another shape."""
        self.peek()
        start = self.offset
        self._pass_value(keep=True)
        try:
            return decoder.decode(_strict(self._buffer[start - self._dropped_bytes : self._at]))
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError as error:
            found = _SYNTAX_ERROR.match(str(error))
            cause, at = found.groups() if found else (str(error), 0)
            raise _malformed(start + int(at), cause) from None
        except RecursionError:
            raise _too_deep(start) from None

    def _pass_value(self, keep: bool) -> None:
        """Move to the end of the next value; with `keep`, all of it stays in the buffer."""
        if self.peek() not in (b"{", b"[", b'"'):
            self._pass_scalar()
            return
        at, depth, in_string = self._at, 0, False
        while True:
            at, depth, in_string = self._scan(at, depth, in_string)
            if not keep:
                self._at = at
            if depth == 0 and not in_string:
                self._at = at
                return
            at -= self._at
            if not self._read_more():
                self._at = len(self._buffer)
                raise CutOff

    def _scan(self, at: int, depth: int, in_string: bool) -> tuple[int, int, bool]:
        """Follow strings and brackets until the value or the buffer ends."""
        buffer = self._buffer
        while True:
            if in_string:
                at = _end_of(_STRING_BODY, buffer, at)
            elif depth:
                at = _end_of(_TO_NEXT_BRACKET, buffer, at)
            if at == len(buffer):
                return at, depth, in_string
            byte = buffer[at]
            if byte == _BACKSLASH:
                if at + 1 == len(buffer):
                    return at, depth, in_string
                continue
            at += 1
            if byte == _QUOTE:
                in_string = not in_string
            else:
                depth += 1 if byte in b"[{" else -1
            if depth > MAX_NESTING:
                raise _too_deep(self._dropped_bytes + at)
            if depth == 0 and not in_string:
                return at, depth, in_string

    def _pass_scalar(self) -> None:
        while (end := _end_of(_SCALAR, self._buffer, self._at)) == len(self._buffer):
            if not self._read_more():
                self._at = len(self._buffer)
                raise CutOff
        if end == self._at:
            raise _malformed(self.offset, "a value is missing")
        self._at = end

    def _expect(self, wanted: bytes) -> None:
        found = self.peek()
        if not found:
            raise CutOff
        if found != wanted:
            raise _malformed(self.offset, f"expected `{wanted.decode()}`")

    def _take(self, wanted: bytes) -> None:
        self._expect(wanted)
        self._at += 1

    def _read_more(self) -> bool:
        """Drop what has been consumed, and at least double the rest, so that work stays linear."""
        held_bytes = len(self._buffer) - self._at
        if held_bytes >= MAX_VALUE_BYTES:
            raise InputError(
                f"the JSON value at byte {self.offset:,} is over {MAX_VALUE_BYTES >> 20} MiB, the "
                "limit for one event or node; record a shorter stretch"
            )
        more = self._stream.read(max(RUN_BYTES, held_bytes))
        if more:
            self._dropped_bytes += self._at
            self._buffer, self._at = self._buffer[self._at :] + more, 0
        return bool(more)


def _end_of(pattern: re.Pattern[bytes], buffer: bytes, at: int) -> int:
    match = pattern.match(buffer, at)
    return match.end() if match else at


def _strict(text: bytes) -> bytes:
    """NaN and Infinity become null, half a surrogate pair `?`, and a raw tab its escape."""
    return _STRING_OR_CONSTANT.sub(_fix_token, text) if _MAY_NEED_FIXING.search(text) else text


def _fix_token(match: re.Match[bytes]) -> bytes:
    token = match[0]
    return _ESCAPE_OR_CONTROL.sub(_fix_character, token) if token[0] == _QUOTE else b"null"


def _fix_character(match: re.Match[bytes]) -> bytes:
    if match["control"]:
        return b"\\u%04x" % ord(match[0])
    return b"?" if match["half_pair"] else match[0]


def _malformed(offset: int, cause: str) -> InputError:
    return InputError(f"the JSON is damaged near byte {offset:,} ({cause}); save the file again")


def _too_deep(offset: int) -> InputError:
    return InputError(
        f"the JSON is nested more than {MAX_NESTING} levels deep near byte {offset:,}, "
        "which no profile or trace is"
    )
