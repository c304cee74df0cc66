"""Reports as one HTML file that needs no network."""

from perfboard_analyzer.report.html.analysis_page import write_html
from perfboard_analyzer.report.html.code import PageCode
from perfboard_analyzer.report.html.comparison_page import write_comparison_html
from perfboard_analyzer.report.html.page import Host

__all__ = ["Host", "PageCode", "write_comparison_html", "write_html"]
