"""What commands say on stderr as they work: one line of progress, and warnings."""

import os
import sys
import time
from collections.abc import Iterable

import click

from perfboard_core.diagnostics import WARNING, Diagnostic
from perfboard_core.text import printable

_QUIET_S = 0.5  # work that ends sooner shows no progress
_REDRAW_S = 0.1
_REPEAT_S = 5
_ERASE = "\x1b[K"


class StatusLine:
    """One line that is redrawn on a terminal, and erased when the `with` block ends."""

    def __init__(self) -> None:
        self._stage = ""
        self._next_repeat_s = 0.0
        self._next_draw_s = time.monotonic() + _QUIET_S

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *_: object) -> None:
        if self._stage:
            _erase_line()

    def show(self, stage: str, detail: str = "", *, repeats: bool = False) -> None:
        """Where stderr is no terminal, a stage is printed once, or now and then if it `repeats`."""
        if sys.stderr.isatty():
            width = os.get_terminal_size(2).columns or 80
            line = printable(f"{stage} {detail}")[: width - 1]
            click.echo(f"\r{line}{_ERASE}", err=True, nl=False)
        elif stage != self._stage:
            click.echo(printable(stage), err=True)
            self._next_repeat_s = time.monotonic() + _REPEAT_S
        elif repeats and time.monotonic() >= self._next_repeat_s:
            click.echo(printable(f"{stage} {detail}".rstrip()), err=True)
            self._next_repeat_s = time.monotonic() + _REPEAT_S
        self._stage = stage

    def progress(self, stage: str, done: int, total: int | None) -> None:
        """A `Progress` callback. It draws only on a terminal, and only for slow work."""
        if time.monotonic() >= self._next_draw_s and sys.stderr.isatty():
            self._next_draw_s = time.monotonic() + _REDRAW_S
            self.show(f"{stage}:", f"{min(done / total, 1):.0%}" if total else f"{done:,}")


def _erase_line() -> None:
    if sys.stderr.isatty():
        click.echo(f"\r{_ERASE}", err=True, nl=False)


def warn(text: str, level: str = WARNING) -> None:
    _erase_line()
    click.echo(f"{level}: {printable(text)}", err=True)


def report(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        warn(diagnostic.text, diagnostic.level)
