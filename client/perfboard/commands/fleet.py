"""`perfboard fleet`."""

import importlib.util
import logging
from pathlib import Path

import click

from perfboard.commands import board as boards
from perfboard.commands import options, results
from perfboard_core.errors import PerfboardError
from perfboard_core.text import printable


class _LineHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "warning: " if record.levelno >= logging.WARNING else ""
        click.echo(level + printable(record.getMessage()), err=True)


def _seconds(time_ns: int | None) -> float | None:
    return None if time_ns is None else time_ns / 1e9


@click.command("fleet")
@click.argument("more_boards", metavar="[HOST]...", nargs=-1)
@click.option(
    "--board",
    "board_names",
    multiple=True,
    metavar="[NAME=]HOST[:PORT]",
    help="A board, as for `record`, and its name if that is not its address. May be repeated, or "
    "followed by more boards.",
)
@click.option(
    "--config",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A TOML file with boards, labels and settings. Flags add to it or override it.",
)
@click.option(
    "--label",
    "labels",
    multiple=True,
    metavar="NAME=VALUE",
    help="A label for every board's metrics and profiles. May be repeated.",
)
@click.option(
    "--metrics", metavar="[HOST:]PORT", help="Where /metrics is served. By default 127.0.0.1:9410."
)
@click.option(
    "--collect",
    metavar="DIR",
    help="Fetch and analyze every snapshot into this folder, with a summary by cause.",
)
@click.option(
    "--quota", type=float, metavar="MIB", help="The most that DIR may hold. By default 10240."
)
@click.option(
    "--pyroscope",
    metavar="URL",
    help="Profile each board at intervals, and push to this server. A token or a password is "
    "taken from PERFBOARD_PYROSCOPE_SECRET.",
)
@click.option(
    "--profile-every",
    type=options.DURATION,
    help="The time from one profile of a board to the next. By default 5min.",
)
@click.option("--profile-for", type=options.DURATION, help="A profile's length. By default 10s.")
@results.symfs_option
def command(
    more_boards: tuple[str, ...],
    board_names: tuple[str, ...],
    config: Path | None,
    labels: tuple[str, ...],
    metrics: str | None,
    collect: str | None,
    quota: float | None,
    pyroscope: str | None,
    profile_every: int | None,
    profile_for: int | None,
    symfs: tuple[Path, ...],
) -> None:
    """Collect many boards' metrics, snapshots and profiles.

    It runs on a server until it is stopped, and always serves metrics for Prometheus.

    \b
    perfboard fleet --board cam1 cam2 cam3 --label rack=a
    perfboard fleet --board cam1 --collect glitches --symfs ~/sysroot
    perfboard fleet --config fleet.toml --pyroscope http://localhost:4040
    """
    if not importlib.util.find_spec("perfboard.fleet"):
        raise PerfboardError("a board's bundle has no collector: run `perfboard fleet` on a server")
    from perfboard.fleet.collector import run_collector
    from perfboard.fleet.settings import load_settings

    flags = {
        "metrics": metrics,
        "symfs": list(map(str, symfs)) or None,
        "collect.dir": collect,
        "collect.quota_mib": quota,
        "pyroscope.url": pyroscope,
        "pyroscope.interval_s": _seconds(profile_every),
        "pyroscope.duration_s": _seconds(profile_for),
    }
    given = {name: value for name, value in flags.items() if value is not None}
    settings = load_settings(config, board_names + more_boards, labels, given)
    own, clients = logging.getLogger("perfboard.fleet"), logging.getLogger("perfboard")
    own.handlers, own.propagate = [_LineHandler()], False
    own.setLevel(logging.INFO)
    clients.handlers = [handler := _LineHandler()]
    handler.addFilter(boards.EachOnce())
    boards.treat_endings_as_ctrl_c()
    run_collector(settings)
