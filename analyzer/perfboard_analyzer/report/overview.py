"""What was read, how the run went and how far its figures can be trusted, in sentences."""

from collections.abc import Iterator

from perfboard_analyzer.report import links
from perfboard_analyzer.report.document import Caution, Note, Section, VerdictSection, finding
from perfboard_analyzer.report.numbers import duration, moment, plural
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_analyzer.results.run import RunSummary
from perfboard_core.diagnostics import NOTE, WARNING, Origin
from perfboard_core.manifest import UNFINISHED


def summary(result: AnalysisResult) -> str:
    selected, contents = result.selected, []
    if result.trace and result.trace.events:
        contents.append(plural(result.trace.events, "event"))
    recorded = {kind.event for kind in result.core_kinds} or {result.event or ""}
    samples = sum(result.samples_by_event.get(event, 0) for event in recorded)
    if selected.is_sampled and samples:
        contents.append(plural(samples, f"{result.event} sample"))
    text = f"{result.format}: {' and '.join(contents) or 'no samples'}"
    if result.has_wall_clock:
        text += f" over {duration(result.duration_ns).text}"
    if result.lost_samples:
        text += f", with {plural(result.lost_samples, 'record')} lost"
    if selected.filters:
        kept = f" ({plural(selected.samples, 'sample')})" if selected.is_sampled else ""
        text += f". Only {', '.join(selected.filters)}{kept}"
    return f"{_describe_run(result.run)}. {text}." if result.run else f"{text}."


def _describe_run(run: RunSummary) -> str:
    """`run 0007 of ./duty on cam1, pass process`."""
    words = (
        ("run {}", run.id),
        (" of {}", run.target.description),
        (" on {}", run.board.hostname),
        (", pass {}", run.pass_name),
    )
    return "".join(form.format(value) for form, value in words if value).strip(", ")


def run_findings(run: RunSummary, trigger_causes: str) -> Iterator[str]:
    """What must be known before the rest is read."""
    # A run is unfinished while it is being saved. A cancel is how one of no fixed length ends, and
    # the verdict says what any other cancel cut short.
    if run.status not in ("finished", "cancelled", *UNFINISHED):
        cause = f" ({run.error})" if run.error else ""
        text = f"The run did not finish: its status is {run.status}{cause}."
        yield finding(text, run.status, None, is_problem=True)
    if trigger := run.trigger:
        detail = f": {trigger.detail}" if trigger.detail else ""
        if trigger.at_ns < 0:
            early = duration(-trigger.at_ns).text
            text = (
                f"Snapshot triggered by {trigger.rule}{detail}. That moment is not in it: "
                f"what follows begins {early} later."
            )
            yield finding(text, early, None, is_problem=True)
            return
        at = moment(trigger.at_ns).text
        text = f"Snapshot triggered at {at} by {trigger.rule}{detail}.{trigger_causes}"
        delay = trigger.delay
        extent_ns = (delay.start_ns, delay.duration_ns) if delay else (trigger.at_ns, 0)
        yield finding(text, at, links.around(*extent_ns), is_problem=True)


def cautions(result: AnalysisResult) -> list[str]:
    """The warnings that are not among `result.warnings`, with those of a run's other passes."""
    found = [each for each in result.diagnostics if each.origin is not Origin.READING]
    if result.run:
        causes = {each.cause for each in result.diagnostics if each.level == WARNING}
        found += [each for each in result.run.verdict if each.cause not in causes]
    return [Caution(f"Caution: {each.text}.") for each in found if each.level == WARNING]


def verdict_section(run: RunSummary) -> Section:
    overall = (
        "Read these figures with the warnings and cautions above."
        if any(each.level == WARNING for each in run.verdict)
        else "Nothing was found that makes this run's figures doubtful."
    )
    notes = [Note(f"Note: {each.text}.") for each in run.verdict if each.level == NOTE]
    return VerdictSection("Verdict", [overall, *notes])
