"""The cost of each source line and each instruction of one function.

The input is read as for any analysis, and its symbolizer is kept. Samples are then summed by offset
(`costs.py`), the name is matched among the functions at those offsets (`matching.py`), and only
that function is disassembled and given its lines (`listing.py`) and their text (`sources.py`).
"""

import dataclasses
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from perfboard_analyzer.annotate.code import sampled_code
from perfboard_analyzer.annotate.costs import AddressCosts, Cost, Role
from perfboard_analyzer.annotate.listing import CodeListing
from perfboard_analyzer.annotate.matching import SampledFunction, find_function, function_of
from perfboard_analyzer.annotate.sources import SourceFinder
from perfboard_analyzer.kept_code import KeptCode
from perfboard_analyzer.names import brief_name
from perfboard_analyzer.overview import summarize_selection
from perfboard_analyzer.results.annotation import (
    AnnotationResult,
    InstructionCost,
    LineCost,
    SourceFile,
)
from perfboard_analyzer.results.base import Function, in_unit
from perfboard_analyzer.scope import Scope
from perfboard_converters.collector import collector_paused
from perfboard_converters.load import load
from perfboard_converters.model import TIME_UNIT, Frame, Profile, SourceLine
from perfboard_converters.options import ReadOptions
from perfboard_converters.select import Selection, main_samples, select
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_core.diagnostics import WARNING, Diagnostic, Origin, merged, skipped
from perfboard_core.errors import InputError

_NO_LINE = SourceLine("", 0)


@collector_paused()
def annotate(
    path: Path,
    pattern: str,
    options: ReadOptions,
    selection: Selection,
    source_folders: Sequence[Path] = (),
) -> AnnotationResult:
    kept = KeptCode(dataclasses.replace(options, lines=False), source_folders)
    whole = load(path, kept.read_options)
    _symbolizer(kept, whole)  # before a filter's error, which would only hide this one
    scope = _select(whole, selection)
    filters = summarize_selection(scope, selection).filters
    return Annotator(scope, kept, filters).annotate(pattern, whole.diagnostics)


def _symbolizer(kept: KeptCode, profile: Profile) -> Symbolizer:
    if kept.symbolizer is None:
        raise InputError(
            f"this input ({profile.source_format}) has names but no addresses, which annotating "
            "needs: give the run's folder, or a perf.data that perfboard decodes itself"
        )
    return kept.symbolizer


class Annotator:
    """For any number of the functions in one selection of samples."""

    def __init__(self, scope: Scope, kept: KeptCode, filters: list[str]) -> None:
        profile, samples = scope.profile, scope.samples
        self._scope, self._kept, self._filters = scope, kept, filters
        self._symbolizer = _symbolizer(kept, profile)
        if not samples.location:
            raise InputError(
                f"the samples of {samples.event} have no addresses, which annotating needs: choose "
                "another event with --event, or record this one outside a group"
            )
        code = sampled_code(profile.binaries, self._symbolizer)
        self._costs = AddressCosts(profile.locations, samples, code)

    def annotate(self, pattern: str, of_input: Sequence[Diagnostic]) -> AnnotationResult:
        function = find_function(pattern, self._costs, self._scope.unit)
        if function.is_partial_match:
            name = brief_name(function.frame)
            message = f"no sampled function is named '{pattern}', so this is {name}"
            remedy = "give the whole name if that is the one"
            function.code.diagnostics.append(skipped(message, remedy))
        result = self._result(function)
        found = merged([*of_input, *self._symbolizer.diagnostics(), *result.diagnostics])
        warnings = [d.text for d in found if d.level == WARNING and d.origin is Origin.READING]
        return replace(result, warnings=warnings, diagnostics=found)

    def annotate_frame(self, frame: Frame) -> AnnotationResult:
        """Its diagnostics are only those about this function's code."""
        for code in self._costs.offsets:
            code.diagnostics.clear()
        return self._result(function_of(frame, self._costs, self._scope.unit))

    def debug_file_bytes(self, frame: Frame) -> int:
        """The time and memory that its lines take to read grow with this."""
        own = (code for code in self._costs.offsets if code.binary.path == frame.library)
        return max((code.debug_file_bytes for code in own), default=0)

    def _result(self, function: SampledFunction) -> AnnotationResult:
        costs, unit = self._costs, self._scope.unit
        code, frame = function.code, function.frame
        code.require_files(frame)
        listing = CodeListing(function, costs)
        if not listing.has_lines:
            code.explain_missing_lines(frame)
        instructions, overall = _instruction_costs(function, listing, costs)
        lines = _line_costs(function, listing, costs) if listing.has_lines else []
        finder = SourceFinder(code, self._kept.source_folders, self._kept.read_options)
        sources = _find_sources(finder, function, lines)
        result = AnnotationResult(
            schema=1,
            function=Function(*frame),
            build_id=code.binary.build_id,
            event=self._scope.samples.event,
            unit="us" if unit == TIME_UNIT else "count",
            filters=self._filters,
            **vars(overall),
            selected_weight=sum(self._scope.active.weight.values()),
            lines=[in_unit(line, unit) for line in _with_text(lines, sources)],
            instructions=[in_unit(each, unit) for each in instructions],
            sources=sources,
            warnings=[],
            diagnostics=merged([*code.binary_diagnostics, *code.diagnostics, *finder.diagnostics]),
        )
        return in_unit(result, unit)


