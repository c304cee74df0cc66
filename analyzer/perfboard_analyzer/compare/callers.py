"""Under which of its callers a function changed.

Only a function that changed beyond noise is looked into, so this adds no false alarms: it can only
narrow one down. The parts into which it is divided share one risk, by their weight.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from perfboard_analyzer.compare.functions import SampledChange
from perfboard_analyzer.functions import CallTree
from perfboard_analyzer.results.comparison import CallerChange, Difference, Outcome, WeightChange
from perfboard_converters.model import CUTS_BY_FRAME, NO_STACK, StackTable

_RISK = 0.05
_MOST_EXPLAINED = 20
_NOTABLE_SHARE = 0.05  # of a function's weight, for one of its callers
_NEARLY_ALL = 0.9


def add_callers(differences: list[Difference], sampled: SampledChange) -> None:
    table = sampled.stacks
    own = [each for each in differences if each.function and each.measure == "self"]
    wanted = {each.function.frame: each for each in own[:_MOST_EXPLAINED] if each.function}
    stacks = defaultdict(list)
    for stack in sorted({*sampled.stack_weights[0], *sampled.stack_weights[1]}):
        if table.leaf(stack) in wanted:
            stacks[table.leaf(stack)].append(stack)
    for frame, difference in wanted.items():
        callers = _divided(sampled, stacks[frame])
        if len({each.change.outcome is difference.outcome for each in callers}) == 2:
            difference.callers = sorted(callers, key=lambda each: -abs(each.change.difference))


def _divided(sampled: SampledChange, stacks: list[int]) -> list[CallerChange]:
    """At the nearest callers where its paths part: a shared helper may lie under a shared one."""
    table, whole = sampled.stacks, _weight(sampled, stacks)
    walks = {stack: _callers(table, stack) for stack in stacks}
    while walks:
        groups = defaultdict(list)
        for stack, walk in walks.items():
            caller = next(walk, None)
            if caller is not None and table.frames[caller] not in CUTS_BY_FRAME:
                groups[caller].append(stack)
        shares = {frame: _weight(sampled, group) / whole for frame, group in groups.items()}
        notable = [frame for frame, part in shares.items() if part >= _NOTABLE_SHARE]
        if len(notable) > 1:
            return [
                CallerChange(
                    *table.frames[frame],
                    change=sampled.judge_stacks(groups[frame], _RISK * shares[frame]),
                )
                for frame in notable
            ]
        is_one_path = notable and shares[notable[0]] >= _NEARLY_ALL
        walks = {stack: walks[stack] for stack in groups[notable[0]]} if is_one_path else {}
    return []


def _callers(table: StackTable, stack: int) -> Iterator[int]:
    """Their frames, the nearest first, and each only once."""
    seen = {table.frame[stack]}
    while (stack := table.parent[stack]) != NO_STACK:
        if table.frame[stack] not in seen:
            seen.add(table.frame[stack])
            yield table.frame[stack]


def _weight(sampled: SampledChange, stacks: Iterable[int]) -> float:
    before, after = sampled.stack_weights
    return sum(before.get(stack, 0) + after.get(stack, 0) for stack in stacks)


def stack_outcomes(sampled: SampledChange) -> tuple[dict[int, Outcome], dict[int, Outcome]]:
    """The stacks that changed as their function did: by themselves, and with their callees."""
    table = sampled.stacks
    functions = {each.frame: each for each in sampled.functions}
    pooled = {stack: _weight(sampled, [stack]) for side in sampled.stack_weights for stack in side}
    own, with_callees = {}, {}
    for stack, weight in CallTree(table).inclusive(pooled).items():
        if not (function := functions.get(table.leaf(stack))):
            continue
        change = function.self_weight
        if change.is_beyond_noise and pooled.get(stack):
            part = _part(pooled[stack], change)
            if (
                part is None
                or sampled.judge_stacks([stack], _RISK * part).outcome is change.outcome
            ):
                own[stack] = change.outcome
        change = function.total_weight
        if change.is_beyond_noise and weight:
            part = _part(weight, change)
            if part is None or sampled.judge_subtree(stack, _RISK * part).outcome is change.outcome:
                with_callees[stack] = change.outcome
    return own, with_callees


def _part(weight: float, whole: WeightChange) -> float | None:
    """None for all of it, which was judged already."""
    part = weight / (whole.before + whole.after)
    return None if part > 0.999 else part
