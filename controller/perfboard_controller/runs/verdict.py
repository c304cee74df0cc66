"""How far a run's figures can be trusted. Every finding is worded here, with its remedy."""

import re
from collections.abc import Iterator

from msgspec import Struct

from perfboard_controller.config import MIB
from perfboard_controller.markers.hub import Collector
from perfboard_controller.perf.commands import Abilities
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.runs.manifest import EventTotal, Finding, FunctionShare, Manifest, Pass

UNKNOWN_SHARE = 0.05
SHALLOW_SHARE = 0.3
FEW_SAMPLES = 50
HEAVY_PROFILER_SHARE = 0.1
_NOTICEABLE_CPU_S = 0.2
_FULLY_COUNTED = 0.99
_REMEDY_START = r"(choose|convert|copy|give|install|lower|narrow|pass|record|run|use|write)\b"


class PassFacts(Struct):
    """What the converter saw in one recording."""

    samples: int = 0  # of the clock
    active_samples: int = 0
    lost: int = 0
    throttled: int = 0
    unknown_share: float = 0
    unknown_libraries: list[str] = []
    shallow_share: float = 0
    held_from_ns: int | None = None  # where a ring buffer that wrapped begins
    warnings: list[str] = []
    top_functions: dict[str, list[FunctionShare]] = {}


def judge_pass(recording: Pass, facts: PassFacts) -> Iterator[Finding]:
    where = f"pass '{recording.name}'"
    if facts.lost:
        share = facts.lost / (facts.lost + facts.samples)
        yield Finding(
            "lost-samples",
            f"{facts.lost:,} records ({share:.1%}) of {where} were lost, so its times are too low",
            "lower the frequency, use fp call graphs, or store runs on a faster disk",
        )
    if facts.throttled:
        yield Finding(
            "throttled",
            f"the kernel paused sampling {facts.throttled:,} times in {where}, "
            "so its times are too low",
            "lower the frequency",
        )
    yield from _judge_sample_count(recording, facts)
    if facts.unknown_share >= UNKNOWN_SHARE:
        yield Finding(
            "unknown-symbols",
            f"{facts.unknown_share:.0%} of the samples of {where} have no function name, mostly in "
            + ", ".join(facts.unknown_libraries),
            "analyze the run with --symfs SYSROOT, a folder of unstripped binaries or debug files",
        )
    if recording.call_graph and facts.shallow_share >= SHALLOW_SHARE:
        cure = (
            "build with -fno-omit-frame-pointer (32-bit ARM: and -marm), or use --call-graph dwarf"
        )
        if recording.call_graph == "dwarf":
            cure = "build with -fasynchronous-unwind-tables, and use a perf with libunwind or libdw"
        yield Finding(
            "shallow-stacks",
            f"{facts.shallow_share:.0%} of the stacks of {where} stop within two frames of the "
            "sampled code, so callers are missing",
            cure,
        )
    if recording.window_ns and facts.held_from_ns and facts.held_from_ns > recording.window_ns[0]:
        start_ns, end_ns = recording.window_ns
        yield short_buffer(
            end_ns - facts.held_from_ns, end_ns - start_ns, "it filled up", "raise --buffer"
        )
    for warning in facts.warnings:
        yield _from_warning(warning)


def _from_warning(text: str) -> Finding:
    """A converter's warning ends in its remedy, where it has one: after a colon or a full stop."""
    parts = re.fullmatch(r"(.+)[:.] (.+?)\.?", text)
    if parts and re.match(_REMEDY_START, parts[2], re.IGNORECASE):
        return Finding("conversion", parts[1], parts[2])
    return Finding("conversion", text.removesuffix("."), "allow for it when reading the figures")


def _judge_sample_count(recording: Pass, facts: PassFacts) -> Iterator[Finding]:
    where = f"pass '{recording.name}'"
    cpu_s = recording.target_cpu_s or 0
    if not facts.samples and cpu_s >= _NOTICEABLE_CPU_S and cpu_s * recording.frequency_hz >= 5:
        yield Finding(
            "no-samples",
            f"the target used {cpu_s:.1f} s of CPU time in {where}, but no sample was taken",
            "run `perfboard doctor`: the time may be in the kernel, or its timer may not sample",
        )
    elif facts.active_samples < FEW_SAMPLES:
        yield Finding(
            "few-samples",
            f"{where} has {facts.active_samples} samples of work, too few for exact shares: "
            "little ran on a CPU",
            "record for longer or at a higher frequency; to see why a program waits, use --off-cpu",
        )


def judge_event(total: EventTotal) -> Iterator[Finding]:
    what = f"{total.name} ({total.scope})"
    if not total.available:
        yield Finding(
            "event-unavailable",
            f"{what} is unavailable: {total.reason}",
            "`perfboard doctor` lists the events that this board has",
        )
        return
    if not total.sampled:
        yield Finding(
            "event-not-sampled",
            f"{what} is counted, but its functions are unknown: {total.reason}",
            "read its total and rate, and take functions from CPU time",
        )
    if total.counted_share is not None and total.counted_share < _FULLY_COUNTED:
        yield Finding(
            "multiplexed",
            f"{what} had a counter {total.counted_share:.0%} of the time, "
            "so its total is an estimate",
            "measure fewer events in one run",
        )


