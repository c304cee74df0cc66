"""Finding what perf can do here by short real recordings. Versions and help texts mislead."""

import asyncio
import dataclasses
import os
import re
import shutil
import sys
from collections.abc import Sequence
from typing import NamedTuple

from perfboard_controller.config import DEFAULT_PERF
from perfboard_controller.errors import Code, Failure, Problem
from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.cores import Cores, cpu_list
from perfboard_controller.perf.counts import Row, parse_row
from perfboard_controller.perf.messages import INSTALL_PERF, explain, is_denied, paranoid_remedy
from perfboard_controller.perf.selectors import (
    ProbedEvent,
    is_generic_hardware,
    native_spellings,
    needs_kernel,
    selectors_for,
    with_quoted_name,
)
from perfboard_controller.processes import procfs
from perfboard_controller.processes.child import Child
from perfboard_controller.processes.scratch import Scratch
from perfboard_core.events import CLOCK, plain_name, split_modifiers

TRIAL_TIMEOUT_S = 20
_RING_TRIAL_TIMEOUT_S = 90  # it starts Python, which a slow board that is booting takes long over
_OPTIONS = ("--no-bpf-event", commands.SWITCH_RECORDS, "--sample-cpu", commands.MONOTONIC_CLOCK)
_USER_CALLCHAINS = "--user-callchains"
_IDLE_WORK = ("--", "true")
_BUSY_WORK = ("--", "sh", "-c", "i=0; while [ $i -lt 10000 ]; do i=$((i+1)); done")
_COUNT_THAT_MUST_SAMPLE = 1_000_000
_TRIAL_RING_PAGES = 8  # small, to fit beside a perf that is recording
_TINY_RING_PAGES = 2
_LAST_NAME = "ring-end"
# It overfills one CPU's ring with page faults, whose number does not depend on the machine's speed
# or load, and takes a new name for the last few.
_RING_PROGRAM = f"""
import mmap, os
def fault(count):
    for _ in range(count):
        with mmap.mmap(-1, 1) as page:
            page[0] = 1
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
fault({_TINY_RING_PAGES} * mmap.PAGESIZE // 16)
os.write(os.open("/proc/self/comm", os.O_WRONLY), b"{_LAST_NAME}")
fault(4)
os._exit(0)
"""
_RING_WORK = ("--", sys.executable, "-I", "-S", "-c", _RING_PROGRAM)
_NEVER_ZERO = {"cycles", "cpu-cycles", "instructions"}


class Trial(NamedTuple):
    succeeded: bool
    lines: list[str]
    stderr: str


def kernel_setting(name: str) -> int | None:
    try:
        return int(procfs.read_text(f"/proc/sys/kernel/{name}"))
    except ValueError:
        return None


def max_frequency_hz() -> int | None:
    """The kernel lowers this by itself when sampling takes too long, so it is never cached."""
    return kernel_setting("perf_event_max_sample_rate")


