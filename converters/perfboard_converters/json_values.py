"""JSON that a file's author chose freely, such as `args`, made safe to show and write again."""

from typing import Any

import msgspec

MAX_VALUE_BYTES = 1 << 20
MAX_DEPTH = 64  # within the nesting that every JSON writer allows
LIMITS = f"over {MAX_VALUE_BYTES >> 20} MiB or {MAX_DEPTH} levels deep"


def decode_value(text: bytes) -> Any:
    """Raises ValueError for text that is no JSON, or is beyond the limits."""
    if len(text) > MAX_VALUE_BYTES:
        raise ValueError(LIMITS)
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(error) from None
    if text.count(b"{") + text.count(b"[") > MAX_DEPTH and _is_too_deep(value):
        raise ValueError(LIMITS)
    return value


def decode_args(text: bytes) -> dict[str, Any] | None:
    """None where there are none. `args` that are no object get the key `value`."""
    value = decode_value(text) if text else None
    return value or None if isinstance(value, dict | None) else {"value": value}


def shown_args(text: bytes) -> dict[str, Any] | None:
    """For a report, which says so where they cannot be shown."""
    try:
        return decode_args(text)
    except ValueError as error:
        return {"(not shown)": str(error)}


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        lists = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in lists for item in items if isinstance(item, dict | list)]
    return bool(level)
