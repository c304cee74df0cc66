"""The long-lived parts that runs and the flight recorder share."""

import asyncio
import os
from dataclasses import dataclass, field

from perfboard_controller.config import Config
from perfboard_controller.markers.hub import MarkerHub
from perfboard_controller.perf.probe import Probe
from perfboard_controller.processes import procfs
from perfboard_controller.processes.launch_policy import LaunchPolicy
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.runs.store import Store
from perfboard_controller.usage.frames import Board
from perfboard_controller.usage.readings import Readings
from perfboard_controller.usage.sensors import Sensors
from perfboard_core import manifest


@dataclass(frozen=True)
class Services:
    config: Config
    scratch: Scratch
    policy: LaunchPolicy
    store: Store
    probe: Probe
    markers: MarkerHub
    board: Board
    is_private: bool  # it belongs to one command, so it has no configuration to change
    # One conversion at a time, as each may take tens of megabytes.
    converter_lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @classmethod
    def create(cls, config: Config, scratch: Scratch, *, is_private: bool) -> "Services":
        return cls(
            config,
            scratch,
            LaunchPolicy(config.launch),
            Store(config.data_path, config.storage),
            Probe(config.perf, scratch),
            MarkerHub(scratch),
            Board(Readings(), Sensors()),
            is_private,
        )


def describe_board(perf_version: str) -> manifest.Board:
    system = os.uname()
    return manifest.Board(
        hostname=system.nodename,
        arch=system.machine,
        kernel=system.release,
        cpus=os.cpu_count(),
        perf_version=perf_version,
        boot_id=procfs.boot_id(),
        memory_bytes=os.sysconf("SC_PHYS_PAGES") * procfs.PAGE_BYTES,
        page_bytes=procfs.PAGE_BYTES,
    )
