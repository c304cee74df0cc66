"""Whether the stacks have their function names and their callers."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from perfboard_converters.assessment.cuts import BUILD_WITH_TABLES, find_cut
from perfboard_converters.model import (
    NO_STACK,
    Frame,
    FrameKind,
    MissingSymbols,
    Profile,
    Samples,
    StackTable,
)
from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, WARNING, Action, Diagnostic, Origin, diagnose

UNKNOWN_SHARE = 0.05
SHALLOW_SHARE = 0.3
UNWINDING = "unwinding"  # the subject of a reader's own report that callers are missing
_NOTABLE_SHARE = 0.01
_SHALLOW_DEPTH = 2
_MIN_STACKS = 10  # any program has a few short ones, from the loader that starts it
_BLAMED_SHARE = 0.1  # of the short stacks
_MAX_NAMED_BINARIES = 5
_UNMAPPED = ("", "[unknown]")
_ENTRY_POINTS = re.compile(
    r"main|_start|__libc_start_\w+|start_thread|thread_start|_*clone3?|execute_native_thread_routine"
)
_RUNTIME_LIBRARY = re.compile(r"(libc|libpthread|libstdc\+\+|ld|libuClibc)[-.]")

_WRITE_JIT_MAP = Action("have the runtime write its map: node --perf-basic-prof, python -X perf")
_SYMBOL_REMEDIES = {
    MissingSymbols.NO_JIT_MAP: _WRITE_JIT_MAP,
    MissingSymbols.HIDDEN: Action("run `sudo sysctl kernel.kptr_restrict=0` and record again"),
}
_UNMAPPED_REMEDY = Action("record again, starting before the program, so that its maps are seen")
_TEXT_REMEDY = Action("run `perf script` where the binaries have symbols, or read the perf.data")


def check_names(profile: Profile, work: Counter[int]) -> Iterator[Diagnostic]:
    unnamed: Counter[str] = Counter()
    for stack, count in work.items():
        if not (leaf := profile.stacks.leaf(stack)).resolved:
            unnamed[leaf.library] += count
    share = unnamed.total() / max(1, work.total())
    if share < _NOTABLE_SHARE:
        return
    notable_count = min(_NOTABLE_SHARE * work.total(), max(unnamed.values()))
    worst = [path for path, n in unnamed.most_common(_MAX_NAMED_BINARIES) if n >= notable_count]
    reasons = {each.path: each.missing_symbols for each in profile.binaries if each.missing_symbols}
    is_text = profile.source_format == "perf-script"
    remedies = [_TEXT_REMEDY] if is_text else [_name_remedy(p, reasons.get(p)) for p in worst]
    listed = ", ".join(_describe(path, reasons.get(path)) for path in worst)
    yield diagnose(
        "unknown-symbols",
        f"about {share:.0%} of the samples, before any filter, have no function name, in {listed}",
        *dict.fromkeys(remedies),
        level=WARNING if share >= UNKNOWN_SHARE else NOTE,
        origin=Origin.SAMPLES if is_text else Origin.READING,
    )


def _describe(path: str, reason: MissingSymbols | None) -> str:
    if path in _UNMAPPED:
        return "unmapped code"
    return f"{path} ({reason.value})" if reason else path


def _name_remedy(path: str, reason: MissingSymbols | None) -> Action:
    if path in _UNMAPPED:
        return _UNMAPPED_REMEDY
    if path == "[jit]":  # its map may also be there and incomplete
        return _WRITE_JIT_MAP
    return _SYMBOL_REMEDIES.get(reason, actions.GIVE_SYMBOLS) if reason else actions.GIVE_SYMBOLS


def check_callers(profile: Profile, samples: Samples, work: Counter[int]) -> Iterator[Diagnostic]:
    """A short stack is whole if it reaches where a thread starts, as when `main` does the work."""
    if not samples.call_graph or any(each.subject == UNWINDING for each in profile.diagnostics):
        return
    sampled_in: Counter[str] = Counter()  # all three by binary
    left_by_frame_pointer: Counter[str] = Counter()
    cut_in: Counter[str] = Counter()
    for stack, count in work.items():
        if samples.call_graph == "dwarf" and find_cut(profile.stacks, stack):
            continue  # which is reported with its cause
        frames = _innermost_user_frames(profile.stacks, stack)
        if frames:
            sampled_in[frames[0].library] += count
            left_by_frame_pointer[frames[0].library] += count * (len(frames) > 1)
            if len(frames) <= _SHALLOW_DEPTH and not _reaches_start(frames):
                cut_in[frames[-1].library] += count
    share = cut_in.total() / max(1, sampled_in.total())
    if share < SHALLOW_SHARE or sampled_in.total() < _MIN_STACKS:
        return
    worst = [path for path, n in cut_in.most_common(3) if n >= _BLAMED_SHARE * cut_in.total()]
    if samples.call_graph == "dwarf":
        remedies = [BUILD_WITH_TABLES, Action("read the perf.data file where its binaries are")]
    else:
        remedies = [actions.USE_DWARF]
        if without := [
            path
            for path in worst
            if _can_be_rebuilt(path) and 2 * left_by_frame_pointer[path] <= sampled_in[path]
        ]:
            flags = "-fno-omit-frame-pointer (32-bit ARM: and -marm)"
            remedies.append(Action(f"build {_file_names(without)} with {flags}"))
    where = f", mostly in {_file_names(worst)}" if any(worst) else ""
    yield diagnose(
        "shallow-stacks",
        f"{share:.0%} of the stacks stop within two frames of the sampled code{where}, so callers "
        "are missing",
        *remedies,
        origin=Origin.SAMPLES,
    )


def _innermost_user_frames(stacks: StackTable, stack: int) -> list[Frame]:
    """Enough to tell a shallow stack. The unmapped addresses of a broken walk do not count."""
    frames: list[Frame] = []
    while stack != NO_STACK and len(frames) <= _SHALLOW_DEPTH:
        frame = stacks.leaf(stack)
        is_code = frame.resolved or frame.library not in _UNMAPPED
        if frame.kind is FrameKind.CODE and is_code and not frame.inlined:
            frames.append(frame)
        stack = stacks.parent[stack]
    return frames


def _reaches_start(innermost_first: list[Frame]) -> bool:
    """The C library calls `main` and each thread's function, from code that often has no name."""
    inner, outer = innermost_first[0], innermost_first[-1]
    is_called_by_runtime = _is_runtime(outer.library) and not _is_runtime(inner.library)
    return is_called_by_runtime or bool(_ENTRY_POINTS.fullmatch(outer.name))


def _is_runtime(path: str) -> bool:
    return bool(_RUNTIME_LIBRARY.match(posixpath.basename(path)))


def _can_be_rebuilt(path: str) -> bool:
    return bool(path) and not path.startswith("[") and not _is_runtime(path)


def _file_names(paths: Iterable[str]) -> str:
    return ", ".join(posixpath.basename(path) for path in paths if path)
