"""The options that `record` and `watch` share: what to profile, and how."""

import functools
import os
import shlex
from collections.abc import Callable
from typing import Any

import click

from perfboard.commands.options import parse_duration_ns
from perfboard.request import RecordingOptions
from perfboard_core.probes import HostSymbol, check_probe_names, parse_probe
from perfboard_core.spec import DEFAULT_STACK_KIB, MAX_STACK_KIB, TargetSpec


def _parse_seconds(text: str) -> float:
    return parse_duration_ns(text) / 1e9


SECONDS = click.types.FuncParamType(_parse_seconds)
SECONDS.name = "duration"


class TargetCommand(click.Command):
    """Remembers whether `--` was given, which click forgets."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["has_command"] = "--" in args
        return super().parse_args(ctx, args)


def _pids(texts: tuple[str, ...]) -> tuple[int, ...]:
    words = [word.strip() for text in texts for word in text.replace(" ", ",").split(",") if word]
    if texts and not (words and all(word.isdecimal() and int(word) > 0 for word in words)):
        raise click.BadParameter(
            "give positive numbers, such as 412 or 412,413", param_hint="--pid"
        )
    return tuple(map(int, words))


def _variables(texts: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    if not all(text.find("=") > 0 for text in texts):
        raise click.BadParameter("write it as NAME=VALUE", param_hint="--env")
    parts = (text.partition("=") for text in texts)
    return tuple((name, value) for name, _, value in parts)


def _take_extra_targets(values: dict[str, Any]) -> None:
    """`--pid 1 2 3` and `--name a b` leave their later words where a command would be."""
    words = values["words"]
    if click.get_current_context().meta["has_command"]:
        return
    if values["pid"] and all(word.isdecimal() for word in words):
        values["pid"], values["words"] = (*values["pid"], *words), ()
    elif values["name"]:
        values["name"], values["words"] = (*values["name"], *words), ()


def _take_target(values: dict[str, Any]) -> TargetSpec:
    _take_extra_targets(values)
    command, directory = shlex.join(values.pop("words")), values.pop("cwd") or ""
    if command and not values["board"]:
        directory = os.path.abspath(directory)  # the private daemon is elsewhere
    pids, names = _pids(values.pop("pid")), values.pop("name")
    cgroup, unit = values.pop("cgroup"), values.pop("unit")
    for flag, text in (("--cgroup", cgroup), ("--unit", unit)):
        if text is not None and not text.strip():
            raise click.BadParameter("it is empty", param_hint=flag)
    # `--system 5` is a forgotten --duration, and no command.
    is_during = values["system"] and click.get_current_context().meta["has_command"]
    kinds = (command and not is_during, pids or names, cgroup, unit, values["system"])
    if sum(map(bool, kinds)) > 1:
        raise click.UsageError(
            "give one kind of target: --pid and --name, --cgroup, --unit, --system, a command, or "
            "--system -- COMMAND. For a length of time, use --duration"
        )
    return TargetSpec(
        command,
        directory,
        _variables(values.pop("env")),
        pids,
        names,
        cgroup=cgroup or "",
        unit=unit or "",
        with_system=bool(command and is_during),
    )


def _take_probes(values: dict[str, Any]) -> tuple[tuple[str, ...], tuple[HostSymbol, ...]]:
    try:
        probes = check_probe_names(values.pop("probes"))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--probe") from None
    if not values["board"]:  # the private daemon is elsewhere
        probes = tuple(
            f"{os.path.abspath(binary)}:{function}" if "/" in binary else text
            for text in probes
            for binary, function in [parse_probe(text)]
        )
    if not (probes and values["symfs"]):
        return probes, ()
    from perfboard.probe_symbols import find_host_symbols

    return probes, find_host_symbols(probes, values["symfs"])


def take_recording_options(values: dict[str, Any]) -> RecordingOptions:
    """Takes the values of `target_options` out of those that click has parsed."""
    call_graph = values.pop("call_graph")
    probes, probe_symbols = _take_probes(values)
    return RecordingOptions(
        _take_target(values),
        None if call_graph == "none" else call_graph,
        stack_kib=values.pop("stack_size"),
        raw_stacks=values.pop("raw_stacks"),
        off_cpu=values.pop("off_cpu"),
        latency=values.pop("latency"),
        probes=probes,
        probe_symbols=probe_symbols,
        conversion=values.pop("conversion"),
        keep=values.pop("keep"),
    )


def target_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options, which reach the command as `options` and `system`."""

    @click.option(
        "-p", "--pid", multiple=True, metavar="PID[,PID]", help="Attach to these processes."
    )
    @click.option(
        "--name",
        multiple=True,
        metavar="NAME",
        help="Attach to every process of this name. May be repeated.",
    )
    @click.option(
        "--cgroup",
        metavar="PATH",
        help="Record this cgroup and those below it, such as /system.slice.",
    )
    @click.option(
        "--unit",
        metavar="NAME",
        help="Record this systemd unit, also after a restart. `.service` may be left out.",
    )
    @click.option(
        "-a",
        "--system",
        is_flag=True,
        help="Record the whole system; with -- COMMAND, for as long as that runs.",
    )
    @click.option("--cwd", metavar="DIR", help="The command's working directory, on the board.")
    @click.option(
        "--env",
        multiple=True,
        metavar="NAME=VALUE",
        help="A variable for the command. May be repeated.",
    )
    @click.option(
        "--call-graph",
        type=click.Choice(["auto", "fp", "dwarf", "none"]),
        default="auto",
        show_default=True,
        help="How callers are found: by frame pointers, or by unwinding a copy of the stack. auto "
        "takes frame pointers only where all of the target's code keeps them.",
    )
    @click.option(
        "--stack-size",
        type=click.IntRange(1, MAX_STACK_KIB),
        metavar="KIB",
        help=f"How much of the stack is copied for unwinding.  [default: {DEFAULT_STACK_KIB}; "
        "16 or 8 for a watch]",
    )
    @click.option(
        "--raw-stacks",
        is_flag=True,
        help="Store the copies of the stack, for unwind tables that only the host has. They are "
        "large, and hold whatever secrets the stack did.",
    )
    @click.option(
        "--off-cpu", is_flag=True, help="Also record where threads wait, and who wakes them."
    )
    @click.option(
        "--latency",
        is_flag=True,
        help="Also record the scheduler and interrupts on every CPU, to say what made a thread "
        "late. It includes --off-cpu.",
    )
    @click.option(
        "--probe",
        "probes",
        multiple=True,
        metavar="[BINARY:]FUNCTION",
        help="Make each call of this function a span, with no change to the program. For a "
        "stripped binary, give --symfs. May be repeated.",
    )
    @click.option(
        "--conversion",
        type=click.Choice(["early", "deferred", "skip"]),
        help="When the board converts: as soon as it can (the default), after the last pass, or "
        "not at all, which leaves it to this machine.",
    )
    @click.option("--keep", is_flag=True, help="Never remove the run from the board to make room.")
    @click.argument("words", nargs=-1, metavar="[-- COMMAND...]", type=click.UNPROCESSED)
    @functools.wraps(command)
    def gather(**values: Any) -> Any:
        options = take_recording_options(values)
        return command(options=options, **values)

    return gather
