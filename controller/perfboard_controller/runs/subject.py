"""The target of a run or a watch: finding it before anything starts, and then holding it."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from perfboard_controller.config import MIB
from perfboard_controller.errors import Code, Failure
from perfboard_controller.markers.hub import Collector
from perfboard_controller.perf.commands import Abilities
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.processes.child import describe_exit
from perfboard_controller.processes.launch_policy import Command
from perfboard_controller.processes.lookup import find_targets
from perfboard_controller.processes.procfs import ProcessStat
from perfboard_controller.processes.target import AttachedTarget, LaunchedTarget, Target
from perfboard_controller.runs import verdict
from perfboard_controller.runs.plan import TargetPlan
from perfboard_controller.services import Services
from perfboard_core.diagnostics import Diagnostic


@dataclass(frozen=True)
class Subject:
    """What a request names, once it is known to exist and to be permitted."""

    abilities: Abilities
    description: str
    command: Command | None = None
    processes: tuple[ProcessStat, ...] = ()

    @classmethod
    async def find(cls, services: Services, plan: TargetPlan | None) -> Subject:
        """Raises the Failure with which to refuse the request. Disturbs nothing."""
        if plan is None:
            abilities = await services.probe.abilities()
            if not abilities.system_wide:
                raise Failure(
                    Code.NOT_PERMITTED,
                    f"the whole system may not be recorded: {paranoid_remedy(0)}",
                )
            return cls(abilities, "the whole system")
        if plan.command:
            command = await asyncio.to_thread(
                services.policy.resolve, plan.command, plan.directory, dict(plan.variables)
            )
            return cls(await services.probe.abilities(), plan.description, command)
        found = await asyncio.to_thread(find_targets, plan.pids, plan.names)
        return cls(await services.probe.abilities(), plan.description, processes=tuple(found))

    async def take_hold(
        self, services: Services, markers: Collector, output: Path
    ) -> Target | None:
        """Launch the command, held before its start, or begin to follow the processes."""
        target: Target
        if self.command:
            limit_bytes = int(services.config.storage.max_output_mib * MIB)
            command = markers.from_command(self.command)
            target = await LaunchedTarget.create(command, output, limit_bytes, services.scratch)
        elif self.processes:
            target = await AttachedTarget.create(list(self.processes))
            markers.from_processes(target.family.living_pids())
        else:
            markers.from_everyone()
            return None
        markers.family = target.family
        return target


def judge_launch(target: LaunchedTarget) -> Iterator[Diagnostic]:
    if target.exit_status:
        yield verdict.target_failed(describe_exit(target.exit_status))
    if target.leftover_count:
        yield verdict.leftovers_stopped(target.leftover_count)
    if target.dropped_output_bytes:
        yield verdict.output_capped(target.dropped_output_bytes)
