"""What this board can do, found by trying, with the command that fixes whatever is missing."""

import asyncio
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from perfboard_controller import diagnostics, keys
from perfboard_controller.config import MIB, Config
from perfboard_controller.errors import Failure, Problem
from perfboard_controller.perf.commands import PerfFeatures
from perfboard_controller.perf.messages import paranoid_remedy
from perfboard_controller.perf.probe import Probe, kernel_setting, max_frequency_hz
from perfboard_controller.perf.selectors import COMMON_EVENTS, ProbedEvent, check_name
from perfboard_controller.probes.availability import why_no_probes
from perfboard_core.events import WAKEUPS
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import wire_text

_KERNEL_OPTIONS = {
    "CONFIG_PERF_EVENTS": "any profiling",
    "CONFIG_HIGH_RES_TIMERS": "sampling faster than the kernel's tick",
    "CONFIG_KALLSYMS": "names for kernel functions",
    "CONFIG_EVENT_TRACING": "tracepoints, which name the thread that ended a wait",
}
_LOW_FREQUENCY_HZ = 1000


def _check(code: str, is_ok: bool, good: str, bad: str = "", remedy: str = "") -> wire.Finding:
    if is_ok:
        return wire.Finding(Code=code, Level="ok", Message=wire_text(good))
    return wire.Finding(
        Code=code, Level="warning", Message=wire_text(bad), Remedy=wire_text(remedy)
    )


async def examine(probe: Probe, config: Config) -> wire.AbilitiesR:
    result = wire.AbilitiesR()
    probe.forget()
    try:
        features = await probe.features()
        found = await _try_events(probe, features)
        result.Checks.extend(_perf_checks(features, found))
        result.Checks.extend([await _dwarf_check(probe, features)])
        result.Checks.extend([await _recorder_check(probe, features)])
        result.Checks.extend([await _probes_check(probe, config)])
        for event in found.values():
            reason = wire_text(event.reason) if event.reason else None
            result.Events.add(
                Name=event.name, Counted=event.counted, Sampled=event.sampled, Reason=reason
            )
    except Failure as failure:
        message, remedy = map(wire_text, Failure.of(failure).problem)
        remedy = remedy or "check that this perf suits the kernel"
        result.Checks.add(Code="perf", Level="error", Message=message, Remedy=remedy)
    result.Checks.extend(await asyncio.to_thread(lambda: list(_board_checks(config))))
    return result


async def _try_events(probe: Probe, features: PerfFeatures) -> dict[str, ProbedEvent]:
    found = {}
    for name in dict.fromkeys([*COMMON_EVENTS, *await probe.listed_events(features)]):
        try:
            check_name(name)
        except Failure:
            continue  # a heading in an older perf's list
        found[name] = await probe.event(features, name, system_wide=False)
    return found


def _perf_checks(features: PerfFeatures, found: dict[str, ProbedEvent]) -> Iterator[wire.Finding]:
    paranoid = f"perf_event_paranoid is {kernel_setting('perf_event_paranoid')}"
    yield _check("perf", True, f"perf {features.version} at {features.path} records")
    yield _check(
        "kernel-samples",
        not features.user_only,
        "time in the kernel can be sampled",
        f"only user space can be sampled, and off-CPU stacks cannot ({paranoid})",
        paranoid_remedy(1),
    )
    yield _check(
        "system-wide",
        features.system_wide,
        "the whole system can be recorded",
        f"only this user's own processes can be recorded ({paranoid})",
        paranoid_remedy(0),
    )
    yield _check(
        "timeline",
        {"--switch-events", "--clockid=monotonic"} <= set(features.options),
        "context switches and the monotonic clock can be recorded",
        "time off the CPU is inferred from gaps, and usage or spans may not line up with samples",
        "use Linux and perf 4.3 or later",
    )
    yield _check(
        "hardware-events",
        found["cycles"].sampled,
        "hardware events can be counted and sampled",
        f"cycles cannot be sampled: {found['cycles'].reason}",
        "enable CONFIG_HW_PERF_EVENTS and the device tree's pmu node (a virtual machine may have "
        "no PMU); CPU time is profiled without them",
    )
    cause, fix = found[WAKEUPS].problem or Problem("")
    yield _check(
        "wakers",
        found[WAKEUPS].sampled,
        "the thread that ends a wait can be named",
        f"the thread that ends a wait cannot be named: {cause}",
        fix or "use a kernel with CONFIG_EVENT_TRACING",
    )


