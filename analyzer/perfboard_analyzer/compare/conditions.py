"""What may make a comparison mislead, and what its intervals leave out."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence

from msgspec.structs import replace

from perfboard_analyzer.compare.sides import SIDES, Run, measured
from perfboard_analyzer.compare.stripped import StrippedBinaries
from perfboard_analyzer.names import INACTIVE_NAMES, MEASURE_NAMES
from perfboard_analyzer.patterns import some
from perfboard_analyzer.report.numbers import duration
from perfboard_analyzer.results.comparison import Outcome, Side, SpanChange
from perfboard_analyzer.trace import SLICE_EVENT
from perfboard_converters.assessment.cuts import find_cut
from perfboard_converters.model import CUTS_BY_FRAME
from perfboard_core.actions import GIVE_SYMBOLS, change_frequency
from perfboard_core.diagnostics import Action, Diagnostic, Origin, diagnose, merged
from perfboard_core.errors import InputError

_LENGTH_TOLERANCE = 0.10
_FREQUENCY_TOLERANCE = 0.03
_TEMPERATURE_TOLERANCE_C = 5.0
_CUT_TOLERANCE = 0.05
_FEW_RUNS = 4
_MOST_SPANS_NAMED = 4
_RECORD_ALIKE = "record both alike"


def warning(code: str, message: str, *remedies: Action | str, subject: str = "") -> Diagnostic:
    return diagnose(code, message, *remedies, origin=Origin.SAMPLES, subject=subject)


def check_conditions(
    before: Side,
    after: Side,
    runs: Sequence[list[Run]],
    spans: Sequence[SpanChange],
    *,
    is_gated: bool,
) -> Iterator[Diagnostic]:
    yield from _check_events(before, after)
    yield from _check_lengths(before, after, runs)
    yield from _check_machine(before, after)
    # Of spans that nobody asked to have judged, the table says enough.
    yield from _check_spans([span for span in spans if is_gated or span.deadline_ns is not None])
    if empty := unsampled_sides(before, after):
        effect = "only spans are compared" if spans else "functions are not compared"
        message = f"There are no samples {empty}, so {effect}"
        yield warning("only-spans", message, "give inputs with samples to compare functions")


def check_stripped(stripped: StrippedBinaries) -> Iterator[Diagnostic]:
    if rebuilt := sorted(stripped.rebuilt):
        yield warning(
            "different-builds",
            f"The unnamed functions of {some(rebuilt)} are compared only as a whole, since the "
            "inputs are not known to have the same build",
            GIVE_SYMBOLS,
        )
    if one_sided := sorted(stripped.one_sided.keys() - stripped.rebuilt):
        yield warning(
            "different-symbols",
            f"Only one side has the unnamed functions of {some(one_sided)}, so they are compared "
            "only as a whole, with what the other side has in their place",
            GIVE_SYMBOLS,
        )


def check_stacks(*sides: Sequence[Run]) -> Iterator[Diagnostic]:
    """A caller that one side's stacks reach, and the other's do not, would seem new."""
    effect = "so functions are not judged with their callees"
    old, new = ({method for run in side if (method := _call_graph(run))} for side in sides)
    if old and new and old != new:
        yield warning(
            "different-stacks",
            f"The sides found callers in different ways, {' and '.join(sorted(old))} before and "
            f"{' and '.join(sorted(new))} after, {effect}",
            Action(_RECORD_ALIKE, "--call-graph"),
        )
        return
    before, after = map(_cut_share, sides)
    if before is not None and after is not None and abs(after - before) >= _CUT_TOLERANCE:
        yield warning(
            "different-stacks",
            f"{before:.0%} of the stacks lack their outer callers before and {after:.0%} after, "
            f"{effect}",
            "see `perfboard analyze` of each side for the cause",
        )


def _call_graph(run: Run) -> str | None:
    """None where the input does not say."""
    if not run.samples:
        return None
    return run.samples.call_graph or ("none" if run.profile.source_format == "perf.data" else None)


def _cut_share(side: Sequence[Run]) -> float | None:
    """Of the samples of work; None if there are none."""
    cut = total = 0
    for run in side:
        stacks = run.profile.stacks
        has_cuts = not CUTS_BY_FRAME.keys().isdisjoint(stacks.frames)
        for stack, count in Counter(run.samples.stack if run.samples else ()).items():
            if stacks.leaf(stack).kind not in INACTIVE_NAMES:
                total += count
                cut += count if has_cuts and find_cut(stacks, stack) else 0
    return cut / total if total else None


def check_absent_spans(
    names: Sequence[str], unended: Container[str], *, is_gated: bool
) -> Iterator[Diagnostic]:
    """For deadlines whose spans the inputs have, but not in what is compared."""
    for name in names:
        message = f"no '{name}' in this range or these threads on either side"
        remedy = "choose a range, parts or threads in which one begins, or drop its --deadline"
        if name in unended:
            message, remedy = f"no '{name}' that ends, on either side", "record until it does"
        if is_gated:
            raise InputError(
                f"--fail-over cannot judge a deadline, as there is {message}: {remedy}"
            )
        message = f"There is {message}, so its deadline is not judged"
        yield warning("absent-spans", message, remedy, subject=name)


def unsampled_sides(*sides: Side) -> str:
    return " and ".join(name for name, s in zip(SIDES, sides, strict=True) if s.event is None)


def _check_events(before: Side, after: Side) -> Iterator[Diagnostic]:
    old, new = before.event, after.event
    if old and new and old != new:
        same = measured(old, before.event_unit) == measured(new, after.event_unit)
        effect = "That alone may move the figures" if same else "Their figures are not judged"
        yield warning(
            "different-events",
            f"The sides sampled different events, {old} and {new}. {effect}",
            _RECORD_ALIKE,
            Action("choose an event that both have", "--event"),
        )


def _check_lengths(before: Side, after: Side, runs: Sequence[list[Run]]) -> Iterator[Diagnostic]:
    old, new = before.duration_ns, after.duration_ns
    if old and new and _differ(old, new, _LENGTH_TOLERANCE):
        yield warning(
            "different-lengths",
            f"The sides differ in length: {duration(old).text} before and {duration(new).text} "
            "after. Times are not scaled, which is right only if both did the same work",
            "record the same work on both sides",
        )
    fixed = [n for n, side in zip(SIDES, runs, strict=True) if any(r.fixed_length for r in side)]
    if len(fixed) == 2:
        yield warning(
            "fixed-length",
            "Both sides were cut at a fixed length. A busy program fills that time however slow "
            "it is, so its total cannot show a slowdown, and when one function slows the others "
            "seem faster",
            "record a fixed amount of work to its end",
            "compare spans",
        )
    elif fixed:
        message = f"Only the {fixed[0]} side was cut at a fixed length, so it may hold less work"
        yield warning("one-side-cut", message, _RECORD_ALIKE)


def _check_machine(before: Side, after: Side) -> Iterator[Diagnostic]:
    old, new = before.frequency_mhz, after.frequency_mhz
    if old and new and _differ(old, new, _FREQUENCY_TOLERANCE):
        yield warning(
            "different-frequencies",
            f"The CPU frequency differs: {old:,.0f} MHz before and {new:,.0f} MHz after. "
            "Times differ by that alone",
            "fix the governor's frequency",
            Action("compare cycles", "--event cycles"),
        )
    old, new = before.temperature_c, after.temperature_c
    if old is not None and new is not None and abs(new - old) >= _TEMPERATURE_TOLERANCE_C:
        yield warning(
            "different-temperatures",
            f"The temperature differs: {old:.0f} °C before and {new:.0f} °C after. "
            "A hot board may throttle",
            "let it reach the same temperature before each run",
        )


def _differ(old: float, new: float, tolerance: float) -> bool:
    return abs(new - old) > tolerance * min(old, new)


def _check_spans(spans: Sequence[SpanChange]) -> Iterator[Diagnostic]:
    if lone := [span.name for span in spans if not span.measures]:
        message = f"These spans are on one side only, so they are not judged: {some(lone)}"
        yield warning("unmatched-spans", message, "give the spans the same names on both sides")
    scarce = [span for span in spans if _unjudged_measures(span)]
    for span in scarce[:_MOST_SPANS_NAMED]:
        yield warning(
            "few-spans",
            f"Too few '{span.name}' spans ({span.count.before:,} before, {span.count.after:,} "
            f"after) to judge their {', '.join(_unjudged_measures(span))}. "
            f"About {span.needed:,} a side are enough",
            "record for longer",
            "give more runs",
            subject=span.name,
        )
    if rest := scarce[_MOST_SPANS_NAMED:]:
        message = f"There are also too few spans of: {some(span.name for span in rest)}"
        yield warning("few-spans", message, "record for longer", "give more runs")


def _unjudged_measures(span: SpanChange) -> list[str]:
    changes = span.measures.items()
    return [MEASURE_NAMES[name] for name, change in changes if change.outcome is Outcome.UNJUDGED]


def input_diagnostics(runs: Sequence[list[Run]]) -> list[Diagnostic]:
    """The inputs' own, each led by the sides that have it."""
    sides: dict[Diagnostic, list[str]] = defaultdict(list)
    for name, side in zip(SIDES, runs, strict=True):
        found = (each for run in side for each in run.profile.diagnostics)
        for each in merged([*_check_losses(side), *found]):
            sides[each].append(name)
    return [
        replace(each, message=f"{' and '.join(names).capitalize()}: {each.message}")
        for each, names in sides.items()
    ]


