"""What the daemon notices as it records. Each diagnostic is worded here, with its remedy.

A diagnostic is of a cause: those with the same code and subject are merged. An action is offered
only where it can help with this recording.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence

from msgspec.structs import replace

from perfboard_controller.config import MIB
from perfboard_controller.errors import Problem, quoted
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_core import actions
from perfboard_core.diagnostics import NOTE, WARNING, Action, Diagnostic, Origin, diagnose
from perfboard_core.manifest import EventTotal, Manifest
from perfboard_core.run_files import SNAPSHOT_PASS
from perfboard_core.spec import PassSpec, RecordingSpec, WakeupRule

HEAVY_PROFILER_SHARE = 0.1
_MOST_NAMES = 12
_FULLY_COUNTED = 0.99
_RUN_DOCTOR = "run `perfboard doctor` to see what this board can record"

AddDiagnostic = Callable[[Diagnostic], None]


def _in_passes(diagnostic: Diagnostic, names: Iterable[str]) -> Diagnostic:
    return replace(diagnostic, passes=tuple(dict.fromkeys(names)))


def _lower_frequency(spec: RecordingSpec, passes: Iterable[PassSpec]) -> list[Action]:
    """One action for each setting that governs these passes."""
    by_setting: dict[str, Action] = {}
    for each in passes:
        which = f" of pass '{each.name}'" if len(spec.stages) > 1 else ""
        text = f"lower the frequency{which}"
        action = actions.change_frequency(text, each.name, spec.main_pass.name)
        by_setting.setdefault(action.setting, action)
    return list(by_setting.values())


def _record_less(spec: RecordingSpec) -> list[Action]:
    smaller = [actions.USE_FRAME_POINTERS] if spec.raw_stacks else []
    return [*smaller, *_lower_frequency(spec, (stage[0] for stage in spec.stages))]


def unknown(what: str) -> Diagnostic:
    return diagnose(
        "ignored-setting",
        f"the unknown {what} is ignored",
        "correct it",
        "upgrade perfboard on the board",
        subject=what,
    )


def ignored(setting: str, reason: str) -> Diagnostic:
    return diagnose(
        "ignored-setting", f"{reason}, so {setting} is ignored", "leave it out", subject=setting
    )


def check_features(features: PerfFeatures) -> Iterator[Diagnostic]:
    if features.user_only:
        yield diagnose(
            "user-space-only",
            "only user space was measured: time and events in the kernel are missing",
            paranoid_remedy(1),
        )
    if "--switch-events" not in features.options:
        yield diagnose(
            "no-switches",
            "context switches cannot be recorded, so time off the CPU is inferred from gaps",
            "use Linux and perf 4.3 or later",
        )
    if "--clockid=monotonic" not in features.options:
        yield diagnose(
            "no-monotonic-clock",
            "samples are on perf's own clock, so usage and spans may not line up with them",
            "use Linux and perf 4.1 or later",
        )


def check_events(results: Iterable[tuple[EventTotal, Problem | None]]) -> Iterator[Diagnostic]:
    """Events that one problem keeps from being measured are reported together, in any scope."""
    by_problem: dict[tuple[bool, Problem], list[EventTotal]] = {}
    multiplexed = []
    for total, problem in results:
        if problem:
            by_problem.setdefault((total.available, problem), []).append(total)
        if total.counted_share is not None and total.counted_share < _FULLY_COUNTED:
            multiplexed.append(total)
    for (is_counted, (cause, fix)), totals in by_problem.items():
        if is_counted:
            found = diagnose(
                "event-not-sampled",
                f"only totals, and no functions, are known for {_event_names(totals)}: {cause}",
                fix or "take the functions from CPU time",
                subject=cause,
            )
        else:
            found = diagnose(
                "event-unavailable",
                f"{_event_names(totals)} could not be measured: {cause}",
                fix or _RUN_DOCTOR,
                subject=cause,
            )
        yield _in_passes(found, (total.scope for total in totals))
    if multiplexed:
        shares = (f"{_event_names([each])} {each.counted_share:.0%}" for each in multiplexed)
        found = diagnose(
            "multiplexed",
            "totals are estimates where an event had a counter for only part of the time: "
            + ", ".join(shares),
            "measure fewer events in one run",
        )
        yield _in_passes(found, (total.scope for total in multiplexed))


def _event_names(totals: Sequence[EventTotal]) -> str:
    scopes: dict[str, list[str]] = {}
    for total in totals:
        scopes.setdefault(total.name, []).append(total.scope)
    return ", ".join(f"{name} ({' and '.join(where)})" for name, where in scopes.items())


def profiler_cpu(
    spec: RecordingSpec, cpu_s: float, recorded_s: float, *, has_unwound: bool = False
) -> Diagnostic:
    start_up_s = 1 if has_unwound else 0.5
    is_heavy = recorded_s > 2 and cpu_s > HEAVY_PROFILER_SHARE * recorded_s + start_up_s
    # A light load is mostly start-up, which no setting lowers.
    remedies = _record_less(spec) if is_heavy else [Action("allow for it in the system's usage")]
    if is_heavy and has_unwound:
        remedies.append(actions.USE_FRAME_POINTERS)
    return diagnose(
        "profiler-cpu",
        f"perf and the daemon used {cpu_s:.2f} s of CPU time, start-up included, to record for "
        f"{recorded_s:.1f} s",
        *remedies,
        level=WARNING if is_heavy else NOTE,
    )


def frequency_lowered(spec: RecordingSpec, wanted_hz: int, limit_hz: int) -> Diagnostic:
    too_fast = [
        each for each in spec.passes if each.frequency != "max" and each.frequency > limit_hz
    ]
    remedies: list[Action | str] = [*_lower_frequency(spec, too_fast)]
    remedies.append("raise kernel.perf_event_max_sample_rate with sysctl")
    found = diagnose(
        "frequency-lowered",
        f"the frequency was lowered from {wanted_hz} Hz to the kernel's limit, {limit_hz} Hz",
        *remedies,
    )
    return _in_passes(found, (each.name for each in too_fast))


def callers_chosen(sampling: Sampling, reason: str) -> Diagnostic:
    """For `auto`."""
    if sampling.call_graph == "fp":
        method, other = "frame pointers", actions.USE_DWARF
    else:
        method = f"unwinding {sampling.stack_bytes // 1024} KiB of each stack"
        other = actions.USE_FRAME_POINTERS
    message = f"callers were found by {method}, since {reason}"
    return diagnose("call-graph", message, "use the run as it is", other, level=NOTE)


def _not_unwound(reason: str, *remedies: Action | str) -> Diagnostic:
    """For `auto`, where it would have unwound."""
    message = f"callers were found by frame pointers, and some may be missing, since {reason}"
    return diagnose("call-graph", message, *remedies)


def stacks_refused(problem: str) -> Diagnostic:
    return _not_unwound(f"stacks could not be copied ({problem})", _RUN_DOCTOR)


def waits_given_up(sampling: Sampling) -> Diagnostic:
    return _not_unwound(
        "there were too many waits to unwind, or the unwinder fell behind and lost records (this "
        f"board affords about {sampling.most_waits_per_s:,.0f} waits and wake-ups a second)",
        "record without off-CPU stacks for the true callers of CPU time",
        actions.USE_DWARF,
    )


def stacks_too_large() -> Diagnostic:
    reason = "copies of the stack would not fit the flight recorder's buffer"
    shorten = actions.change_duration("keep less time before the trigger", SNAPSHOT_PASS)
    return _not_unwound(reason, actions.ENLARGE_BUFFER, shorten, actions.USE_DWARF)


def stacks_too_expensive() -> Diagnostic:
    reason = "copying stacks would take the flight recorder over 1 % of a core"
    lower = actions.change_frequency("lower the frequency", SNAPSHOT_PASS)
    return _not_unwound(reason, lower, actions.USE_DWARF)


def waits_not_unwound() -> Diagnostic:
    return diagnose(
        "call-graph",
        "the stacks of waits and wake-ups were found by frame pointers, since copies of them would "
        "crowd everything else out of the buffer",
        "record a run for their true callers",
        actions.USE_DWARF,
        level=NOTE,
        subject="waits",
    )


def frequency_afforded(spec: RecordingSpec, wanted: PassSpec, frequency_hz: int) -> Diagnostic:
    found = diagnose(
        "frequency-lowered",
        f"the frequency was lowered from {wanted.frequency} Hz to {frequency_hz} Hz, to keep "
        "unwinding under a tenth of a core on this board",
        actions.change_frequency("set it yourself", wanted.name, spec.main_pass.name),
        actions.USE_FRAME_POINTERS,
        level=NOTE,
        subject="unwinding",
    )
    return _in_passes(found, [wanted.name])


def no_off_cpu(problem: Problem) -> Diagnostic:
    return diagnose(
        "no-off-cpu",
        f"off-CPU stacks need the context-switches event, but {problem.cause}",
        problem.fix or _RUN_DOCTOR,
    )


def no_latency(problem: Problem) -> Diagnostic:
    return diagnose(
        "no-latency",
        f"delays from wake-up to running cannot be measured: {problem.cause}",
        problem.fix or _RUN_DOCTOR,
    )


def latency_in_part(missing: list[str]) -> Diagnostic:
    return diagnose(
        "no-latency",
        f"this kernel has no tracepoints for {' or '.join(missing)}, so they are not among the "
        "causes of delays",
        "use a kernel with CONFIG_SMP, CONFIG_BLOCK and CONFIG_EVENT_TRACING",
        level=NOTE,
        subject="tracepoints",
    )


def no_wakers(problem: Problem) -> Diagnostic:
    return diagnose(
        "no-wakers",
        f"the threads that ended waits cannot be named: {problem.cause}",
        problem.fix or _RUN_DOCTOR,
    )


def missed_processes(spec: RecordingSpec, pass_name: str, count: int) -> Diagnostic:
    found = diagnose(
        "missed-processes",
        f"{count} of the target's processes began as perf attached, and may be missing",
        *_attach_otherwise(spec),
    )
    return _in_passes(found, [pass_name])


def missed_threads(spec: RecordingSpec, pass_name: str) -> Diagnostic:
    found = diagnose(
        "missed-processes",
        "threads kept exiting as this perf attached, so it was given those that lasted: threads "
        "that began in that moment may be missing, with any that they started",
        *_attach_otherwise(spec),
        subject="threads",
    )
    return _in_passes(found, [pass_name])


def _attach_otherwise(spec: RecordingSpec) -> list[Action]:
    is_launched = spec.target and spec.target.command
    return [actions.RECORD_SYSTEM] if is_launched else [actions.LAUNCH, actions.RECORD_SYSTEM]


def stopped_early(recorded_s: float, wanted_s: float) -> Diagnostic:
    return diagnose(
        "stopped-early",
        f"recording was stopped on request, after {recorded_s:.1f} s"
        + (
            f" of the {wanted_s:g} s that were asked for"
            if wanted_s
            else ", before its second pass ended"
        ),
        "use the run as it is",
        "record again and let it end",
        level=NOTE,
    )


def overlapped(*, is_own: bool) -> Diagnostic:
    whose = "the first pass" if is_own else "another run"
    return diagnose(
        "conversion-overlap",
        f"{whose} was converted at low priority during this recording, which may have disturbed it",
        actions.DEFER_CONVERSION if is_own else "record again once the board is idle",
        level=NOTE,
        subject=whose,
    )


def size_limit(spec: RecordingSpec, limit_bytes: int, *, is_boards: bool) -> Diagnostic:
    """`is_boards` says that the limit is the configuration's, which no request can raise."""
    return diagnose(
        "size-limit",
        f"recording stopped early, at its size limit of {limit_bytes / MIB:g} MiB",
        "raise storage.max_recording_mib on the board" if is_boards else actions.RAISE_MAX_SIZE,
        *_record_less(spec),
    )


