"""How the total and each function's weight changed, on one call tree for all runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import mul
from statistics import fmean
from typing import NamedTuple

from perfboard_analyzer.compare.change import Estimate, judge, unjudged, with_units
from perfboard_analyzer.compare.distributions import poisson_limits
from perfboard_analyzer.compare.matching import match_functions
from perfboard_analyzer.functions import CallTree, Fold, fold, fold_pairs
from perfboard_analyzer.results.comparison import FunctionChange, WeightChange
from perfboard_analyzer.trace import SLICE_EVENT
from perfboard_converters.model import CUTS_BY_FRAME, Frame, FrameKind, Samples, StackTable
from perfboard_converters.tables import gather
from perfboard_converters.timeline.series import uniform_weight

# These add up to the 5 % chance that any interval of a comparison's totals and functions misses.
# Functions divide theirs by weight, so hundreds of small ones do not blunt the test of a large one.
TOTAL_RISK, APART_RISK, SELF_RISK, WITH_CALLEES_RISK = 0.01, 0.002, 0.028, 0.01

_NOTHING = Estimate(0, 0, 0)
_ACTIVE = "active"
_SELF, _WITH_CALLEES = "self", "with callees"

SampledRun = tuple[StackTable, Samples]


@dataclass(frozen=True)
class SampledChange:
    """Weights are the mean of a side's runs."""

    total: WeightChange  # of active work
    apart: dict[FrameKind, WeightChange]
    functions: list[FunctionChange]  # the largest difference in self weight first
    stacks: StackTable
    stack_weights: tuple[dict[int, float], dict[int, float]]  # of active work, before and after
    # For the samples of exactly these stacks, at this risk.
    judge_stacks: Callable[[Collection[int], float], WeightChange]
    judge_subtree: Callable[[int, float], WeightChange]  # for a stack with all that it calls


class _Sums(NamedTuple):
    weight: int
    squares: int


class _Run:
    """One run's sums of weights, and of their squares, which give the sampling variance."""

    def __init__(self, tree: CallTree, weights: Fold, squares: Fold) -> None:
        self.by_stack = tree.active(weights).weight
        self.weights, self.squares = _sums(tree, weights), _sums(tree, squares)
        self._tree = tree
        self._own = self.by_stack, tree.active(squares).weight

    @cached_property
    def _inclusive(self) -> list[dict[int, int]]:
        return list(map(self._tree.inclusive, self._own))

    def sums(self, key: Hashable) -> _Sums:
        return _Sums(self.weights[key], self.squares[key])

    def of_stacks(self, stacks: Collection[int]) -> _Sums:
        return _Sums(*(sum(each.get(stack, 0) for stack in stacks) for each in self._own))

    def of_subtree(self, stack: int) -> _Sums:
        return _Sums(*(each.get(stack, 0) for each in self._inclusive))


def _sums(tree: CallTree, folded: Fold) -> Counter[Hashable]:
    active = tree.active(folded)
    sums: Counter[Hashable] = Counter({_ACTIVE: active.total})
    sums.update(tree.inactive(folded))
    for time in tree.functions(active):
        frame = time.frame
        sums[_SELF, frame] = time.self_weight
        sums[_WITH_CALLEES, frame] = time.total_weight
    return sums