def _select(whole: Profile, selection: Selection) -> Scope:
    profile = select(whole, selection)
    # A filter that leaves none of the main event must not bring another event in its place.
    main = main_samples(whole if selection.event is None else profile)
    samples = profile.samples.get(main.event) if main else None
    if not samples:
        remedy = "record for longer" if selection == Selection() else "widen or drop a filter"
        raise InputError(
            "\n".join([f"there are no samples to annotate: {remedy}", *whole.warnings])
        )
    is_narrowed = selection.start_ns is not None or selection.end_ns is not None
    return Scope(profile, samples, origin_ns=whole.start_ns, is_narrowed=is_narrowed)


def _instruction_costs(
    function: SampledFunction, listing: CodeListing, costs: AddressCosts
) -> tuple[list[InstructionCost], Cost]:
    """Also that of the whole function, which is keyed by None."""

    @cache
    def keys_at(offset: int, role: Role) -> tuple[int | None, ...]:
        start = listing.entry_offset(offset, role)
        return () if start is None else (None, start)

    summed = costs.summed(function.code, keys_at)
    instructions, nothing = [], Cost()
    for offset, (instruction, symbol, lines, _) in listing.entries.items():
        file, line = lines[-1] if lines else _NO_LINE
        cost = vars(summed.get(offset, nothing))
        instructions.append(
            InstructionCost(offset, *instruction, symbol, **cost, file=file, line=line)
        )
    return instructions, Cost(
        sum(each.samples for each in instructions),
        sum(each.self_weight for each in instructions),
        summed.get(None, Cost()).total_weight,
    )


def _line_costs(
    function: SampledFunction, listing: CodeListing, costs: AddressCosts
) -> list[LineCost]:
    @cache
    def keys_at(offset: int, role: Role) -> tuple[SourceLine, ...]:
        start = listing.entry_offset(offset, role)
        return () if start is None else listing.entries[start].lines or (_NO_LINE,)

    summed = costs.summed(function.code, keys_at)
    names = dict.fromkeys(summed, function.frame.name) | {
        line: name
        for entry in listing.entries.values()
        for line, name in zip(entry.lines, entry.functions, strict=False)
        if line.line or line in summed
    }
    lines = [
        LineCost(*line, name, **vars(summed.get(line, Cost())))
        for line, name in sorted(names.items())
    ]
    return sorted(lines, key=lambda line: (-line.self_weight, -line.total_weight))


def _find_sources(
    finder: SourceFinder, function: SampledFunction, lines: list[LineCost]
) -> list[SourceFile]:
    """The function's own file, then those of inlined code that has a cost, the highest first."""
    frame = function.frame
    wanted: dict[str, set[int]] = defaultdict(set)
    if lines and frame.line:
        wanted[frame.file].add(frame.line)
    with_cost = {frame.file} | {line.file for line in lines if line.total_weight}
    for line in lines:
        if line.line and line.file in with_cost:
            wanted[line.file].add(line.line)
    return [finder.find(file, numbers) for file, numbers in wanted.items() if file]


def _with_text(lines: list[LineCost], sources: list[SourceFile]) -> list[LineCost]:
    texts = {(source.file, each.line): each.text for source in sources for each in source.excerpt}
    return [replace(line, text=texts.get((line.file, line.line))) for line in lines]
