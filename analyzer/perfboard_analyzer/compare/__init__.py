"""Two sets of runs side by side, with real changes set apart from noise."""

from perfboard_analyzer.compare.comparison import Comparison, compare
from perfboard_analyzer.compare.options import CompareOptions

__all__ = ["CompareOptions", "Comparison", "compare"]
