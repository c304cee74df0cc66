"""Putting a document, its graphs' data, the styles and the scripts into one file."""

import base64
import hashlib
import math
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, BinaryIO

import jinja2
import orjson
from markupsafe import Markup

from perfboard_analyzer.report.document import Badge, Document, Sparkline
from perfboard_core.text import printable


@dataclass(frozen=True)
class Graphs:
    """What the scripts draw."""

    data: dict[str, Any] = field(default_factory=dict)
    has_flame: bool = False
    has_timeline: bool = False


def write_page(document: Document, graphs: Graphs, stream: BinaryIO) -> None:
    script = _asset("static/report.js")
    # Inside a script element only `<` can end the data, and JSON has another way to write it.
    data = orjson.dumps(graphs.data).replace(b"<", b"\\u003c").decode()
    pieces = _template().generate(
        document=document,
        graphs=graphs,
        data=Markup(data),
        styles=Markup(_asset("static/report.css")),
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
