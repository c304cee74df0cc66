"""Self and total weight by function.

Samples are first summed by stack, so frames are walked once for each distinct stack and never for
each sample.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TypeVar

from perfboard_analyzer.results.samples import FunctionTime
from perfboard_converters.model import NO_STACK, FrameKind, StackTable

INACTIVE_KINDS = (FrameKind.IDLE, FrameKind.PROGRAM, FrameKind.GC, FrameKind.OFF_CPU)
_BLOCK = 65_536

Weight = TypeVar("Weight", int, float)


@dataclass(slots=True)
class Fold:
    """Samples summed by stack."""

    weight: dict[int, int] = field(default_factory=dict)
    samples: dict[int, int] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return sum(self.weight.values())


def fold(stacks: Sequence[int], weights: Sequence[int]) -> Fold:
    if weights and weights[0] == weights[-1] and weights.count(weights[0]) == len(weights):
        counts = Counter(stacks)  # a fixed period, as of perf's clock, needs no sums
        return Fold({stack: count * weights[0] for stack, count in counts.items()}, counts)
    return fold_pairs(zip(stacks, weights, strict=True))


def fold_pairs(stacks_and_weights: Iterable[tuple[int, int]]) -> Fold:
    """Appending to lists is the quickest way to group, and blocks keep those lists small."""
    pairs, folded = iter(stacks_and_weights), Fold()
    while True:
        groups: dict[int, list[int]] = defaultdict(list)
        for stack, weight in islice(pairs, _BLOCK):
            groups[stack].append(weight)
        if not groups:
            return folded
        for stack, weights in groups.items():
            folded.weight[stack] = folded.weight.get(stack, 0) + sum(weights)
            folded.samples[stack] = folded.samples.get(stack, 0) + len(weights)


class CallTree:
    """What is known of each stack of a table that has stopped growing."""

    def __init__(self, table: StackTable) -> None:
        self.table = table

    @cached_property
    def inactive_kind(self) -> list[FrameKind | None]:
        """By stack: why it is not active work, if it is not. Callees inherit from callers."""
        own = [frame.kind if frame.kind in INACTIVE_KINDS else None for frame in self.table.frames]
        kinds: list[FrameKind | None] = []
        for parent, frame in zip(self.table.parent, self.table.frame, strict=True):
            kinds.append(own[frame] or (None if parent == NO_STACK else kinds[parent]))
        return kinds

    @cached_property
    def is_recursive(self) -> bytearray:
        """By stack: whether its leaf is also among its callers."""
        return self._repeats(self.table.frame)

    def _repeats(self, group: Sequence[int]) -> bytearray:
        """By stack: whether one of its callers is in its group. Groups are numbered like frames."""
        parents = self.table.parent
        # One slot more than there are stacks, which NO_STACK (-1) indexes.
        next_child = array("i", [NO_STACK]) * (len(parents) + 1)
        sibling = array("i", [NO_STACK]) * len(parents)
        for stack, parent in enumerate(parents):
            sibling[stack], next_child[parent] = next_child[parent], stack
        repeats = bytearray(len(parents))
        open_calls = [0] * len(self.table.frames)
        stack = NO_STACK
        while True:
            child = next_child[stack]
            if child != NO_STACK:
                next_child[stack] = sibling[child]
                repeats[child] = open_calls[group[child]] > 0
                open_calls[group[child]] += 1
                stack = child
            elif stack == NO_STACK:
                return repeats
            else:
                open_calls[group[stack]] -= 1
                stack = parents[stack]

    def totals_by(self, weights: Mapping[int, int], by_frame: Sequence[str]) -> dict[str, int]:
        """Total weight for groups of frames, such as libraries. Re-entering one counts once."""
        member = {name: frame for frame, name in enumerate(by_frame)}
        group = array("i", (member[by_frame[frame]] for frame in self.table.frame))
        repeats = self._repeats(group)
        totals: dict[str, int] = defaultdict(int)
        for stack, weight in self.inclusive(weights).items():
            if not repeats[stack]:
                totals[by_frame[group[stack]]] += weight
        return totals

    def holding(self, frames: Iterable[int]) -> bytearray:
        """By stack: whether any of these frames is on it."""
        wanted = set(frames)
        holds = bytearray(len(self.table))
        for stack, (parent, frame) in enumerate(
            zip(self.table.parent, self.table.frame, strict=True)
        ):
            if frame in wanted or (parent != NO_STACK and holds[parent]):
                holds[stack] = True
        return holds

    def active(self, folded: Fold) -> Fold:
        kinds = self.inactive_kind
        weight = {stack: value for stack, value in folded.weight.items() if not kinds[stack]}
        return Fold(weight, {stack: folded.samples[stack] for stack in weight})

    def inactive(self, folded: Fold) -> dict[FrameKind, int]:
        """The weight that is reported apart from active work."""
        weights = dict.fromkeys(INACTIVE_KINDS, 0)
        for stack, weight in folded.weight.items():
            if kind := self.inactive_kind[stack]:
                weights[kind] += weight
        return weights

    def inclusive(self, weights: Mapping[int, Weight]) -> dict[int, Weight]:
        """For these stacks and all their callers, the weight at or below each."""
        parents = self.table.parent
        sums = dict(weights)
        for stack in weights:
            while (stack := parents[stack]) != NO_STACK and stack not in sums:
                sums[stack] = 0
        for stack in sorted(sums, reverse=True):
            if (parent := parents[stack]) != NO_STACK:
                sums[parent] += sums[stack]
        return sums

    def main_path(self, inclusive: Mapping[int, float]) -> list[int]:
        """The heaviest outermost stack and its heaviest callees, while they hold half of it."""
        best_child: dict[int, tuple[float, int]] = {}
        for stack, weight in inclusive.items():
            if weight > best_child.get(self.table.parent[stack], (0, 0))[0]:
                best_child[self.table.parent[stack]] = (weight, stack)
        path: list[int] = []
        stack = NO_STACK
        while stack in best_child:
            weight, stack = best_child[stack]
            if path and 2 * weight < inclusive[path[0]]:
                break
            path.append(stack)
        return path

    def functions(self, folded: Fold) -> list[FunctionTime]:
        """Every function on these stacks, by self weight and then total, descending."""
        frames, recursive = self.table.frame, self.is_recursive
        own: dict[int, int] = defaultdict(int)
        samples: dict[int, int] = defaultdict(int)
        total: dict[int, int] = defaultdict(int)
        for stack, weight in folded.weight.items():
            own[frames[stack]] += weight
            samples[frames[stack]] += folded.samples[stack]
        for stack, weight in self.inclusive(folded.weight).items():
            if not recursive[stack]:
                total[frames[stack]] += weight
        times = [
            FunctionTime(
                *self.table.frames[frame],
                self_weight=own.get(frame, 0),
                total_weight=weight,
                self_samples=samples.get(frame, 0),
            )
            for frame, weight in total.items()
        ]
        times.sort(key=lambda time: (-time.self_weight, -time.total_weight, time.name))
        return times