def _check_losses(side: list[Run]) -> Iterator[Diagnostic]:
    """Over all of a side's runs, in place of each one's own count, but with its remedy."""
    if lost := sum(run.profile.lost_samples for run in side):
        message = f"{lost:,} samples were lost, so its times are too low"
        remedy = change_frequency("lower the frequency")
        general = diagnose("lost-samples", message, remedy, origin=Origin.READING)
        own = (d for run in side for d in run.profile.diagnostics if d.cause == general.cause)
        yield replace(next(own, general), message=message)


def coverage_notes(
    before: Side, after: Side, spans: Sequence[SpanChange], *, has_elapsed: bool
) -> list[str]:
    fewer, more = sorted((before.runs, after.runs))
    notes = ["Intervals are at 95 % for all functions together, and again for all spans."]
    if more == 1:
        notes.append(
            "With one run a side they cover sampling noise only, and not how runs vary with "
            "caches, other load, CPU frequency or memory layout. Give several runs a side for that."
        )
        if has_elapsed:
            notes.append("The interval of elapsed time is then an allowance, and not measured.")
    else:
        notes.append(
            "They cover sampling noise and the spread between runs, but not whatever changed on "
            "the machine between the sides: record the sides in turns."
        )
        if fewer == 1:
            notes.append("The lone run is taken to vary as those of the other side do.")
        if more < _FEW_RUNS:
            notes.append(f"So few runs leave them wide: {_FEW_RUNS} or more a side do much better.")
    if SLICE_EVENT in (before.event, after.event) and fewer == 1:
        notes.append("A trace's slices are measured, not sampled: each counts as one chance event.")
    if any(span.count.before for span in spans):
        notes.append(
            "The spans of a run are taken as independent, which a burst of slow ones is not."
        )
    return notes
