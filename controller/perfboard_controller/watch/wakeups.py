"""Noticing a thread of the target that waited too long for a CPU."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.processes import procfs
from perfboard_controller.watch.delays import Wait, WaitFinder, plain_name
from perfboard_controller.watch.scheduler_feed import SchedulerFeed
from perfboard_controller.watch.status import WatchStatus
from perfboard_core.manifest import Delay, Trigger
from perfboard_core.spec import WakeupRule, WatchSpec

_FIRST_PID_NAMESPACE = 0xEFFFFFFC  # its inode, on every kernel
_STARTING_S = 2  # for a launched command to name its threads
_UNIDENTIFIED_NS = 10**9  # a thread shows whose it is when it next leaves a CPU

Pids = Collection[int] | None  # the target's processes; None is the whole system


def _threads_of(pids: Pids) -> Iterator[tuple[int, bytes]]:
    for tid in sorted(procfs.list_tids(procfs.list_pids() if pids is None else pids)):
        try:
            yield tid, Path(f"/proc/{tid}/comm").read_bytes()[:-1]
        except OSError:
            continue


class WakeupWatcher:
    """Making one raises a Failure if the rules cannot be checked here."""

    def __init__(self, spec: WatchSpec, status: WatchStatus, pids: Callable[[], Pids]) -> None:
        self._rules = [rule for rule in spec.rules if isinstance(rule, WakeupRule)]
        self._status = status
        self._pids = pids
        self._patience_ns = spec.before_s * 1e9 / 2  # for a wait to end, before its start is gone
        self._has_own_ids = procfs.pid_namespace() not in (0, _FIRST_PID_NAMESPACE)
        self._unmatched = list(self._rules)
        self._unidentified: list[Wait] = []
        self._finder = WaitFinder(self._rules)
        self._check_tids()
        self._search_at_s: float | None = time.monotonic() + _STARTING_S
        if not (spec.recording.target and spec.recording.target.command):
            self._search()
        self._feed = SchedulerFeed(self._rules)

    def _check_tids(self) -> None:
        by_tid = [rule for rule in self._rules if rule.tid]
        if by_tid and self._has_own_ids:
            cause = (
                f"the rule {quoted(by_tid[0].text)} cannot be used in a PID namespace, where the "
                "scheduler knows threads by other ids"
            )
            fix = "give the thread's name, or run the container with --pid host"
            raise Failure(Code.UNSUPPORTED, cause, fix)
        tids = {tid for tid, _ in _threads_of(self._pids())} if by_tid else ()
        for rule in by_tid:
            if rule.tid not in tids:
                cause = (
                    f"the rule {quoted(rule.text)} can never fire, as the target has no such tid"
                )
                raise Failure(Code.NOT_FOUND, cause, "give a tid or a name that `ps -eT` shows")

    def _search(self) -> None:
        """Once. A thread that comes later is noticed when it runs."""
        self._search_at_s = None
        pids = self._pids()
        threads = list(_threads_of(pids)) if self._unmatched else []
        for tid, name in threads:  # one may exit as soon as it has run
            if any(rule.matches(tid, name) for rule in self._rules) and (ids := self._ids_of(tid)):
                self._finder.last_seen.setdefault(tid, (*ids, name))
        self._match(threads)
        names = [name.decode(errors="replace") for _, name in threads if pids is not None]
        for rule in self._unmatched:
            self._status.add_diagnostic(diagnostics.no_thread(rule, list(dict.fromkeys(names))))

    def _match(self, threads: Sequence[tuple[int, bytes]]) -> None:
        for rule in [r for r in self._unmatched if any(r.matches(*each) for each in threads)]:
            self._unmatched.remove(rule)
            self._status.withdraw(diagnostics.no_thread(rule, ()))

    def check(self) -> list[Trigger]:
        """For the waits since the last call, oldest first."""
        batch = self._feed.read()
        waits = [*self._unidentified, *self._finder.take(batch.events)]
        unended = self._finder.unended(batch.until_ns)
        waits += (wait for wait in unended if wait.end_ns - wait.start_ns > self._patience_ns)
        if batch.is_cut:
            self._finder.forget()
            self._status.add_diagnostic(diagnostics.wakeups_missed())
        self._unidentified = []
        if not (waits or self._unmatched):
            return []
        pids = self._pids()
        if self._unmatched:
            seen = self._finder.last_seen.values()
            self._match([(t, plain_name(n)) for p, t, n in seen if pids is None or p in pids])
        if self._search_at_s is not None and time.monotonic() > self._search_at_s:
            self._search()
        return list(self._triggers(waits, pids))

    def _triggers(self, waits: list[Wait], pids: Pids) -> Iterator[Trigger]:
        for wait in waits:
            length_us = (wait.end_ns - wait.start_ns) / 1000
            broken = (r for r in self._rules if length_us > r.limit_us)
            rule = next((r for r in broken if r.matches(wait.kernel_tid, wait.name)), None)
            if rule is None:
                continue
            if ids := self._ids_of(wait.kernel_tid):
                if pids is None or ids[0] in pids:
                    yield _trigger(rule, wait, *ids)
            elif wait.has_ended and time.monotonic_ns() - wait.end_ns < _UNIDENTIFIED_NS:
                self._unidentified.append(wait)

    def _ids_of(self, kernel_tid: int) -> tuple[int, int] | None:
        if seen := self._finder.last_seen.get(kernel_tid):
            return seen[:2]
        found = [] if self._has_own_ids else procfs.status_field(kernel_tid, "Tgid")
        return (int(found[0]), kernel_tid) if found else None

    def finish(self) -> None:
        """A command may end before it is searched for the rules' threads."""
        if self._search_at_s is not None:
            self._search()

    def close(self) -> None:
        """This takes the kernel a tenth of a second."""
        self._feed.close()


def _trigger(rule: WakeupRule, wait: Wait, pid: int, tid: int) -> Trigger:
    name, duration_ns = wait.name.decode(errors="replace"), wait.end_ns - wait.start_ns
    length = f"{duration_ns / 1e6:.{1 if duration_ns >= 1e6 else 3}f} ms"
    cause = "preempted" if wait.is_preemption else "woken"
    detail = f"{name} ({tid}) waited {length} for a CPU after it was {cause}"
    delay = Delay(
        pid=pid,
        tid=tid,
        thread=name,
        start_ns=wait.start_ns,
        duration_ns=duration_ns,
        is_preemption=wait.is_preemption,
        has_ended=wait.has_ended,
    )
    detail += "" if wait.has_ended else ", and was still waiting"
    return Trigger(rule=rule.text, detail=detail, time_ns=wait.end_ns, delay=delay)
