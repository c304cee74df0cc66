"""Event totals with their top functions, and the ratios between them."""

from msgspec.structs import replace

from perfboard_analyzer.functions import Fold, fold
from perfboard_analyzer.results.base import in_unit
from perfboard_analyzer.results.run import SAMPLED_SCOPE, CoreKindShare, Ratio, is_scaled
from perfboard_analyzer.scope import Scope
from perfboard_converters.core_kinds import on_core_kind, samples_asked_for
from perfboard_converters.model import Samples
from perfboard_core import events
from perfboard_core.manifest import EventTotal, FunctionShare

_TOP_OF_COUNTED = 10
_TOP_OF_SAMPLED = 3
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


def event_totals(scope: Scope, *, is_filtered: bool) -> list[EventTotal]:
    """Counts cover a whole run, so under a filter only samples can give totals."""
    run, by_event = scope.profile.run, scope.profile.samples
    if run and run.event_totals and not is_filtered:
        return [
            _with_present_names(scope, total)
            if total.sampled and total.scope == run.recorded.name
            else total
            for total in run.event_totals
        ]
    sampled = [s for s in by_event.values() if s and not scope.profile.explains_switches(s)]
    return [_sampled_total(scope, samples) for samples in sampled] if len(sampled) > 1 else []


def _with_present_names(scope: Scope, total: EventTotal) -> EventTotal:
    """The stored top functions have the names that the board found, and --symfs may give more."""
    samples = samples_asked_for(scope.profile.samples, total.name)
    top = _shares(scope, scope.tree.active(fold(samples.stack, samples.weight))) if samples else []
    top = [replace(each, share=round(each.share, 4)) for each in top]
    # Equal shares stay in the manifest's order.
    ranks = {each.name: rank for rank, each in enumerate(total.top_functions)}
    top.sort(key=lambda each: (-each.share, ranks.get(each.name, len(ranks))))
    return replace(total, top_functions=top[:_TOP_OF_COUNTED])


def _sampled_total(scope: Scope, samples: Samples) -> EventTotal:
    folded = fold(samples.stack, samples.weight)
    return EventTotal(
        samples.event,
        SAMPLED_SCOPE,
        total=folded.total,
        unit=samples.unit,
        sampled=True,
        top_functions=_shares(scope, scope.tree.active(folded))[:_TOP_OF_SAMPLED],
    )


def _shares(scope: Scope, folded: Fold) -> list[FunctionShare]:
    total = folded.total
    functions = (each for each in scope.tree.functions(folded) if each.self_weight)
    return [FunctionShare(each.name, each.library, each.self_weight / total) for each in functions]


def core_kind_shares(scope: Scope) -> list[CoreKindShare]:
    """How the active work divides between the kinds of core, the largest part first."""
    shares = []
    for index, kind in enumerate(scope.samples.core_kinds):
        samples = on_core_kind(scope.samples, index)
        active = scope.tree.active(fold(samples.stack, samples.weight))
        share = active.total / (scope.active.total or 1)
        top = _shares(scope, active)[:_TOP_OF_SAMPLED]
        part = CoreKindShare(kind.pmu, kind.event, len(samples), active.total, share, top)
        shares.append(in_unit(part, scope.unit))
    return sorted(shares, key=lambda each: -each.share)


def event_ratios(totals: list[EventTotal]) -> list[Ratio]:
    """Only between events of one scope, with the same modifiers and on the same kind of core."""
    groups: dict[tuple[str, str], dict[str, EventTotal]] = {}
    for total in totals:
        plain = events.plain_name(total.name)
        modifiers = total.name.replace(plain, "").rstrip("pP").rstrip(":")  # without precision
        groups.setdefault((total.scope, modifiers), {})[_ALIASES.get(plain, plain)] = total
    ratios = {}
    for (scope, modifiers), group in groups.items():
        for name, above, below, is_share in _RATIOS:
            part, whole = group.get(above), group.get(below)
            if part and whole and part.total is not None and whole.total:
                value = part.total / whole.total
                label = f"{name} ({modifiers.strip('/')})" if modifiers.strip("/") else name
                estimated = scope == SAMPLED_SCOPE or is_scaled(part) or is_scaled(whole)
                ratios[scope, label] = Ratio(label, scope, value, estimated, is_share)
    return list(ratios.values())
