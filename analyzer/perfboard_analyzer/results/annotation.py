"""All that `perfboard annotate` finds."""

from typing import Literal

from perfboard_analyzer.results.base import Function, Result
from perfboard_converters.model import TIME_UNIT
from perfboard_core.diagnostics import Diagnostic

SourceState = Literal["verified", "unchanged", "newer", "changed", "missing"]


class LineCost(Result):
    """`function` is the one that the line is in, which may have been inlined. Line 0 is unknown.

    The total includes what the line called, whether that was inlined or not.
    """

    file: str
    line: int
    function: str
    self_weight: int
    total_weight: int
    samples: int
    text: str | None = None


class InstructionCost(Result):
    """`offset` is in the binary's file, and `address` is the one that objdump shows.

    `function` is the symbol that holds it. `file` and `line` are those of the innermost inlined
    code. `text` is empty where there is no disassembly.
    """

    offset: int
    address: int
    size_bytes: int
    text: str
    function: str
    self_weight: int
    total_weight: int
    samples: int
    file: str = ""
    line: int = 0


class TextLine(Result):
    line: int
    text: str


class SourceFile(Result):
    """`file` is what the debug information calls it, and `path` is where it was found.

    `excerpt` has the lines with code and those around them, unless the file is changed or missing.
    """

    file: str
    state: SourceState
    excerpt: list[TextLine]
    path: str = ""


class AnnotationResult(Result):
    """What `perfboard annotate --json` prints. Self weights include inlined code.

    `lines` has the most expensive first, and `instructions` are in the order of their addresses.
    `selected_weight` is of all the work that the filters kept, in any function.
    """

    schema: Literal[1]
    function: Function
    build_id: str
    event: str
    unit: Literal["us", "count"]
    filters: list[str]
    samples: int
    self_weight: int
    total_weight: int
    selected_weight: int
    lines: list[LineCost]
    instructions: list[InstructionCost]
    sources: list[SourceFile]
    warnings: list[str]
    diagnostics: list[Diagnostic]

    @property
    def weight_unit(self) -> str:
        """Of the weights as they are held here, which `unit` gives for JSON."""
        return TIME_UNIT if self.unit == "us" else self.unit
