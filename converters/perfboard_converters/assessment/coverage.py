"""Whether the samples cover the work that was done."""

from collections.abc import Iterator, Mapping
from typing import Any

from perfboard_converters.core_kinds import samples_asked_for
from perfboard_converters.model import Profile, Samples
from perfboard_core import actions
from perfboard_core.diagnostics import Action, Diagnostic, Origin, diagnose
from perfboard_core.run_files import SECOND_PASS

FEW_SAMPLES = 50
_NOTICEABLE_CPU_S = 0.2
_EXPECTED_SAMPLES = 5  # with fewer, none at all may be chance
_FULL_RING_SHARE = 0.9
_FAR_OFF_FACTOR = 1.5
_FAR_OFF_EVENTS = 10  # as many may follow the last sample of any rare event


def check_losses(profile: Profile, samples: Samples) -> Iterator[Diagnostic]:
    lower_frequency = change_frequency("lower the frequency", profile)
    if lost := profile.lost_samples:
        others: list[Action | str] = []
        if samples.call_graph == "dwarf":
            others.append(actions.USE_FRAME_POINTERS)
        is_unwound = bool(profile.run and profile.run.recorded.unwound)
        if not is_unwound:
            others.append("use a faster disk" if profile.run else "give perf a larger buffer (-m)")
        elif samples.user_only:
            others.append("raise `ulimit -l`, which bounds perf's buffer without root")
        cause = ", as unwinding could not keep up" * is_unwound
        share = lost / (lost + sum(map(len, profile.samples.values())))
        yield diagnose(
            "lost-samples",
            f"perf lost {lost:,} samples ({share:.1%}){cause}, so busy stretches are under-counted",
            lower_frequency,
            *others,
            origin=Origin.READING,
        )
    if profile.throttle_count:
        yield diagnose(
            "throttled",
            f"the kernel throttled sampling {profile.throttle_count:,} times, so some CPU time "
            "has no samples",
            lower_frequency,
            origin=Origin.READING,
        )


def check_sample_count(profile: Profile, samples: Samples, work_count: int) -> Iterator[Diagnostic]:
    recorded = profile.run.recorded if profile.run else None
    cpu_s = (recorded.target_cpu_s or 0) if recorded else 0
    expected_count = cpu_s * recorded.frequency_hz if recorded else 0
    if not samples and cpu_s >= _NOTICEABLE_CPU_S and expected_count >= _EXPECTED_SAMPLES:
        yield diagnose(
            "no-samples",
            f"the target used {cpu_s:.1f} s of CPU time, but no sample was taken",
            "run `perfboard doctor`: the time may be in the kernel, or its timer may not sample",
            origin=Origin.READING,
        )
    elif work_count < FEW_SAMPLES:
        message = "the input holds no samples of work"
        if samples:
            message = f"only {work_count} of the samples are of work, too few for exact shares"
        elif reported := report_of_quiet_target(profile):
            message = reported.message
        yield diagnose(
            "few-samples",
            message,
            "record for longer",
            change_frequency("raise the frequency", profile),
            *([actions.RECORD_OFF_CPU] if _would_off_cpu_add_waits(profile) else []),
            origin=Origin.SAMPLES if any(profile.samples.values()) else Origin.READING,
        )


def report_of_quiet_target(profile: Profile) -> Diagnostic | None:
    """A reader's word that a whole file has no samples. Its settings may be another pass's."""
    for each in profile.diagnostics:
        has_settings = any(action.setting for action in each.actions)
        if each.code == "few-samples" and has_settings and not profile.lost_samples:
            return each
    return None


def _would_off_cpu_add_waits(profile: Profile) -> bool:
    if run := profile.run:
        is_for_events = run.recorded.name not in (run.manifest.main_pass, SECOND_PASS)
        if is_for_events or run.recorded.off_cpu:
            return False
    return not any(map(profile.explains_switches, profile.samples.values()))


def check_weights(profile: Profile) -> Iterator[Diagnostic]:
    """At a set frequency, a sample's weight is the kernel's guess, which a burst throws off."""
    run = profile.run
    if run is None or profile.lost_samples or profile.throttle_count:  # which are reported
        return
    for total in run.manifest.event_totals:
        if total.scope != run.recorded.name or total.unit != "count" or not total.total:
            continue
        samples = samples_asked_for(profile.samples, total.name) if total.sampled else None
        if not samples:
            continue
        weight = sum(samples.weight)
        less, more = sorted((weight, total.total))
        if more > max(less * _FAR_OFF_FACTOR, less + _FAR_OFF_EVENTS):
            yield diagnose(
                "rough-weights",
                f"the samples of {total.name} add up to {weight:,}, but {total.total:,} were "
                "counted, so its figures by function are far off",
                "rely on the counted total",
                "record for longer",
                origin=Origin.SAMPLES,
                subject=total.name,
            )


def check_kernel(samples: Samples) -> Iterator[Diagnostic]:
    if samples.user_only:
        yield diagnose(
            "user-space-only",
            "only user space was measured: time and events in the kernel are missing",
            "record without `:u`, as root or after `sudo sysctl kernel.perf_event_paranoid=1`",
            origin=Origin.SAMPLES,
        )


def rings_whole_from_ns(metadata: Mapping[str, Any], ring_bytes: int) -> int:
    """Where the ring that wrapped last begins, or 0 if none did."""
    first_ns, sizes = (metadata.get(key, {}) for key in ("cpu_first_ns", "cpu_bytes"))
    full_bytes = ring_bytes * _FULL_RING_SHARE
    return max((ns for cpu, ns in first_ns.items() if sizes[cpu] >= full_bytes), default=0)


def check_ring(profile: Profile) -> Iterator[Diagnostic]:
    """A snapshot is whole only from where the ring that wrapped last begins."""
    recorded = profile.run.recorded if profile.run else None
    if not (recorded and recorded.window_ns and recorded.ring_bytes):
        return
    held_from_ns = rings_whole_from_ns(profile.metadata, recorded.ring_bytes)
    start_ns, end_ns = recorded.window_ns
    if held_from_ns > start_ns:
        yield diagnose(
            "short-buffer",
            f"the buffer held {max(0, end_ns - held_from_ns) / 1e9:.1f} s of the "
            f"{(end_ns - start_ns) / 1e9:.1f} s that were asked for, because it filled up",
            actions.ENLARGE_BUFFER,
            origin=Origin.SAMPLES,
        )


def change_frequency(text: str, profile: Profile) -> Action:
    if run := profile.run:
        return actions.change_frequency(text, run.recorded.name, run.manifest.main_pass)
    return actions.change_frequency(text)
