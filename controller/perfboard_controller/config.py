"""The daemon's settings: a TOML file, then the environment, then flags."""

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct, field

from perfboard_controller import locations
from perfboard_controller.errors import SetupError
from perfboard_core.faults import TRACEBACK_VARIABLE
from perfboard_core.spec import MAX_STACK_KIB, CallGraph

MIB = 1024 * 1024
PREFIX = "PERFBOARD_"
DEFAULT_PERF = "perf"
CONFIG_VARIABLE = "PERFBOARD_CONFIG"
_CLIENT_VARIABLES = {
    "PERFBOARD_BOARD",
    "PERFBOARD_DEBIAN_MIRROR",
    "PERFBOARD_HOME",
    "PERFBOARD_MARKERS",
    "PERFBOARD_PYROSCOPE_SECRET",
    TRACEBACK_VARIABLE,
}

Size = Annotated[float, Meta(gt=0, le=1e9)]
AbsolutePath = Annotated[str, Meta(pattern="^/")]


class Section(Struct, forbid_unknown_fields=True, frozen=True):
    pass


S = TypeVar("S", bound=Section)


class Storage(Section, frozen=True):
    quota_mib: Size = 1024
    min_free_mib: Annotated[float, Meta(ge=0, le=1e9)] = 32
    max_recording_mib: Size = 512
    max_output_mib: Size = 4

    @property
    def max_output_bytes(self) -> int:
        return int(self.max_output_mib * MIB)


class AllowedCommand(Section, frozen=True):
    path: AbsolutePath
    arguments: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    directory: AbsolutePath = "/"


class Launch(Section, frozen=True):
    enabled: bool = True
    user: str = ""  # empty is the daemon's own user, or `nobody` for a service that runs as root
    groups: tuple[str, ...] = ()
    allow: tuple[AllowedCommand, ...] | None = None  # None allows any command


class Probes(Section, frozen=True):
    enabled: bool | None = None  # by default, unless launching is restricted
    max_hits_per_s: Annotated[int, Meta(ge=1, le=10**9)] = 10_000  # for each function


class Watch(Section, frozen=True):
    enabled: bool | None = None  # by default, when there are rules
    rules: tuple[str, ...] = ()
    before_s: float = 5
    after_s: float = 1
    cooldown_s: float = 10
    count: Annotated[int, Meta(ge=0, le=2**31)] = 0
    frequency_hz: Annotated[int, Meta(ge=1, le=2**31)] = 99
    buffer_mib: Annotated[int, Meta(ge=0, le=2**31)] = 0
    off_cpu: bool = False
    latency: bool = False
    probes: tuple[str, ...] = ()
    call_graph: CallGraph = "auto"
    stack_kib: Annotated[int, Meta(ge=0, le=MAX_STACK_KIB)] = 0  # 0 is chosen to fit the buffer
    names: tuple[str, ...] = ()


class Config(Section, frozen=True):
    listen: Annotated[tuple[str, ...], Meta(min_length=1)] = field(
        default_factory=lambda: (f"ipc://{locations.default_socket()}",)
    )
    data_dir: Annotated[str, Meta(min_length=1)] = field(
        default_factory=lambda: str(locations.default_data_dir())
    )
    perf: Annotated[str, Meta(min_length=1)] = DEFAULT_PERF
    insecure: bool = False
    storage: Storage = Storage()
    launch: Launch = Launch()
    probes: Probes = Probes()
    watch: Watch = Watch()

    @property
    def allows_probes(self) -> bool:
        is_unrestricted = self.launch.enabled and self.launch.allow is None
        return is_unrestricted if self.probes.enabled is None else self.probes.enabled

    @property
    def data_path(self) -> Path:
        return Path(os.path.abspath(self.data_dir))

    @property
    def keys_path(self) -> Path:
        return self.data_path / "keys"


def _scalar_settings() -> Iterator[tuple[str, bool]]:
    """Each dotted name that a variable can set, and whether it is a list."""
    sections: dict[str, type[Struct]] = {
        "": Config,
        "storage.": Storage,
        "launch.": Launch,
        "probes.": Probes,
        "watch.": Watch,
    }
    for prefix, section in sections.items():
        for setting in msgspec.structs.fields(section):
            name = prefix + setting.name
            if f"{name}." not in sections and name != "launch.allow":
                yield name, "tuple" in str(setting.type)


def variable_for(name: str) -> str:
    return PREFIX + name.replace(".", "_").upper()


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    known = {variable_for(name) for name, _ in _scalar_settings()}
    known |= {CONFIG_VARIABLE, *_CLIENT_VARIABLES}
    return sorted(name for name in environment if name.startswith(PREFIX) and name not in known)


def load_config(
    path: Path | None, environment: Mapping[str, str], flags: Mapping[str, Any]
) -> Config:
    """`flags` maps dotted names to values. With no path, the system's file is read by root."""
    if path is None and environment.get(CONFIG_VARIABLE):
        path = Path(environment[CONFIG_VARIABLE])
    if path is None and locations.is_root() and locations.SYSTEM_CONFIG.exists():
        path = locations.SYSTEM_CONFIG
    values = read_toml(path) if path else {}
    config = check_settings(values, Config, str(path))
    for name, is_list in _scalar_settings():
        text = environment.get(variable_for(name))
        if text is not None:
            value = [item.strip() for item in text.split(",") if item.strip()] if is_list else text
            config = _override(values, name, value, variable_for(name))
    for name, value in flags.items():
        config = _override(values, name, value, "the command line")
    return config


def _override(values: dict[str, Any], name: str, value: Any, source: str) -> Config:
    section, _, key = name.rpartition(".")
    (values.setdefault(section, {}) if section else values)[key] = value
    return check_settings(values, Config, source, strict=False)


def check_settings(values: dict[str, Any], kind: type[S], source: str, *, strict: bool = True) -> S:
    try:
        return msgspec.convert(values, kind, strict=strict)
    except msgspec.ValidationError as error:
        problem = (
            str(error)
            .replace("`$.", "`")
            .replace("Object contains unknown field", "no such setting:")
        )
        raise SetupError(f"wrong setting in {source}: {problem}") from None


def read_toml(path: Path) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        values: dict[str, Any] = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"cannot read the configuration {path}: {error.strerror}") from None
    except ValueError as error:
        raise SetupError(f"{path} is not valid TOML: {error}") from None
    return values
