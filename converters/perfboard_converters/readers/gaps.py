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
    def longer_than(periods: int, least_ns: int) -> list[int]:
        return list(rows_over(samples.weight, max(periods * period_ns, least_ns)))

    stacks = builder.stacks
    if len(samples) < _STEADY_SAMPLES or not {IDLE_FRAME, PROGRAM_FRAME}.isdisjoint(stacks.frames):
        rows = longer_than(*_SAMPLES_ALWAYS)
    elif len(rows := longer_than(*_OFTEN_IDLE)) < _OFTEN:
        rows = longer_than(*_SAMPLES_ONLY_WORK)
    for row in rows:
        if stacks.leaf(samples.stack[row]) != IDLE_FRAME:
            time_ns, weight = samples.time_ns[row], samples.weight[row]
            builder.gaps.append(Gap(samples.thread[row], time_ns + period_ns, time_ns + weight))
            samples.weight[row] = period_ns
