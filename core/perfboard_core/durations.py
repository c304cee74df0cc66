"""Lengths of time as a user writes them."""

import re
from decimal import Decimal

_NS_PER_UNIT = {"ns": 1, "us": 10**3, "µs": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9}
_DURATION = re.compile(r"(\d{1,12}(?:\.\d*)?|\.\d+)\s*(ns|us|µs|ms|s|min)?")


def parse_duration_ns(text: str) -> int:
    """Nanoseconds from `33ms`, `2s` or `1.5min`. A bare number is seconds."""
    match = _DURATION.fullmatch(text.strip())
    if not match:
        raise ValueError(f"'{text}' is not a duration: write it as 250us, 33ms, 2s or 1.5min")
    return int(Decimal(match[1]) * _NS_PER_UNIT[match[2] or "s"])
