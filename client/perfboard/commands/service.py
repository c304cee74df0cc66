"""`perfboard service`: the daemon under systemd."""

from pathlib import Path

import click

from perfboard import service
from perfboard_core.text import printable

root_option = click.option(
    "--root",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Change the board's image in DIR instead of this machine. Nothing is started or stopped.",
)


@click.group("service")
def command() -> None:
    """Run the daemon from boot, as a systemd service."""


@command.command()
@root_option
@click.option(
    "--data-dir",
    metavar="DIR",
    help="Where the board keeps runs and keys. With a read-only root, name a folder on a "
    f"writable partition.  [default: {service.STATE_DIR}]",
)
@click.option(
    "--python",
    metavar="PATH",
    help="The interpreter that has perfboard, by its path on the board.  [default: this one; "
    "with --root, the image's in /opt/perfboard, /usr/local or /usr]",
)
def install(root: Path | None, data_dir: str | None, python: str | None) -> None:
    """Set up, enable and start the service.

    Writes the unit and, unless there is one, /etc/perfboard/perfboard.toml. Run it again after an
    upgrade, to renew the unit and restart the daemon.
    """
    if root:
        steps = service.install_image(root, python, data_dir)
    else:
        steps = service.install_live(python, data_dir)
    for step in steps:
        click.echo(printable(step))


@command.command()
@root_option
def uninstall(root: Path | None) -> None:
    """Stop and remove the service. Runs, keys and changed settings are kept."""
    for step in service.remove_files(service.Root(root)) if root else service.uninstall_live():
        click.echo(printable(step))
