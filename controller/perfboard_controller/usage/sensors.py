"""What is read once a second, off the loop, as some of it is slow: sensors, traffic and stalls."""

import asyncio
import os
import time
from pathlib import Path
from typing import Any

from perfboard_controller.processes.procfs import read_text
from perfboard_controller.usage.pressure import Pressure, Shares

Series = dict[str, Any]

INTERVAL_S = 1.0
_STALE_S = 3 * INTERVAL_S
_SECTOR_BYTES = 512
_PLAUSIBLE_C = (-60, 200)  # a sensor that is off reads absolute zero, or the like


def series(name: str, unit: str, values: dict[str, float | None]) -> Series:
    return {"name": name, "unit": unit, "product": list(values), "series": list(values.values())}


def _read_scaled(path: str, divisor: float) -> float | None:
    try:
        return round(int(read_text(path)) / divisor, 1)
    except ValueError:
        return None


class Sensors:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        cpus = root.glob("sys/devices/system/cpu/cpu[0-9]*")
        self._cpu_folders = {int(cpu.name[3:]): str(cpu) for cpu in cpus}
        self.cpu_numbers = sorted(self._cpu_folders)
        self._has_frequency = any(
            os.path.isdir(f"{cpu}/cpufreq") for cpu in self._cpu_folders.values()
        )
        self.thermometers = _find_thermometers(root / "sys/class")
        # Only real devices: partitions, mappers and bridges would count the same bytes twice.
        self._disks = [f"{path.parent}/stat" for path in root.glob("sys/block/*/device")]
        self._latest: list[Series] = []
        self._pressure = Pressure(root / "proc/pressure")
        self._stalls: Shares = {}
        self._counters: dict[str, int] = {}
        self._read_at_s = self._asked_at_s = float("-inf")
        self._is_reading = False

    def latest(self) -> list[Series]:
        """What was last read. Asking is what keeps it fresh, so an idle daemon reads nothing."""
        now_s = time.monotonic()
        if not self._is_reading and now_s - self._asked_at_s >= INTERVAL_S * 0.95:
            self._is_reading, self._asked_at_s = True, now_s
            asyncio.get_running_loop().run_in_executor(None, self.read)
        if now_s - self._read_at_s < _STALE_S:
            return self._latest
        return [{**entry, "series": [None] * len(entry["series"])} for entry in self._latest]

    def stalls(self) -> Shares:
        """As fresh as `latest` keeps them. Empty if the kernel has none."""
        is_fresh = time.monotonic() - self._read_at_s < _STALE_S
        return self._stalls if is_fresh else dict.fromkeys(self._stalls)

    def read(self) -> list[Series]:
        try:
            found = [*self._frequencies(), *self._temperatures(), *self._traffic()]
            elapsed_s = time.monotonic() - self._read_at_s
            self._stalls = self._pressure.read(elapsed_s if elapsed_s <= _STALE_S else None)
            self._latest, self._read_at_s = found, time.monotonic()
            return found
        finally:
            self._is_reading = False

    def _frequencies(self) -> list[Series]:
        if not self._has_frequency:
            return []
        values = {
            f"CPU{cpu}": _read_scaled(f"{self._cpu_folders[cpu]}/cpufreq/scaling_cur_freq", 1000)
            for cpu in self.cpu_numbers
        }
        return [series("Frequency", "MHz", values)]

    def _temperatures(self) -> list[Series]:
        values = {}
        for name, path in self.thermometers.items():
            degrees = _read_scaled(path, 1000)
            is_plausible = degrees is not None and _PLAUSIBLE_C[0] < degrees < _PLAUSIBLE_C[1]
            values[name] = degrees if is_plausible else None
        return [series("Temperature", "°C", values)] if values else []

    def _traffic(self) -> list[Series]:
        disks = [fields for path in self._disks if len(fields := read_text(path).split()) > 6]
        links = self._links()
        before, elapsed_s = self._counters, time.monotonic() - self._read_at_s
        self._counters = {
            "Read": sum(int(fields[2]) for fields in disks) * _SECTOR_BYTES,
            "Write": sum(int(fields[6]) for fields in disks) * _SECTOR_BYTES,
            "Receive": sum(int(fields[0]) for fields in links),
            "Send": sum(int(fields[8]) for fields in links),
        }

        def rates(*names: str) -> dict[str, float | None]:
            if elapsed_s > _STALE_S:
                return dict.fromkeys(names)
            changes = {name: self._counters[name] - before[name] for name in names}
            return {
                n: round(change / elapsed_s) if change >= 0 else None
                for n, change in changes.items()
            }

        found = [series("Disk", "B/s", rates("Read", "Write"))] if disks else []
        return found + ([series("Network", "B/s", rates("Receive", "Send"))] if links else [])

    def _links(self) -> list[list[str]]:
        lines = read_text(f"{self._root}/proc/net/dev").splitlines()[2:]
        links = {name.strip(): rest.split() for name, _, rest in (x.rpartition(":") for x in lines)}
        links.pop("lo", None)
        real = [
            name for name in links if os.path.exists(f"{self._root}/sys/class/net/{name}/device")
        ]
        return [links[name] for name in real or links]


def _find_thermometers(classes: Path) -> dict[str, str]:
    zones = [(path, "type") for path in classes.glob("thermal/thermal_zone*/temp")]
    chips = [(path, "name") for path in classes.glob("hwmon/hwmon*/temp1_input")]
    found: dict[str, str] = {}
    for path, label_file in sorted(zones or chips):
        label = read_text(str(path.with_name(label_file))) or path.parent.name
        found[f"{label} ({path.parent.name})" if label in found else label] = str(path)
    return found
