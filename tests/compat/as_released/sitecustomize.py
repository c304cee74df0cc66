"""Makes this checkout give a stripped binary one row, and a stack at the frame limit no mark.

The release did both, and every other figure can then be compared exactly. A board's daemon runs
without this, and so do the tests of those two differences.
"""

from perfboard_converters.model import CUTS_BY_FRAME, StackCut
from perfboard_converters.readers.perf_data.call_chains import FrameLimit
from perfboard_converters.symbols.symbolizer import DsoSymbols

assert hasattr(DsoSymbols, "_unnamed_sources")
DsoSymbols._unnamed_sources = []

# Any recording may have such a stack: a frame pointer loops in clone3, as a thread starts.
assert hasattr(FrameLimit, "mark")
FrameLimit.mark = lambda _, chains: list(chains)
del CUTS_BY_FRAME[StackCut.FRAME_LIMIT.frame]  # in a file from the new daemon, a frame like any
