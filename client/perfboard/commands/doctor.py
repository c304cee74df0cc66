"""`perfboard doctor`."""

import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable

import click

from perfboard.commands import board as boards
from perfboard.commands import terminal
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_COLORS = {"ok": "green", "warning": "yellow", "error": "red"}
_INDENT = " " * 9


@click.command("doctor")
@boards.board_option
@boards.json_option
@boards.perf_option
@click.pass_context
def command(context: click.Context, board: str | None, as_json: bool, perf: str | None) -> None:
    """Try what the board can do, and say how to fix what is missing.

    It exits with 2 if nothing can be recorded.
    """
    with (
        boards.connect_or_start(board, perf, boards.writable_folder()) as client,
        terminal.StatusLine() as line,
    ):
        line.show("trying perf")
        abilities = client.abilities()
    if as_json:
        boards.print_json(abilities)
    else:
        print_abilities(abilities)
    if not can_record(abilities):
        context.exit(2)


def can_record(abilities: wire.AbilitiesR) -> bool:
    return all(check.Level != "error" for check in abilities.Checks)


def print_abilities(abilities: wire.AbilitiesR) -> None:
    for check in abilities.Checks:
        _print(check.Level, check.Message, check.Remedy and f"To fix it: {check.Remedy}")
    _print_events(abilities.Events)


def _print_events(events: Iterable[wire.EventAbility]) -> None:
    groups = defaultdict(list)
    for event in sorted(events, key=lambda event: (not event.Sampled, not event.Counted)):
        groups[event.Sampled, event.Counted, event.Reason].append(event.Name)
    for (is_sampled, is_counted, reason), names in groups.items():
        kind = (
            "counted and sampled" if is_sampled else "only counted" if is_counted else "unavailable"
        )
        _print(
            "ok" if is_sampled else "note",
            f"events {kind}: {', '.join(names)}",
            reason and f"Why: {reason}",
        )


def _print(level: str, *paragraphs: str) -> None:
    width = max(40, shutil.get_terminal_size((100, 24)).columns - len(_INDENT))
    lines = [
        line
        for text in paragraphs
        for line in textwrap.wrap(
            printable(text), width, break_on_hyphens=False, break_long_words=False
        )
    ]
    click.secho(f"{printable(level):{len(_INDENT)}}", fg=_COLORS.get(level), nl=False)
    click.echo(f"\n{_INDENT}".join(lines))