async def _dwarf_check(probe: Probe, features: PerfFeatures) -> wire.Finding:
    problem = await probe.why_no_copies(features)
    return _check(
        "dwarf",
        not problem,
        "DWARF call graphs can be recorded",
        f"DWARF call graphs cannot be recorded: {problem}",
        "use a newer kernel and perf, or build programs with -fno-omit-frame-pointer",
    )


async def _recorder_check(probe: Probe, features: PerfFeatures) -> wire.Finding:
    if await probe.ring_keeps_newest(features):
        return _check("flight-recorder", True, "the flight recorder can run")
    if problem := await probe.why_no_spool(features):
        cannot = f"the flight recorder cannot run: {problem.cause}"
        return _check("flight-recorder", False, "", cannot, problem.fix)
    other_way = diagnostics.spooled()
    return _check("flight-recorder", False, "", other_way.message, other_way.remedy)


async def _probes_check(probe: Probe, config: Config) -> wire.Finding:
    cause, fix = await why_no_probes(config, probe.scratch) or Problem("")
    bad = f"a function's calls cannot be made spans: {cause}"
    return _check("probes", not cause, "functions can be probed", bad, fix)


def _board_checks(config: Config) -> Iterator[wire.Finding]:
    yield _kernel_options_check()
    yield _check(
        "kernel-symbols",
        _has_kernel_symbols(),
        "kernel functions can be named",
        "kernel functions cannot be named: /proc/kallsyms is missing or hides its addresses",
        "run `sudo sysctl kernel.kptr_restrict=0 kernel.perf_event_paranoid=1`",
    )
    limit_hz = max_frequency_hz()
    if limit_hz is not None:
        yield _check(
            "frequency",
            limit_hz >= _LOW_FREQUENCY_HZ,
            f"sampling is allowed up to {limit_hz} Hz",
            f"the kernel limits sampling to {limit_hz} Hz",
            "run `sudo sysctl kernel.perf_event_max_sample_rate=10000`",
        )
    cause, fix = keys.missing_curve() or Problem("")
    yield _check(
        "encryption",
        not cause,
        "TCP connections can be encrypted",
        f"no client can be paired, as {cause}",
        fix,
    )
    free_mib = shutil.disk_usage(config.data_path).free / MIB
    yield _check(
        "disk",
        free_mib > 2 * config.storage.min_free_mib,
        f"{free_mib:,.0f} MiB are free for runs",
        f"only {free_mib:,.0f} MiB are free for runs in {config.data_path}",
        "remove runs with `perfboard rm`, or point data_dir at a larger disk",
    )
    yield _check(
        "data-folder",
        _filesystem_type(config.data_path) not in ("tmpfs", "ramfs", "rootfs"),
        "runs are stored on disk",
        f"{config.data_path} is in RAM: runs take memory from programs, and are lost at power-off",
        "point data_dir (or --data-dir) at flash, an SD card or a USB disk",
    )


def _kernel_options_check() -> wire.Finding:
    import gzip

    for path in (Path("/proc/config.gz"), Path(f"/boot/config-{os.uname().release}")):
        try:
            data = path.read_bytes()
        except OSError:
            continue
        options = (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()
        missing = {
            name: use
            for name, use in _KERNEL_OPTIONS.items()
            if f"{name}=y".encode() not in options
        }
        return _check(
            "kernel-options",
            not missing,
            "the kernel has the options that profiling uses",
            "the kernel is missing "
            + "; ".join(f"{name}, for {use}" for name, use in missing.items()),
            "rebuild it with " + " ".join(f"{name}=y" for name in missing),
        )
    return _check(
        "kernel-options",
        kernel_setting("perf_event_paranoid") is not None,
        "the kernel has perf events (its other options are not published)",
        "the kernel has no perf events",
        "rebuild it with CONFIG_PERF_EVENTS=y",
    )


def _has_kernel_symbols() -> bool:
    try:
        with open("/proc/kallsyms", "rb") as symbols:
            return any(int(line.split()[0], 16) for line in itertools.islice(symbols, 1000))
    except OSError:
        return False


def _filesystem_type(folder: Path) -> str:
    import psutil

    folder = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if folder.is_relative_to(m.mountpoint)]
    # Of mounts on one point, the last hides the others.
    return max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else ""
