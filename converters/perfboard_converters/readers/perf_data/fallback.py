"""Taking a recording's samples from `perf script`, when this reader cannot decode them."""

from array import array
from pathlib import Path

from perfboard_converters.model import NO_STACK, Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.perf_process import (
    PerfFailedError,
    Recording,
    perf_script,
)
from perfboard_converters.readers.perf_script import read_perf_script
from perfboard_core.errors import InputError

# perf refuses to print a field that was not recorded, so the optional ones are dropped in turn.
_FIELDS = "comm,pid,tid,event,ip,sym,dso"
_OPTIONAL_FIELDS = (",time,period,cpu", ",time,period", ",time", "")


def read_through_perf(path: Path, options: ReadOptions, reason: str) -> Profile:
    if path.name == "data" and (path.parent / "data.0").exists():
        path = path.parent
    failure = None
    for optional in _OPTIONAL_FIELDS:
        arguments = ["-F", _FIELDS + optional, *(f"--symfs={root}" for root in options.symfs[:1])]
        arguments += ["--show-lost-events", "--show-switch-events"]
        try:
            with perf_script(options.perf, Recording(path), arguments) as text:
                profile = read_perf_script(text, options)
        except PerfFailedError as error:
            failure = error
            continue
        profile.source_format = "perf.data"
        profile.metadata["decoded_by"] = "perf script"
        profile.warn(f"The samples were decoded by `perf script`, because {reason}.")
        return profile
    raise InputError(
        f"only perf can decode it, because {reason}, but {failure}. "
        "Run `perf script` where it was recorded, and give perfboard that text."
    )


def adopt_samples(profile: Profile, decoded: Profile) -> None:
    """Replace the profile's samples with perf's, keeping its threads, switches and counts."""
    frames = [profile.stacks.add_frame(frame) for frame in decoded.stacks.frames]
    stacks: list[int] = []
    for parent, frame in zip(decoded.stacks.parent, decoded.stacks.frame, strict=True):
        caller = NO_STACK if parent == NO_STACK else stacks[parent]
        stacks.append(profile.stacks.add_stack(caller, frames[frame]))
    threads = [profile.add_thread(thread.pid, thread.tid) for thread in decoded.threads]
    for samples in decoded.samples.values():
        samples.stack = array("i", map(stacks.__getitem__, samples.stack))
        samples.thread = array("i", map(threads.__getitem__, samples.thread))
    profile.samples = decoded.samples
    profile.metadata["decoded_by"] = decoded.metadata["decoded_by"]
    for warning in decoded.warnings:
        profile.warn(warning)
