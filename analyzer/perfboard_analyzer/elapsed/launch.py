"""Which process of a run is its launched command, and when that began and ended."""

from typing import NamedTuple

from perfboard_analyzer.scope import TimeRange
from perfboard_converters.model import Profile, RunInfo

_ENDED_BY_EXIT = "exit"


class Launch(NamedTuple):
    pid: int
    time: TimeRange
    ran_to_end: bool  # if not, `time` ends with the recording


class NoLaunch(NamedTuple):
    reason: str  # of an input: "it is not a run's folder"


def find_launch(whole: Profile) -> Launch | NoLaunch:
    if whole.run is None:
        return NoLaunch("it is not a run's folder")
    recorded = whole.run.recorded
    pid = recorded.launched_pid or _unlisted_pid(whole, whole.run)
    if pid is None:
        return NoLaunch(f"its pass '{recorded.name}' does not hold a launched command's whole life")
    own = [index for index, thread in enumerate(whole.threads) if thread.pid == pid]
    main = next((index for index in own if whole.threads[index].tid == pid), None)
    if main is None or main not in whole.switches.thread:
        return NoLaunch("it has no context switches of the command")
    # The command is held until perf is attached, so its first switch is its start.
    start_ns = whole.switches.time_ns[whole.switches.thread.index(main)]
    if recorded.ended_by != _ENDED_BY_EXIT:
        return Launch(pid, TimeRange(start_ns, max(start_ns, whole.end_ns)), False)
    if whole.threads[main].end_ns is None:
        return NoLaunch("the record of the command's exit was lost")
    end_ns = max(whole.threads[index].end_ns or start_ns for index in own)
    return Launch(pid, TimeRange(start_ns, max(start_ns, end_ns)), True)


def _unlisted_pid(whole: Profile, run: RunInfo) -> int | None:
    """The first release stored no pid, and an exit status only for a command that it launched."""
    manifest, recorded = run.manifest, run.recorded
    if manifest.target.exit_status is None or recorded.ended_by != _ENDED_BY_EXIT:
        return None
    earlier = (each for each in manifest.passes if (each.end_ns or 0) <= (recorded.start_ns or 0))
    if any(each.ended_by != _ENDED_BY_EXIT for each in earlier):
        return None  # the command was already running
    threads = (whole.threads[index] for index in set(whole.switches.thread))
    unborn = {each.pid for each in threads if each.tid > 0 and each.start_ns is None}
    return unborn.pop() if len(unborn) == 1 else None
