"""Reports as one HTML file that needs no network."""

from perfboard_analyzer.report.html.difference import write_comparison_html
from perfboard_analyzer.report.html.recording import write_html

__all__ = ["write_comparison_html", "write_html"]
