"""Converting an input: the work of `perfboard convert` and of the API's `convert`."""

import dataclasses
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from perfboard.folder_lock import locked_folder
from perfboard.inputs import with_source_maps
from perfboard_converters import export
from perfboard_converters.load import is_run, load, load_all
from perfboard_converters.locations import without_locations
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.source import STDIN
from perfboard_converters.select import Selection, select
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES
from perfboard_core.diagnostics import Diagnostic, skipped
from perfboard_core.errors import InputError
from perfboard_core.manifest import UNFINISHED
from perfboard_core.run_files import REPORT_PAGE, is_run_file
from perfboard_core.run_folder import RunFolder

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis

STDOUT = Path("-")


@dataclass(frozen=True)
class Conversion:
    read_options: ReadOptions = field(default_factory=ReadOptions)
    selection: Selection = field(default_factory=Selection)
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES
    source_maps: Sequence[Path] = ()
    find_source_maps: bool = True

    def to_file(self, source: Sequence[Path] | Profile, output: Path, to: str | None) -> list[str]:
        """Write one file, and return the warnings."""
        to = to or export.format_of(output)
        if to not in export.FORMATS:
            raise InputError(f"'{to}' is not a format; there are: {', '.join(export.FORMATS)}")
        for path in filter(None, [source.source_path] if isinstance(source, Profile) else source):
            _check_output(path, output)
        # The output is opened first, so that a bad path fails soon.
        opening = (
            nullcontext(sys.stdout.buffer) if output == STDOUT else export.atomic_output(output)
        )
        with opening as stream:
            profile = self._read(source, self.read_options, keep_locations=to == "pprof")
            _check_members(profile, output, to)
            return self._write(profile, stream, to)

    def to_folder(self, path: Path, folder: Path | None) -> tuple[list[Path], list[Diagnostic]]:
        """Write a run's Trace files, by default over its own. Returns them and its verdict."""
        with locked_folder(folder or path):
            return self._convert_run(path, folder or path)

    def _convert_run(self, path: Path, folder: Path) -> tuple[list[Path], list[Diagnostic]]:
        from perfboard_converters import run_export

        run = RunFolder.open(path)
        chosen = run.choose_pass(self.read_options.run_pass)
        passes = [chosen] if self.read_options.run_pass else run.manifest.passes
        is_in_place = folder.samefile(path)
        if is_in_place:
            self._check_in_place(run)
        staged = []
        with run_export.staging_folder(folder) as staging:
            options = self.read_options
            if is_in_place and (options.symfs or options.debuginfod):  # the run keeps the names
                options = dataclasses.replace(options, updated_bundle_folder=staging)
            for recorded in {each.name: each for each in passes}.values():
                paths, summary = run_export.convert_pass(
                    self._read([path], dataclasses.replace(options, run_pass=recorded.name)),
                    staging,
                    max_trace_bytes=self.max_trace_bytes,
                    progress=options.progress,
                )
                staged += paths
                run.manifest.record_conversion(recorded, summary)
            paths = run_export.publish(staged, folder)
            bundles = run_export.publish(list(staging.iterdir()), folder)
        if is_in_place:
            run.save_converted([*paths, *bundles])
        return paths, run.manifest.verdict(chosen.name)

    def _check_in_place(self, run: RunFolder) -> None:
        if run.manifest.status in UNFINISHED:
            raise InputError(
                f"the run in {run.path} is still {run.manifest.status}: wait for it to end, or "
                "write to another folder with -o"
            )
        if self.selection != Selection():
            raise InputError("a run's own files are never filtered: give -o another folder")
        if self.source_maps:
            raise InputError("a run's own files take no source maps: give -o another folder")

    def _read(
        self,
        source: Sequence[Path] | Profile,
        options: ReadOptions,
        *,
        keep_locations: bool = False,
    ) -> Profile:
        if isinstance(source, Profile):
            profile = source
        else:
            profile = load_all(source, options)
            profile = with_source_maps(profile, self.source_maps, self.find_source_maps)
        if not (keep_locations or profile.locations.lines):
            profile = without_locations(profile)
        return select(profile, self.selection)

    def _write(self, profile: Profile, stream: BinaryIO, to: str) -> list[str]:
        if to != "trace" and profile.slices and not any(profile.samples.values()):
            from perfboard_analyzer.trace import untraced_times, with_slice_samples

            if self.selection.categories or untraced_times(profile) != []:
                trace = dataclasses.replace(profile.trace, hides_unknown_time=True)
                profile = dataclasses.replace(profile, trace=trace)
            profile = with_slice_samples(profile)
            message = "the trace holds no samples, so its slices' own times stand for them"
            assumed = skipped(message, "record with a sampling profiler to see functions")
            profile = dataclasses.replace(profile, diagnostics=[*profile.diagnostics, assumed])
        progress = self.read_options.progress
        found = export.write(
            profile, stream, to, max_trace_bytes=self.max_trace_bytes, progress=progress
        )
        return [*profile.warnings, *(each.text for each in found)]


def analyze_run(run: Path, options: ReadOptions) -> "Analysis":
    """Of its main pass."""
    from perfboard_analyzer.analysis import AnalysisOptions, analyze
    from perfboard_analyzer.kept_code import KeptCode

    code = KeptCode(dataclasses.replace(options, run_pass=None))
    profile = load(run, code.read_options)
    assert profile.run
    return analyze(profile, AnalysisOptions(title=f"Run {profile.run.manifest.id}", code=code))


def write_report_page(run: Path, analysis: "Analysis") -> None:
    from perfboard_analyzer.report.html import write_html

    with export.atomic_output(run / REPORT_PAGE) as page:
        write_html(analysis, page)


def _check_members(profile: Profile, output: Path, to: str) -> None:
    """Which of a folder's files are the input is known only once it has been read."""
    for path in profile.member_paths:
        _check_output(path, output)
    folder = profile.source_path if profile.member_paths and output != STDOUT else None
    if to == "cpuprofile" and folder and output.parent.resolve() == folder.resolve():
        raise InputError(
            f"{output} would be read as one more of the profiles in {folder}: write it elsewhere"
        )


def _check_output(source: Path, output: Path) -> None:
    if output == STDOUT or not output.is_file():
        return
    if is_run(source):
        if output.parent.samefile(source) and is_run_file(output.name):
            raise InputError(
                f"{output} is one of the run's own files: choose another name, or leave out "
                "-o to write all of the run's Trace files again"
            )
    elif source.is_dir():
        if output.parent.samefile(source) and not output.name.endswith(tuple(export.SUFFIXES)):
            raise InputError(f"{output} is part of the input: choose another name")
    elif source == STDIN or source.exists():
        status = os.fstat(sys.stdin.fileno()) if source == STDIN else source.stat()
        if os.path.samestat(status, output.stat()):
            raise InputError(f"{output} is the input, which is never changed: choose another name")
