"""The collected snapshots of all boards, grouped by cause: one line for each."""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct

from perfboard.fleet.records import Glitch, Record, Stored, write_stored
from perfboard_analyzer.report.numbers import duration, plural
from perfboard_core.errors import InputError
from perfboard_core.files import write_durably
from perfboard_core.text import printable

TEXT, JSON = "summary.txt", "summary.json"
_BEGINNINGS = {TEXT: rb"[^\n]*, by main cause", JSON: rb'\{\s*"format": *\d+,\s*"snapshots":'}
_NOT_ANALYZED = Glitch("the analysis failed", "see the error in collected.json")


class Group(Struct):
    what: str
    cause: str
    count: int
    boards: dict[str, int]  # each one's part of the count
    worst_us: float | None
    snapshots: list[str]  # their folders: the worst first, or else the newest


class Summary(Stored, kw_only=True):
    snapshots: int
    boards: int
    causes: list[Group]  # the commonest first


def summarize(records: Mapping[str, Record]) -> Summary:
    """`records` are by folder."""
    alike: dict[tuple[str, str], list[tuple[Glitch, str]]] = {}
    for folder, record in sorted(records.items(), key=lambda item: -item[1].collected_at):
        for glitch in record.glitches or [_NOT_ANALYZED]:
            alike.setdefault((glitch.what, glitch.cause), []).append((glitch, folder))
    groups = []
    for (what, cause), members in alike.items():
        members.sort(key=lambda member: -(member[0].worst_us or 0))
        boards: Counter[str] = Counter()
        for glitch, folder in members:
            boards[records[folder].board] += glitch.count
        folders, worst_us = [folder for _, folder in members], members[0][0].worst_us
        groups.append(
            Group(what, cause, boards.total(), dict(boards.most_common()), worst_us, folders)
        )
    groups.sort(key=lambda group: (-group.count, group.what, group.cause))
    board_count = len({record.board for record in records.values()})
    return Summary(snapshots=len(records), boards=board_count, causes=groups)


def _line(group: Group) -> str:
    text = f"{group.what} {plural(group.count, 'time')} on {plural(len(group.boards), 'board')}"
    text += f": {group.cause}." if group.cause else "."
    example = f"The worst took {duration(group.worst_us * 1000).text}" if group.worst_us else "Last"
    return printable(f"* {text} {example}: {group.snapshots[0]}")


def check_destination(folder: Path) -> None:
    """People have files of these names too."""
    for name, beginning in _BEGINNINGS.items():
        if (path := folder / name).exists() and not re.match(beginning, path.read_bytes()):
            raise InputError(
                f"{path} is not a collector's, and would be overwritten: move it, or collect into "
                "another folder"
            )


def write_summary(folder: Path, records: Mapping[str, Record]) -> None:
    summary = summarize(records)
    title = f"{plural(summary.snapshots, 'snapshot')} from {plural(summary.boards, 'board')}"
    lines = [f"{title}, by main cause", "", *map(_line, summary.causes)]
    write_durably(folder / TEXT, (f"{line}\n".encode() for line in lines))
    write_stored(folder / JSON, summary)
