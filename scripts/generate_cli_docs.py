"""Rewrite the reference half of docs/cli.md from the commands' own help."""

from collections.abc import Iterator
from pathlib import Path

import click

from perfboard.command_group import perfboard

PAGE = Path(__file__).resolve().parent.parent / "docs" / "cli.md"
HEADING = "## Reference\n"


def sections(group: click.Group, parent: click.Context) -> Iterator[str]:
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        assert command is not None
        context = click.Context(command, parent, name, terminal_width=100, help_option_names=[])
        if isinstance(command, click.Group):
            yield from sections(command, context)
        else:
            title = context.command_path.removeprefix("perfboard ")
            yield f"\n### {title}\n\n```\n{command.get_help(context)}\n```\n"


def page_text() -> str:
    introduction = PAGE.read_text().partition(HEADING)[0]
    root = click.Context(perfboard, info_name="perfboard")
    return introduction + HEADING + "".join(sections(perfboard, root))


if __name__ == "__main__":
    PAGE.write_text(page_text())
