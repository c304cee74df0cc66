"""Converting a run's passes to its Trace files, as the board's worker and the host both do."""

import dataclasses
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from perfboard_converters.core_kinds import samples_asked_for
from perfboard_converters.export import write_pass_files
from perfboard_converters.model import FrameKind, Profile, Samples, StackTable
from perfboard_converters.options import Progress
from perfboard_converters.readers.run import CONVERTED_FILES
from perfboard_converters.select import main_samples
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES
from perfboard_core.diagnostics import merged
from perfboard_core.errors import InputError
from perfboard_core.manifest import FunctionShare, PassSummary
from perfboard_core.run_files import trace_name

TOP_FUNCTIONS = 10
_MAX_NAME_LENGTH = 1000


def convert_pass(
    profile: Profile,
    folder: Path,
    *,
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES,
    progress: Progress | None = None,
) -> tuple[list[Path], PassSummary]:
    """Write the Trace files of a run's pass. Returns them, and what the manifest keeps of it."""
    lasting = [each for each in profile.diagnostics if each.subject != CONVERTED_FILES]
    profile = dataclasses.replace(profile, diagnostics=lasting)
    assert profile.run, "only a run has passes"
    stem = trace_name(profile.run.recorded.name, suffix="")
    paths, found = write_pass_files(
        profile, folder, stem, max_trace_bytes=max_trace_bytes, progress=progress
    )
    main = main_samples(profile)
    events = sorted(profile.samples.values(), key=lambda samples: samples is not main)
    for name in profile.run.recorded.events:  # one may be a kind of core's part of an event
        if (
            asked := samples_asked_for(profile.samples, name)
        ) and asked.event not in profile.samples:
            events.append(asked)
    by_event = {samples.event: top_functions(profile.stacks, samples) for samples in events}
    return paths, PassSummary(len(main or ()), by_event, merged([*profile.diagnostics, *found]))


def top_functions(stacks: StackTable, samples: Samples) -> list[FunctionShare]:
    """By self weight, as shares of all but the idle task's."""
    weights: Counter[int] = Counter()
    for stack, weight in zip(samples.stack, samples.weight, strict=True):
        weights[stacks.frame[stack]] += weight
    work = Counter(
        {
            frame: weight
            for index, weight in weights.items()
            if weight and (frame := stacks.frames[index]).kind is not FrameKind.IDLE
        }
    )
    total = work.total()
    return [
        FunctionShare(frame.name[:_MAX_NAME_LENGTH], frame.library, round(weight / total, 4))
        for frame, weight in work.most_common(TOP_FUNCTIONS)
    ]


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """Where files wait until all of them are whole; a rename then puts each into `folder`."""
    try:
        staging = tempfile.TemporaryDirectory(prefix=".convert-", dir=folder)
    except OSError as error:
        raise InputError(f"cannot write in {folder}: {error.strerror}") from error
    try:
        yield Path(staging.name)
    finally:
        staging.cleanup()


def publish(staged: Iterable[Path], folder: Path) -> list[Path]:
    paths = []
    for path in staged:
        paths.append(folder / path.name)
        os.replace(path, paths[-1])
    return paths