def disk_full(advice: str) -> Diagnostic:
    return diagnose("disk-full", "recording stopped early, as there was no more room", advice)


def memory_folder_full() -> Diagnostic:
    return diagnose(
        "disk-full",
        "/dev/shm filled up while perf wrote the snapshot, so samples are missing throughout",
        "make /dev/shm larger (in a container: --shm-size)",
        actions.SHRINK_BUFFER,
        subject="/dev/shm",
    )


def perf_killed(pass_name: str) -> Diagnostic:
    found = diagnose(
        "perf-killed",
        "perf did not stop when asked and was killed, so the end of its recording may be missing",
        "run `perfboard doctor`, and check that this perf suits the kernel",
    )
    return _in_passes(found, [pass_name])


def not_converted(reason: str, level: str = WARNING) -> Diagnostic:
    return diagnose(
        "not-converted",
        f"the recording was kept but not converted, because {reason}, so the board has not "
        "checked its samples",
        "convert and check it on the host with `perfboard fetch`",
        level=level,
        origin=Origin.WRITING,
    )


def interrupted(run: Manifest) -> Diagnostic:
    will_convert = run.conversion_pending and not run.skip_conversion
    restart = ["start the daemon again, and it converts the recording"] if will_convert else []
    if run.recording_status:
        return diagnose(
            "interrupted",
            "the daemon stopped after this run's recording had ended, so nothing was lost",
            *(restart or ["use the run as it is"]),
            level=NOTE,
        )
    return diagnose(
        "interrupted",
        "the daemon stopped during this run, so it holds only what had been recorded by then",
        *[*restart, "record again for a whole run"],
    )