def judge_abilities(abilities: Abilities) -> Iterator[Finding]:
    if abilities.user_only:
        yield Finding(
            "user-space-only",
            "only user space was measured: time and events in the kernel are missing",
            paranoid_remedy(1),
        )
    if "--switch-events" not in abilities.options:
        yield Finding(
            "no-switches",
            "context switches cannot be recorded, so time off the CPU is inferred from gaps",
            "use Linux and perf 4.3 or later",
        )
    if "--clockid=monotonic" not in abilities.options:
        yield Finding(
            "no-monotonic-clock",
            "samples are on perf's own clock, so usage and spans may not line up with them",
            "use Linux and perf 4.1 or later",
        )


def profiler_cpu(cpu_s: float, recorded_s: float) -> Finding:
    is_heavy = recorded_s > 2 and cpu_s > HEAVY_PROFILER_SHARE * recorded_s + 0.5
    return Finding(
        "profiler-cpu",
        f"perf and the daemon used {cpu_s:.2f} s of CPU time, start-up included, to record for "
        f"{recorded_s:.1f} s",
        "for less, lower the frequency and use fp call graphs",
        "warning" if is_heavy else "note",
    )


def ignored(text: str) -> Finding:
    return Finding("ignored-setting", text, "check its spelling and mode, or remove it")


def frequency_lowered(wanted_hz: int, limit_hz: int) -> Finding:
    return Finding(
        "frequency-lowered",
        f"the frequency was lowered from {wanted_hz} Hz to the kernel's limit, {limit_hz} Hz",
        "ask for less, or raise kernel.perf_event_max_sample_rate with sysctl",
    )


def no_off_cpu(reason: str | None) -> Finding:
    return Finding("no-off-cpu", "off-CPU stacks could not be recorded", reason or "")


def no_wakers(reason: str | None) -> Finding:
    return Finding("no-wakers", "the threads that ended waits cannot be named", reason or "")


def missed_processes(count: int) -> Finding:
    return Finding(
        "missed-processes",
        f"{count} of the target's processes began as perf attached, and may be missing",
        "launch the program through perfboard, or record the whole system",
    )


def overlapped() -> Finding:
    return Finding(
        "conversion-overlap",
        "a conversion ran at low priority during this recording, and may have disturbed it",
        'use --conversion deferred (the setting "conversion") to convert afterwards',
        "note",
    )


def size_limit(limit_bytes: int) -> Finding:
    return Finding(
        "size-limit",
        f"recording stopped early, at its size limit of {limit_bytes / MIB:g} MiB",
        "lower the frequency, use fp call graphs, or raise --max-size or storage.max_recording_mib",
    )


def disk_full(advice: str) -> Finding:
    return Finding("disk-full", "recording stopped early, as there was no more room", advice)


def memory_folder_full() -> Finding:
    return Finding(
        "disk-full",
        "/dev/shm filled up while perf wrote the snapshot, so samples are missing throughout",
        "make /dev/shm larger (in a container: --shm-size), or lower --buffer",
    )


def perf_killed(name: str) -> Finding:
    return Finding(
        "perf-killed",
        f"perf did not stop when asked and was killed, so the end of pass '{name}' may be missing",
        "run `perfboard doctor`, and check that this perf suits the kernel",
    )


def not_converted(reason: str, level: str = "warning") -> Finding:
    return Finding(
        "not-converted",
        f"the recording was kept but not converted: {reason}",
        "`perfboard fetch` converts it on the host",
        level,
    )


def interrupted(run: Manifest) -> Finding:
    message = "the daemon stopped during this run, so it holds only what had been recorded by then"
    remedy, level = "record again for a whole run", "warning"
    if run.recording_status:
        message = "the daemon stopped during this run's conversion, after the recording had ended"
        remedy, level = "nothing was lost", "note"
    if run.conversion_pending:
        remedy = f"the daemon's next start converts it; {remedy}"
    return Finding("interrupted", message, remedy, level)


def second_pass_skipped(reason: str) -> Finding:
    return Finding(
        "no-second-pass", reason, "shorten the first pass, or let the command be relaunched"
    )


def target_failed(ending: str) -> Finding:
    return Finding("target-failed", f"the command {ending}", "its output is in output.log")


def leftovers_stopped(count: int) -> Finding:
    return Finding(
        "leftovers-stopped",
        f"the command exited and left {count} processes running, which were stopped with the run",
        "to profile them, keep the command in the foreground, or attach to them",
    )


def output_capped(dropped_bytes: int) -> Finding:
    return Finding(
        "output-capped",
        f"{dropped_bytes:,} bytes of the command's output were not kept",
        "raise storage.max_output_mib, or have it write to a file of its own",
        "note",
    )


def judge_markers(collector: Collector, dropped_bytes: int) -> Iterator[Finding]:
    if dropped_bytes := dropped_bytes + collector.skipped_bytes:
        yield Finding(
            "markers-capped",
            f"{dropped_bytes:,} bytes of the program's spans were not kept",
            "write fewer spans, or record for a shorter time",
        )
    for problem in collector.problems:
        yield Finding(
            "no-markers",
            f"programs' own spans may be missing: {problem}",
            "use one daemon at a time, on a board with a writable /dev/shm",
            "note",
        )


def short_buffer(held_ns: int, wanted_ns: int, cause: str, remedy: str) -> Finding:
    return Finding(
        "short-buffer",
        f"the buffer held {max(0, held_ns) / 1e9:.1f} s of the {wanted_ns / 1e9:.1f} s that were "
        f"asked for, because {cause}",
        remedy,
    )
