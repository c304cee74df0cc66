"""What follows a run: fetching it, converting what the board left, and showing the answer."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator
from pathlib import Path

import click

from perfboard.client import Client
from perfboard.commands.board import Decorator, warn
from perfboard.commands.options import progress_display
from perfboard.download import REPORT_PAGE, check_destination
from perfboard.errors import BoardError
from perfboard_converters.errors import InputError
from perfboard_converters.options import ReadOptions
from perfboard_proto import perfboard_pb2 as wire

DEFAULT_PARENT = Path("perfboard-runs")

symfs_option: Decorator = click.option(
    "--symfs",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder on this machine with the board's binaries or debug files. May be repeated.",
)


def next_folder(parent: Path) -> Path:
    folders = (parent / f"{number:04d}" for number in itertools.count(1))
    return next(folder for folder in folders if not os.path.lexists(folder))


def make_folder(folder: Path) -> Path:
    """Before recording, so that a wrong path costs no run."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {folder}: {error.strerror}; change -o") from None
    if not os.access(folder, os.W_OK):
        raise InputError(f"cannot write in {folder}: change -o")
    check_destination(folder)
    return folder


@contextlib.contextmanager
def removed_if_empty(folder: Path | None) -> Iterator[None]:
    """A refused run leaves no default folder behind."""
    try:
        yield
    finally:
        if folder == DEFAULT_PARENT:
            with contextlib.suppress(OSError):
                DEFAULT_PARENT.rmdir()


def print_findings(report: wire.ReportToFrontR) -> None:
    for finding, text in zip(report.Findings, report.Warnings, strict=False):
        warn(text, "note" if finding.Level == "note" else "warning")


def raise_if_failed(report: wire.ReportToFrontR) -> None:
    if report.Status in ("failed", "interrupted"):
        raise BoardError(f"run {report.RunId} {report.Status}: {report.Error}", report.ErrorCode)


def bring_home(
    client: Client, run: str, folder: Path, symfs: tuple[Path, ...]
) -> wire.ReportToFrontR:
    with progress_display() as progress:
        report = client.fetch(run, folder, progress)
    try:
        if any(file.Name.endswith(".data") for file in report.Files):
            _digest(report, folder, ReadOptions(symfs=symfs))
    except InputError as error:
        raise_if_failed(report)
        raise InputError(f"{error}\nThe run's files are in {folder}") from None
    finally:
        print_findings(report)
    return report


def _digest(report: wire.ReportToFrontR, folder: Path, options: ReadOptions) -> None:
    # Imported here, so that a board does not hold them in memory while it records.
    from perfboard.commands.summary import print_summary
    from perfboard.conversion import Conversion
    from perfboard_analyzer.analysis import AnalysisOptions, analyze
    from perfboard_analyzer.report.html import write_html
    from perfboard_converters.export import atomic_output
    from perfboard_converters.load import load
    from perfboard_converters.manifest import read_manifest

    warnings: list[str] = []
    passes = read_manifest(folder).json["passes"]
    with progress_display() as progress:
        options = dataclasses.replace(options, progress=progress)
        if options.symfs or not all(each.get("converted") for each in passes):
            _, warnings = Conversion(options).to_folder(folder, None)
            _drop_findings(report, "not-converted", "unknown-symbols", "conversion")
        analysis = analyze(load(folder, options), AnalysisOptions(title=f"Run {report.RunId}"))
        with atomic_output(folder / REPORT_PAGE) as page:
            write_html(analysis, page)
    print_summary(analysis, folder)
    for warning in warnings:
        warn(warning)


def _drop_findings(report: wire.ReportToFrontR, *codes: str) -> None:
    """The board's word on these no longer holds, once the run has been converted here."""
    for index in reversed(range(min(len(report.Findings), len(report.Warnings)))):
        if report.Findings[index].Code in codes:
            del report.Findings[index], report.Warnings[index]
