"""Which sampled function a name stands for."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from perfboard_analyzer.annotate.code import BinaryCode
from perfboard_analyzer.annotate.costs import AddressCosts
from perfboard_analyzer.names import base_name, spelled, without_template_arguments
from perfboard_analyzer.patterns import loose_matcher, some, suggest
from perfboard_analyzer.report import numbers
from perfboard_converters.model import Frame
from perfboard_converters.symbols.demangle import Demangler
from perfboard_core.errors import InputError

_CLONE = re.compile(r"(?:\.(?:cold|part|isra|constprop|lto_priv|llvm|localalias)(?:\.\d+)?)+$")
_ALIAS_PREFIX = re.compile(r"^_+(?:GI_+)?(?:libc_)?")
_PARAMETERS = re.compile(r"(?<!operator)\([^()]*\)(?: const)?$")
_LISTED = 12

_Sampled = dict[BinaryCode, dict[Frame, dict[int, int]]]  # each frame's depths, by offset


@dataclass
class SampledFunction:
    """One function of the source, with its clones, instantiations and inlined copies."""

    code: BinaryCode
    frames: set[Frame] = field(default_factory=set)
    # For each sampled offset, where the function is among the frames there.
    depths: dict[int, int] = field(default_factory=dict)
    is_partial_match: bool = False  # the name that was given is only somewhere within its own

    @property
    def frame(self) -> Frame:
        """It is inlined only if every copy is."""
        frame = min(self.frames, key=lambda each: (each.inlined, len(each.name), each.name))
        names = {_CLONE.sub("", each.name) for each in self.frames if each.inlined == frame.inlined}
        name = names.pop() if len(names) == 1 else without_template_arguments(frame.name)
        return frame._replace(name=name)


def find_function(pattern: str, costs: AddressCosts, unit: str) -> SampledFunction:
    if not pattern.strip():
        raise InputError("FUNCTION is empty: give a name that `perfboard analyze` shows")
    readings = list(_readings(pattern))
    for code, offsets in costs.offsets.items():
        if name := code.named_since(pattern, offsets):
            readings.append((name, code.binary.build_id or code.binary.path))
    symbols = {
        code: {code.function_at(offset).name for offset in offsets}
        for code, offsets in costs.offsets.items()
    }
    # Debug information is slow to read and to download, so start where a symbol has this name.
    likely = [code for code in symbols if any(name in symbols[code] for name, _ in readings)]
    sampled: _Sampled = {}
    for binaries in (likely, [code for code in symbols if code not in likely]):
        sampled |= {code: _functions_in(code, costs.offsets[code]) for code in binaries}
        for matcher in (_exactly, _without_scope, loose_matcher):
            for name, place in readings:
                found = _matching(sampled, matcher(name), place)
                if len(found) > 1:
                    raise _ambiguous(pattern, found, costs, unit)
                if found:
                    found[0].is_partial_match = matcher is loose_matcher
                    return found[0]
    raise _no_match(pattern, sampled)


def function_of(frame: Frame, costs: AddressCosts, unit: str) -> SampledFunction:
    """The one that a report's frame stands for, as `find_function` would give it for that name."""
    sampled: _Sampled = {}
    for code, offsets in costs.offsets.items():
        if code.binary.path == frame.library:
            code.require_files(frame)
            sampled[code] = _functions_in(code, offsets)
    name = _CLONE.sub("", frame.name)
    found = _matching(sampled, lambda other: _CLONE.sub("", other) == name, "")
    if len(found) > 1 and frame.line:
        found = [each for each in found if frame in each.frames] or found
    if len(found) > 1:
        raise _ambiguous(frame.name, found, costs, unit)
    if not found:
        raise InputError(f"no address was sampled in {spelled(frame.name)} or in what it calls")
    return found[0]


