"""What a caller can ask of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from perfboard_analyzer.regions import DEFAULT_BUCKET_NS
from perfboard_converters.select import Selection

Part = str | tuple[int | None, int | None]
"""A region or milestones, as `find_part` reads them, or a range in ns from the input's start."""


@dataclass(frozen=True)
class CompareOptions:
    labels: tuple[str, str] = ("before", "after")  # what the report calls the inputs
    selection: Selection = field(default_factory=Selection)  # applied to every input
    parts: tuple[Part | None, Part | None] = (None, None)  # of each side's inputs
    bucket_ns: int = DEFAULT_BUCKET_NS
    deadlines_ns: Mapping[str, int] = field(default_factory=dict)  # by span name
    fail_over_percent: float | None = None
    fail_over_elapsed_percent: float | None = None
    material_percent: float = 2.0  # the least share of the total for a function to fail the gate