def second_pass_skipped(spec: RecordingSpec, reason: str) -> Diagnostic:
    return diagnose(
        "no-second-pass",
        reason,
        actions.change_duration("shorten the first pass", spec.main_pass.name),
        *([actions.RELAUNCH] if spec.target and spec.target.command else []),
    )


def target_failed(ending: str) -> Diagnostic:
    return diagnose(
        "target-failed", f"the command {ending}", "read its output in output.log", subject=ending
    )


def leftovers_stopped(count: int) -> Diagnostic:
    return diagnose(
        "leftovers-stopped",
        f"the command exited and left {count} processes running, which were stopped with the run",
        "keep the command in the foreground",
        actions.ATTACH,
    )


def output_capped(dropped_bytes: int, *, is_configurable: bool) -> Diagnostic:
    return diagnose(
        "output-capped",
        f"{dropped_bytes:,} bytes of the command's output were not kept",
        "have it write to a file of its own",
        *(["raise storage.max_output_mib on the board"] if is_configurable else []),
        level=NOTE,
    )


def markers_capped(spec: RecordingSpec, dropped_bytes: int) -> Diagnostic:
    return diagnose(
        "markers-capped",
        f"{dropped_bytes:,} bytes of the program's spans were not kept",
        "write fewer spans",
        actions.change_duration("record a shorter time", spec.main_pass.name),
    )


