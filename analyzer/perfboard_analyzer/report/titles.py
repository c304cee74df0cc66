"""A page's title: what was run, where and when, so that several open reports can be told apart.

A browser's tab shows only the start of it.
"""

from contextlib import suppress
from datetime import datetime
from itertools import takewhile

from perfboard_analyzer.names import base_name
from perfboard_analyzer.results.analysis import AnalysisResult
from perfboard_converters.model import Profile

_LONGEST_COMMAND = 60
_FORMAT = "%Y-%m-%d %H:%M:%S"


def analysis_title(name: str, profile: Profile, result: AnalysisResult) -> str:
    """`camera --fps 30 on cam1 · 2026-03-14 09:26:53 · Run 0007`."""
    what = _command(profile)
    if not what and result.format == "perf.data" and result.threads:  # they all have one name
        what = result.threads[0].process
    filters = ", ".join(result.selected.filters)
    return _joined(_on_board(what or name, profile), _when(profile), name if what else "", filters)


def comparison_title(before_label: str, after_label: str, after: Profile) -> str:
    """`old vs new · camera on cam1 · 2026-03-14 09:26:53`, without the folder that they share."""
    paths = before_label.split("/"), after_label.split("/")
    folders = zip(paths[0][:-1], paths[1][:-1], strict=False)
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], folders)))
    labels = ("/".join(path[shared:]) for path in paths)
    return _joined(" vs ".join(labels), _on_board(_command(after), after), _when(after))


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def _command(profile: Profile) -> str:
    description = profile.run.manifest.target.description if profile.run else ""
    program, space, arguments = description.partition(" ")
    command = base_name(program) + space + arguments
    return command if len(command) <= _LONGEST_COMMAND else f"{command[:_LONGEST_COMMAND]}…"


def _on_board(what: str, profile: Profile) -> str:
    board = profile.run and profile.run.manifest.board.hostname
    where = board or profile.metadata.get("hostname")
    return f"{what} on {where}".lstrip() if where else what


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
