"""A page's title: what was run, where and when, so that several open reports can be told apart."""

from __future__ import annotations

from contextlib import suppress
from datetime import datetime
from typing import TYPE_CHECKING

from perfboard_analyzer.names import base_name
from perfboard_converters.model import Profile

if TYPE_CHECKING:
    from perfboard_analyzer.analysis import Analysis

_LONGEST_COMMAND = 60
_FORMAT = "%Y-%m-%d %H:%M:%S"


def page_title(analysis: Analysis) -> str:
    """`./camera --fps 30 on cam1 · 2026-03-14 09:26:53 · Run 0007`. A tab shows only the start."""
    profile, result, name = analysis.scope.profile, analysis.result, analysis.options.title
    what, where = _what(analysis), profile.metadata.get("hostname")
    if run := result.run:
        where = run.board.hostname or where
    subject = f"{what or name} on {where}" if where else what or name
    parts = [subject, _when(profile), name if what else "", ", ".join(result.selected.filters)]
    return " · ".join(filter(None, parts))


def _what(analysis: Analysis) -> str:
    result = analysis.result
    if result.run and (command := result.run.target.description):
        program, space, arguments = command.partition(" ")
        command = base_name(program) + space + arguments
        return command if len(command) <= _LONGEST_COMMAND else f"{command[:_LONGEST_COMMAND]}…"
    if result.format == "perf.data" and result.threads:  # such files all have the same name
        return result.threads[0].process
    return ""


def _when(profile: Profile) -> str:
    """In this machine's time zone. A time beyond any calendar is left out."""
    unix_s = profile.run.manifest.started_at if profile.run else 0
    if not unix_s and profile.epoch_offset_ns is not None:
        unix_s = (profile.start_ns + profile.epoch_offset_ns) / 1e9
    with suppress(OSError, OverflowError, ValueError):
        if unix_s:
            return f"{datetime.fromtimestamp(unix_s):{_FORMAT}}"
        if profile.source_path:
            return f"saved {datetime.fromtimestamp(profile.source_path.stat().st_mtime):{_FORMAT}}"
    return ""
