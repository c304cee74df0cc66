"""Fitting what a pass asks for to what the board can do."""

import dataclasses

from perfboard_controller import diagnostics
from perfboard_controller.diagnostics import AddDiagnostic
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.probe import Probe, max_frequency_hz
from perfboard_core.events import SWITCHES, WAKEUPS
from perfboard_core.spec import DEFAULT_FREQUENCY_HZ, Frequency, RecordingSpec


def permitted_frequency_hz(spec: RecordingSpec, wanted: Frequency, add: AddDiagnostic) -> int:
    limit_hz = max_frequency_hz()
    if wanted == "max":
        return limit_hz or DEFAULT_FREQUENCY_HZ
    if limit_hz and wanted > limit_hz:
        add(diagnostics.frequency_lowered(spec, wanted, limit_hz))
        return limit_hz
    return wanted


async def with_off_cpu(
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
