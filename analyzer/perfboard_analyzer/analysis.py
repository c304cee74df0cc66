"""Every question that applies to a profile, answered once for the terminal, JSON and the page."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from perfboard_analyzer.breakdown import Breakdown
from perfboard_analyzer.regions import DEFAULT_BUCKET_NS
from perfboard_analyzer.report.document import Document
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import Profile, Samples

SCHEMA = 1
DEFAULT_ROWS = 10


@dataclass(frozen=True)
class AnalysisOptions:
    title: str = "Profile"
    bucket_ns: int = DEFAULT_BUCKET_NS
    deadlines_ns: Mapping[str, int] = field(default_factory=dict)  # by span name


@dataclass
class Analysis:
    profile: Profile  # after the filters
    samples: Samples | None  # of the event that was analyzed
    options: AnalysisOptions
    breakdown: Breakdown

    def to_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA} | self.breakdown.to_json()

    def document(self, rows: int = DEFAULT_ROWS) -> Document:
        return Document(
            self.options.title,
            "",
            self.breakdown.findings(),
            self.profile.warnings,
            self.breakdown.sections(rows),
        )


def analyze(profile: Profile, options: AnalysisOptions = AnalysisOptions()) -> Analysis:
    samples = next(iter(profile.samples.values()), None)
    return Analysis(profile, samples, options, Breakdown(Scope(profile, samples)))
