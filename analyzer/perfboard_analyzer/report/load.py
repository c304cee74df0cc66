"""Whether a stretch of time was idle or busy, in words."""

from perfboard_analyzer.report.numbers import decimal, duration, share
from perfboard_analyzer.results.samples import Activity


def describe_load(activity: Activity, load: float, duration_ns: int) -> str:
    """`busy: 950 ms of work in 1.00 s (95.0 %)`."""
    length = duration(duration_ns).text
    if not activity.busy_weight:
        return f"idle: no work was recorded in its {length}"
    extent = f"{decimal(load).text} threads at once" if load > 1.05 else share(min(load, 1)).text
    return f"{activity.state}: {duration(activity.busy_weight).text} of work in {length} ({extent})"
