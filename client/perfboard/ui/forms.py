"""The page's form, as a command line.

The form never becomes a request by itself. It becomes the arguments of `perfboard record` or
`perfboard watch`, and that command's own parser reads them. So the line that the page shows is
exactly what it asks for, and a wrong value gets the command's own error.
"""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import click
import msgspec
from click.core import ParameterSource

from perfboard.commands import record, watch
from perfboard.commands.target import take_recording_options
from perfboard.request import RunRequest, WatchRequest
from perfboard_core.errors import InputError

_COMMANDS = {"record": record.command, "watch": watch.command}
_SHELL_OPERATORS = {"|", "||", "&", "&&", ";", "<", ">", ">>", "2>", "2>&1"}
# What these flags choose is settled when `perfboard ui` starts.
_NOT_FOR_THE_PAGE = {"output", "board", "symfs", "perf", "no_fetch", "detach", "stop"}


class Form(msgspec.Struct, forbid_unknown_fields=True):
    """Texts are as they were typed. An empty one leaves the default."""

    action: Literal["record", "watch"] = "record"
    target: Literal["command", "process", "unit", "system"] = "command"
    command: str = ""
    process: str = ""  # PIDs, or a name
    unit: str = ""  # or a cgroup's path
    duration: str = ""
    frequency: str = ""
    two_passes: bool = False
    second_duration: str = ""
    second_frequency: str = ""
    events: list[str] = []
    off_cpu: bool = False
    latency: bool = False
    probes: list[str] = []
    rules: list[str] = []
    before: str = ""
    after: str = ""
    count: str = ""
    flags: str = ""  # any others


@dataclass(frozen=True)
class Setting:
    """What `perfboard ui` was started with."""

    board: str | None = None
    perf: str | None = None
    symfs: Sequence[Path] = ()


@dataclass(frozen=True)
class Plan:
    command_line: str
    request: RunRequest | WatchRequest


def plan_of(form: Form, setting: Setting) -> Plan:
    command = _COMMANDS[form.action]
    try:
        arguments = [
            *_flags({"--board": setting.board or "", "--perf": setting.perf or ""}),
            *_repeated("--symfs", list(map(str, setting.symfs))),
            *(_record_flags(form) if form.action == "record" else _watch_flags(form)),
            *(["--off-cpu"] if form.off_cpu else []),
            *(["--latency"] if form.latency else []),
            *_repeated("--probe", form.probes),
            *_other_flags(command, form.flags),
            *_target(form),
        ]
        with _parse(command, arguments) as context:
            values = dict(context.params)
            options = take_recording_options(values)
        request = (
            record.run_request(options, values)
            if form.action == "record"
            else watch.watch_request(options, values["rules"], values)
        )
    except click.ClickException as error:
        raise InputError(error.format_message()) from None
    return Plan(shlex.join(["perfboard", form.action, *arguments]), request)


def _parse(command: click.Command, arguments: list[str]) -> click.Context:
    return command.make_context(command.name, list(arguments), help_option_names=[])


def _flags(values: dict[str, str]) -> Iterator[str]:
    for flag, value in values.items():
        yield from _repeated(flag, [value])


def _repeated(flag: str, values: list[str]) -> Iterator[str]:
    for value in filter(None, map(str.strip, values)):
        yield from [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _record_flags(form: Form) -> Iterator[str]:
    yield from _flags({"--duration": form.duration, "--frequency": form.frequency})
    if form.two_passes and form.target != "system":
        second = {"--second-duration": form.second_duration}
        yield from _flags({"--mode": "1", **second, "--second-frequency": form.second_frequency})
    yield from _repeated("--event", form.events)


def _watch_flags(form: Form) -> Iterator[str]:
    yield from _repeated("--when", form.rules)
    yield from _flags({"--before": form.before, "--after": form.after, "--count": form.count})


def _target(form: Form) -> list[str]:
    if form.target == "system":
        return ["--system"]
    text = getattr(form, form.target).strip()
    if not text:
        missing = {"command": "type a command", "process": "pick a process", "unit": "name a unit"}
        raise InputError(f"{missing[form.target]} to {form.action}")
    if form.target == "command":
        return ["--", *_command_words(text)]
    if form.target == "unit":
        return list(_flags({"--cgroup" if text.startswith("/") else "--unit": text}))
    is_pids = text.replace(",", "").replace(" ", "").isdecimal()
    return list(_flags({"--pid" if is_pids else "--name": text}))


def _words(text: str, what: str, *, posix: bool = True) -> list[str]:
    try:
        return shlex.split(text, posix=posix)
    except ValueError as error:
        raise InputError(f"{what} cannot be split into words: {str(error).lower()}") from None


def _command_words(text: str) -> list[str]:
    words = _words(text, "the command")
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    for word in lexer:
        # One that was quoted or escaped is an ordinary argument.
        before = text[: lexer.instream.tell()].rstrip()  # type: ignore[attr-defined]
        if word in _SHELL_OPERATORS and before.split()[-1] == word:
            raise InputError(f"no shell runs the command, so for `{word}` write sh -c '...'")
    return words


def _other_flags(command: click.Command, text: str) -> list[str]:
    words = _words(text, "the other flags")
    with _parse(command, words) as context:
        if context.params["words"] or context.meta["has_command"]:
            raise InputError("the other flags hold a word that is no flag: give the target above")
        for parameter in command.params:
            source = context.get_parameter_source(parameter.name or "")
            if parameter.name in _NOT_FOR_THE_PAGE and source is ParameterSource.COMMANDLINE:
                raise InputError(f"{parameter.opts[-1]} cannot be chosen in the page: leave it out")
    return words
