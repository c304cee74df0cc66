"""Putting messages into frames, and taking them out."""

from typing import TypeVar

from google.protobuf.message import DecodeError, Message

from perfboard_proto.perfboard_pb2 import Envelope

DEFAULT_PORT = 7410
MAX_FRAME_BYTES = 1024 * 1024
MAX_CHUNK_BYTES = 512 * 1024

MessageT = TypeVar("MessageT", bound=Message)


class Unreadable(ValueError):
    """Bytes that are not the message that they should be."""


def pack(
    message_type: int, body: Message | bytes | None = None, request_id: int | None = None
) -> bytes:
    serialized = body.SerializeToString() if isinstance(body, Message) else body
    return Envelope(Type=message_type, Body=serialized, RequestId=request_id).SerializeToString()


def parse(kind: type[MessageT], data: bytes) -> MessageT:
    """Decode strictly: the library lets missing required fields and bad UTF-8 through."""
    name = kind.DESCRIPTOR.name
    message = kind()
    try:
        message.MergeFromString(data)
        fields = message.ListFields()
    except (DecodeError, UnicodeDecodeError):
        raise Unreadable(f"the bytes are not a serialized {name}") from None
    missing: list[str] = []
    if not message.IsInitialized(missing):  # type: ignore[call-arg]
        raise Unreadable(f"{name} is missing its required field {', '.join(missing)}")
    for field, value in fields:
        if field.type == field.TYPE_STRING:
            texts = [value] if isinstance(value, str | bytes) else value
            if any(isinstance(text, bytes) for text in texts):
                raise Unreadable(f"{name}.{field.name} is not UTF-8 text")
    return message


def wire_text(text: str, limit: int = 4000) -> str:
    """Text that a string field accepts: names from the file system may hold any bytes."""
    shortened = text if len(text) <= limit else text[: limit - 1] + "…"
    return shortened.encode(errors="backslashreplace").decode()
