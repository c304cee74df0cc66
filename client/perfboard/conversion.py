"""Converting an input: the work of `perfboard convert` and of the API's `convert`."""

import dataclasses
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from perfboard_converters import export
from perfboard_converters.errors import InputError
from perfboard_converters.load import load
from perfboard_converters.model import Profile
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.source import STDIN
from perfboard_converters.select import Selection, select
from perfboard_converters.writers.job import DEFAULT_MAX_TRACE_BYTES

STDOUT = Path("-")


@dataclass(frozen=True)
class Conversion:
    read_options: ReadOptions = field(default_factory=ReadOptions)
    selection: Selection = field(default_factory=Selection)
    max_trace_bytes: int = DEFAULT_MAX_TRACE_BYTES

    def to_file(self, source: Path | Profile, output: Path, to: str | None) -> list[str]:
        """Write one file, and return the warnings."""
        to = to or export.format_of(output)
        if to not in export.FORMATS:
            raise InputError(f"'{to}' is not a format; there are: {', '.join(export.FORMATS)}")
        if source_path := source if isinstance(source, Path) else source.source_path:
            _check_output(source_path, output)
        if output == STDOUT:
            return self._write(self._read(source), sys.stdout.buffer, to)
        with export.atomic_output(output) as stream:  # opened first, so that a bad path fails soon
            return self._write(self._read(source), stream, to)

    def to_folder(self, run: Path, folder: Path | None) -> tuple[list[Path], list[str]]:
        """Write a run's Trace files, by default over its own; return them and the warnings."""
        from perfboard_converters import run_export
        from perfboard_converters.manifest import read_manifest

        manifest = read_manifest(run)
        chosen = manifest.find_pass(self.read_options.run_pass)
        passes = [chosen] if self.read_options.run_pass else manifest.contents.passes
        folder = folder or run
        is_in_place = folder.exists() and folder.samefile(run)
        if is_in_place:
            run_export.check_ended(manifest)
            if self.selection != Selection():
                raise InputError("a run's own files are never filtered: give -o another folder")
        staged, warnings = [], []
        with run_export.staging_folder(folder) as staging:
            for name in dict.fromkeys(each.name for each in passes):
                paths, own_warnings = self._write_pass(
                    run, name, staging, run_export.trace_stem(name)
                )
                staged += paths
                warnings += [f"{name} pass: {w}" if len(passes) > 1 else w for w in own_warnings]
            paths = run_export.publish(staged, folder)
        if is_in_place:
            run_export.record_files(manifest, paths)
        return paths, warnings

    def _read(self, source: Path | Profile) -> Profile:
        profile = source if isinstance(source, Profile) else load(source, self.read_options)
        return select(profile, self.selection)

    def _write(self, profile: Profile, stream: BinaryIO, to: str) -> list[str]:
        if to != "trace" and profile.slices and not any(profile.samples.values()):
            from perfboard_analyzer.trace import samples_from_slices

            profile = dataclasses.replace(profile, warnings=list(profile.warnings))
            samples_from_slices(profile)
            profile.warn("The trace holds no samples, so its slices' own times stand for them.")
        progress = self.read_options.progress
        warnings = export.write(
            profile, stream, to, max_trace_bytes=self.max_trace_bytes, progress=progress
        )
        return [*profile.warnings, *warnings]

    def _write_pass(
        self, run: Path, name: str, folder: Path, stem: str
    ) -> tuple[list[Path], list[str]]:
        options = dataclasses.replace(self.read_options, run_pass=name)
        profile = select(load(run, options), self.selection)
        paths = export.write_pass_files(
            profile, folder, stem, max_trace_bytes=self.max_trace_bytes, progress=options.progress
        )
        return paths, profile.warnings


def _check_output(source: Path, output: Path) -> None:
    if output == STDOUT or not output.is_file():
        return
    if source.is_dir():
        if output.parent.samefile(source) and _belongs_to_run(output.name):
            raise InputError(
                f"{output} is one of the run's own files: choose another name, or leave out "
                "-o to write all of the run's Trace files again"
            )
    elif source == STDIN or source.exists():
        status = os.fstat(sys.stdin.fileno()) if source == STDIN else source.stat()
        if os.path.samestat(status, output.stat()):
            raise InputError(f"{output} is the input, which is never changed: choose another name")


def _belongs_to_run(name: str) -> bool:
    return name.startswith(("Trace-", "perf-", "manifest.", "usage.", "markers.", "output.log"))
