"""Whether the samples add up to the CPU time that the kernel accounted to the target."""

import math
from collections.abc import Iterator

from perfboard_converters.assessment.coverage import change_frequency, check_ring
from perfboard_converters.model import TIME_UNIT, Profile, RunInfo, Samples
from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, WARNING, Action, Diagnostic, Origin, diagnose
from perfboard_core.events import CLOCK, recorded_name
from perfboard_core.manifest import Pass

_NOTE_SHARE = 0.1
_WARNING_SHARE = 0.2
_ACCOUNTING_ERROR_S = 0.05  # it is read in ticks, and not in the instant that perf starts or stops
_CHANCE_DEVIATIONS = 3
# With these, the recording is known to have gaps, and their own diagnostic has the remedy.
_GAP_CODES = ("perf-killed", "disk-full", "interrupted")
_GAP_SUBJECTS = ("cut off", "damaged file")


def check_shortfall(profile: Profile) -> Iterator[Diagnostic]:
    if profile.run is None or _has_known_gaps(profile, profile.run):
        return
    recorded, samples = profile.run.recorded, _clock_samples(profile, profile.run)
    used_s = recorded.target_user_cpu_s if samples.user_only else recorded.target_cpu_s
    if not (used_s and used_s > 0 and recorded.frequency_hz > 0):
        return
    period_s = 1 / recorded.frequency_hz
    sampled_s = sum(samples.weight) / 1e9
    missing_s = used_s - sampled_s - profile.lost_samples * period_s
    chance_s = _CHANCE_DEVIATIONS * math.sqrt(used_s * period_s)
    least_s = max(_NOTE_SHARE * used_s, chance_s + _ACCOUNTING_ERROR_S)
    if missing_s <= least_s:
        return
    # A thread's own timer loses what it had run of its last period, on each CPU.
    thread_count = 0 if recorded.per_cpu else _count_threads(profile, samples)
    cpus = profile.run.manifest.board.cpus or 1
    are_threads_short = thread_count * period_s * cpus >= missing_s / 2
    if samples.user_only and not are_threads_short:
        return  # the kernel's split into user and system time is too rough to go by alone
    if not samples and not are_threads_short:
        return  # `no-samples` says that
    cause = "so times are too low"
    if are_threads_short:
        cause = (
            f"so the shares may be wrong too: each of its {thread_count:,} threads had a timer of "
            f"its own, which misses a thread that runs for under {period_s * 1e3:.3g} ms"
        )
    yield diagnose(
        "missing-cpu-time",
        f"the samples cover {sampled_s:.2f} s of the {used_s:.2f} s of CPU time that the target "
        f"used{' in user space' if samples.user_only else ''} ({sampled_s / used_s:.0%}), {cause}",
        *_remedies(profile, recorded, are_threads_short=are_threads_short),
        level=WARNING if missing_s > _WARNING_SHARE * used_s else NOTE,
        origin=Origin.SAMPLES,
    )


def _clock_samples(profile: Profile, run: RunInfo) -> Samples:
    if event := recorded_name(CLOCK, profile.samples):
        return profile.samples[event]
    user_only = any(each.code == "user-space-only" for each in run.manifest.quality.findings)
    return Samples(CLOCK, TIME_UNIT, user_only=user_only)


def _has_known_gaps(profile: Profile, run: RunInfo) -> bool:
    recorded = run.recorded
    return (
        bool(profile.throttle_count)
        or any(check_ring(profile))
        or recorded.ended_by == "failure"
        or any(each.subject in _GAP_SUBJECTS for each in profile.diagnostics)
        or any(
            each.code in _GAP_CODES and recorded.name in (each.passes or (recorded.name,))
            for each in run.manifest.quality.findings
            if each.level == WARNING
        )
    )


def _count_threads(profile: Profile, samples: Samples) -> int:
    return len({*samples.thread, *profile.switches.thread})


def _remedies(profile: Profile, recorded: Pass, *, are_threads_short: bool) -> list[Action | str]:
    if not are_threads_short:
        # The time is in switching and exiting, or in processes that were out of perf's reach.
        return [actions.RECORD_SYSTEM, "check with `perfboard doctor` that the timer keeps up"]
    per_cpu: list[Action | str] = [actions.RECORD_UNIT, actions.LAUNCH]
    if recorded.per_cpu_remedy:
        per_cpu = [f"{recorded.per_cpu_remedy}, so that the command is sampled in a cgroup"]
    return [*per_cpu, change_frequency("raise the frequency", profile)]
