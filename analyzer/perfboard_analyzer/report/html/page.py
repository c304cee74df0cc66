"""Putting a document, its graphs' data, the styles and the scripts into one file."""

import base64
import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, BinaryIO

import jinja2
import orjson
from markupsafe import Markup

from perfboard_analyzer.report.document import (
    Badge,
    Caution,
    Document,
    Finding,
    Sparkline,
    VerdictSection,
    link_of,
)
from perfboard_analyzer.report.html.addresses import Addresses, section_id, span_id
from perfboard_analyzer.report.html.histograms import Histogram
from perfboard_analyzer.report.html.verdict import PageVerdict
from perfboard_converters.model import Frame
from perfboard_core.text import printable


@dataclass(frozen=True)
class Graphs:
    """What the page draws."""

    data: dict[str, Any] = field(default_factory=dict)
    has_flame: bool = False
    has_timeline: bool = False
    frames: Sequence[Frame] = ()  # of the flame graph
    histograms: Sequence[Histogram] = ()
    compared_spans: Mapping[str, list[Histogram]] = field(default_factory=dict)  # by name


@dataclass(frozen=True)
class Host:
    """A server that shows the page as a part of its own."""

    bar_html: str  # trusted markup for the left of the top bar
    styles: str = ""
    annotation_url: str = ""  # answers `function=` and `library=` with `PageCode.json`


_ALONE = Host("<strong>perfboard</strong>")


def write_page(
    document: Document, graphs: Graphs, stream: BinaryIO, host: Host | None = None
) -> None:
    host = host or _ALONE
    sections = [each for each in document.sections if not isinstance(each, VerdictSection)]
    recording = graphs.data.get("recording", {})
    addresses = Addresses(recording, graphs.frames, sections, graphs.compared_spans)
    findings = [
        each if isinstance(each, Finding) else Finding(each)
        for each in document.findings
        if not isinstance(each, Caution)
    ]
    script = _asset("static/report.js")
    # Inside a script element only `<` can end the data, and JSON has another way to write it.
    data = orjson.dumps(graphs.data).replace(b"<", b"\\u003c").decode()
    pieces = _template().generate(
        title=document.title,
        summary=document.summary,
        findings=findings,
        outcome=document.outcome,
        verdict=PageVerdict.of(document),
        sections=sections,
        href=addresses.href,
        bar=Markup(host.bar_html),
        fetches=bool(host.annotation_url),
        graphs=graphs,
        data=Markup(data),
        styles=Markup(_asset("static/report.css") + host.styles),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    stream.writelines(piece.encode() for piece in pieces)


def _asset(path: str) -> str:
    return files(__package__).joinpath(path).read_text(encoding="utf-8")


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=_printable,
    )
    environment.globals |= {"link_of": link_of, "section_id": section_id, "span_id": span_id}
    environment.filters["sort_key"] = _sort_key
    environment.tests["badge"] = lambda cell: isinstance(cell, Badge)
    environment.tests["sparkline"] = lambda cell: isinstance(cell, Sparkline)
    return environment.from_string(_asset("page.html.jinja"))


def _sort_key(value: float) -> str:
    return str(value).replace("inf", "Infinity") if math.isinf(value) else str(value)


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