def compare_samples(
    before: Sequence[SampledRun],
    after: Sequence[SampledRun],
    *,
    comparable: bool,
    has_like_stacks: bool = True,
) -> SampledChange:
    """Without `comparable`, as for two different events, the figures are not judged.

    Without `has_like_stacks`, those that include callees are not.
    """
    stacks, sides = _merge(before, after)
    # Slices are measured, so where the spread between runs is known it is all the noise there is.
    has_spread = min(len(before), len(after)) > 1
    is_exact = has_spread and all(run[1].event == SLICE_EVENT for run in (*before, *after))
    units = before[0][1].unit, after[0][1].unit
    pooled: Counter[Hashable] = Counter()
    for run in (*sides[0], *sides[1]):
        pooled.update(run.weights)

    def change(key: Hashable, risk: float, *, is_judged: bool = True) -> WeightChange:
        return judged(lambda run: run.sums(key), risk, is_judged)

    def judged(sums_of: Callable[[_Run], _Sums], risk: float, is_judged: bool) -> WeightChange:
        by_run = [list(map(sums_of, side)) for side in sides]
        if not (comparable and is_judged):
            old, new = (fmean([each.weight for each in side]) for side in by_run)
            return with_units(unjudged(old, new), *units)
        if not any(each.weight for side in by_run for each in side):
            return with_units(judge(_NOTHING, _NOTHING, risk), *units)
        estimates = _estimates(sides, by_run, risk)
        if is_exact:
            estimates = [each._replace(low=each.value, high=each.value) for each in estimates]
        return with_units(judge(estimates[0], estimates[1], risk), *units)

    def function_change(measure: str, frame: Frame, budget: float) -> WeightChange:
        risk = budget * pooled[measure, frame] / wholes[measure]
        is_judged = measure == _SELF or (has_like_stacks and frame not in CUTS_BY_FRAME)
        return change((measure, frame), risk, is_judged=is_judged)

    frames = [frame for frame in stacks.frames if pooled[_WITH_CALLEES, frame]]
    wholes = {m: sum(pooled[m, frame] for frame in frames) for m in (_SELF, _WITH_CALLEES)}
    functions = [
        FunctionChange(
            *frame,
            self_weight=function_change(_SELF, frame, SELF_RISK),
            total_weight=function_change(_WITH_CALLEES, frame, WITH_CALLEES_RISK),
        )
        for frame in frames
    ]
    functions.sort(key=lambda f: (-abs(f.self_weight.difference), -abs(f.total_weight.difference)))
    kinds = [kind for kind in FrameKind if pooled[kind]]
    return SampledChange(
        change(_ACTIVE, TOTAL_RISK),
        {kind: change(kind, APART_RISK / len(kinds)) for kind in kinds},
        functions,
        stacks,
        (_mean_by_stack(sides[0]), _mean_by_stack(sides[1])),
        lambda own, risk: judged(lambda run: run.of_stacks(own), risk, has_like_stacks),
        lambda stack, risk: judged(lambda run: run.of_subtree(stack), risk, has_like_stacks),
    )


def _estimates(sides: list[list[_Run]], by_run: list[list[_Sums]], risk: float) -> list[Estimate]:
    """Each side's mean, with the limits of a Poisson count of samples of its typical weight."""
    sums = [_Sums(*map(sum, zip(*runs, strict=True))) for runs in by_run]
    estimates = []
    for side, runs, (weight, squares), other in zip(sides, by_run, sums, sums[::-1], strict=True):
        step = squares / weight if weight else max(other[1] / other[0], _usual_weight(side))
        low, high = (n * step / len(side) for n in poisson_limits(weight / step, risk))
        estimates.append(Estimate(weight / len(side), low, high, [run.weight for run in runs]))
    return estimates


def _usual_weight(side: list[_Run]) -> float:
    weight = sum(run.weights[_ACTIVE] for run in side)
    return sum(run.squares[_ACTIVE] for run in side) / weight if weight else 0.0


def _mean_by_stack(side: list[_Run]) -> dict[int, float]:
    means: dict[int, float] = defaultdict(float)
    for run in side:
        for stack, weight in run.by_stack.items():
            means[stack] += weight / len(side)
    return dict(means)


def _merge(*sides: Sequence[SampledRun]) -> tuple[StackTable, list[list[_Run]]]:
    matches = match_functions(*([table.frames for table, _ in side] for side in sides))
    merged = StackTable()

    def folds(table: StackTable, samples: Samples) -> list[Fold]:
        frames = [merged.add_frame(matches[frame]) for frame in table.frames]
        moved = merged.add_tree(table.parent, map(frames.__getitem__, table.frame))
        stacks = gather(moved, samples.stack)
        sums = fold(stacks, samples.weight)
        if each := uniform_weight(samples):
            return [sums, Fold({s: total * each for s, total in sums.weight.items()}, sums.samples)]
        squares = map(mul, samples.weight, samples.weight)
        return [sums, fold_pairs(zip(stacks, squares, strict=True))]

    folded = [[folds(*run) for run in side] for side in sides]
    tree = CallTree(merged)
    return merged, [[_Run(tree, *run) for run in side] for side in folded]
