"""`perfboard top`."""

import contextlib
import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from perfboard.commands import board as boards
from perfboard_analyzer.report import numbers
from perfboard_core.text import printable

_MAX_BAR_WIDTH = 50
_BESIDE_BAR_WIDTH = 56  # the label, the percentage and the sizes of memory
_PRESSURE_LABELS = {"cpu": "CPU", "memory": "memory", "io": "I/O"}


@click.command("top")
@boards.board_option
@click.option(
    "--rate",
    type=click.IntRange(1, 100),
    default=2,
    show_default=True,
    metavar="HZ",
    help="Frames a second.",
)
@click.option("-n", "--count", type=click.IntRange(1), help="End after this many frames.")
@click.option("--json", "as_json", is_flag=True, help="Print each frame as a line of JSON.")
def command(board: str | None, rate: int, count: int | None, as_json: bool) -> None:
    """Show the board's load live. Ctrl-C ends it."""
    console = Console(highlight=False)
    with (
        contextlib.suppress(KeyboardInterrupt),
        boards.connect_or_start(board, None) as client,
        contextlib.ExitStack() as display,
    ):
        host = client.status().Hostname
        is_live = sys.stdout.isatty() and not as_json
        live = display.enter_context(Live(console=console, auto_refresh=False)) if is_live else None
        for frame in itertools.islice(client.usage(rate), count):
            if as_json:
                click.echo(json.dumps(frame))
            elif live:
                live.update(_draw(host, frame, console.width), refresh=True)
            else:
                console.print(_draw(host, frame, console.width), "")


def _draw(host: str, frame: dict[str, Any], width: int) -> Table:
    bar_width = max(10, min(_MAX_BAR_WIDTH, width - _BESIDE_BAR_WIDTH))
    table = Table.grid(padding=(0, 2))
    for label, value in _rows(host, frame, bar_width):
        table.add_row(Text(printable(label), style="bold"), value)
    return table


def _rows(host: str, frame: dict[str, Any], bar_width: int) -> Iterator[tuple[str, Text]]:
    yield host, Text(printable(_describe_run(frame["run"])))
    sizes = _memory_sizes(frame.get("memory", {}))  # an older board sends none
    for entry in [*frame["system"], *frame["events"]]:
        values = list(zip(entry["product"], entry["series"], strict=False))
        if entry["unit"] == "%":
            for label, percent in values:
                name = label if entry["name"] == "CPU" else entry["name"]
                yield name, _bar(percent, bar_width) + sizes.get(name, "")
        else:
            known = [
                f"{label} {_amount(value, entry['unit'])}"
                for label, value in values
                if value is not None
            ]
            yield entry["name"], Text(printable("   ".join(known) or "–"))
    if pressure := frame.get("pressure"):
        yield "Pressure", Text(_describe_pressure(pressure))
    for entry in frame["data"]:
        if entry["process"] is not None:
            name = f"Target {entry['name']}"
            yield name, _bar(entry["process"], bar_width) + sizes.get(name, "")


def _memory_sizes(memory: dict[str, int | None]) -> dict[str, str]:
    """What follows the bars of memory, by their labels."""
    size = {key: numbers.size(value).text for key, value in memory.items() if value is not None}
    texts = {}
    if "used_bytes" in size:
        texts["Memory"] = f"  {size['used_bytes']} of {size['total_bytes']}"
    if "resident_bytes" in size:
        anonymous = f", {size['anonymous_bytes']} anonymous" if "anonymous_bytes" in size else ""
        texts["Target Memory"] = f"  {size['resident_bytes']}{anonymous}"
    return texts


def _describe_pressure(pressure: dict[str, float | None]) -> str:
    known = []
    for key, label in _PRESSURE_LABELS.items():
        if (some := pressure.get(key)) is not None:
            full = pressure.get(f"{key}_full")
            known.append(f"{label} {some:.1f} %" + (f" (full {full:.1f} %)" if full else ""))
    return "   ".join(known) or "–"


def _describe_run(run: dict[str, Any] | None) -> str:
    if run is None:
        return "no run"
    length = f" of {run['duration_s']:g}" if run["duration_s"] else ""
    return f"run {run['id']}: {run['phase']}, {run['elapsed_s']:.0f}{length} s"


def _amount(value: float, unit: str) -> str:
    per_second = {"B/s": numbers.size, "1/s": numbers.count, "ns/s": numbers.duration}
    return f"{per_second[unit](value).text}/s" if unit in per_second else f"{value:g} {unit}"


def _bar(percent: float | None, width: int) -> Text:
    if percent is None:
        return Text("–", style="dim")
    filled = max(0, min(width, round(width * percent / 100)))
    color = "red" if percent >= 90 else "yellow" if percent >= 60 else "green"
    return Text.assemble("[", ("|" * filled, color), " " * (width - filled), f"] {percent:5.1f} %")
