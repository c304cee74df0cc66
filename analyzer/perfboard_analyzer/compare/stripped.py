"""Functions of stripped binaries, where their names cannot be matched between the sides.

A name such as `libz.so.1+0x4f10` holds for one build under one file name, and only until its
symbols are found. Where the sides differ in any of those, such functions are compared as a whole.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from perfboard_analyzer.compare.sides import Run
from perfboard_analyzer.names import base_name
from perfboard_converters.model import NO_STACK, Frame, MissingSymbols, Profile, StackTable

_NOTABLE_SHARE = 0.01  # of a side's samples. Less than that may be on one side by chance
_RARE = 0.1  # times the other side's share. A binary with symbols still has a few unnamed stubs


class StrippedBinaries:
    """Binaries are known by their file names."""

    def __init__(self, before: Sequence[Run], after: Sequence[Run]) -> None:
        builds: dict[str, set[Hashable]] = defaultdict(set)
        for run in (*before, *after):
            for name, found in _stripped_builds(run.profile).items():
                builds[name] |= found
        self.rebuilt = {name for name, found in builds.items() if len(found) > 1}
        # For those that are stripped on one side only, the names that they have even there.
        self.one_sided: dict[str, set[str]] = {}
        self._aliases: dict[str, str] = {}  # the other side's names for those same builds
        if builds and all(any(run.samples for run in side) for side in (before, after)):
            old, new = _unnamed_shares(before), _unnamed_shares(after)
            self._find_one_sided(before, old, after, new)
            self._find_one_sided(after, new, before, old)

    def _find_one_sided(
        self,
        side: Sequence[Run],
        shares: dict[str, float],
        other: Sequence[Run],
        other_shares: dict[str, float],
    ) -> None:
        for name, share in shares.items():
            if share < _NOTABLE_SHARE or other_shares.get(name, 0) > _RARE * share:
                continue
            frames = (frame for run in side for frame in run.profile.stacks.frames)
            known = {f.name for f in frames if f.resolved and base_name(f.library) == name}
            own = (each for run in side for each in run.profile.binaries)
            build_ids = {each.build_id for each in own if base_name(each.path) == name} - {""}
            copies = [b for run in other for b in run.profile.binaries if b.build_id in build_ids]
            stripped = (each for each in copies if each.missing_symbols is MissingSymbols.STRIPPED)
            if any(base_name(each.path) == name for each in stripped):
                continue  # the same stripped file, of which one side makes more use
            self.one_sided[name] = known
            self._aliases |= {base_name(each.path): name for each in copies}

    def matchable(self, stacks: StackTable) -> StackTable:
        """With what cannot be matched as one frame for each binary. Stacks keep their indexes."""
        if not (self.rebuilt or self.one_sided):
            return stacks
        table = stacks.copy()
        for index, frame in enumerate(table.frames):
            name = base_name(frame.library)
            known = self.one_sided.get(self._aliases.get(name, name))
            is_unknown = known is not None and frame.name not in known
            if is_unknown or (frame.is_named_by_offset and name in self.rebuilt):
                table.frames[index] = Frame(
                    f"[{name}]", frame.library, kind=frame.kind, resolved=False
                )
        return table


def _stripped_builds(profile: Profile) -> dict[str, set[Hashable]]:
    """A binary with no build id is known to be one build only within its own input."""
    unknown = id(profile.stacks)
    by_path: dict[str, set[Hashable]] = defaultdict(set)
    for binary in profile.binaries:
        by_path[binary.path].add(binary.build_id or unknown)
    builds: dict[str, set[Hashable]] = defaultdict(set)
    for path in {frame.library for frame in profile.stacks.frames if frame.is_named_by_offset}:
        builds[base_name(path)] |= by_path[path] or {unknown}
    return builds


def _unnamed_shares(side: Sequence[Run]) -> dict[str, float]:
    """By binary, the share of the samples that have an unnamed function of it on the stack."""
    counts: Counter[str] = Counter()
    total = 0
    for run in side:
        stacks = run.profile.stacks
        names = [base_name(f.library) if f.is_named_by_offset else "" for f in stacks.frames]
        on_stack = {NO_STACK: frozenset[str]()}
        for stack, (parent, frame) in enumerate(zip(stacks.parent, stacks.frame, strict=True)):
            outer, name = on_stack[parent], names[frame]
            on_stack[stack] = outer | {name} if name and name not in outer else outer
        for stack, count in Counter(run.samples.stack if run.samples else ()).items():
            counts.update(dict.fromkeys(on_stack[stack], count))
            total += count
    return {name: count / total for name, count in counts.items()}
