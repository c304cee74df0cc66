"""Reports as one HTML file that needs no network."""

from perfboard_analyzer.report.html.analysis_page import write_html
from perfboard_analyzer.report.html.comparison_page import write_comparison_html

__all__ = ["write_comparison_html", "write_html"]
