"""Reading, converting, analyzing and comparing profiles from Python."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard.inputs import all_with_source_maps, with_source_maps
from perfboard_converters import load as loading
from perfboard_converters.model import Profile
from perfboard_converters.options import Progress, ReadOptions, host_debuginfod
from perfboard_converters.select import Selection
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES
from perfboard_core.errors import InputError

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis
    from perfboard_analyzer.compare import Comparison

__all__ = ["Profile", "Selection", "analyze", "compare", "convert", "load"]

PathLike = str | os.PathLike[str]
Source = PathLike | Profile
_EVERYTHING = Selection()


def load(
    path: PathLike | Iterable[PathLike],
    *,
    symfs: PathLike | Iterable[PathLike] = (),
    lines: bool = False,
    run_pass: str | None = None,
    progress: Progress | None = None,
    source_maps: PathLike | Iterable[PathLike] = (),
    find_source_maps: bool = True,
) -> Profile:
    """Read perf.data, perf script text, a .cpuprofile, a trace, a run, or several .cpuprofiles."""
    roots = _paths(symfs)
    for root in roots:
        if not root.is_dir():
            raise InputError(f"symfs {root} is not a folder")
    options = ReadOptions(
        symfs=roots, lines=lines, run_pass=run_pass, progress=progress, debuginfod=host_debuginfod()
    )
    profile = loading.load_all(_paths(path), options)
    return with_source_maps(profile, _paths(source_maps), find_source_maps)


def convert(
    source: Source,
    output: PathLike,
    *,
    to: str | None = None,
    selection: Selection = _EVERYTHING,
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES,
) -> list[str]:
    """Write one file, in the format `to` or else that of its suffix, and return the warnings."""
    from perfboard.conversion import Conversion

    conversion = Conversion(
        ReadOptions(debuginfod=host_debuginfod()), selection, max_trace_bytes=max_trace_bytes
    )
    return conversion.to_file(
        source if isinstance(source, Profile) else _paths(source), Path(output), to
    )


def analyze(
    source: Source,
    *,
    selection: Selection = _EVERYTHING,
    deadlines_ns: Mapping[str, int] | None = None,
) -> Analysis:
    """What `perfboard analyze` finds. Its `to_json()` is what `--json` prints."""
    from perfboard_analyzer import analysis

    options = analysis.AnalysisOptions(selection=selection, deadlines_ns=deadlines_ns or {})
    return analysis.analyze(_profile(source), options)


def compare(
    before: Source | Sequence[Source],
    after: Source | Sequence[Source],
    *,
    selection: Selection = _EVERYTHING,
    deadlines_ns: Mapping[str, int] | None = None,
    fail_over_percent: float | None = None,
    fail_over_elapsed_percent: float | None = None,
) -> Comparison:
    """What `perfboard compare` finds. Each side is one run or several of the same work."""
    from perfboard_analyzer import compare as comparing

    options = comparing.CompareOptions(
        selection=selection,
        deadlines_ns=deadlines_ns or {},
        fail_over_percent=fail_over_percent,
        fail_over_elapsed_percent=fail_over_elapsed_percent,
    )
    old, new = _sources(before), _sources(after)
    runs = _compared_profiles([*old, *new])
    return comparing.compare(runs[: len(old)], runs[len(old) :], options)


def _paths(given: PathLike | Iterable[PathLike]) -> tuple[Path, ...]:
    return tuple(map(Path, [given] if isinstance(given, str | os.PathLike) else given))


def _profile(source: Source) -> Profile:
    return source if isinstance(source, Profile) else load(source)


def _sources(side: Source | Sequence[Source]) -> list[Source]:
    return [side] if isinstance(side, str | os.PathLike | Profile) else list(side)


def _compared_profiles(sources: list[Source]) -> list[Profile]:
    """The paths get their source maps together, so that their names can be compared."""
    paths = [source for source in sources if not isinstance(source, Profile)]
    unmapped = [(load(path, find_source_maps=False), ()) for path in paths]
    mapped = iter(all_with_source_maps(unmapped, find=True))
    return [source if isinstance(source, Profile) else next(mapped) for source in sources]
