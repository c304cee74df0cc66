"""What perf is pointed at, for each kind of target."""

import asyncio
import contextlib
import dataclasses
import logging
import os
from pathlib import Path

from perfboard_controller.errors import quoted
from perfboard_controller.perf.buffers import start_recording
from perfboard_controller.perf.commands import CgroupScope, OwnThreads, PerfFeatures, Sampling
from perfboard_controller.perf.cores import Cores
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.session import PerfRefusal, PerfScope, Session
from perfboard_controller.processes import procfs
from perfboard_controller.processes.family import Family
from perfboard_controller.processes.launch_cgroup import USE_CGROUP_KERNEL
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.processes.target import CgroupTarget, LaunchedTarget, Target
from perfboard_controller.runs.resolve import ResolvedTarget

log = logging.getLogger(__name__)


async def prepare_cgroup(target: Target | None, resolved: ResolvedTarget) -> None:
    """Give a command that is held a cgroup of its own, if that could be sampled."""
    if not isinstance(target, LaunchedTarget) or resolved.with_system:
        return
    if not resolved.features.system_wide:
        target.cgroup.remedy = "run perfboard as root" if os.geteuid() else paranoid_remedy(0)
    elif target.held_pid:
        await asyncio.to_thread(target.cgroup.admit, target.held_pid)


def _sampled_cgroup(target: Target | None, sampling: Sampling) -> CgroupScope | None:
    if isinstance(target, CgroupTarget):
        found = target.cgroup
        # A service gets a new cgroup when it restarts, which only its slice's events would reach.
        name = found.parent_perf_name if found.is_service else found.perf_name
        return CgroupScope(name, with_wakeups=sampling.wakeups) if name else None
    if isinstance(target, LaunchedTarget) and target.cgroup.perf_name:
        if sampling.events and Cores.read().offline:  # only a process's events open there
            target.cgroup.remedy = "bring every CPU online, or record no further events"
        else:
            return CgroupScope(target.cgroup.perf_name, target.held_pid, sampling.wakeups)
    return None


def _list_own_threads(pids: list[int]) -> OwnThreads:
    newest_tid = procfs.newest_tid()  # first, so that a thread that starts meanwhile is not missed
    return OwnThreads(tuple(sorted(procfs.list_tids(pids))), newest_tid)


async def with_own_threads(sampling: Sampling, family: Family | None) -> Sampling:
    """So that other processes' waits take no copies of the stack."""
    if not sampling.has_priorities:
        return sampling
    own = OwnThreads((), 0)
    if family:
        own = await asyncio.to_thread(_list_own_threads, family.living_pids())
    return dataclasses.replace(sampling, own_threads=own)


async def start_sampling(
    features: PerfFeatures,
    sampling: Sampling,
    output: Path,
    target: Target | None,
    scratch: Scratch,
) -> tuple[Session, Sampling]:
    """Starting perf is the trial of a cgroup, so that a run takes no longer to begin."""
    if sampling.latency:  # the target's processes are picked out of the whole system's
        sampling = await with_own_threads(sampling, target.family if target else None)
        launched = _sampled_cgroup(target, sampling) if isinstance(target, LaunchedTarget) else None
        if launched and sampling.own_threads and sampling.is_piped:
            own = dataclasses.replace(sampling.own_threads, cgroup=launched.name)
            with contextlib.suppress(PerfRefusal):  # filters do nearly as well
                exact = dataclasses.replace(sampling, own_threads=own)
                return await start_recording(features, exact, output, None, scratch)
        return await start_recording(features, sampling, output, None, scratch)
    if cgroup := _sampled_cgroup(target, sampling):
        try:
            return await start_recording(features, sampling, output, cgroup, scratch)
        except PerfRefusal as failure:
            log.info("perf cannot sample the cgroup %s: %s", quoted(cgroup.name), failure)
            if isinstance(target, LaunchedTarget):
                target.cgroup.remedy = USE_CGROUP_KERNEL
    # A named cgroup's processes are then picked out of the whole system's.
    family = None if target is None or isinstance(target, CgroupTarget) else target.family
    return await start_recording(features, sampling, output, family, scratch)


def counting_scope(target: Target | None) -> PerfScope:
    """Counts that follow a process miss no short thread, so only a named cgroup needs `-G`."""
    if isinstance(target, CgroupTarget) and target.cgroup.perf_name:
        return CgroupScope(target.cgroup.perf_name)
    return target.family if target else None


def pids_to_keep(target: Target | None, scope: PerfScope, earlier: list[int]) -> list[int] | None:
    """Where perf records more than the target: the processes whose families are to be read."""
    if not isinstance(target, CgroupTarget):
        return sorted({*earlier, *target.family.members}) if target and scope is None else None
    if isinstance(scope, CgroupScope) and scope.name == target.cgroup.perf_name:
        return None
    return sorted({*target.family.root_pids, *target.family.members})
