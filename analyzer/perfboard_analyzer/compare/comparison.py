"""Two sides compared, for the terminal, JSON and the page."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.compare import gate
from perfboard_analyzer.compare.change import Verdict
from perfboard_analyzer.compare.conditions import (
    condition_warnings,
    coverage_notes,
    input_warnings,
    measured,
)
from perfboard_analyzer.compare.functions import SampledChange, compare_samples
from perfboard_analyzer.compare.options import CompareOptions
from perfboard_analyzer.compare.sides import Side, make_side
from perfboard_analyzer.compare.spans import Measure, SpanChange, compare_spans
from perfboard_analyzer.compare.wording import build_document, span_warnings
from perfboard_analyzer.names import frame_json
from perfboard_analyzer.report.document import Document
from perfboard_analyzer.report.numbers import microseconds
from perfboard_converters.model import TIME_UNIT, Profile
from perfboard_core.errors import InputError

SCHEMA = 1
DEFAULT_ROWS = 10
_DEFAULTS = CompareOptions()


@dataclass(frozen=True)
class Comparison:
    before: Side
    after: Side
    options: CompareOptions
    sampled: SampledChange | None  # None when a side has only spans
    spans: list[SpanChange]
    regressions: list[gate.Difference]  # what fails `fail_over_percent`
    warnings: list[str]
    notes: list[str]  # what the intervals cover

    def document(self, rows: int = DEFAULT_ROWS) -> Document:
        return build_document(self, rows)

    def to_json(self) -> dict[str, Any]:
        result: dict[str, Any] = {
            "schema": SCHEMA,
            "before": _side_json(self.before),
            "after": _side_json(self.after),
            "total": None,
            "apart": {},
            "functions": [],
        }
        if self.sampled:
            result |= self._sampled_json(self.sampled)
        return result | {
            "spans": list(map(_span_json, self.spans)),
            "fail_over_percent": self.options.fail_over_percent,
            "regressions": [
                {"kind": each.kind, "name": each.name, "measure": each.measure}
                | each.change.percents_json()
                for each in self.regressions
            ],
            "warnings": self.warnings,
            "notes": self.notes,
        }

    def _sampled_json(self, sampled: SampledChange) -> dict[str, Any]:
        units = self.before.unit, self.after.unit
        return {
            "total": sampled.total.to_json(*units),
            "apart": {kind.value: change.to_json(*units) for kind, change in sampled.apart.items()},
            "functions": [
                frame_json(each.frame)
                | {"self": each.self_weight.to_json(*units)}
                | {"total": each.total_weight.to_json(*units)}
                for each in sampled.functions
            ],
        }


def compare(
    before: Sequence[Profile], after: Sequence[Profile], options: CompareOptions = _DEFAULTS
) -> Comparison:
    """Each side is one or more runs of the same work."""
    limit = options.fail_over_percent
    for flag, percent in (("--fail-over", limit or 0), ("--min-share", options.material_percent)):
        if not 0 <= percent < math.inf:
            raise InputError(f"{flag} takes a percentage of 0 or more, not {percent}")
    old, new = make_side(0, before, options), make_side(1, after, options)
    sampled = _compare_sampled(old, new)
    profiles = ([run.profile for run in side.runs] for side in (old, new))
    spans = compare_spans(next(profiles), next(profiles), options.deadlines_ns)
    warnings = [*condition_warnings(old, new), *span_warnings(spans, limit is not None)]
    if sampled is None:
        empty = " and ".join(side.name for side in (old, new) if not side.samples)
        if not any(span.measures for span in spans):
            raise InputError(f"nothing to compare: no samples {empty}, and no span on both sides")
        warnings.append(f"There are no samples {empty}, so only spans are compared.")
    regressions = []
    if limit is not None:
        if sampled and sampled.total.verdict is Verdict.UNJUDGED:
            raise InputError(
                f"--fail-over cannot judge {old.event} against {new.event}: use --event"
            )
        regressions = gate.regressions(sampled, spans, limit, options.material_percent)
    warnings += input_warnings(old, new)
    notes = coverage_notes(old, new)
    return Comparison(old, new, options, sampled, spans, regressions, warnings, notes)


def _compare_sampled(old: Side, new: Side) -> SampledChange | None:
    for side in (old, new):
        if len(set(map(measured, side.samples))) > 1:
            found = ", ".join(dict.fromkeys(samples.event for samples in side.samples))
            raise InputError(f"the {side.name} runs differ in event ({found}): choose with --event")
        if 0 < len(side.samples) < len(side.runs):
            raise InputError(f"some {side.name} runs have no samples: leave those out")
    if not (old.samples and new.samples):
        return None
    before, after = (
        [(run.profile.stacks, samples) for run, samples in zip(s.runs, s.samples, strict=True)]
        for s in (old, new)
    )
    comparable = measured(old.samples[0]) == measured(new.samples[0])
    return compare_samples(before, after, comparable=comparable)


def _side_json(side: Side) -> dict[str, Any]:
    return {
        "label": side.label,
        "runs": len(side.runs),
        "event": side.event,
        "samples": side.sample_count,
        "duration_us": None if side.length_ns is None else microseconds(side.length_ns),
        "frequency_mhz": side.frequency_mhz,
        "temperature_c": side.temperature_c,
    }


def _span_json(span: SpanChange) -> dict[str, Any]:
    result: dict[str, Any] = {"name": span.name}
    result["count"] = {"before": span.counts[0], "after": span.counts[1]}
    for measure, change in span.measures.items():
        if measure is not Measure.MISS_RATE:
            result[measure.name.lower()] = change.to_json(TIME_UNIT, TIME_UNIT)
    if span.deadline_ns is not None:
        result["deadline_us"] = microseconds(span.deadline_ns)
        result["misses"] = {"before": span.misses[0], "after": span.misses[1]}
        if rate := span.measures.get(Measure.MISS_RATE):
            result["miss_rate"] = {
                "before": rate.before,
                "after": rate.after,
            } | rate.percents_json()
    return result
