"""What an analysis's page has beside its graphs: its title, histograms and functions' code."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, BinaryIO

from perfboard_analyzer.report.document import Document
from perfboard_analyzer.report.html.code import PageCode
from perfboard_analyzer.report.html.histograms import histograms
from perfboard_analyzer.report.html.page import Graphs, Host, write_page
from perfboard_analyzer.report.titles import analysis_title

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis


def write_with_details(
    analysis: Analysis, document: Document, graphs: Graphs, stream: BinaryIO, host: Host | None
) -> None:
    if graphs.has_flame:
        url = host.annotation_url if host else ""
        code = {"codeUrl": url} if url else {"code": PageCode(analysis).embedded()}
        graphs = dataclasses.replace(graphs, data=graphs.data | code)
    title = analysis_title(document.title, analysis.scope.profile, analysis.result)
    document = dataclasses.replace(document, title=title)
    write_page(document, dataclasses.replace(graphs, histograms=histograms(analysis)), stream, host)