def no_markers(problem: Problem) -> Diagnostic:
    return diagnose(
        "no-markers",
        f"programs' own spans may be missing: {problem.cause}",
        problem.fix,
        level=NOTE,
        subject=problem.cause,
    )


def markers_crowded_out(
    lost_bytes: int, kept_s: tuple[float, float], *, has_after: bool
) -> Diagnostic:
    """`kept_s` is the stretch that is whole, counted from the trigger."""
    return diagnose(
        "markers-capped",
        f"{lost_bytes:,} bytes of the program's spans were not kept: apart from those that a rule "
        f"names, the snapshot has them only from about {max(0, -kept_s[0]):.1f} s before the "
        f"trigger to {max(0, kept_s[1]):.1f} s after it",
        "write fewer spans",
        actions.change_duration("keep less time before the trigger", SNAPSHOT_PASS),
        *([actions.SHORTEN_AFTER] if has_after else []),
    )


def markers_without_process(pid: int) -> Diagnostic:
    return diagnose(
        "no-markers",
        f"some spans do not say whose they are, and are shown on the busiest process, {pid}",
        "write `pid` and `tid` in each line",
        subject="pid",
    )


def no_thread(rule: WakeupRule, names: Sequence[str]) -> Diagnostic:
    listed = ", ".join(map(quoted, names[:_MOST_NAMES])) + ", …" * (len(names) > _MOST_NAMES)
    return diagnose(
        "no-thread",
        f"no thread of the target has been named {quoted(rule.thread)} so far, and the rule "
        f"{quoted(rule.text)} cannot fire until one is",
        f"name one of {listed}" if names else "give a name that `ps -eT` shows",
        subject=rule.text,
    )


def wakeups_missed() -> Diagnostic:
    return diagnose(
        "missed-wakeups",
        "the `wakeup:` rules were not checked for a while, as their threads switched faster than "
        "the daemon could follow, or a CPU went on or off",
        "name fewer threads, or one by its tid",
    )


def spooled() -> Diagnostic:
    return diagnose(
        "no-overwrite",
        "this perf's ring does not keep the newest samples, so the flight recorder has perf write "
        "to a file in memory and frees its older part, which takes more CPU time",
        "use perf 4.16 or later",
        level=NOTE,
    )


def buffer_filled(held_ns: int, wanted_ns: int, *, holds_trigger: bool) -> Diagnostic:
    filled = _short_buffer(held_ns, wanted_ns, "it filled up", actions.ENLARGE_BUFFER)
    return filled if holds_trigger else filled.with_actions([actions.ENLARGE_BUFFER])


def armed_late(held_ns: int, wanted_ns: int) -> Diagnostic:
    shorten = actions.change_duration("keep less time before the trigger", SNAPSHOT_PASS)
    return _short_buffer(held_ns, wanted_ns, "the recorder had only just been armed", shorten)


def ended_early(held_ns: int, wanted_ns: int) -> Diagnostic:
    cause = "the target or the recorder ended"
    return _short_buffer(held_ns, wanted_ns, cause, actions.SHORTEN_AFTER)


def stopped_for_delay(held_ns: int, wanted_ns: int) -> Diagnostic:
    cause = "it was saved early, before the delay that fired the rule could be overwritten"
    return _short_buffer(held_ns, wanted_ns, cause, actions.ENLARGE_BUFFER)


def _short_buffer(held_ns: int, wanted_ns: int, cause: str, action: Action) -> Diagnostic:
    return diagnose(
        "short-buffer",
        f"the buffer held {held_ns / 1e9:.1f} s of the {wanted_ns / 1e9:.1f} s that were asked "
        f"for, because {cause}",
        "use the snapshot as it is",
        action,
        subject=cause,
    )
