"""Taking a recording's samples from `perf script`, when this reader cannot decode them."""

from array import array
from dataclasses import replace
from pathlib import Path

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.perf_process import PerfFailedError, perf_script
from perfboard_converters.readers.perf_script import read_perf_script
from perfboard_converters.readers.source import valid_utf8
from perfboard_converters.tables import gather
from perfboard_core.diagnostics import Action, skipped
from perfboard_core.errors import InputError

_RUN_PERF_SCRIPT = "run `perf script` where it was recorded, and give perfboard that text"
# perf refuses to print a field that was not recorded, so the optional ones are dropped in turn.
_FIELDS = "comm,pid,tid,event,ip,sym,dso"
_OPTIONAL_FIELDS = (",time,period,cpu", ",time,period", ",time", "")


def read_through_perf(path: Path, options: ReadOptions, reason: str) -> Profile:
    failure = None
    for optional in _OPTIONAL_FIELDS:
        arguments = ["-F", _FIELDS + optional, *(f"--symfs={root}" for root in options.symfs[:1])]
        arguments += ["--show-lost-events", "--show-switch-events"]
        try:
            with perf_script(options.perf, path, arguments) as text:
                profile = read_perf_script(valid_utf8(text), options)
        except PerfFailedError as error:
            failure = error
            continue
        notice = skipped(
            f"the samples were decoded by `perf script`, because {reason}",
            Action("if names are missing, give perf the board's root folder", "--symfs DIR"),
        )
        return replace(
            profile,
            source_format="perf.data",
            metadata={**profile.metadata, "decoded_by": "perf script"},
            diagnostics=[*profile.diagnostics, notice],
        )
    raise InputError(
        f"only perf can decode it, because {reason}, but {failure}: {_RUN_PERF_SCRIPT}"
    )


def add_group_members(profile: ProfileBuilder, path: Path, options: ReadOptions) -> None:
    """Replace the leaders' samples with perf's, keeping the threads, switches and counts."""
    try:
        printed = read_through_perf(
            path, options, "each sample carries the counts of a group of events"
        )
    except InputError as error:
        why = str(error).removesuffix(f": {_RUN_PERF_SCRIPT}")
        message = f"only each group's leader was read; for the rest, {why}"
        profile.warn(skipped(message, _RUN_PERF_SCRIPT))
        return
    stacks = profile.stacks.add_table(printed.stacks, printed.stacks.frames)
    threads = array("i", (profile.add_thread(each.pid, each.tid) for each in printed.threads))
    profile.samples = {
        event: replace(each, stack=gather(stacks, each.stack), thread=gather(threads, each.thread))
        for event, each in printed.samples.items()
    }
    profile.metadata["decoded_by"] = printed.metadata["decoded_by"]
    profile.diagnostics += printed.diagnostics
