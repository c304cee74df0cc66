"""How far a run's figures can be trusted. Every finding is worded here, with its remedy."""

from collections.abc import Iterator

from perfboard_controller.config import MIB
from perfboard_controller.markers.hub import Collector
from perfboard_controller.perf.commands import Abilities
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_core.diagnostics import NOTE, WARNING, Diagnostic, Origin, diagnose
from perfboard_core.manifest import EventTotal, Manifest

HEAVY_PROFILER_SHARE = 0.1
_FULLY_COUNTED = 0.99


def judge_event(total: EventTotal) -> Iterator[Diagnostic]:
    what = f"{total.name} ({total.scope})"
    if not total.available:
        yield diagnose(
            "event-unavailable",
            f"{what} is unavailable: {total.reason}",
            "`perfboard doctor` lists the events that this board has",
            subject=what,
        )
        return
    if not total.sampled:
        yield diagnose(
            "event-not-sampled",
            f"{what} is counted, but its functions are unknown: {total.reason}",
            "read its total and rate, and take functions from CPU time",
            subject=what,
        )
    if total.counted_share is not None and total.counted_share < _FULLY_COUNTED:
        yield diagnose(
            "multiplexed",
            f"{what} had a counter {total.counted_share:.0%} of the time, "
            "so its total is an estimate",
            "measure fewer events in one run",
            subject=what,
        )


def judge_abilities(abilities: Abilities) -> Iterator[Diagnostic]:
    if abilities.user_only:
        yield diagnose(
            "user-space-only",
            "only user space was measured: time and events in the kernel are missing",
            paranoid_remedy(1),
        )
    if "--switch-events" not in abilities.options:
        yield diagnose(
            "no-switches",
            "context switches cannot be recorded, so time off the CPU is inferred from gaps",
            "use Linux and perf 4.3 or later",
        )
    if "--clockid=monotonic" not in abilities.options:
        yield diagnose(
            "no-monotonic-clock",
            "samples are on perf's own clock, so usage and spans may not line up with them",
            "use Linux and perf 4.1 or later",
        )


def profiler_cpu(cpu_s: float, recorded_s: float) -> Diagnostic:
    is_heavy = recorded_s > 2 and cpu_s > HEAVY_PROFILER_SHARE * recorded_s + 0.5
    return diagnose(
        "profiler-cpu",
        f"perf and the daemon used {cpu_s:.2f} s of CPU time, start-up included, to record for "
        f"{recorded_s:.1f} s",
        "for less, lower the frequency and use fp call graphs",
        level=WARNING if is_heavy else NOTE,
    )


def ignored(text: str) -> Diagnostic:
    return diagnose(
        "ignored-setting", text, "check its spelling and mode, or remove it", subject=text
    )


def frequency_lowered(wanted_hz: int, limit_hz: int) -> Diagnostic:
    return diagnose(
        "frequency-lowered",
        f"the frequency was lowered from {wanted_hz} Hz to the kernel's limit, {limit_hz} Hz",
        "ask for less, or raise kernel.perf_event_max_sample_rate with sysctl",
    )


def no_off_cpu(reason: str | None) -> Diagnostic:
    return diagnose("no-off-cpu", "off-CPU stacks could not be recorded", reason or "")


def no_wakers(reason: str | None) -> Diagnostic:
    return diagnose("no-wakers", "the threads that ended waits cannot be named", reason or "")


def missed_processes(count: int) -> Diagnostic:
    return diagnose(
        "missed-processes",
        f"{count} of the target's processes began as perf attached, and may be missing",
        "launch the program through perfboard, or record the whole system",
    )


def overlapped() -> Diagnostic:
    return diagnose(
        "conversion-overlap",
        "a conversion ran at low priority during this recording, and may have disturbed it",
        'use --conversion deferred (the setting "conversion") to convert afterwards',
        level=NOTE,
    )


def size_limit(limit_bytes: int) -> Diagnostic:
    return diagnose(
        "size-limit",
        f"recording stopped early, at its size limit of {limit_bytes / MIB:g} MiB",
        "lower the frequency, use fp call graphs, or raise --max-size or storage.max_recording_mib",
    )


def disk_full(advice: str) -> Diagnostic:
    return diagnose("disk-full", "recording stopped early, as there was no more room", advice)


def memory_folder_full() -> Diagnostic:
    return diagnose(
        "disk-full",
        "/dev/shm filled up while perf wrote the snapshot, so samples are missing throughout",
        "make /dev/shm larger (in a container: --shm-size), or lower --buffer",
    )


def perf_killed(name: str) -> Diagnostic:
    return diagnose(
        "perf-killed",
        f"perf did not stop when asked and was killed, so the end of pass '{name}' may be missing",
        "run `perfboard doctor`, and check that this perf suits the kernel",
    )


def not_converted(reason: str, level: str = "warning") -> Diagnostic:
    return diagnose(
        "not-converted",
        f"the recording was kept but not converted: {reason}",
        "`perfboard fetch` converts it on the host",
        level=level,
        origin=Origin.WRITING,
    )


def interrupted(run: Manifest) -> Diagnostic:
    message = "the daemon stopped during this run, so it holds only what had been recorded by then"
    remedy, level = "record again for a whole run", "warning"
    if run.recording_status:
        message = "the daemon stopped during this run's conversion, after the recording had ended"
        remedy, level = "nothing was lost", "note"
    if run.conversion_pending:
        remedy = f"the daemon's next start converts it; {remedy}"
    return diagnose("interrupted", message, remedy, level=level)


def second_pass_skipped(reason: str) -> Diagnostic:
    return diagnose(
        "no-second-pass", reason, "shorten the first pass, or let the command be relaunched"
    )


def target_failed(ending: str) -> Diagnostic:
    return diagnose("target-failed", f"the command {ending}", "its output is in output.log")


def leftovers_stopped(count: int) -> Diagnostic:
    return diagnose(
        "leftovers-stopped",
        f"the command exited and left {count} processes running, which were stopped with the run",
        "to profile them, keep the command in the foreground, or attach to them",
    )


def output_capped(dropped_bytes: int) -> Diagnostic:
    return diagnose(
        "output-capped",
        f"{dropped_bytes:,} bytes of the command's output were not kept",
        "raise storage.max_output_mib, or have it write to a file of its own",
        level=NOTE,
    )


def judge_markers(collector: Collector, dropped_bytes: int) -> Iterator[Diagnostic]:
    if dropped_bytes := dropped_bytes + collector.skipped_bytes:
        yield diagnose(
            "markers-capped",
            f"{dropped_bytes:,} bytes of the program's spans were not kept",
            "write fewer spans, or record for a shorter time",
        )
    for problem in collector.problems:
        yield diagnose(
            "no-markers",
            f"programs' own spans may be missing: {problem}",
            "use one daemon at a time, on a board with a writable /dev/shm",
            level=NOTE,
        )


def short_buffer(held_ns: int, wanted_ns: int, cause: str, remedy: str) -> Diagnostic:
    return diagnose(
        "short-buffer",
        f"the buffer held {max(0, held_ns) / 1e9:.1f} s of the {wanted_ns / 1e9:.1f} s that were "
        f"asked for, because {cause}",
        remedy,
        subject=cause,
    )
