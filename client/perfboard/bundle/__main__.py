"""`make bundle`."""

import sys
from pathlib import Path

import click

from perfboard.bundle.architectures import ARCHITECTURES
from perfboard.bundle.archive import archive_name, open_bundle
from perfboard.bundle.build import build_bundle
from perfboard_core.errors import PerfboardError


@click.command()
@click.argument("name", metavar="ARCH", type=click.Choice(list(ARCHITECTURES)))
@click.option("--perf", "has_perf", type=bool, default=True, help="Whether perf is in it.")
def main(name: str, has_perf: bool) -> None:
    """Build the bundle for an architecture."""
    path = Path("dist", archive_name(ARCHITECTURES[name], has_perf=has_perf))
    try:
        build_bundle(ARCHITECTURES[name], path, click.echo, has_perf=has_perf)
        disk_bytes = open_bundle(path).disk_bytes
    except (PerfboardError, OSError) as error:
        click.echo(f"perfboard: {error}", err=True)
        sys.exit(2)
    click.echo(f"{path}: {path.stat().st_size / 1e6:.1f} MB, and {disk_bytes / 1e6:.1f} unpacked")


if __name__ == "__main__":
    main()
