"""One function while it is probed: its events, its calls and its cost."""

import contextlib
import itertools
import mmap
import os
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from perfboard_controller.perf import live_events
from perfboard_controller.probes import diagnostics
from perfboard_controller.probes.binaries import Binaries, Binary
from perfboard_controller.probes.calls import Calls, Hit, Role
from perfboard_controller.probes.hits import Hits, RawHit
from perfboard_controller.probes.rate import RateLimit
from perfboard_controller.probes.sites import MAX_SITES
from perfboard_controller.probes.uprobes import Uprobes
from perfboard_controller.processes import procfs
from perfboard_converters.symbols.elf import EM_AARCH64, EM_ARM, EM_X86_64, BadElfError
from perfboard_converters.symbols.elf_symbols import plt_stubs
from perfboard_converters.symbols.functions import UnusableFunctionError
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.probes import FunctionCode

_MAX_KNOWN_CALLERS = 4096
_MAX_LEARNED_CALLERS = 32
_MAX_LONE_SITES = 16  # where each takes an event, which is slow to close


class _Registers(NamedTuple):
    """As tracefs spells them."""

    returning: str  # where the return address is as a function begins
    returned: str  # and where it still is after the return; empty if it may be nowhere
    pushed_bytes: int  # by a call
    goroutine: str


_REGISTERS = {
    EM_X86_64: _Registers("+0(%sp)", "-8(%sp)", 8, "%r14"),
    EM_AARCH64: _Registers("%x30", "%x30", 0, "%x28"),
    EM_ARM: _Registers("%lr", "", 0, ""),
}


class Meaning(NamedTuple):
    """Of the hits of one event."""

    roles: tuple[Role, ...]
    stack_offset: int  # from the stack pointer to what it was at the entry


