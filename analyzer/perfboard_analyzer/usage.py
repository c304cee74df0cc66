"""Usage over time: each counter's range, and its shape."""

from math import isfinite

from perfboard_analyzer.results.run import Series
from perfboard_analyzer.scope import Scope
from perfboard_converters.model import Counter

_PARTS = 24


def usage_series(scope: Scope) -> list[Series]:
    """The target's own, then the highest of each group, so that a short table is varied."""
    found = [series for c in scope.profile.counters if (series := _summarize(scope, c))]
    ranks: dict[int, int] = {}
    seen: dict[str, int] = {}
    for series in sorted(found, key=lambda series: -series.mean):
        ranks[id(series)] = seen[series.group] = seen.get(series.group, 0) + 1
    return sorted(found, key=lambda series: (series.name != "process", ranks[id(series)]))


def _summarize(scope: Scope, counter: Counter) -> Series | None:
    points = [p for p in zip(counter.time_ns, counter.value, strict=True) if isfinite(p[1])]
    if not points:
        return None
    extent, parts = scope.extent, min(_PARTS, len(points))
    peaks: list[float | None] = [None] * parts
    for time_ns, value in points:
        part = (time_ns - extent.start_ns) * parts // (extent.duration_ns + 1)
        part = min(max(part, 0), parts - 1)
        known = peaks[part]
        peaks[part] = value if known is None else max(known, value)
    for part in range(1, parts):  # a value holds until the next
        if peaks[part] is None:
            peaks[part] = peaks[part - 1]
    values = [value for _, value in points]
    peak_ns, peak = max(points, key=lambda point: point[1])
    return Series(
        counter.group,
        counter.name,
        counter.unit,
        counter.pid,
        min=min(values),
        mean=sum(value / len(values) for value in values),
        max=peak,
        max_at_ns=scope.since_start(peak_ns),
        over_time=peaks,
    )
