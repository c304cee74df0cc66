"""The remedies that have a flag or a setting, so that each pair is named in one place."""

import json

from perfboard_core.diagnostics import Action, Diagnostic
from perfboard_core.run_files import FIRST_PASS, SECOND_PASS, SNAPSHOT_PASS

USE_DWARF = Action("copy the stacks", "--call-graph dwarf", "callGraph", "dwarf")
USE_FRAME_POINTERS = Action("take smaller samples", "--call-graph fp", "callGraph", "fp")
COPY_MORE_STACK = Action("copy more of each stack", "--stack-size", "stackKiB")
KEEP_RAW_STACKS = Action(
    "for tables that only the host has, record again", "--raw-stacks", "rawStacks", True
)
RECORD_OFF_CPU = Action("see why the program waits", "--off-cpu", "offCpu", True)
RECORD_LATENCY = Action("record every CPU's scheduling", "--latency", "latency", True)
RECORD_PAGE_FAULTS = Action("record page faults", "-e page-faults", "checkedEvents.process")
DEFER_CONVERSION = Action("convert afterwards", "--conversion deferred", "conversion", "deferred")
RAISE_MAX_SIZE = Action("raise the limit", "--max-size", "maxSizeMiB")
ENLARGE_BUFFER = Action("enlarge the buffer", "--buffer", "BufferMiB")
SHRINK_BUFFER = Action("use a smaller buffer", "--buffer", "BufferMiB")
SHORTEN_AFTER = Action("keep less time after the trigger", "--after", "AfterSeconds")
RELAUNCH = Action("let the command be launched again", "--relaunch", "relaunch", True)
LAUNCH = Action("have perfboard launch the program", "-- COMMAND", "RunCMD")
ATTACH = Action("attach to the processes", "--pid", "pids")
RECORD_SYSTEM = Action("record the whole system", "--system", "RunMode", 3)
RECORD_UNIT = Action("record its systemd unit", "--unit NAME", "unit")
GIVE_SYMBOLS = Action("give a folder of unstripped binaries or debug files", "--symfs DIR")

# What the board's configuration calls the fields of a watch's request, under [watch].
WATCH_KEYS = {
    "BeforeSeconds": "before_s",
    "AfterSeconds": "after_s",
    "CooldownSeconds": "cooldown_s",
    "Frequency": "frequency_hz",
    "BufferMiB": "buffer_mib",
    "offCpu": "off_cpu",
    "latency": "latency",
    "probes": "probes",
    "callGraph": "call_graph",
    "stackKiB": "stack_kib",
}


def for_configured_watch(diagnostic: Diagnostic) -> Diagnostic:
    """The same, for a watch that no flag or request can change."""
    return diagnostic.with_actions(map(_in_configuration, diagnostic.actions))


def _in_configuration(action: Action) -> Action:
    if not action.setting:
        return action
    if key := WATCH_KEYS.get(action.setting):
        value = "" if action.value is None else f" = {json.dumps(action.value)}"
        return Action(f"{action.text} with `{key}{value}` under [watch] in the board's settings")
    return Action(f"{action.text} in a watch started as `perfboard watch {action.flag}`")


def change_frequency(text: str, pass_name: str = "", main_pass: str = "") -> Action:
    """`-F` is perf's flag too, so the advice also holds for a recording made by hand."""
    if pass_name == SNAPSHOT_PASS:
        return Action(text, "-F", "Frequency")
    return _of_pass(text, pass_name, main_pass, "frequency", "-F")


def change_duration(text: str, pass_name: str = "", main_pass: str = "") -> Action:
    if pass_name == SNAPSHOT_PASS:
        return Action(text, "--before", "BeforeSeconds")
    return _of_pass(text, pass_name, main_pass, "duration", "--duration")


def _of_pass(text: str, pass_name: str, main_pass: str, key: str, flag: str) -> Action:
    if pass_name == FIRST_PASS:
        return Action(text, flag, f"firstAnalysis.{key}")
    if pass_name == SECOND_PASS:
        return Action(text, f"--second-{key}", f"secondAnalysis.{key}")
    if main_pass == FIRST_PASS:  # the plain flag is then the first pass's, and events have none
        flag = f"""--settings '{{"eventAnalysis": {{"{key}": N}}}}'"""
    return Action(text, flag, f"eventAnalysis.{key}")
