"""Whether a stretch of time was idle or busy, in words."""

from perfboard_analyzer.report.numbers import decimal, duration, share
from perfboard_analyzer.results.samples import Activity

_SEVERAL_THREADS = 1.05


def describe_load(activity: Activity, load: float, duration_ns: int) -> str:
    """`busy: 950 ms of work in 1.00 s (95.0 %)`."""
    known_ns = duration_ns - (activity.before_tracing_ns or 0)
    length = duration(known_ns).text
    since = ""
    if 100 * known_ns < 95 * duration_ns:
        since = f", from when tracing started, {duration(duration_ns - known_ns).text} in"
    if not load:
        return f"idle: no work was recorded in its {length}{since}"
    is_parallel = load > _SEVERAL_THREADS
    extent = f"{decimal(load).text} threads at once" if is_parallel else load_figure(load)
    work = duration(load * known_ns).text
    return f"{activity.state}: {work} of work in {length} ({extent}){since}"


def load_figure(load: float) -> str:
    return f"{decimal(load).text} cores" if load > _SEVERAL_THREADS else share(min(load, 1)).text


def describe_unknown_load(activity: Activity, duration_ns: int) -> str:
    """For an activity that is partly unknown."""
    work = f"{duration(activity.busy_weight).text} of work" if activity.busy_weight else "No work"
    rest = "the trace does not show the rest"
    if activity.not_sampled_ns:
        rest = f"{duration(activity.not_sampled_ns).text} was not sampled"
    return (
        f"{work} was recorded in {duration(duration_ns).text}; {rest}, so whether it was idle or "
        "busy is unknown."
    )
