"""Stretches in which a sampler took no samples.

A JavaScript profile gives only the moments of its samples, and each lasts until the next. Some
engines stop sampling while they are idle, and any sampler can be suspended. The sample before such
a gap would be charged with all of it.
"""

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import rows_over
from perfboard_converters.model import IDLE_FRAME, PROGRAM_FRAME, TIME_UNIT, Gap, Samples
from perfboard_core.diagnostics import skipped

# A gap is longer than so many periods, and than so many nanoseconds. V8 samples all the time, and
# is only held up now and then by tens of milliseconds, which the thread most likely spent there.
_SAMPLES_ALWAYS = (50, 100_000_000)
_SAMPLES_ONLY_WORK = (10, 5_000_000)
_OFTEN_IDLE = (3, 2_000_000)
_OFTEN = 10  # pauses, which are then no accident
_FEWEST_SAMPLES = 5  # to tell a period from
_STEADY_SAMPLES = 20
_INTERVALS_SEEN = 10_000


def separate_gaps(builder: ProfileBuilder) -> None:
    """The sample before a gap lasts one period."""
    for samples in builder.samples.values():
        if samples.unit == TIME_UNIT and samples.period_ns and len(samples) >= _FEWEST_SAMPLES:
            _separate(builder, samples, samples.period_ns)
    if gaps := builder.gaps:
        gaps.sort(key=lambda gap: gap.start_ns)
        total_s = sum(gap.end_ns - gap.start_ns for gap in gaps) / 1e9
        message = (
            f"{total_s:.3f} s were not sampled (gaps: {len(gaps):,}), and count for no function: "
            "the thread was idle, or the profiler was held up"
        )
        remedy = "use `perfboard record --off-cpu` to tell which"
        builder.warn(skipped(message, remedy, subject="gaps"))


def _separate(builder: ProfileBuilder, samples: Samples, period_ns: int) -> None:
    def longer_than(rule: tuple[int, int]) -> list[int]:
        return list(rows_over(samples.weight, _limit_ns(rule, period_ns)))

    stacks = builder.stacks
    samples_only_work = {IDLE_FRAME, PROGRAM_FRAME}.isdisjoint(stacks.frames)
    is_steady = samples_only_work and len(samples) >= _STEADY_SAMPLES
    rule = _SAMPLES_ONLY_WORK if is_steady else _SAMPLES_ALWAYS
    if samples_only_work:
        # Where work comes in short bursts, most intervals are gaps, and so is their median.
        if period_ns > _limit_ns(rule, short_ns := _short_interval_ns(samples)):
            samples.period_ns = period_ns = short_ns
        first_ns, has_start = samples.time_ns[0], builder.source_format == "cpuprofile"
        if has_start and first_ns - builder.start_ns > _limit_ns(rule, period_ns):
            builder.gaps.append(Gap(samples.thread[0], builder.start_ns, first_ns))
    if not is_steady or len(rows := longer_than(_OFTEN_IDLE)) < _OFTEN:
        rows = longer_than(rule)
    for row in rows:
        if stacks.leaf(samples.stack[row]) != IDLE_FRAME:
            time_ns, weight = samples.time_ns[row], samples.weight[row]
            builder.gaps.append(Gap(samples.thread[row], time_ns + period_ns, time_ns + weight))
            samples.weight[row] = period_ns


def _limit_ns(rule: tuple[int, int], period_ns: int) -> int:
    periods, least_ns = rule
    return max(periods * period_ns, least_ns)


def _short_interval_ns(samples: Samples) -> int:
    """The lowest decile of some of them. A few may be short by accident, and the last is cut."""
    some = sorted(filter(None, samples.weight[: min(len(samples) - 1, _INTERVALS_SEEN)]))
    return some[len(some) // 10 + 1] if len(some) > 1 else samples.period_ns or 0
