"""Fitting what a pass asks for to what the board can do."""

import dataclasses

from perfboard_controller import diagnostics
from perfboard_controller.diagnostics import AddDiagnostic
from perfboard_controller.errors import Problem
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.probe import Probe, max_frequency_hz
from perfboard_controller.perf.tracefs import find_tracepoint
from perfboard_core import events
from perfboard_core.events import SCHEDULER_SWITCHES, SWITCHES, WAKEUPS
from perfboard_core.spec import DEFAULT_FREQUENCY_HZ, Frequency, RecordingSpec

_LOGS: dict[str, tuple[str, ...]] = {
    "moves between CPUs": (events.MIGRATIONS,),
    "hard interrupts": events.HARD_INTERRUPTS,
    "": events.TIMER_INTERRUPTS,  # elsewhere than on x86, the timer is among the hard ones
    "soft interrupts": events.SOFT_INTERRUPTS,
    "disk requests": events.DISK_REQUESTS,
}


def permitted_frequency_hz(spec: RecordingSpec, wanted: Frequency, add: AddDiagnostic) -> int:
    limit_hz = max_frequency_hz()
    if wanted == "max":
        return limit_hz or DEFAULT_FREQUENCY_HZ
    if limit_hz and wanted > limit_hz:
        add(diagnostics.frequency_lowered(spec, wanted, limit_hz))
        return limit_hz
    return wanted


def out_of_step_hz(most_hz: int) -> int:
    """A prime: at a round rate, samples would meet a periodic thread at the same few points."""
    primes = (hz for hz in range(most_hz, 1, -1) if all(hz % n for n in range(2, hz)))
    return next(primes, most_hz)


async def with_waits(
    sampling: Sampling,
    spec: RecordingSpec,
    probe: Probe,
    features: PerfFeatures,
    add: AddDiagnostic,
) -> Sampling:
    """With as much as the board has of what `--off-cpu` and `--latency` ask for."""
    if spec.off_cpu:
        sampling = await _with_off_cpu(sampling, probe, features, add)
    if spec.latency:
        sampling = await _with_latency(sampling, probe, features, add)
    return sampling


async def _with_latency(
    sampling: Sampling, probe: Probe, features: PerfFeatures, add: AddDiagnostic
) -> Sampling:
    if not features.system_wide:
        add(
            diagnostics.no_latency(
                Problem("this user may not record every CPU", paranoid_remedy(-1))
            )
        )
        return sampling
    sampling = dataclasses.replace(sampling, latency=True)
    # One trial shows that perf can record tracepoints. The kernel lists which others there are.
    wakeups = await probe.event(features, WAKEUPS, system_wide=False)
    if wakeups.problem:
        add(diagnostics.no_latency(wakeups.problem))
        return sampling
    logs: list[str] = []
    missing = []
    for what, names in _LOGS.items():
        if all(map(find_tracepoint, names)):
            logs += names
        elif what:
            missing.append(what)
    if missing:
        add(diagnostics.latency_in_part(missing))
    has_priorities = find_tracepoint(SCHEDULER_SWITCHES) is not None
    return dataclasses.replace(
        sampling, wakeups=True, has_priorities=has_priorities, logs=tuple(logs)
    )


async def _with_off_cpu(
    sampling: Sampling, probe: Probe, features: PerfFeatures, add: AddDiagnostic
) -> Sampling:
    switches = await probe.event(features, SWITCHES, system_wide=False)
    if switches.problem:
        add(diagnostics.no_off_cpu(switches.problem))
        return sampling
    wakeups = await probe.event(features, WAKEUPS, system_wide=False)
    if wakeups.problem:
        add(diagnostics.no_wakers(wakeups.problem))
    return dataclasses.replace(sampling, off_cpu=True, wakeups=wakeups.sampled)