class Probe:
    """Remembers what it found, until perf or the kernel's permissions change."""

    def __init__(self, perf: str, scratch: Scratch) -> None:
        self._perf = perf
        self._stand_in: str | None = None
        self.scratch = scratch
        self._lock = asyncio.Lock()
        self._conditions: object = None
        self._features: PerfFeatures | None = None
        self._ring_keeps_newest = False  # only a success is remembered
        self._has_link_register: bool | None = None
        self._events: dict[tuple[str, bool, frozenset[int]], ProbedEvent] = {}

    @property
    def path(self) -> str:
        found = self._stand_in or shutil.which(self._perf) or self._bundled_perf()
        return os.path.abspath(found) if found else self._perf

    def _bundled_perf(self) -> str | None:
        """Never in place of one that the settings name."""
        is_default = self._perf == DEFAULT_PERF
        return shutil.which(self._perf, path=f"{sys.prefix}/bin") if is_default else None

    def forget(self) -> None:
        self._conditions = self._stand_in = None

    async def _find_perf(self) -> str:
        bundled = None if self._conditions else self._bundled_perf()
        # A distribution's `perf` may be a script that has no perf for a vendor's kernel.
        if bundled not in (None, self.path) and not await self._runs(self.path):
            self._stand_in = bundled
        path = self.path
        if not shutil.which(path):
            raise Failure(Code.UNSUPPORTED, f"perf was not found (as {self._perf!r})", INSTALL_PERF)
        return path

    async def event_listing(self) -> str:
        """What `perf list` prints. It needs no trial."""
        listing = await self._run([await self._find_perf(), "list"])
        if not listing.succeeded:
            cause, fix = explain(listing.stderr)
            raise Failure(Code.UNSUPPORTED, f"`perf list` failed: {cause}", fix)
        return "\n".join(listing.lines)

    async def features(self) -> PerfFeatures:
        path = await self._find_perf()
        async with self._lock:
            conditions = (path, os.stat(path).st_mtime_ns, kernel_setting("perf_event_paranoid"))
            if self._features is None or conditions != self._conditions:
                self._events.clear()
                self._ring_keeps_newest = False
                self._features = self._has_link_register = None
                self._features = await self._find_features(path)
                self._conditions = conditions
            return self._features

    async def event(self, features: PerfFeatures, name: str, *, system_wide: bool) -> ProbedEvent:
        cores = Cores.read()
        key = (name, system_wide, cores.offline)
        if key not in self._events:
            found = await self._try_event(features, name, cores, ["-a"] if system_wide else [])
            if not found.counted:
                return found  # cheap to ask again, and the cause may be fixed meanwhile
            self._events[key] = found
        return self._events[key]

    async def listed_events(self, features: PerfFeatures) -> list[str]:
        listing = await self._run([features.path, "list", "--raw-dump", "hw", "cache"])
        return (
            [name for line in listing.lines for name in line.split()] if listing.succeeded else []
        )

    async def try_recording(
        self, features: PerfFeatures, sampling: Sampling, scope: Sequence[str] = ()
    ) -> tuple[list[str], str]:
        """The names of the events that perf really recorded, and what it said."""
        return await self._record(features, sampling, [*scope, *_IDLE_WORK], ["evlist"])

    async def why_no_copies(self, features: PerfFeatures) -> Problem | None:
        """What keeps samples from having registers and a copy of the stack."""
        names, stderr = await self.try_recording(features, Sampling(99, "dwarf"))
        return None if names else explain(stderr)

    async def has_link_register(self, features: PerfFeatures) -> bool:
        """Whether frame-pointer stacks come with it, as on arm64 from perf 5.17."""
        if os.uname().machine != "aarch64":
            return False
        if self._has_link_register is None:
            reader = ["evlist", "-v"]
            lines, _ = await self._record(features, Sampling(99, "fp"), _IDLE_WORK, reader)
            self._has_link_register = any("sample_regs_user" in line for line in lines)
        return self._has_link_register

    async def ring_keeps_newest(self, features: PerfFeatures) -> bool:
        """Whether `--overwrite` does what it says. That of perf 4.14 keeps the oldest data."""
        if not self._ring_keeps_newest:
            faults = ProbedEvent("page-faults", ("page-faults/period=1/u",))
            sampling = Sampling(99, None, (faults,), ring_pages=_TINY_RING_PAGES, overwrite=True)
            reader = ["script", "-F", "comm"]
            names, _ = await self._record(
                features, sampling, _RING_WORK, reader, _RING_TRIAL_TIMEOUT_S
            )
            self._ring_keeps_newest = _LAST_NAME in names
        return self._ring_keeps_newest

    async def why_no_spool(self, features: PerfFeatures) -> Problem | None:
        """What keeps the flight recorder from doing without `--overwrite`."""
        names, stderr = await self.try_recording(features, Sampling(99, "fp", spooled=True))
        if not names:
            cause = f"perf's ring does not keep the newest samples, and {explain(stderr).cause}"
            return Problem(cause, "use Linux 4.8 and perf 4.16 or later")
        if not self.scratch.can_free_pages():
            return Problem(
                "perf's ring does not keep the newest samples, and a file in "
                f"{self.scratch.path.parent} cannot take its place",
                "mount a tmpfs on /dev/shm, or use perf 4.16 or later",
            )
        return None

    async def _run(self, command: Sequence[str], timeout_s: int = TRIAL_TIMEOUT_S) -> Trial:
        lines: list[str] = []

        def keep(line: str) -> None:
            if len(lines) < 10_000:
                lines.append(line)

        try:
            child = Child(command, self.scratch, environment=commands.environment(), on_stdout=keep)
        except OSError as error:
            raise Failure(
                Code.UNSUPPORTED, f"cannot run {command[0]} ({error.strerror})", INSTALL_PERF
            ) from None
        child.close_input()
        if not await child.finish(timeout_s):
            raise Failure(
                Code.FAILED,
                f"`perf {command[1]}` hung for {timeout_s} s in a trial, and was killed",
                "check that this perf suits the kernel",
            )
        return Trial(child.exited.result() == 0, lines, child.stderr)

    async def _runs(self, path: str) -> bool:
        try:
            return (await self._run([path, "version"])).succeeded
        except Failure:
            return False

    async def _record(
        self,
        features: PerfFeatures,
        sampling: Sampling,
        work: Sequence[str],
        reader: Sequence[str],
        timeout_s: int = TRIAL_TIMEOUT_S,
    ) -> tuple[list[str], str]:
        output = self.scratch.new_path(".data")
        try:
            pages = sampling.ring_pages or _TRIAL_RING_PAGES
            sampling = dataclasses.replace(sampling, ring_pages=pages)
            record = commands.record_options(features, sampling, output)
            recorded = await self._run([*record, "-B", *work], timeout_s)
            if not recorded.succeeded:
                return [], recorded.stderr
            read = await self._run([features.path, *reader, "-i", str(output)], timeout_s)
        finally:
            output.unlink(missing_ok=True)
        names = [line.strip().removesuffix(":") for line in read.lines if not line.startswith("#")]
        return names, recorded.stderr + read.stderr

    async def _find_features(self, path: str) -> PerfFeatures:
        version, everywhere, control = await asyncio.gather(
            self._run([path, "version"]),
            self._run([path, "stat", "-x", ";", "-e", CLOCK, "-a", *_IDLE_WORK]),
            self._run([path, "record", f"{commands.CONTROL}0", "--dry-run"]),
        )
        features = PerfFeatures(
            path,
            version=" ".join(version.lines[:1]).removeprefix("perf version ")[:100],
            options=_OPTIONS,
            system_wide=everywhere.succeeded and "<not " not in everywhere.stderr,
            has_control=control.succeeded,
        )
        while True:
            names, stderr = await self.try_recording(features, Sampling(99, "fp"))
            modifiers = [split_modifiers(name)[1] for name in names if CLOCK in name]
            if modifiers and (features.user_only or "u" not in modifiers[0]):
                return features
            features = _fall_back(features, stderr, fell_to_user_space=bool(modifiers))

    async def _try_event(
        self, features: PerfFeatures, name: str, cores: Cores, scope: list[str]
    ) -> ProbedEvent:
        selectors = selectors_for(name, cores.events_by_pmu(), user_only=features.user_only)

        def unavailable(cause: str, fix: str = "") -> ProbedEvent:
            return ProbedEvent(name, tuple(selectors), problem=Problem(cause, fix))

        if features.user_only and needs_kernel(name):
            cause = "it happens in the kernel, which this user may not see"
            return unavailable(cause, paranoid_remedy(1))
        for spelling in dict.fromkeys([tuple(selectors), tuple(map(with_quoted_name, selectors))]):
            event = ProbedEvent(name, spelling)
            if scope:  # a process's events open on an offline CPU, but the whole system's do not
                usable = tuple(s for s in spelling if cores.online_cpus(s) != frozenset())
                event = ProbedEvent(name, usable, cpu_lists=cores.cpu_lists(usable))
            if not event.selectors:
                return unavailable("every CPU that has it is offline", _bring_online(cores))
            rows, stderr = await self._count(features, event, scope)
            if "event syntax error" not in stderr:
                break
        count = sum(row.value or 0 for row in rows)
        if not rows:
            return unavailable(*explain(stderr))
        if problem := _why_not_on_every_core(event, rows, cores, system_wide=bool(scope)):
            return unavailable(*problem)
        if not count and name in _NEVER_ZERO:
            return unavailable("its counter stays at zero on a busy CPU")
        problem = await self._why_not_sampled(features, event, scope, count)
        if problem and event.cpu_lists:
            cause = f"perf record cannot open it while CPU {cpu_list(cores.offline)} is offline"
            problem = Problem(cause, _bring_online(cores))
        return dataclasses.replace(event, counted=True, sampled=problem is None, problem=problem)

    async def _count(
        self, features: PerfFeatures, event: ProbedEvent, scope: list[str]
    ) -> tuple[list[Row], str]:
        """No rows if any part of the event was refused, and then what perf said."""
        rows: list[Row] = []
        for group in commands.stat_groups([event]):
            trial = await self._run([*commands.stat_options(features, group), *scope, *_BUSY_WORK])
            found = [r for line in trial.stderr.splitlines() if (r := parse_row(line.split(";")))]
            if not found:
                return [], trial.stderr
            rows += found
        return rows, ""

    async def _why_not_sampled(
        self, features: PerfFeatures, event: ProbedEvent, scope: list[str], count: float
    ) -> Problem | None:
        if event.name == CLOCK:
            return None
        sampling = Sampling(1000, None, (event,))
        # A rare event rightly gives no sample in a trial; it is enough that it opened.
        must_sample = count >= _COUNT_THAT_MUST_SAMPLE
        reader = ["script", "-F", "event"] if must_sample else ["evlist"]
        work = _BUSY_WORK if must_sample else _IDLE_WORK
        names, stderr = await self._record(features, sampling, [*scope, *work], reader)
        if plain_name(event.label) in map(plain_name, names):
            return None
        if not names:
            cause, fix = explain(stderr)
            return Problem(f"perf record refuses it: {cause}", fix)
        return Problem(
            "it counts but gives no samples", "check the PMU's interrupt in the device tree"
        )