class ProbedFunction:
    def __init__(self, name: str, binary: Binary, code: FunctionCode, max_hits_per_s: int) -> None:
        """Raises UnusableFunctionError. Nothing is probed until `place`."""
        self.name = name
        self.meanings: dict[int, Meaning] = {}  # by the id of each event
        self.calls = Calls(name, is_go=code.is_go)
        self.rate = RateLimit(max_hits_per_s, time.monotonic_ns())
        self._binary = binary
        self._code = code
        self._sites = binary.code.find_sites(code)
        self._registers = _REGISTERS[binary.elf.machine]
        self._arrival = Meaning((Role.ARRIVAL,), -self._registers.pushed_bytes)
        self._probes_callers = self._sites.may_end_elsewhere and bool(self._registers.returned)
        self.followed_ids: set[int] = set()  # of the events that are open on the whole target
        self._opened: list[int] = []
        self._dropped: Diagnostic | None = None
        self._direct_sites: dict[Binary, set[int]] = {}
        self._arrivals: set[tuple[Binary, int]] = set()  # probed for the whole target
        self._learned: dict[tuple[Binary, int], list[int]] = {}  # the events of the others
        self._opened_by_pid: dict[int, list[int]] = {}
        self._callers: set[tuple[int, int]] = set()  # a process and a return address
        self._new_callers: deque[tuple[int, int]] = deque(maxlen=_MAX_KNOWN_CALLERS)

    def prepare(self, uprobes: Uprobes, hits: Hits, programs: list[Binary]) -> None:
        """It is slow, so do it before any function's probes cost the target anything."""
        self._uprobes, self._hits = uprobes, hits
        for binary in dict.fromkeys([self._binary, *programs]) if self._probes_callers else ():
            with contextlib.suppress(OSError, UnusableFunctionError):  # they are then learned
                self._direct_sites[binary] = self._direct_arrivals(binary)

    def place(self, tids: Sequence[int] | None) -> None:
        """Raises OSError. Entries come last, so that no call is begun whose end would be missed."""
        for binary, sites in self._direct_sites.items():
            with contextlib.suppress(OSError, UnusableFunctionError):
                self._follow(binary, sites, self._arrival, tids)
                self._arrivals.update((binary, site) for site in sites)
        exits = self._sites.exits
        kinds = {
            Role.ENTRY: self._sites.entries,
            Role.RESTART: self._sites.restarts,
            Role.EXIT: list(exits),
        }
        by_meaning: dict[Meaning, list[int]] = {}
        for site in dict.fromkeys(itertools.chain(*reversed(kinds.values()))):
            roles = tuple(role for role, sites in kinds.items() if site in sites)
            by_meaning.setdefault(Meaning(roles, exits.get(site, 0)), []).append(site)
        for meaning, alike in sorted(
            by_meaning.items(), key=lambda item: Role.ENTRY in item[0].roles
        ):
            self._follow(self._binary, alike, meaning, tids)
        self.rate.start_ns = time.monotonic_ns()

    def _direct_arrivals(self, binary: Binary) -> set[int]:
        if binary is self._binary:
            callees = {start for start, _ in self._code.bodies}
        else:
            callees = {
                start for start, _, name in plt_stubs(binary.elf) if name == f"{self.name}@plt"
            }
        most = MAX_SITES if self._uprobes.can_append else _MAX_LONE_SITES
        calls = itertools.islice(binary.code.calls_of(callees), most)
        return set(filter(None, map(binary.code.arrival_site, calls)))

    def _define(self, binary: Binary, sites: Iterable[int], meaning: Meaning) -> list[int]:
        registers = self._registers
        has_returned = meaning.roles[0] in (Role.ARRIVAL, Role.SHARED_ARRIVAL)
        link = registers.returned if has_returned else registers.returning
        arguments = f"sp=%sp:u64 back={link}:u64"
        if self._code.is_go:  # a goroutine begins with the bounds of its stack
            arguments += f" goroutine={registers.goroutine}:u64 top=+8({registers.goroutine}):u64"
        offsets = map(binary.code.file_offset, sites)
        ids = list(map(self._hits.learn, self._uprobes.define(binary.path, offsets, arguments)))
        self.meanings.update(dict.fromkeys(ids, meaning))
        return ids

    def _follow(
        self,
        binary: Binary,
        sites: Iterable[int],
        meaning: Meaning,
        tids: Sequence[int] | None,
    ) -> None:
        # The kernel checks an instruction when it first sets a breakpoint there, and keeps quiet
        # if that is as a library is loaded. With the file mapped here, it has to answer now.
        with mmap.mmap(binary.descriptor, 0, mmap.MAP_PRIVATE, mmap.PROT_READ):
            for event_id in self._define(binary, sites, meaning):
                trial = live_events.open_idle(event_id, os.getpid())
                try:
                    self._opened += self._hits.follow(event_id, tids)
                    self.followed_ids.add(event_id)
                finally:
                    os.close(trial)

    def add(self, raw: RawHit) -> str:
        """The marker lines of the call that it ends, if any."""
        if self.rate.is_over_at(raw.time_ns):
            return ""
        roles, stack_offset = self.meanings[raw.event_id]
        sp, return_address, *goroutine = raw.values
        sp += stack_offset
        frame = (raw.pid << 64 | goroutine[0], goroutine[1] - sp) if goroutine else (raw.tid, sp)
        if self._probes_callers and roles[0] is Role.ENTRY:
            caller = raw.pid, return_address
            if caller not in self._callers and len(self._callers) < _MAX_KNOWN_CALLERS:
                self._callers.add(caller)
                self._new_callers.append(caller)
        hit = Hit(raw.time_ns, raw.pid, raw.tid, frame, return_address)
        return "".join([self.calls.add(role, hit) for role in roles])

    def learn_callers(self, binaries: Binaries, until_s: float) -> None:
        """Probe where the calls return that came through a pointer, or from another binary."""
        if self._dropped:
            return
        if self._new_callers or len(self._callers) == _MAX_KNOWN_CALLERS:
            self._forget_exited()
        while self._new_callers and time.monotonic() < until_s:
            pid, return_address = self._new_callers.popleft()
            with contextlib.suppress(OSError, BadElfError, UnusableFunctionError):
                for event_id in self._caller_events(binaries, pid, return_address):
                    opened = self._hits.follow(event_id, procfs.list_tids([pid]))
                    self._opened_by_pid.setdefault(pid, []).extend(opened)

    def _caller_events(self, binaries: Binaries, pid: int, return_address: int) -> list[int]:
        """Those that are still needed, in the order in which to open them."""
        located = binaries.locate(pid, return_address)
        if located is None:
            return []
        binary, returned = located
        call = binary.code.call_before(returned)
        site = binary.code.arrival_site(call) if call and call.takes_probe else None
        if call is None or site is None or (binary, site) in self._arrivals:
            return []
        if (binary, site) not in self._learned and len(self._learned) < _MAX_LEARNED_CALLERS:
            offset = self._arrival.stack_offset
            self._learned[binary, site] = [
                *self._define(binary, [site], Meaning((Role.SHARED_ARRIVAL,), offset)),
                *self._define(binary, [call.address], Meaning((Role.SHARED_CALL,), offset)),
            ]
        return self._learned.get((binary, site), [])

    def _forget_exited(self) -> None:
        living = procfs.list_pids()
        self._callers = {caller for caller in self._callers if caller[0] in living}
        for pid in self._opened_by_pid.keys() - living:
            self._hits.unfollow(self._opened_by_pid.pop(pid))

    def drop_if_too_frequent(self) -> None:
        if self.rate.excess is None or self._dropped:
            return
        self._dropped = diagnostics.dropped(self.name, self.rate.excess)
        self.followed_ids.clear()
        self._hits.unfollow(
            [*reversed(self._opened), *itertools.chain(*self._opened_by_pid.values())]
        )

    def diagnose(self) -> Iterator[Diagnostic]:
        calls = self.calls
        if self._code.is_split:
            yield diagnostics.partly_inlined(self.name)
        if self._dropped:
            yield self._dropped
        if calls.abandoned_count:
            yield diagnostics.abandoned(
                self.name,
                calls.abandoned_count,
                calls.begun_count,
                may_end_elsewhere=self._sites.may_end_elsewhere,
            )

    def diagnose_moment(self) -> Iterator[Diagnostic]:
        calls = self.calls
        if not self._dropped:
            if count := calls.open_count + calls.unbegun_count:
                yield diagnostics.under_way(self.name, count)
            elif not calls.begun_count:
                yield diagnostics.never_called(self.name, self._binary.name)
