"""Two sets of runs side by side, with what changed told from what is noise."""

from perfboard_analyzer.compare.change import Change, Verdict
from perfboard_analyzer.compare.comparison import Comparison, compare
from perfboard_analyzer.compare.options import CompareOptions

__all__ = ["Change", "CompareOptions", "Comparison", "Verdict", "compare"]
