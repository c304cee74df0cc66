"""The page for a comparison."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO

from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.comparison import describe_change
from perfboard_analyzer.report.document import PAGE_ROWS
from perfboard_analyzer.report.html.page import Graphs, write_page
from perfboard_analyzer.report.html.tree import PageTree
from perfboard_analyzer.results.comparison import FunctionChange, Outcome

if TYPE_CHECKING:
    from perfboard_analyzer.compare import Comparison
    from perfboard_analyzer.compare.functions import SampledChange


def write_comparison_html(comparison: Comparison, stream: BinaryIO) -> None:
    sampled, graphs = comparison.sampled, Graphs()
    if sampled and sampled.total.outcome is not Outcome.UNJUDGED:
        data = {"difference": _pack(sampled, comparison.result.after.event_unit)}
        graphs = Graphs(data, has_flame=True)
    write_page(comparison.document(PAGE_ROWS), graphs, stream)


def _pack(sampled: SampledChange, unit: str) -> dict[str, Any]:
    tree = PageTree()
    node_of = tree.importer(sampled.stacks)
    before, after = (
        {node_of(stack): round(weight, 2) for stack, weight in side.items()}
        for side in sampled.stack_weights
    )
    changes = {function.frame: _outcomes(function, unit) for function in sampled.functions}
    nodes = range(len(tree.table))
    return {
        "tree": tree.pack(),
        "unit": unit,
        "before": [before.get(node, 0) for node in nodes],
        "after": [after.get(node, 0) for node in nodes],
        "changes": [changes.get(frame, {"lines": []}) for frame in tree.table.frames],
    }


def _outcomes(function: FunctionChange, unit: str) -> dict[str, Any]:
    amount = partial(numbers.weight, unit=unit)
    changes = {"total": function.total_weight, "self": function.self_weight}
    lines = [
        f"Everywhere, {name}: {describe_change(change, amount)}, {change.outcome.value}"
        for name, change in changes.items()
        if change.before or change.after
    ]
    return {name: change.outcome.value for name, change in changes.items()} | {"lines": lines}
