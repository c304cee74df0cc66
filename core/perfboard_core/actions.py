"""The remedies that have a flag or a setting, so that each pair is named in one place."""

from perfboard_core.diagnostics import Action

USE_DWARF = Action("copy the stacks", "--call-graph dwarf", "callGraph", "dwarf")
USE_FRAME_POINTERS = Action("take smaller samples", "--call-graph fp", "callGraph", "fp")
RECORD_OFF_CPU = Action("see why the program waits", "--off-cpu", "offCpu", True)
DEFER_CONVERSION = Action("convert afterwards", "--conversion deferred", "conversion", "deferred")
RAISE_MAX_SIZE = Action("raise the limit", "--max-size", "maxSizeMiB")
ENLARGE_BUFFER = Action("enlarge the buffer", "--buffer", "BufferMiB")
GIVE_SYMBOLS = Action("give a folder of unstripped binaries or debug files", "--symfs DIR")

_PASS_SETTINGS = {"first": "firstAnalysis", "second": "secondAnalysis"}


def change_frequency(text: str, pass_name: str = "") -> Action:
    """`-F` is perf's flag too, so the advice also holds for a recording made by hand."""
    if pass_name == "snapshot":
        return Action(text, "-F", "Frequency")
    return _of_pass(text, pass_name, "frequency", "-F")


def change_duration(text: str, pass_name: str = "") -> Action:
    if pass_name == "snapshot":
        return Action(text, "--before", "BeforeSeconds")
    return _of_pass(text, pass_name, "duration", "--duration")


def _of_pass(text: str, pass_name: str, key: str, flag: str) -> Action:
    section = _PASS_SETTINGS.get(pass_name, "eventAnalysis")
    return Action(text, f"--second-{key}" if pass_name == "second" else flag, f"{section}.{key}")
