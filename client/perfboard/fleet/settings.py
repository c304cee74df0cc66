"""The collector's settings: a TOML file, and then flags."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import replace

from perfboard import pairing
from perfboard.fleet.records import folder_name
from perfboard_controller.config import Section, Size, check_settings, read_toml
from perfboard_core.errors import InputError

MAX_BOARDS = 500
MAX_LABELS = 16
MAX_LABEL_LENGTH = 100
_MAX_FILE_NAME_BYTES = 255

_LABEL_NAME = re.compile(r"[a-zA-Z][a-zA-Z0-9_]{0,63}")
# Pyroscope's syntax for labels has no escapes, and trims spaces.
_LABEL_VALUE = re.compile(rf"(?! )[^,={{}}]{{1,{MAX_LABEL_LENGTH}}}(?<! )")
_OWN_LABELS = "board cpu hostname le outcome rule sensor span state version"
_SERVERS_LABELS = "instance job pyroscope_spy service_name"
_NAMED_ADDRESS = re.compile(r"(?:([^=/]*)=)?(.*)", re.DOTALL)


class BoardSettings(Section, frozen=True):
    address: Annotated[str, Meta(min_length=1)]
    name: str = ""  # by default the address
    labels: dict[str, str] = field(default_factory=dict)
    symfs: tuple[str, ...] = ()


class CollectSettings(Section, frozen=True):
    dir: str = ""
    quota_mib: Size = 10_240


class PyroscopeSettings(Section, frozen=True):
    url: str = ""
    interval_s: Annotated[float, Meta(ge=1, le=86_400)] = 300
    duration_s: Annotated[float, Meta(ge=0.1, le=60)] = 10
    frequency_hz: Annotated[int, Meta(ge=1, le=1000)] = 49
    service_name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_./-]{1,100}\Z")] = "perfboard"
    tenant: Annotated[str, Meta(pattern=r"^[A-Za-z0-9!_.*'()-]{0,150}\Z")] = ""
    user: Annotated[str, Meta(pattern="^[^:]*$")] = ""
    secret_file: str = ""


class FleetSettings(Section, frozen=True):
    metrics: str = "127.0.0.1:9410"
    labels: dict[str, str] = field(default_factory=dict)
    symfs: tuple[str, ...] = ()
    collect: CollectSettings = CollectSettings()
    pyroscope: PyroscopeSettings = PyroscopeSettings()
    boards: tuple[BoardSettings, ...] = ()


def load_settings(
    path: Path | None, boards: Sequence[str], labels: Sequence[str], flags: Mapping[str, Any]
) -> FleetSettings:
    """`flags` maps dotted names to values. Each board comes back with all its labels and symfs."""
    with pairing.setup_errors():
        values = read_toml(path) if path else {}
        check_settings(values, FleetSettings, str(path))
        if path:
            _anchor_paths(values, path.parent)
        for name, value in flags.items():
            if value == "":  # as from a variable that is not set, which must not turn a part off
                raise InputError(f"--{name.partition('.')[0]} is empty: give it a value")
            section, _, key = name.rpartition(".")
            (values.setdefault(section, {}) if section else values)[key] = value
        values["boards"] = [*values.get("boards", ()), *map(_parse_board, boards)]
        values["labels"] = values.get("labels", {}) | dict(map(_parse_label, labels))
        settings = check_settings(values, FleetSettings, "the command line")
    completed = tuple(_complete(board, settings) for board in settings.boards)
    _check_boards(completed)
    if "collect.quota_mib" in flags and not settings.collect.dir:
        raise InputError("--quota is that of the collected snapshots: give --collect DIR too")
    if settings.pyroscope.duration_s > settings.pyroscope.interval_s:
        raise InputError(
            f"a profile of {settings.pyroscope.duration_s:g} s cannot be taken every "
            f"{settings.pyroscope.interval_s:g} s: change --profile-for or --profile-every"
        )
    return replace(settings, boards=completed)


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    """A path in the file starts from the file's folder."""
    for table in (values, *values.get("boards", ())):
        table["symfs"] = [str(folder / os.path.expanduser(x)) for x in table.get("symfs", ())]
    for section, key in (("collect", "dir"), ("pyroscope", "secret_file")):
        if given := values.get(section, {}).get(key):
            values[section][key] = str(folder / os.path.expanduser(given))


def _parse_board(text: str) -> dict[str, str]:
    found = _NAMED_ADDRESS.fullmatch(text)
    assert found
    return {"name": found[1] or "", "address": found[2]}


def _parse_label(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--label {text} has no value: write it as rack=a")
    return name, value


def _complete(board: BoardSettings, fleet: FleetSettings) -> BoardSettings:
    endpoint = pairing.endpoint_of(board.address)
    name, labels = board.name or pairing.short_name(endpoint), fleet.labels | board.labels
    _check_value(name, f"the name of the board {board.address}")
    if name.startswith((".", "summary.")):  # it names a folder too
        raise InputError(f"a board cannot be named {name}: give it another name")
    if fleet.collect.dir and len(folder_name(name)) > _MAX_FILE_NAME_BYTES:
        raise InputError(f"{name} is too long for a folder's name: give the board a shorter one")
    if len(labels) > MAX_LABELS:
        raise InputError(f"{name} has {len(labels)} labels: give at most {MAX_LABELS}")
    for label, value in labels.items():
        if not _LABEL_NAME.fullmatch(label):
            raise InputError(
                f"'{label}' is no name for a label: use a letter, and then up to 63 letters, "
                "digits and underscores"
            )
        if label in f"{_OWN_LABELS} {_SERVERS_LABELS}".split():
            raise InputError(
                f"the label '{label}' is set by perfboard or by the server: choose another name"
            )
        _check_value(value, f"the label {label}")
    for folder in (symfs := (*board.symfs, *fleet.symfs)):
        if not os.path.isdir(folder):
            raise InputError(f"symfs {folder} is not a folder")
    return BoardSettings(endpoint, name, labels, symfs)


def _check_value(value: str, what: str) -> None:
    if not (_LABEL_VALUE.fullmatch(value) and value.isprintable()):
        raise InputError(
            f"'{value[:200]}' will not do as {what}: use 1 to {MAX_LABEL_LENGTH} printable "
            "characters, with no comma, brace or = and no space at either end"
        )


def _check_boards(boards: Sequence[BoardSettings]) -> None:
    if not boards:
        raise InputError("there are no boards: give --board HOST, or --config with [[boards]]")
    if len(boards) > MAX_BOARDS:
        raise InputError(
            f"there are {len(boards)} boards, and a collector takes {MAX_BOARDS}: split them "
            "between collectors"
        )
    for what in ("address", "name"):
        [(value, count)] = Counter(getattr(board, what) for board in boards).most_common(1)
        if count > 1:
            raise InputError(f"{count} boards have the {what} {value}: give each only once")
