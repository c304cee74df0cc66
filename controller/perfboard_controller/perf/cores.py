"""The board's kinds of core, as sysfs describes their PMUs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from perfboard_controller.processes import procfs


@dataclass(frozen=True)
class CorePmu:
    name: str
    events: frozenset[str]
    cpus: frozenset[int]  # on Arm, with those that are offline


def online_cpus(sys_root: Path = Path("/sys")) -> frozenset[int]:
    return _read_cpus(sys_root / "devices/system/cpu/online")


@dataclass(frozen=True)
class Cores:
    pmus: tuple[CorePmu, ...] = ()
    offline: frozenset[int] = frozenset()  # of the CPUs that the PMUs list

    @classmethod
    def read(cls, sys_root: Path = Path("/sys")) -> Cores:
        pmus = tuple(
            CorePmu(
                cpus.parent.name,
                frozenset(event.name for event in cpus.parent.glob("events/*")),
                _read_cpus(cpus),
            )
            for cpus in sorted(sys_root.glob("bus/event_source/devices/*/cpus"))
        )
        listed = frozenset(cpu for pmu in pmus for cpu in pmu.cpus)
        return cls(pmus, listed - (online_cpus(sys_root) or listed))

    def events_by_pmu(self) -> dict[str, frozenset[str]]:
        return {pmu.name: pmu.events for pmu in self.pmus}

    def online_cpus(self, selector: str) -> frozenset[int] | None:
        """Those of the PMU that the selector names, if it lists some that are offline."""
        for pmu in self.pmus:
            if selector.startswith(f"{pmu.name}/") and pmu.cpus & self.offline:
                return pmu.cpus - self.offline
        return None

    def cpu_lists(self, selectors: Sequence[str]) -> dict[str, str]:
        """For `-C`, by selector, where `-a` would have perf open an event on an offline CPU."""
        return {each: cpu_list(cpus) for each in selectors if (cpus := self.online_cpus(each))}


def cpu_list(cpus: Iterable[int]) -> str:
    return ",".join(map(str, sorted(cpus)))


def _read_cpus(path: Path) -> frozenset[int]:
    """A list such as `0-3,6`."""
    ranges = (part.split("-") for part in procfs.read_text(str(path)).split(",") if part)
    return frozenset(cpu for ends in ranges for cpu in range(int(ends[0]), int(ends[-1]) + 1))
