"""Fitting what a pass asks for to what the board can do."""

import dataclasses
from collections.abc import Callable

from perfboard_controller.perf.commands import Abilities, Sampling
from perfboard_controller.perf.probe import Probe, max_frequency_hz
from perfboard_controller.runs import verdict
from perfboard_controller.runs.plan import DEFAULT_FREQUENCY_HZ, Frequency
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.events import SWITCHES, WAKEUPS

Notice = Callable[[Diagnostic], None]


def permitted_frequency_hz(wanted: Frequency, notice: Notice) -> int:
    limit_hz = max_frequency_hz()
    if isinstance(wanted, str):
        return limit_hz or DEFAULT_FREQUENCY_HZ
    if limit_hz and wanted > limit_hz:
        notice(verdict.frequency_lowered(wanted, limit_hz))
        return limit_hz
    return wanted


async def with_off_cpu(
    sampling: Sampling, probe: Probe, abilities: Abilities, notice: Notice
) -> Sampling:
    switches = await probe.event(abilities, SWITCHES, system_wide=False)
    if not switches.sampled:
        notice(verdict.no_off_cpu(switches.reason))
        return sampling
    wakeups = await probe.event(abilities, WAKEUPS, system_wide=False)
    if not wakeups.sampled:
        notice(verdict.no_wakers(wakeups.reason))
    return dataclasses.replace(sampling, off_cpu=True, wakeups=wakeups.sampled)
