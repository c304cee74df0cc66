"""Event totals with their top functions, and the ratios between them."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from perfboard_analyzer.functions import fold
from perfboard_analyzer.report import numbers
from perfboard_analyzer.report.document import Cell, Number, Section
from perfboard_analyzer.report.tables import top_table
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import Samples
from perfboard_core import events, manifest

_TOP_FUNCTIONS = 3
_FULLY_COUNTED = 0.995
_SAMPLED = "sampled"  # the scope of a total that is the sum of samples' periods
_ALIASES = {"cpu-cycles": "cycles", "branch-instructions": "branches"}

# Name, numerator, denominator, and whether it reads as a percentage.
_RATIOS = (
    ("instructions per cycle", "instructions", "cycles", False),
    ("cache miss rate", "cache-misses", "cache-references", True),
    ("branch miss rate", "branch-misses", "branches", True),
    ("L1 data miss rate", "L1-dcache-load-misses", "L1-dcache-loads", True),
    ("L1 instruction miss rate", "L1-icache-load-misses", "L1-icache-loads", True),
    ("last-level cache miss rate", "LLC-load-misses", "LLC-loads", True),
    ("data TLB miss rate", "dTLB-load-misses", "dTLB-loads", True),
    ("instruction TLB miss rate", "iTLB-load-misses", "iTLB-loads", True),
    ("cycles stalled in the front end", "stalled-cycles-frontend", "cycles", True),
    ("cycles stalled in the back end", "stalled-cycles-backend", "cycles", True),
    # The Arm architecture's own names, which are all that some cores offer.
    ("instructions per cycle", "inst_retired", "cpu_cycles", False),
    ("branch miss rate", "br_mis_pred", "br_pred", True),
    ("L1 data miss rate", "l1d_cache_refill", "l1d_cache", True),
    ("L1 instruction miss rate", "l1i_cache_refill", "l1i_cache", True),
    ("L2 miss rate", "l2d_cache_refill", "l2d_cache", True),
)


@dataclass
class EventTotal:
    name: str
    scope: str
    total: float | None
    unit: str
    reason: str | None = None  # why there is no total
    counted_share: float | None = None
    top_functions: list[dict[str, Any]] = field(default_factory=list)

    @property
    def is_scaled(self) -> bool:
        return self.counted_share is not None and self.counted_share < _FULLY_COUNTED


class Ratio(NamedTuple):
    name: str
    scope: str
    figure: Number
    estimated: bool


class Events:
    def __init__(self, scope: Scope, *, filtered: bool) -> None:
        """Counts cover a whole run, so under a filter only samples can give totals."""
        self.scope = scope
        counted = scope.profile.run.event_totals if scope.profile.run else []
        self.counts_dropped = bool(counted) and filtered
        self.totals = [] if filtered else list(map(_counted, counted))
        sampled = [s for s in scope.profile.samples.values() if s and not self._explains_waits(s)]
        if not self.totals and len(sampled) > 1:
            self.totals = [self._sampled(samples) for samples in sampled]
        self.ratios = _ratios(self.totals)

    def _explains_waits(self, samples: Samples) -> bool:
        scheduling = (
            events.scheduling_role(samples.event) is events.EventRole.SWITCH
            or events.scheduling_role(samples.event) is events.EventRole.WAKEUP
        )
        return scheduling and bool(self.scope.profile.switches)

    def _sampled(self, samples: Samples) -> EventTotal:
        tree = self.scope.tree
        folded = fold(samples.stack, samples.weight)
        total = folded.total
        top = [
            {"name": t.frame.name, "library": t.frame.library, "share": t.self_weight / total}
            for t in tree.functions(folded)[:_TOP_FUNCTIONS]
            if t.self_weight
        ]
        return EventTotal(samples.event, _SAMPLED, total, samples.unit, top_functions=top)

    def to_json(self) -> dict[str, Any]:
        if not self.totals:
            return {}
        return {
            "events": [dataclasses.asdict(total) for total in self.totals],
            "derived": [
                {
                    "name": r.name,
                    "scope": r.scope,
                    "value": r.figure.value,
                    "estimated": r.estimated,
                }
                for r in self.ratios
            ],
        }

    def findings(self) -> list[str]:
        by_scope: dict[str, list[str]] = {}
        for ratio in self.ratios:
            about = "about " if ratio.estimated else ""
            by_scope.setdefault(ratio.scope, []).append(f"{ratio.name} {about}{ratio.figure.text}")
        leads = {"process": "In the target", "system": "On the whole board"}
        return [
            f"{leads.get(scope, 'Going by samples')}: {', '.join(figures)}."
            for scope, figures in by_scope.items()
        ]

    def sections(self, rows: int) -> list[Section]:
        blocks: list[Any] = []
        if self.totals:
            columns = ["Event", "Scope", "Total", "Counted", "Top functions"]
            blocks.append(top_table(columns, self.totals, len(self.totals), _row))
        if any(total.is_scaled for total in self.totals):
            blocks.append("Events that shared a counter were counted in turns, and scaled up.")
        if any(total.scope == _SAMPLED for total in self.totals):
            blocks.append("Totals are estimated from samples. --event shows one in full.")
        if self.counts_dropped:
            blocks.append("Counted totals are of the whole run, so a filter leaves them out.")
        return [Section("Events", blocks)] if blocks else []


def _number(value: object) -> float | None:
    return value if isinstance(value, int | float) else None


def _counted(stored: manifest.EventTotal) -> EventTotal:
    top = msgspec.to_builtins(stored.top_functions)
    return EventTotal(
        stored.name,
        stored.scope,
        stored.total,
        stored.unit,
        stored.reason,
        stored.counted_share,
        top,
    )


def _row(event: EventTotal) -> list[Cell]:
    scope = "" if event.scope == _SAMPLED else event.scope
    if event.total is None:
        return [event.name, scope, "unavailable", "", str(event.reason or "")]
    top = ", ".join(
        f"{function.get('name')} {numbers.share(_number(function.get('share')) or 0).text}"
        for function in event.top_functions[:_TOP_FUNCTIONS]
    )
    counted = numbers.share(event.counted_share or 0) if event.is_scaled else ""
    return [event.name, scope, numbers.weight(event.total, event.unit), counted, top]


def _ratios(totals: list[EventTotal]) -> list[Ratio]:
    """Only between events of one scope, with the same modifiers and on the same kind of core."""
    groups: dict[tuple[str, str], dict[str, EventTotal]] = {}
    for total in totals:
        plain = events.plain_name(total.name)
        trimmings = total.name.replace(plain, "").rstrip("pP").rstrip(":")  # precision is no matter
        groups.setdefault((total.scope, trimmings), {})[_ALIASES.get(plain, plain)] = total
    ratios = {}
    for (scope, trimmings), group in groups.items():
        for name, above, below, is_share in _RATIOS:
            part, whole = group.get(above), group.get(below)
            if part and whole and part.total is not None and whole.total:
                value = part.total / whole.total
                label = f"{name} ({trimmings.strip('/')})" if trimmings.strip("/") else name
                figure = numbers.share(value) if is_share else numbers.decimal(value)
                estimated = scope == _SAMPLED or part.is_scaled or whole.is_scaled
                ratios[scope, label] = Ratio(label, scope, figure, estimated)
    return list(ratios.values())
