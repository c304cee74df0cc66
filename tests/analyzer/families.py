"""Runs of a launched command, written by hand as a default run records them. Times are in ms."""

from dataclasses import replace

from perfboard_converters.model import RunInfo, SwitchKind
from perfboard_core.manifest import Manifest, Pass, Target
from tests.analyzer.building import MS, Builder

_ORIGIN_MS = 1000  # a time of 0 means "not recorded"


class Family:
    """The first process is the command. `grep#2` is a second process of the program `grep`."""

    def __init__(self):
        self.builder = Builder()
        self._end = 0

    def process(self, name, start, end, parent=None, waits=(), is_busy=False):
        """A wait is a start, an end and perhaps a stack. Between its waits it runs."""
        builder, (start, end) = self.builder, (_ORIGIN_MS + start, _ORIGIN_MS + end)
        index = builder.thread(name)
        thread = builder.profile.threads[index]
        thread.end_ns = round(end * MS)
        if parent:
            thread.start_ns = round(start * MS)
            thread.parent_pid = builder.profile.threads[builder.thread(parent)].pid
        builder.switch(start, name, SwitchKind.IN)
        for since, until, *stack in waits:
            builder.wait(_ORIGIN_MS + since, _ORIGIN_MS + until, *stack, thread=name)
        if is_busy:
            builder.run(round(start), round(end), "main;work", name)
        self._end = max(self._end, round(end) + 1)
        return self

    def wake(self, at, waker, thread):
        self.builder.wake(_ORIGIN_MS + at, waker, "main;c:write", thread)
        return self

    def build(self, ended_by="exit", exit_status=0, lists_pid=True, earlier_passes=()):
        profile = self.builder.build(self._end)
        for thread in profile.threads:
            thread.name = thread.process_name = thread.name.partition("#")[0]
        recorded = Pass("process", "", start_ns=_ORIGIN_MS * MS, end_ns=self._end * MS)
        recorded.ended_by = ended_by
        recorded.launched_pid = profile.threads[0].pid if lists_pid else None
        manifest = Manifest(passes=[*earlier_passes, recorded], target=Target("", exit_status))
        return replace(profile, start_ns=_ORIGIN_MS * MS, run=RunInfo(manifest, recorded))


def script(sleep_ms, **run):
    """A shell that only runs `sleep`."""
    family = Family().process("sh", 0, sleep_ms + 4, waits=[(1, sleep_ms + 3)])
    family.process("sleep", 1, sleep_ms + 3, "sh", [(2, sleep_ms + 2)])
    return family.build(**run)
