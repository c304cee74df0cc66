"""The process that probes: it reads binaries, which the daemon does not, and pairs every hit.

`messages.py` has its argument and its output. It ends when its input closes. The kernel takes the
breakpoints out when its descriptors close, so even SIGKILL leaves the target as it was.
"""

import contextlib
import os
import resource
import select
import signal
import sys
import time
from pathlib import Path

import msgspec

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.probes import diagnostics
from perfboard_controller.probes.anchors import Anchors
from perfboard_controller.probes.binaries import Binaries, unusable
from perfboard_controller.probes.function import ProbedFunction
from perfboard_controller.probes.hits import Hits
from perfboard_controller.probes.messages import ProbeLine, ProbeTask
from perfboard_controller.probes.rate import JointLimit
from perfboard_controller.probes.uprobes import Uprobes, remove_abandoned
from perfboard_controller.processes import cgroups, procfs
from perfboard_converters.symbols.functions import UnusableFunctionError
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.probes import parse_probe

_POLL_S = 0.1
_CALLS_PER_LINE = 200  # even with the longest names, within what the daemon takes as a line
_KERNEL_CANNOT = 524  # ENOTSUPP, for which the C library has no text


def _say(line: ProbeLine) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")
    sys.stdout.buffer.flush()


class _Prober:
    def __init__(self, task: ProbeTask, uprobes: Uprobes, hits: Hits) -> None:
        self._task = task
        self._hits = hits
        self._binaries = Binaries(task)
        self._functions = [self._find(text) for text in task.probes]
        self._standing: list[Diagnostic] = []
        self._said: list[Diagnostic] = []
        self._lost_ns = 0
        self._members: set[int] = set()
        self._limit = JointLimit(task.max_hits_per_s)
        for function in self._functions:
            function.prepare(uprobes, hits, self._binaries.programs)
        tids = procfs.list_tids(task.pids)
        self.anchors = Anchors(task.pids, () if task.is_wide else tids)
        for function in self._functions:
            try:
                function.place(None if task.is_wide else sorted(tids))
            except OSError as error:
                raise _refused(function.name, error) from None
            self._pass_on_calls()  # which drops one that is hit too often
        if not task.is_wide and procfs.list_tids(task.pids) - tids:
            self._standing.append(diagnostics.threads_missed())

    def _find(self, text: str) -> ProbedFunction:
        probe = parse_probe(text)
        binary, code = self._binaries.find(probe)
        try:
            return ProbedFunction(probe.function, binary, code, self._task.max_hits_per_s)
        except UnusableFunctionError as error:
            raise unusable(probe, binary, error) from None

    def serve(self) -> None:
        waiting = select.poll()
        for descriptor in (0, *self._hits.descriptors):
            waiting.register(descriptor, select.POLLIN)
        self._report()
        _say(ProbeLine(is_answer=True))
        while True:
            is_asked = 0 in dict(waiting.poll(_POLL_S * 1000))
            questions = os.read(0, 4096) if is_asked else b""
            self._pass_on_calls()
            if is_asked:
                self._settle_exited()
            self._report()
            for _ in range(len(questions) or is_asked):
                found = [each for one in self._functions for each in one.diagnose_moment()]
                _say(ProbeLine(is_answer=True, at_flush=found))
            if is_asked and not questions:
                return
            until_s = time.monotonic() + _POLL_S  # meanwhile, nothing limits the hits
            for function in self._functions:
                function.learn_callers(self._binaries, until_s)

    def _pass_on_calls(self) -> None:
        hits, lost_ns = self._hits.read()
        owners = {event_id: each for each in self._functions for event_id in each.meanings}
        for hit in hits:
            self._limit.add(owners[hit.event_id].rate, hit.time_ns)
        for function in self._functions:
            function.drop_if_too_frequent()
        in_use = {event_id for each in self._functions for event_id in each.followed_ids}
        self.anchors.update(in_use, {hit.pid for hit in hits})
        if self._task.cgroup and hits:
            # Those of the last look too, for a process that has exited since.
            earlier, self._members = (
                self._members,
                cgroups.list_pids(os.fsdecode(self._task.cgroup)),
            )
            hits = [hit for hit in hits if hit.pid in self._members or hit.pid in earlier]
        calls = [lines for hit in hits if (lines := owners[hit.event_id].add(hit))]
        for at in range(0, len(calls), _CALLS_PER_LINE):
            _say(ProbeLine(markers="".join(calls[at : at + _CALLS_PER_LINE])))
        if lost_ns:
            self._lost_ns += lost_ns
            for function in self._functions:
                function.calls.forget_open()

    def _settle_exited(self) -> None:
        """A call that is open in a thread that has gone is not under way."""
        pids = {pid for each in self._functions for pid in each.calls.open_pids}
        living_tids = procfs.list_tids(pids)
        self._pass_on_calls()
        for function in self._functions:
            if function.rate.excess is None:
                function.calls.abandon_exited(pids, living_tids)

    def _report(self) -> None:
        found = [each for one in self._functions for each in one.diagnose()]
        found += self._standing
        if self.anchors.may_have_missed:
            found.append(diagnostics.young_processes())
        if self._lost_ns:
            found.append(diagnostics.hits_lost(self._lost_ns / 1e9))
        if found != self._said:
            self._said = found
            _say(ProbeLine(diagnostics=found))


def _refused(function: str, error: OSError) -> Failure:
    cause = f"the kernel refused to probe {quoted(function)}"
    if error.errno == _KERNEL_CANNOT:
        cause += ", as it cannot run one of its instructions out of place"
        return Failure(Code.UNSUPPORTED, cause, "probe its caller, or put markers into it")
    if isinstance(error, PermissionError):
        return Failure(Code.NOT_PERMITTED, cause, "run the daemon as root, with CAP_SYS_ADMIN")
    return Failure(Code.FAILED, f"{cause} ({error.strerror})", "probe fewer functions or threads")


def main() -> None:
    task = msgspec.json.decode(Path(sys.argv[1]).read_bytes(), type=ProbeTask)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("it was terminated"))
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    remove_abandoned()
    with (
        contextlib.suppress(BrokenPipeError),  # the daemon has died
        contextlib.closing(Uprobes()) as uprobes,
        contextlib.closing(Hits()) as hits,
    ):
        try:
            prober = _Prober(task, uprobes, hits)
            with contextlib.closing(prober.anchors):
                prober.serve()
        except Failure as failure:
            _say(ProbeLine(refusal=(failure.code.value, *failure.problem)))


if __name__ == "__main__":
    main()
