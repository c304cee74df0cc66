"""Makes this checkout give a stripped binary one row, as the release did.

Every other figure can then be compared exactly. A board's daemon runs without it, and so does the
test that a stripped binary's functions add up to that row.
"""

from perfboard_converters.symbols.symbolizer import DsoSymbols

assert hasattr(DsoSymbols, "_unnamed_sources")
DsoSymbols._unnamed_sources = []