def _no_match(pattern: str, sampled: _Sampled) -> InputError:
    names = [frame.name for frames in sampled.values() for frame in frames]
    known = dict.fromkeys(names if "::" in pattern else map(_last_part, names))
    unnamed = [code.name for code in sampled if code.binary.missing_symbols]
    remedy = "`perfboard analyze --lines` shows which functions were sampled"
    if unnamed:
        remedy = f"Some code has no names, in {some(unnamed)}: give its files with --symfs DIR"
    return InputError(f"no sampled function matches '{pattern}'{suggest(pattern, known)}. {remedy}")


def _readings(pattern: str) -> Iterator[tuple[str, str]]:
    """A name and a place. The `@` of `memcpy@plt` is part of the name."""
    name, at, place = pattern.removesuffix(" (inlined)").rpartition("@")
    for each in [(name + at + place, ""), *([(name, place)] if name and place else [])]:
        yield _PARAMETERS.sub("", Demangler()(each[0])) or each[0], each[1]


def _exactly(wanted: str) -> Callable[[str], bool]:
    wanted = _CLONE.sub("", wanted)
    return lambda name: wanted in (bare := _CLONE.sub("", name), spelled(bare))


def _without_scope(wanted: str) -> Callable[[str], bool]:
    """`run` and `Job::run` for `app::Job<int>::run`, and `random` for glibc's `__random`."""

    def matches(name: str) -> bool:
        spellings = (name, _without_templates(name), _ALIAS_PREFIX.sub("", name))
        return any(f"::{each}".endswith(f"::{wanted}") for each in spellings)

    return matches


def _without_templates(name: str) -> str:
    return without_template_arguments(name).replace("<…>", "")


def _last_part(name: str) -> str:
    return _without_templates(name).rpartition("::")[2]


def _functions_in(code: BinaryCode, offsets: set[int]) -> dict[Frame, dict[int, int]]:
    depths: dict[Frame, dict[int, int]] = defaultdict(dict)
    for offset, (frames, _) in code.scopes(offsets).items():
        for depth, frame in enumerate(frames):
            depths[frame].setdefault(offset, depth)
    return depths


def _matching(
    sampled: _Sampled, has_name: Callable[[str], bool], place: str
) -> list[SampledFunction]:
    found: dict[object, SampledFunction] = {}
    for code, functions in sampled.items():
        for frame, depths in functions.items():
            if has_name(frame.name) and (not place or place in _places(code, frame)):
                function = found.setdefault((code, _identity(frame)), SampledFunction(code))
                function.frames.add(frame)
                function.depths |= depths
    return list(found.values())


def _identity(frame: Frame) -> object:
    """Debug information may name a function without its scope, and a macro defines several."""
    name = _CLONE.sub("", frame.name)
    return (frame.file, frame.line, _last_part(name)) if frame.line else name


def _places(code: BinaryCode, frame: Frame) -> list[str]:
    """What may follow `NAME@`, the most readable first."""
    file, binary = base_name(frame.file), code.binary
    in_source = [f"{file}:{frame.line}", file, f"{frame.file}:{frame.line}", frame.file]
    return [*(in_source if file else ()), code.name, binary.path, binary.build_id]


def _ambiguous(
    pattern: str, found: list[SampledFunction], costs: AddressCosts, unit: str
) -> InputError:
    def self_weight(function: SampledFunction) -> int:
        return sum(costs.leaves[function.code][offset] for offset in function.depths)

    rows = []
    for function in sorted(found, key=self_weight, reverse=True)[:_LISTED]:
        frame = min(function.frames, key=lambda each: (each.inlined, each.name))
        is_named = _exactly(frame.name)
        namesakes = [
            (other.code, each)
            for other in found
            for each in other.frames
            if other is not function and is_named(each.name)
        ]
        taken = {place for namesake in namesakes for place in _places(*namesake)}
        own = [place for place in _places(function.code, frame) if place and place not in taken]
        name = f"{frame.name}@{own[0]}" if namesakes and own else frame.name
        rows.append(f"  {numbers.weight(self_weight(function), unit).text:>9}  {name}")
    if len(found) > _LISTED:
        rows.append(f"  and {len(found) - _LISTED:,} more")
    heading = f"'{pattern}' matches {len(found):,} sampled functions: give one of these names"
    return InputError("\n".join([heading, *rows]))
