"""The report on spans: figures for each name, and the slowest ones explained."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from perfboard_analyzer import names
from perfboard_analyzer.off_cpu import wording
from perfboard_analyzer.off_cpu.schedule import Schedule, Site, State
from perfboard_analyzer.patterns import suggest
from perfboard_analyzer.report.document import Cell, Section
from perfboard_analyzer.report.numbers import count, duration, microseconds, plural, share
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope
from perfboard_analyzer.spans.anatomy import Difference, Typical, extent
from perfboard_analyzer.spans.reasons import Reason, find_reasons
from perfboard_analyzer.spans.statistics import SpanStatistics, span_statistics
from perfboard_converters.model import Profile
from perfboard_core.errors import InputError

_NAMES_EXPLAINED = 20
_SLOWEST_EXPLAINED = 50  # of each name
_TYPICAL_SPANS = 200
_MOST_FINDINGS = 4
_CHANGES_IN_JSON = 10


@dataclass
class SlowSpan:
    statistics: SpanStatistics
    difference: Difference
    reasons: list[Reason]

    @property
    def kind(self) -> tuple[str, Hashable]:
        """The name and main reason. On a busy machine any span waits for a CPU, so that is last."""
        keys = sorted((r.key for r in self.reasons), key=lambda key: key is State.RUNNABLE)
        return self.statistics.name, keys[0] if keys else None

    def describe(self) -> str:
        span, scope = self.difference.span, self.difference.scope
        text = (
            f"'{span.name}' at {scope.moment(span.start_ns).text} took "
            f"{duration(span.duration_ns).text}"
        )
        if typical_ns := self.difference.typical.duration_ns:
            text += f", against a typical {duration(typical_ns).text}"
        reasons = [reason.text for reason in self.reasons] or ["No one cause stands out."]
        return " ".join([f"{text}.", *reasons])

    def to_json(self) -> dict[str, Any]:
        difference, anatomy = self.difference, self.difference.anatomy
        profile = difference.scope.profile
        return {
            **difference.scope.range_json(extent(difference.span)),
            "thread": names.thread_json(profile, difference.span.thread),
            "finding": self.describe(),
            "running_us": microseconds(anatomy.running_ns),
            **{f"{state.key}_us": microseconds(anatomy.off_ns[state]) for state in State},
            "functions": [
                {
                    **names.frame_json(change.frame),
                    "self_us": microseconds(change.self_ns),
                    "total_us": microseconds(change.total_ns),
                    "typical_self_us": microseconds(change.typical_self_ns),
                    "typical_total_us": microseconds(change.typical_total_ns),
                }
                for change in difference.functions[:_CHANGES_IN_JSON]
            ],
            "waits": [
                {
                    **wording.site_json(change.site),
                    "total_us": microseconds(change.total_ns),
                    "typical_total_us": microseconds(change.typical_ns),
                    "waker": wording.waker_json(
                        profile, change.longest.waker, change.longest.waker_stack
                    ),
                }
                for change in difference.sites[:_CHANGES_IN_JSON]
            ],
            "ran_instead": wording.replacements_json(profile, difference.replacements),
        }


class Latency:
    def __init__(
        self, selected: Profile, deadlines_ns: Mapping[str, int], scope: Scope, schedule: Schedule
    ) -> None:
        """Filters choose the spans. `scope` and `schedule` hold all that might explain them."""
        self._scope = scope
        self._schedule = schedule
        self.statistics = span_statistics(selected, deadlines_ns)
        known = dict.fromkeys(each.name for each in self.statistics)
        for name in deadlines_ns:
            if name not in known:
                raise InputError(f"--deadline: no span is named '{name}'{suggest(name, known)}")

    @cached_property
    def slowest(self) -> list[SlowSpan]:
        """In the order of the names, and within each the slowest first."""
        with_slow = [each for each in self.statistics if each.slow][:_NAMES_EXPLAINED]
        return [slow for each in with_slow for slow in self._explain(each)]

    def _explain(self, statistics: SpanStatistics) -> Iterator[SlowSpan]:
        typical = Typical(self._scope, self._schedule, statistics.typical(_TYPICAL_SPANS))
        for span in statistics.slow[:_SLOWEST_EXPLAINED]:
            difference = Difference(self._scope, self._schedule, span, typical)
            yield SlowSpan(statistics, difference, find_reasons(difference))

    @cached_property
    def _kinds(self) -> list[list[SlowSpan]]:
        """Slow spans grouped by main reason, so that a common one does not hide a rare one."""
        groups: dict[Hashable, list[SlowSpan]] = {}
        for slow in self.slowest:
            groups.setdefault(slow.kind, []).append(slow)
        kinds: list[list[SlowSpan]] = []
        for group in groups.values():
            if not any(_tells_of(kind[0], group[0]) for kind in kinds):
                kinds.append(group)
            if len(kinds) == _MOST_FINDINGS:
                break
        return kinds

    def to_json(self) -> dict[str, Any]:
        return {"spans": list(map(self._statistics_json, self.statistics))}

    def _statistics_json(self, each: SpanStatistics) -> dict[str, Any]:
        return {
            "name": each.name,
            "count": each.count,
            "median_us": microseconds(each.median_ns),
            "p99_us": microseconds(each.p99_ns),
            "worst_us": microseconds(each.worst_ns),
            "deadline_us": each.deadline_ns and microseconds(each.deadline_ns),
            "misses": each.misses,
            "slow": len(each.slow),
            "slowest": [slow.to_json() for slow in self.slowest if slow.statistics is each],
        }

    def findings(self) -> list[str]:
        findings = [_deadline_finding(s) for s in self.statistics if s.deadline_ns is not None]
        for worst, *others in self._kinds:
            at_least = "At least " if len(worst.statistics.slow) > _SLOWEST_EXPLAINED else ""
            alike = f" {at_least}{len(others)} more had the same main cause." if others else ""
            findings.append(worst.describe() + alike)
        return findings

    def sections(self, rows: int) -> list[Section]:
        # A trace's own section lists measures that occur once.
        if self._scope.profile.source_format == "trace" and not any(
            each.count > 1 or each.deadline_ns is not None for each in self.statistics
        ):
            return []
        columns = ["Count", "Median", "99th pct", "Worst", "Deadline", "Missed", "Span"]
        sections = [Section("Spans", [top_table(columns, self.statistics, rows, _statistics_row)])]
        if self.slowest:
            columns = ["At", "Took", "Running", "Blocked", "Waiting for a CPU", "Not running"]
            table = top_table([*columns, "Span", "Ran longer"], self.slowest, rows, self._slow_row)
            table.omitted_rows = sum(len(s.slow) for s in self.statistics) - len(table.rows)
            told = [r.key for k in self._kinds for r in k[0].reasons if isinstance(r.key, Site)]
            notes = wording.skipped_caller_note(self._scope.profile, told)
            sections.append(Section("Slow spans", [table, *notes]))
        return sections

    def _slow_row(self, slow: SlowSpan) -> list[Cell]:
        span, anatomy = slow.difference.span, slow.difference.anatomy
        least_ns = (span.duration_ns - slow.difference.typical.duration_ns) / 10
        longer = [
            f"{names.brief_name(change.frame)} +{duration(extra_ns).text}"
            for change in slow.difference.functions[:2]
            if (extra_ns := change.self_ns - change.typical_self_ns) > least_ns
            and slow.difference.running_excess_ns > least_ns
        ]
        return [
            self._scope.moment(span.start_ns),
            duration(span.duration_ns),
            duration(anatomy.running_ns),
            *(duration(time_ns) if time_ns > 0 else "" for time_ns in anatomy.off_ns),
            span.name,
            ", ".join(longer),
        ]


def _tells_of(told: SlowSpan, other: SlowSpan) -> bool:
    """Whether one telling covers both. A slow step makes the span around it slow too."""
    first, second = told.difference.span, other.difference.span
    is_nested = first.thread == second.thread and extent(first).overlap_ns(extent(second)) > 0
    is_told = any(reason.key == other.kind[1] for reason in told.reasons)
    return is_told and (is_nested or first.name == second.name)


def _deadline_finding(each: SpanStatistics) -> str:
    deadline = f"its {duration(each.deadline_ns or 0).text} deadline"
    outcome = (
        f"missed {deadline} {plural(each.misses, 'time')} in {each.count:,} "
        f"({share(each.misses, each.count).text})"
        if each.misses
        else f"met {deadline} every time ({plural(each.count, 'span')})"
    )
    return f"'{each.name}' {outcome}; the worst took {duration(each.worst_ns).text}."


def _statistics_row(each: SpanStatistics) -> list[Cell]:
    return [
        count(each.count),
        duration(each.median_ns),
        duration(each.p99_ns),
        duration(each.worst_ns),
        "" if each.deadline_ns is None else duration(each.deadline_ns),
        "" if each.misses is None else count(each.misses),
        each.name,
    ]
