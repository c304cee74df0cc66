"""The target of a run or a watch: finding it before anything starts, and then opening it."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from pathlib import Path

from perfboard_controller.errors import Code, Failure
from perfboard_controller.markers.hub import Collector
from perfboard_controller.perf.commands import PerfFeatures
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.processes.cgroup_lookup import FoundCgroup, find_cgroup, find_unit
from perfboard_controller.processes.launch_policy import Command
from perfboard_controller.processes.lookup import find_targets
from perfboard_controller.processes.procfs import ProcessStat
from perfboard_controller.processes.strays import LaunchNote
from perfboard_controller.processes.target import (
    AttachedTarget,
    CgroupTarget,
    LaunchedTarget,
    Target,
)
from perfboard_controller.services import Services
from perfboard_core.spec import TargetSpec


@dataclass(frozen=True)
class ResolvedTarget:
    """What a request names, once it is known to exist and to be permitted."""

    features: PerfFeatures
    description: str
    command: Command | None = None
    processes: tuple[ProcessStat, ...] = ()
    cgroup: FoundCgroup | None = None
    with_system: bool = False

    @classmethod
    async def find(cls, services: Services, spec: TargetSpec | None) -> ResolvedTarget:
        """Raises the Failure with which to refuse the request. Disturbs nothing."""
        if spec is None:
            return cls(await _system_wide_features(services), "the whole system")
        if spec.is_cgroup:
            find = find_unit if spec.unit else find_cgroup
            cgroup = await asyncio.to_thread(find, spec.unit or spec.cgroup)
            what = "a unit" if spec.unit else "a cgroup"
            features = await _system_wide_features(services, f", and so neither may {what}")
            return cls(features, spec.description, cgroup=cgroup)
        if spec.command:
            command = await asyncio.to_thread(
                services.policy.resolve, spec.command, spec.directory, dict(spec.variables)
            )
            if spec.with_system:
                features = await _system_wide_features(services)
                return cls(features, spec.description, command, with_system=True)
            return cls(await services.probe.features(), spec.description, command)
        found = await asyncio.to_thread(find_targets, spec.pids, spec.names)
        return cls(await services.probe.features(), spec.description, processes=tuple(found))

    async def open(
        self, services: Services, markers: Collector, output: Path, *, records_exec: bool = False
    ) -> Target | None:
        """Launch the command, held before its start, or begin to follow the processes."""
        target: Target | None = None
        if self.command:
            limit_bytes = services.config.storage.max_output_bytes
            command = markers.from_command(self.command)
            added = command.environment.items() - self.command.environment.items()
            note = LaunchNote(services.scratch.path, added)
            target = await LaunchedTarget.create(
                command, output, limit_bytes, note, services.scratch, records_exec=records_exec
            )
        elif self.processes:
            target = await AttachedTarget.create(list(self.processes))
            markers.from_processes(target.family.living_pids())
        elif self.cgroup:
            target = await CgroupTarget.create(self.cgroup, markers.follow_processes)
        if target is None or self.with_system:
            markers.from_everyone()
        else:
            markers.family = target.family
        return target


async def _system_wide_features(services: Services, consequence: str = "") -> PerfFeatures:
    features = await services.probe.features()
    if not features.system_wide:
        cause = f"the whole system may not be recorded{consequence}"
        raise Failure(Code.NOT_PERMITTED, cause, paranoid_remedy(0))
    return features
