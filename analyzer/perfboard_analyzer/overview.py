"""What was read, and which part of it the filters kept."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from perfboard_analyzer.report.numbers import duration, microseconds, moment, plural
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import TIME_UNIT, Profile
from perfboard_converters.select import Selection

_NOTABLE_LOSS = 0.005


@dataclass
class Overview:
    whole: Profile
    selection: Selection
    scope: Scope

    @property
    def _sample_count(self) -> int:
        return sum(map(len, self.whole.samples.values()))

    @property
    def _filters(self) -> list[str]:
        selection = self.selection
        filters = [
            f"{kind} {' or '.join(map(str, wanted))}"
            for kind, wanted in (
                ("process", selection.processes),
                ("thread", selection.threads),
                ("category", selection.categories),
                ("event", [selection.event] if selection.event else []),
            )
            if wanted
        ]
        if self.scope.is_narrowed:
            profile = self.scope.profile
            start, end = (t - self.whole.start_ns for t in (profile.start_ns, profile.end_ns))
            filters.append(f"{moment(start).text} to {moment(end).text}")
        return filters

    def to_json(self) -> dict[str, Any]:
        whole, scope = self.whole, self.scope
        return {
            "format": whole.source_format,
            "samples": self._sample_count,
            "samples_by_event": {event: len(s) for event, s in whole.samples.items() if s},
            "lost_samples": whole.lost_samples,
            "duration_us": microseconds(whole.end_ns - whole.start_ns),
            "event": scope.samples.event or None,
            "unit": "us" if scope.unit == TIME_UNIT else scope.unit,
            "selected": {
                "filters": self._filters,
                "samples": len(scope.samples) if scope.sampled else 0,
                **scope.range_json(scope.extent),
            },
        }

    def describe(self) -> str:
        whole, scope = self.whole, self.scope
        contents = []
        if events := whole.metadata.get("trace", {}).get("events"):
            contents.append(plural(events, "event"))
        if scope.sampled and (samples := whole.samples.get(scope.samples.event)):
            contents.append(plural(len(samples), f"{samples.event} sample"))
        text = f"{whole.source_format}: {' and '.join(contents) or 'no samples'}"
        if whole.has_wall_clock:
            text += f" over {duration(whole.end_ns - whole.start_ns).text}"
        if whole.lost_samples:
            text += f", with {plural(whole.lost_samples, 'record')} lost"
        if self._filters:
            kept = f" ({plural(len(scope.samples), 'sample')})" if scope.sampled else ""
            text += f". Only {', '.join(self._filters)}{kept}"
        return text + "."
