"""The page for a comparison."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.comparison import describe_change, shown_spans
from perfboard_analyzer.report.document import PAGE_ROWS
from perfboard_analyzer.report.html.histograms import compared_histograms
from perfboard_analyzer.report.html.page import Graphs, Host, write_page
from perfboard_analyzer.report.html.tree import PageTree
from perfboard_analyzer.results.comparison import FunctionChange, Outcome
from perfboard_converters.model import NO_STACK

if TYPE_CHECKING:
    from perfboard_analyzer.compare import Comparison
    from perfboard_analyzer.compare.functions import SampledChange


def write_comparison_html(
    comparison: Comparison, stream: BinaryIO, host: Host | None = None
) -> None:
    sampled, graphs = comparison.sampled, Graphs()
    if sampled and sampled.total.outcome is not Outcome.UNJUDGED:
        tree = PageTree()
        data = {"difference": _pack(sampled, tree, comparison.result.after.event_unit)}
        graphs = Graphs(data, has_flame=True, frames=tree.table.frames)
    document = replace(comparison.document(PAGE_ROWS), title=comparison.page_title)
    spans = {
        each.name: compared_histograms(*comparison.pooled_spans[each.name])
        for each in shown_spans(comparison.result.spans, PAGE_ROWS)
    }
    write_page(document, replace(graphs, compared_spans=spans), stream, host)


def _pack(sampled: SampledChange, tree: PageTree, unit: str) -> dict[str, Any]:
    from perfboard_analyzer.compare.callers import stack_outcomes  # not for an analysis's page

    node_of = tree.importer(sampled.stacks)
    before, after = (
        {node_of(stack): round(weight, 2) for stack, weight in side.items()}
        for side in sampled.stack_weights
    )
    lines = {function.frame: _describe(function, unit) for function in sampled.functions}
    own, with_callees = stack_outcomes(sampled)
    if sampled.total.is_beyond_noise:
        with_callees[NO_STACK] = sampled.total.outcome
    looks = {node_of(stack): f"{each.value}-below" for stack, each in with_callees.items()}
    looks |= {node_of(stack): each.value for stack, each in own.items()}
    figures = describe_change(sampled.total, partial(numbers.weight, unit=unit))
    total = f"All active work: {figures}, {sampled.total.outcome.value}"
    nodes = range(len(tree.table))
    return {
        "tree": tree.pack(),
        "unit": unit,
        "before": [before.get(node, 0) for node in nodes],
        "after": [after.get(node, 0) for node in nodes],
        "looks": [looks.get(node, "") for node in nodes],
        "lines": [[total], *(lines.get(frame, []) for frame in tree.table.frames[1:])],
    }


def _describe(function: FunctionChange, unit: str) -> list[str]:
    amount = partial(numbers.weight, unit=unit)
    changes = {"total": function.total_weight, "self": function.self_weight}
    return [
        f"Everywhere, {name}: {describe_change(change, amount)}, {change.outcome.value}"
        for name, change in changes.items()
        if change.before or change.after
    ]
