"""Choosing how a recording finds callers: by frame pointers, or by unwinding the stack."""

import asyncio
import dataclasses
import os
from typing import NamedTuple

import msgspec

from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.unwinding_cost import BUDGET_SHARE, sample_cost_s
from perfboard_controller.processes.child import run_helper
from perfboard_controller.processes.family import Family
from perfboard_controller.runs.resolve import ResolvedTarget
from perfboard_controller.services import Services
from perfboard_controller.worker_messages import Survey, SurveyTask
from perfboard_core.spec import DEFAULT_STACK_KIB, PassSpec, RecordingSpec, Scope

_UNWOUND_MACHINES = ("x86_64", "aarch64", "arm")
_SURVEY_TIMEOUT_S = 20
_LEAST_FREQUENCY_HZ = 11


class Callers(NamedTuple):
    sampling: Sampling  # at first, with only what concerns callers set
    reason: str = ""  # for the choice, where it was left to us
    thread_count: int = 0  # of the target, that may be busy at once; 0 is any number


def frame_pointers(sampling: Sampling) -> Sampling:
    return dataclasses.replace(
        sampling, call_graph="fp", unwinds=False, has_plain_waits=False, most_waits_per_s=0
    )


async def choose_callers(
    services: Services, resolved: ResolvedTarget, spec: RecordingSpec
) -> Callers:
    can_unwind = os.uname().machine.startswith(_UNWOUND_MACHINES)
    stack_bytes = (spec.stack_kib or DEFAULT_STACK_KIB) * 1024
    copied = Sampling(
        0, "dwarf", stack_bytes=stack_bytes, unwinds=can_unwind and not spec.raw_stacks
    )
    if spec.call_graph not in ("auto", "dwarf"):
        return Callers(Sampling(0, spec.call_graph))
    if not copied.unwinds and spec.call_graph == "dwarf":
        return Callers(copied)
    if not can_unwind:
        return Callers(Sampling(0, "fp"), f"perfboard has no unwinder for {os.uname().machine}")
    survey = await _survey(services, resolved, spec)
    if spec.call_graph == "dwarf":
        return Callers(copied, "", survey.thread_count)
    if survey.why_not_frame_pointers:
        return Callers(copied, survey.why_not_frame_pointers, survey.thread_count)
    return Callers(Sampling(0, "fp"), "all of the target's code keeps them")


async def _survey(services: Services, resolved: ResolvedTarget, spec: RecordingSpec) -> Survey:
    command, is_wide = resolved.command, any(each.scope is Scope.SYSTEM for each in spec.passes)
    is_wide |= spec.latency
    if (is_wide and resolved.features.system_wide) or not (command or resolved.processes):
        return Survey("any program may be sampled")
    task = SurveyTask(has_link_register=await services.probe.has_link_register(resolved.features))
    if command is None:
        task.pids = (await asyncio.to_thread(Family, resolved.processes)).living_pids()
    elif "LD_PRELOAD" in command.environment:
        return Survey("LD_PRELOAD is set")
    else:
        task.program = os.fsencode(os.path.join(command.directory, command.path))
        task.library_path = os.fsencode(command.environment.get("LD_LIBRARY_PATH", ""))
    answer, problem = await run_helper("survey", task, services.scratch, _SURVEY_TIMEOUT_S)
    if problem:
        return Survey("the target's code could not be checked")
    return msgspec.json.decode(answer, type=Survey)


def count_perfs(spec: RecordingSpec, own: PassSpec, features: PerfFeatures) -> int:
    """The passes that record at the same time as this one, with itself."""
    stage = next(stage for stage in spec.stages if own in stage)
    return sum(features.system_wide or each.scope is Scope.PROCESS for each in stage)


def afforded_frequency_hz(own: PassSpec, callers: Callers, wanted_hz: int, perf_count: int) -> int:
    """Within the budget even if the target keeps all the CPUs busy that it can."""
    sampling, cpus = callers.sampling, os.cpu_count() or 1
    if own.is_frequency_set or not sampling.unwinds:
        return wanted_hz
    event_count = 1 + len(sampling.events) + sampling.latency  # which samples page faults
    timer_count = perf_count * event_count * min(callers.thread_count or cpus, cpus)
    exact_hz = BUDGET_SHARE / (sample_cost_s(sampling.stack_bytes) * timer_count)
    if exact_hz >= wanted_hz:
        return wanted_hz
    return min(max(int(float(f"{exact_hz:.2g}")), _LEAST_FREQUENCY_HZ), wanted_hz)


def affordable_waits_per_s(stack_bytes: int) -> float:
    return BUDGET_SHARE / sample_cost_s(stack_bytes)
