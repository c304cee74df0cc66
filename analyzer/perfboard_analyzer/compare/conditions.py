"""What may make a comparison mislead, and what its intervals leave out."""

from collections.abc import Iterator

from perfboard_analyzer.compare.sides import Side
from perfboard_analyzer.report.numbers import duration
from perfboard_analyzer.trace import SLICE_EVENT
from perfboard_converters.model import TIME_UNIT, Samples
from perfboard_core import events

_LENGTH_TOLERANCE = 0.10
_FREQUENCY_TOLERANCE = 0.03
_TEMPERATURE_TOLERANCE_C = 5.0
_FEW_RUNS = 4


def measured(samples: Samples) -> str:
    """Equal for events whose weights can be set against each other."""
    return TIME_UNIT if samples.unit == TIME_UNIT else events.plain_name(samples.event)


def condition_warnings(before: Side, after: Side) -> Iterator[str]:
    if before.event and after.event and before.event != after.event:
        same = measured(before.samples[0]) == measured(after.samples[0])
        effect = "That alone may move the figures" if same else "Their figures are not judged"
        yield (
            f"The sides sampled different events, {before.event} and {after.event}. {effect}: "
            "record both alike, or choose an event that both have with --event."
        )
    yield from _length_warnings(before, after)
    old, new = before.frequency_mhz, after.frequency_mhz
    if old and new and _differ(old, new, _FREQUENCY_TOLERANCE):
        yield (
            f"The CPU frequency differs: {old:,.0f} MHz before and {new:,.0f} MHz after. "
            "Times differ by that alone: fix the governor's frequency, or compare --event cycles."
        )
    old, new = before.temperature_c, after.temperature_c
    if old is not None and new is not None and abs(new - old) >= _TEMPERATURE_TOLERANCE_C:
        yield (
            f"The temperature differs: {old:.0f} °C before and {new:.0f} °C after. "
            "A hot board may throttle: let it reach the same temperature before each run."
        )


def _differ(old: float, new: float, tolerance: float) -> bool:
    return abs(new - old) > tolerance * min(old, new)


def _length_warnings(before: Side, after: Side) -> Iterator[str]:
    old, new = before.length_ns, after.length_ns
    if old and new and _differ(old, new, _LENGTH_TOLERANCE):
        yield (
            f"The sides differ in length: {duration(old).text} before and {duration(new).text} "
            "after. Times are not scaled, which is right only if both did the same work."
        )
    fixed = [side for side in (before, after) if any(run.fixed_length for run in side.runs)]
    if len(fixed) == 2:
        yield (
            "Both sides were cut at a fixed length. A busy program fills that time however slow "
            "it is, so its total cannot show a slowdown, and when one function slows the others "
            "seem faster. Record a fixed amount of work to its end, or compare spans."
        )
    elif fixed:
        yield f"Only the {fixed[0].name} side was cut at a fixed length, so it may hold less work."


def input_warnings(before: Side, after: Side) -> list[str]:
    """What the readers skipped or assumed, each said once."""
    sides: dict[str, dict[str, None]] = {}
    for side in (before, after):
        texts = [text for run in side.runs for text in run.profile.warnings]
        if lost := sum(run.profile.lost_samples for run in side.runs):
            texts.append(f"{lost:,} samples were lost, so its times are too low.")
        for text in texts:
            sides.setdefault(text, {})[side.name] = None
    return [f"{' and '.join(names).capitalize()}: {text}" for text, names in sides.items()]


def coverage_notes(before: Side, after: Side) -> list[str]:
    fewer, more = sorted((len(before.runs), len(after.runs)))
    notes = ["Intervals are at 95 % for all functions together, and again for all spans."]
    if more == 1:
        notes.append(
            "With one run a side they cover sampling noise only, and not how runs vary with "
            "caches, other load, CPU frequency or memory layout. Give several runs a side for that."
        )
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
    if any(run.profile.spans for run in before.runs):
        notes.append(
            "The spans of a run are taken as independent, which a burst of slow ones is not."
        )
    return notes
