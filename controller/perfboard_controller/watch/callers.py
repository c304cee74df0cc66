"""Fitting true stacks to the flight recorder's promises: a bounded ring, and 1 % of a core."""

import dataclasses
import os

from perfboard_controller import diagnostics
from perfboard_controller.diagnostics import AddDiagnostic
from perfboard_controller.perf.commands import Sampling
from perfboard_controller.perf.unwinding_cost import copy_cost_s
from perfboard_controller.runs.callers import Callers, frame_pointers
from perfboard_controller.services import Services
from perfboard_controller.watch.ring import holds_window
from perfboard_core.spec import WatchSpec

_STACK_KIB = (16, 8)  # tried in turn; less than a run's, since the ring holds every copy
_COPYING_SHARE = 0.005  # of a core; the daemon needs the other half


def fit_callers(
    callers: Callers, spec: WatchSpec, services: Services, add: AddDiagnostic
) -> Sampling:
    """`callers.sampling` has all else set. What the user asked for is never changed."""
    sampling, stack_kib = callers.sampling, spec.recording.stack_kib
    if sampling.call_graph == "dwarf":
        sampling = dataclasses.replace(
            sampling, has_plain_waits=bool(callers.reason and sampling.off_cpu)
        )
        sizes = [1024 * kib for kib in ([stack_kib] if stack_kib else _STACK_KIB)]
        tried = [dataclasses.replace(sampling, stack_bytes=size) for size in sizes]
        fitting = [each for each in tried if holds_window(spec, each, services)]
        if not callers.reason:
            return next(iter(fitting), tried[-1])
        affordable = list(filter(_is_affordable, fitting))
        if not affordable:
            add(diagnostics.stacks_too_expensive() if fitting else diagnostics.stacks_too_large())
            return frame_pointers(sampling)
        sampling = affordable[0]
    if callers.reason:
        add(diagnostics.callers_chosen(sampling, callers.reason))
    if sampling.has_plain_waits:
        add(diagnostics.waits_not_unwound())
    return sampling


def _is_affordable(sampling: Sampling) -> bool:
    """With a spool, perf copies each stack again, and the daemon frees it."""
    copies_per_s = sampling.frequency_hz * (os.cpu_count() or 1) * (3 if sampling.spooled else 1)
    return copies_per_s * copy_cost_s(sampling.stack_bytes) <= _COPYING_SHARE