def _bring_online(cores: Cores) -> str:
    return f"run `echo 1 | sudo tee /sys/devices/system/cpu/cpu{min(cores.offline)}/online`"


def _why_not_on_every_core(
    event: ProbedEvent, rows: Sequence[Row], cores: Cores, *, system_wide: bool
) -> Problem | None:
    """A count of one kind of core must not pass for that of all."""
    supported = sum(row.supported for row in rows)
    base, pmus = split_modifiers(event.name)[0], cores.events_by_pmu()
    spellings = native_spellings(base, pmus)
    if 0 < len(spellings) < len(pmus):
        own_names = " or ".join(f"{pmu}/{native}/" for pmu, native in spellings.items())
        missing = " and ".join(pmu for pmu in pmus if pmu not in spellings)
        return Problem(f"{missing} has no such counter", f"measure the other cores as {own_names}")
    if not supported:
        return Problem("this CPU or kernel has no such counter")
    # The kernel finds each CPU's PMU for a generic event, but gives a process only the first.
    is_left_to_kernel = not spellings and is_generic_hardware(base) and not system_wide
    if supported < len(rows) or (is_left_to_kernel and supported < len(pmus)):
        return Problem(
            "it would be counted on one kind of core only",
            f"name each kind's own event, as in {next(iter(pmus), 'PMU')}/event=0x41/",
        )
    return None


def _fall_back(features: PerfFeatures, stderr: str, *, fell_to_user_space: bool) -> PerfFeatures:
    """What to try after a trial failed. Each step gives something up, so the search ends."""
    unknown = re.search(r"unknown option [`']([\w-]+)", stderr)
    missing = [o for o in features.options if unknown and o.startswith(f"--{unknown[1]}")]
    if not missing and not features.user_only and (fell_to_user_space or is_denied(stderr)):
        options = (*features.options, _USER_CALLCHAINS)
        return dataclasses.replace(features, options=options, user_only=True)
    if not missing and is_denied(stderr):
        raise Failure(Code.NOT_PERMITTED, "this user may not use perf", paranoid_remedy(2))
    # A kernel that is too old for an option names it in prose, or says "Invalid argument".
    for hint, option in (("context switch", _OPTIONS[1]), ("clockid", _OPTIONS[-1])):
        if not missing and option in features.options and re.search(f"{hint}|Invalid arg", stderr):
            missing = [option]
    if not missing:
        cause, fix = explain(stderr)
        raise Failure(Code.UNSUPPORTED, f"perf cannot record on this board: {cause}", fix)
    options = tuple(option for option in features.options if option not in missing)
    return dataclasses.replace(features, options=options)
