"""Two sides compared, for the terminal, JSON and the page."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from perfboard_analyzer.compare import conditions, gate
from perfboard_analyzer.compare.callers import add_callers
from perfboard_analyzer.compare.elapsed import check_exits, compare_elapsed
from perfboard_analyzer.compare.functions import SampledChange, compare_samples
from perfboard_analyzer.compare.options import CompareOptions
from perfboard_analyzer.compare.sides import SIDES, Run, measured, select_runs, summarize_side
from perfboard_analyzer.compare.spans import PooledSpans, compare_spans
from perfboard_analyzer.compare.stripped import StrippedBinaries
from perfboard_analyzer.report.comparison import comparison_document
from perfboard_analyzer.report.document import Document
from perfboard_analyzer.report.titles import comparison_title
from perfboard_analyzer.results.base import encode_json
from perfboard_analyzer.results.comparison import ComparisonResult, Difference, Outcome
from perfboard_analyzer.spans.statistics import check_deadlines, span_names
from perfboard_converters.model import Profile
from perfboard_core.diagnostics import WARNING, Origin
from perfboard_core.errors import InputError

DEFAULT_ROWS = 10
_DEFAULTS = CompareOptions()


@dataclass(frozen=True, repr=False)
class Comparison:
    """The result, with the call tree and the spans behind it, which the page draws."""

    result: ComparisonResult
    sampled: SampledChange | None  # None when a side has only spans
    pooled_spans: PooledSpans
    page_title: str

    @property
    def regressions(self) -> list[Difference]:
        return self.result.regressions

    def to_json(self) -> dict[str, Any]:
        """The object that `perfboard compare --json` prints."""
        return dict(json.loads(encode_json(self.result)))

    def document(self, rows: int = DEFAULT_ROWS) -> Document:
        return comparison_document(self.result, rows)


def compare(
    before: Sequence[Profile], after: Sequence[Profile], options: CompareOptions = _DEFAULTS
) -> Comparison:
    """Each side is one or more runs of the same work."""
    limit, elapsed_limit = options.fail_over_percent, options.fail_over_elapsed_percent
    for flag, percent in (
        ("--fail-over", limit or 0),
        ("--fail-over-elapsed", elapsed_limit or 0),
        ("--min-share", options.material_percent),
    ):
        if not 0 <= percent < math.inf:
            raise InputError(f"{flag} takes a percentage of 0 or more, not {percent}")
    runs = select_runs((before, after), options)
    elapsed, critical_path = compare_elapsed((before, after), options)
    own = list(check_exits((before, after))) if elapsed else []
    # A command that only waits may have no samples, and still has its elapsed time.
    needs_more = elapsed is None or limit is not None
    if not needs_more:
        runs = [_all_sampled_or_none(side) for side in runs]
    if options.parts != (None, None):
        from perfboard_analyzer.compare.separation import separate_parts

        runs, own = separate_parts(runs, options.parts)
    stripped = StrippedBinaries(*runs)
    own += conditions.check_stripped(stripped)
    unlike_stacks = list(conditions.check_stacks(*runs))
    own += unlike_stacks
    sampled = _compare_sampled(runs, stripped, has_like_stacks=not unlike_stacks)
    old, new = (summarize_side(index, side, options) for index, side in enumerate(runs))
    spans, pooled = compare_spans(runs[0], runs[1], options.deadlines_ns)
    if absent := sorted(options.deadlines_ns.keys() - {span.name for span in spans}):
        names = {name: None for profile in (*before, *after) for name in span_names(profile)}
        check_deadlines(options.deadlines_ns, names)
        unended = {each.name for profile in (*before, *after) for each in profile.trace.unended}
        own += conditions.check_absent_spans(absent, unended, is_gated=limit is not None)
    if needs_more and sampled is None and not any(span.measures for span in spans):
        empty = conditions.unsampled_sides(old, new)
        raise InputError(f"nothing to compare: no samples {empty}, and no span on both sides")
    if limit is not None and sampled and sampled.total.outcome is Outcome.UNJUDGED:
        raise InputError(f"--fail-over cannot judge {old.event} against {new.event}: use --event")
    found = gate.find_differences(sampled, spans, options.material_percent)
    if sampled:
        add_callers(found, sampled)
    own += conditions.check_conditions(old, new, runs, spans, is_gated=limit is not None)
    of_inputs = conditions.input_diagnostics(runs)
    warnings = [each.text for each in own]
    warnings += (d.text for d in of_inputs if d.level == WARNING and d.origin is Origin.READING)
    result = ComparisonResult(
        schema=1,
        before=old,
        after=new,
        total=sampled.total if sampled else None,
        apart=sampled.apart if sampled else {},
        functions=sampled.functions if sampled else [],
        spans=spans,
        min_share_percent=options.material_percent,
        differences=gate.worth_naming(found),
        fail_over_percent=limit,
        regressions=[
            *gate.elapsed_regressions(elapsed, elapsed_limit),
            *([] if limit is None else gate.regressions(found, limit)),
        ],
        warnings=warnings,
        diagnostics=own + of_inputs,
        notes=conditions.coverage_notes(old, new, spans, has_elapsed=elapsed is not None),
        elapsed=elapsed,
        critical_path=critical_path,
        fail_over_elapsed_percent=elapsed_limit,
    )
    return Comparison(result, sampled, pooled, comparison_title(old.label, new.label, after[0]))


def _all_sampled_or_none(side: list[Run]) -> list[Run]:
    if all(run.samples is not None for run in side):
        return side
    return [replace(run, samples=None) for run in side]


def _compare_sampled(
    sides: Sequence[list[Run]], stripped: StrippedBinaries, *, has_like_stacks: bool
) -> SampledChange | None:
    before, after = (
        [
            (stripped.matchable(run.profile.stacks), run.samples)
            for run in side
            if run.samples is not None
        ]
        for side in sides
    )
    kinds = []
    for name, runs, sampled in zip(SIDES, sides, (before, after), strict=True):
        kinds.append({measured(samples.event, samples.unit) for _, samples in sampled})
        if len(kinds[-1]) > 1:
            found = ", ".join(dict.fromkeys(samples.event for _, samples in sampled))
            raise InputError(f"the {name} runs differ in event ({found}): choose with --event")
        if 0 < len(sampled) < len(runs):
            raise InputError(f"some {name} runs have no samples: leave those out")
    if not (before and after):
        return None
    comparable = kinds[0] == kinds[1]
    return compare_samples(before, after, comparable=comparable, has_like_stacks=has_like_stacks)
