"""Figures as people read them."""

from perfboard_analyzer.report.document import Number
from perfboard_converters.model import TIME_UNIT

_TIME_UNITS = ((1e9, "s"), (1e6, "ms"), (1e3, "µs"))
_MULTIPLES = ((1e12, "T"), (1e9, "G"), (1e6, "M"))
_SIZES = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


def _three_digits(value: float) -> str:
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def _scaled(value: float, units: tuple[tuple[float, str], ...], smallest: str) -> Number:
    for factor, name in units:
        if abs(value) >= factor * 0.9995:  # what would round to 1,000 of the next unit down
            return Number(value, f"{_three_digits(value / factor)} {name}")
    return Number(value, f"{value:,.0f} {smallest}".rstrip() if value else "0")


def duration(ns: float) -> Number:
    """A length of time to three digits: `1.25 s`, `33.3 ms`."""
    return _scaled(ns, _TIME_UNITS, "ns")


def moment(ns: float) -> Number:
    """A time since the profile's start, exact enough to be given to --start."""
    return Number(ns, f"{ns / 1e9:.3f} s")


def size(size_bytes: float) -> Number:
    return _scaled(size_bytes, _SIZES, "B")


def count(value: float) -> Number:
    """`12,345`, and from a million on `12.3 M`."""
    return _scaled(value, _MULTIPLES, "")


def decimal(value: float, unit: str = "") -> Number:
    return Number(value, f"{_three_digits(value)} {unit}".rstrip())


def share(part: float, whole: float = 1.0) -> Number:
    """`42.0 %`. The value is the fraction."""
    fraction = part / whole if whole else 0.0
    return Number(fraction, "<0.1 %" if 0 < fraction < 0.0005 else f"{fraction * 100:.1f} %")


def weight(value: float, unit: str) -> Number:
    """A sum of sample weights, in the unit of their `Samples`."""
    return duration(value) if unit == TIME_UNIT else count(value)


def plural(amount: int, noun: str, nouns: str = "") -> str:
    """`1 sample`, `2,000 samples`."""
    return f"{amount:,} {noun if amount == 1 else nouns or noun + 's'}"
