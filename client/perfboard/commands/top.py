"""`perfboard top`."""

import contextlib
import itertools
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import click
from rich.console import Console, Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from perfboard.client import Client
from perfboard.commands import board as boards
from perfboard.commands import terminal
from perfboard.errors import BoardError
from perfboard_analyzer.report import numbers
from perfboard_core.diagnostics import NOTE
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire

_MAX_BAR_WIDTH = 50
_BESIDE_BAR_WIDTH = 56  # the label, the percentage and the sizes of memory
_PRESSURE_LABELS = {"cpu": "CPU", "memory": "memory", "io": "I/O"}
_PROCESS_PERIOD_S = 1
_NO_PROCESSES = "the board's perfboard is too old to list the busiest processes: upgrade it"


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
@click.option(
    "--processes",
    "process_count",
    type=click.IntRange(0, 1000),
    default=8,
    show_default=True,
    metavar="N",
    help="How many of the busiest processes to list.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each frame as a line of JSON.")
def command(
    board: str | None, rate: int, count: int | None, process_count: int, as_json: bool
) -> None:
    """Show the board's load and its busiest processes live. Ctrl-C ends it."""
    console = Console(highlight=False)
    with (
        contextlib.suppress(KeyboardInterrupt),
        boards.connect_or_start(board, None) as client,
        contextlib.ExitStack() as display,
    ):
        host = client.status().Hostname
        busiest = _Busiest(client, process_count)
        is_live = sys.stdout.isatty() and not as_json
        live = display.enter_context(Live(console=console, auto_refresh=False)) if is_live else None
        for frame in itertools.islice(client.usage(rate), count):
            if (processes := busiest.latest()) is not None:
                frame["processes"] = processes
            if as_json:
                click.echo(json.dumps(frame))
            elif live:
                live.update(_draw(host, frame, console.width), refresh=True)
            else:
                console.print(_draw(host, frame, console.width), "")


class _Busiest:
    """The busiest processes, asked for once a second whatever the rate of frames."""

    def __init__(self, client: Client, count: int) -> None:
        self._client = client
        self._count = count
        self._processes: list[dict[str, Any]] | None = None
        self._next_s = 0.0
        self.latest()  # the first answer takes a while, and should cost no frames

    def latest(self) -> list[dict[str, Any]] | None:
        if self._count and time.monotonic() >= self._next_s:
            try:
                load = self._client.load(self._count)
                self._processes = list(map(_describe_process, load.Processes))
            except BoardError as error:
                if error.code != "unknown-type":
                    raise
                self._count, self._processes = 0, None
                terminal.warn(_NO_PROCESSES, NOTE)
            self._next_s = time.monotonic() + _PROCESS_PERIOD_S
        return self._processes


def _describe_process(load: wire.ProcessLoad) -> dict[str, Any]:
    process = load.Process
    return {
        "pid": process.Pid,
        "name": process.Name,
        "user": process.User,
        "command": process.CommandLine,
        "cpu_percent": round(100 * load.CpuShare, 1),
        "resident_bytes": process.ResidentBytes,
        "thread_count": load.ThreadCount,
        "threads": [
            {"tid": each.Tid, "name": each.Name, "cpu_percent": round(100 * each.CpuShare, 1)}
            for each in load.Threads
        ],
    }


def _draw(host: str, frame: dict[str, Any], width: int) -> Group:
    meters = _draw_meters(host, frame, width)
    processes = frame.get("processes")
    return Group(meters, "", *_process_lines(processes)) if processes else Group(meters)


def _process_lines(processes: list[dict[str, Any]]) -> Iterator[Text]:
    def line(pid: object, user: str, cpu: str, size: str, threads: object, command: str) -> Text:
        text = f"{pid:>7}  {user:<8.8}  {cpu:>7}  {size:>9}  {threads:>7}  {command}"
        return Text(printable(text), no_wrap=True, overflow="ellipsis")

    heading = line("PID", "User", "CPU", "Memory", "Threads", "Command")
    heading.stylize("bold")
    yield heading
    for each in processes:
        cpu, size = f"{each['cpu_percent']:.1f} %", numbers.size(each["resident_bytes"]).text
        command = each["command"] or f"[{each['name']}]"
        yield line(each["pid"], each["user"], cpu, size, each["thread_count"], command)


def _draw_meters(host: str, frame: dict[str, Any], width: int) -> Table:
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
