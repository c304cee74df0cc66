"""What follows a run: fetching it, converting what the board left, and showing the answer."""

import contextlib
import dataclasses
import itertools
import os
import re
from collections.abc import Container, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from perfboard.client import Client
from perfboard.commands import terminal
from perfboard.commands.board import Decorator
from perfboard.download import check_destination
from perfboard.errors import BoardError
from perfboard.findings import diagnostics_of
from perfboard.folder_lock import locked_folder
from perfboard.private import PrivateClient
from perfboard_controller.config import MIB, Storage
from perfboard_converters.options import ReadOptions, host_debuginfod
from perfboard_core.errors import InputError
from perfboard_core.files import is_out_of_room, keeping_free
from perfboard_core.run_files import REPORT_PAGE
from perfboard_proto import perfboard_pb2 as wire

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis

DEFAULT_PARENT = Path("perfboard-runs")

symfs_option: Decorator = click.option(
    "--symfs",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder on this machine with the board's binaries or debug files. May be repeated.",
)


def next_folder(parent: Path) -> Path:
    """It is made here, so that two commands never choose the same one."""
    folders = (parent / f"{number:04d}" for number in itertools.count(1))
    while True:
        with contextlib.suppress(FileExistsError):
            (folder := next(folders)).mkdir(parents=True)
            return folder


def fetched_name(hostname: str, run_id: str) -> str:
    """Both parts are the board's words, so they are kept from naming any other folder."""
    return re.sub(r"[^A-Za-z0-9]+", "-", f"{hostname}-{run_id}")[-80:].lstrip("-")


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


def print_findings(report: wire.ReportToFrontR, said: Container[str] = ()) -> None:
    """`said` has the texts of those that were printed when the run started."""
    terminal.report(each for each in diagnostics_of(report) if each.text not in said)


def raise_if_failed(report: wire.ReportToFrontR) -> None:
    if report.Status in ("failed", "interrupted"):
        raise BoardError(f"run {report.RunId} {report.Status}: {report.Error}", report.ErrorCode)


def bring_home(
    client: Client, run: str, folder: Path, symfs: tuple[Path, ...], said: Container[str] = ()
) -> wire.ReportToFrontR:
    with locked_folder(folder):  # to the end, so that the answer is of the run that was fetched
        return _fetch_and_show(client, run, folder, symfs, said)


def _fetch_and_show(
    client: Client, run: str, folder: Path, symfs: tuple[Path, ...], said: Container[str]
) -> wire.ReportToFrontR:
    with terminal.StatusLine() as line:
        report = client.fetch(run, folder, line.progress)
    if not any(file.Name.endswith(".data") for file in report.Files):
        print_findings(report, said)
        return report
    try:
        options = ReadOptions(symfs=symfs, debuginfod=host_debuginfod())
        _show_answer(folder, options, said, isinstance(client, PrivateClient))
    except InputError as error:
        print_findings(report, said)
        raise_if_failed(report)
        raise InputError(f"{error}\nThe run's files are in {folder}") from None
    return report


@contextlib.contextmanager
def _if_there_is_room(files: str, folder: Path, floor_mib: float) -> Iterator[None]:
    """The answer is still worth showing without them."""
    try:
        with keeping_free(int(floor_mib * MIB)):
            yield
    except (InputError, OSError) as error:
        if not is_out_of_room(error):
            raise
        floor = f" and leave {floor_mib:g} MiB free" if floor_mib else ""
        terminal.warn(
            f"there is no room to write {files}{floor}. The recording is kept: free some space, "
            f"or copy {folder} elsewhere, and run `perfboard convert` on it"
        )


def complete_run(folder: Path, options: ReadOptions, is_private: bool) -> "Analysis":
    """Convert what the board has left of a fetched run, and write its report page."""
    # Imported here, so that a board does not hold them in memory while it records.
    from perfboard.conversion import Conversion, analyze_run, write_report_page
    from perfboard_core.run_folder import RunFolder

    # A private daemon's disk is this one, so its floor holds here too.
    floor_mib = Storage().min_free_mib if is_private else 0
    passes = RunFolder.open(folder).manifest.passes
    if options.symfs or not all(each.converted for each in passes):
        with _if_there_is_room("the Trace files", folder, floor_mib):
            Conversion(options).to_folder(folder, None)
    analysis = analyze_run(folder, options)
    with _if_there_is_room(REPORT_PAGE, folder, floor_mib):
        write_report_page(folder, analysis)
    return analysis


def _show_answer(
    folder: Path, options: ReadOptions, said: Container[str], is_private: bool
) -> None:
    from perfboard.commands.summary import print_summary

    with terminal.StatusLine() as line:
        options = dataclasses.replace(options, progress=line.progress)
        analysis = complete_run(folder, options, is_private)
    print_summary(analysis, folder)
    profile = analysis.scope.profile
    assert profile.run
    verdict = profile.run.manifest.verdict(profile.run.recorded.name, profile.diagnostics)
    terminal.report(each for each in verdict if each.text not in said)
