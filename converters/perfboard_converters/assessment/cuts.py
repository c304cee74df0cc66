"""How many stacks the unwinder could not finish, and why."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator

from perfboard_converters.model import CUTS_BY_FRAME, NO_STACK, Profile, StackCut, StackTable
from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, WARNING, Action, Diagnostic, Origin, diagnose

CUT_SHARE = 0.05
BUILD_WITH_TABLES = Action("build with -fasynchronous-unwind-tables")
_NOTABLE_SHARE = 0.01
_MIN_STACKS = 3  # a program has no stack to read as it starts and ends
_MAX_NAMED_BINARIES = 3
_GIVE_BINARIES = Action("give a folder of the binaries and debug files", actions.GIVE_SYMBOLS.flag)

# `{}` is the binaries in which the stacks end.
_CAUSES = {
    StackCut.TOO_DEEP: "they are deeper than the copy of the stack",
    StackCut.NO_TABLE: "no unwind table covers the code in {}",
    StackCut.NO_BINARY: "the file that ran was not found for {}",
    StackCut.NO_CALLER: "no valid return address was found in {}",
    StackCut.UNREADABLE: "the kernel could not read the stack, as when a process starts or ends",
    StackCut.OTHER_STACK: "a signal handler ran on a stack of its own",
    StackCut.NOT_UNWOUND: "the unwinder had no time for a process that the target did not start",
    StackCut.IN_PROBE: "the kernel was running a probed instruction away from its function",
    StackCut.FRAME_LIMIT: "the kernel stopped at its limit, by default 127 frame pointers",
}


def find_cut(stacks: StackTable, stack: int) -> tuple[StackCut, str] | None:
    """Why a stack is not whole, and the binary of its outermost function."""
    inner = stack
    while stacks.parent[stack] != NO_STACK:
        inner, stack = stack, stacks.parent[stack]
    cut = CUTS_BY_FRAME.get(stacks.leaf(stack))
    return (cut, stacks.leaf(inner).library) if cut else None


def check_cuts(profile: Profile, work: Counter[int]) -> Iterator[Diagnostic]:
    """Of the samples of work, and of the stacks at which threads waited."""
    if CUTS_BY_FRAME.keys().isdisjoint(profile.stacks.frames):
        return
    yield from _check(profile, work, "stacks")
    for samples in profile.samples.values():
        if profile.explains_switches(samples):
            yield from _check(profile, Counter(samples.stack), "stacks of waits")


def _check(profile: Profile, counts: Counter[int], what: str) -> Iterator[Diagnostic]:
    by_cut: dict[StackCut, Counter[str]] = defaultdict(Counter)
    for stack, count in counts.items():
        if found := find_cut(profile.stacks, stack):
            by_cut[found[0]][found[1]] += count
    for cut, by_binary in by_cut.items():
        share = by_binary.total() / counts.total()
        if share < _NOTABLE_SHARE or by_binary.total() < _MIN_STACKS:
            continue
        worst = by_binary.most_common(_MAX_NAMED_BINARIES)
        names = ", ".join(posixpath.basename(path) or "unmapped code" for path, _ in worst)
        yield diagnose(
            "incomplete-stacks",
            f"{share:.0%} of the {what} lack their outer callers, and begin with "
            f"`{cut.frame.name}`: {_CAUSES[cut].format(names)}",
            *_remedies(cut, profile),
            level=WARNING if share >= CUT_SHARE else NOTE,
            origin=Origin.SAMPLES,
            subject=f"{what}: {cut.value}",
        )


def _remedies(cut: StackCut, profile: Profile) -> list[Action]:
    if cut is StackCut.TOO_DEEP:
        by_hand = Action("record with `perf record --call-graph dwarf,32768`, or more")
        return [actions.COPY_MORE_STACK if profile.run else by_hand]
    if cut in (StackCut.UNREADABLE, StackCut.OTHER_STACK, StackCut.IN_PROBE):
        return [Action("allow for it in the totals of outer functions")]
    if cut is StackCut.FRAME_LIMIT:
        return [actions.USE_DWARF, Action("run `sudo sysctl kernel.perf_event_max_stack=1000`")]
    if cut is StackCut.NOT_UNWOUND:
        return [Action("record again once that process is running")]
    is_unwound = profile.run and profile.run.recorded.unwound
    from_host = actions.KEEP_RAW_STACKS if is_unwound else _GIVE_BINARIES
    return [from_host] if cut is StackCut.NO_BINARY else [from_host, BUILD_WITH_TABLES]
