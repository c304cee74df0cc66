"""Putting a document, its graphs' data, the styles and the scripts into one file."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, BinaryIO

import jinja2
import orjson
from markupsafe import Markup

from perfboard_analyzer.report.document import Badge, Document, Sparkline
from perfboard_core.text import printable

_STYLES = ("theme", "page", "graphs")
# These share one scope. A class must come before its subclasses, and `main` last.
_SCRIPTS = (
    *("columns", "format", "dom", "painter", "tables"),
    *("call_tree", "recording", "view", "flame_graph", "flame_panel", "difference_panel"),
    *("track", "chart_track", "span_track", "thread_track"),
    *("overview", "timeline", "timeline_input", "main"),
)

Legend = Sequence[tuple[str, str]]  # a swatch's class in graphs.css, and its meaning


@dataclass(frozen=True)
class Graphs:
    """What the scripts draw. A graph without a legend is left off the page."""

    data: dict[str, Any] = field(default_factory=dict)
    flame_legend: Legend = ()
    timeline_legend: Legend = ()


def write_page(document: Document, graphs: Graphs, stream: BinaryIO) -> None:
    script = '"use strict";\n' + "\n".join(_asset(f"scripts/{name}.js") for name in _SCRIPTS)
    # Inside a script element only `<` can end the data, and JSON has another way to write it.
    data = orjson.dumps(graphs.data).replace(b"<", b"\\u003c").decode()
    pieces = _template().generate(
        document=document,
        graphs=graphs,
        data=Markup(data),
        styles=Markup("\n".join(_asset(f"styles/{name}.css") for name in _STYLES)),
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
    environment.filters["sort_key"] = _sort_key
    environment.tests["badge"] = lambda cell: isinstance(cell, Badge)
    environment.tests["sparkline"] = lambda cell: isinstance(cell, Sparkline)
    return environment.from_string(_asset("page.html.jinja"))


def _sort_key(value: float) -> str:
    return str(value).replace("inf", "Infinity") if math.isinf(value) else str(value)


def _printable(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
