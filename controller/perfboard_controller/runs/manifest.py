"""manifest.json, format 1. docs/files.md describes it."""

from typing import Any, Literal

from msgspec import Struct

FILE_NAME = "manifest.json"
UNFINISHED = ("recording", "converting")


class Finding(Struct, frozen=True):
    code: str
    message: str
    remedy: str
    level: str = "warning"


class FunctionShare(Struct):
    name: str
    library: str
    share: float


class Pass(Struct):
    name: str
    data: str
    command: list[str]
    events: list[str]
    frequency_hz: int
    call_graph: str | None
    off_cpu: bool
    start_ns: int
    end_ns: int | None = None
    ended_by: str | None = None
    only_pids: list[int] | None = None
    window_ns: tuple[int, int] | None = None
    ring_bytes: int | None = None
    target_cpu_s: float | None = None
    converted: bool = False
    samples: int | None = None
    top_functions: dict[str, list[FunctionShare]] = {}  # by event


class EventTotal(Struct):
    name: str
    scope: str
    available: bool
    reason: str | None = None
    total: int | None = None
    unit: str = "count"
    counted_share: float | None = None
    sampled: bool = False
    top_functions: list[FunctionShare] = []


class Target(Struct):
    description: str
    exit_status: int | None = None


class Trigger(Struct):
    rule: str
    detail: str
    time_ns: int


class Quality(Struct):
    findings: list[Finding] = []
    profiler_cpu_s: float | None = None
    conversion_cpu_s: float = 0


class StoredFile(Struct):
    name: str
    size: int
    sha256: str


class Manifest(Struct, kw_only=True):
    format: Literal[1] = 1
    id: str
    status: str = "recording"
    error: str | None = None
    error_code: str | None = None
    keep: bool = False
    recording_status: str | None = None  # how recording ended, once it has
    skip_conversion: bool = False
    conversion_pending: bool = False  # a stopped daemon left it to the next start
    started_at: float
    asked_by: str
    request: dict[str, Any]
    board: dict[str, Any]
    target: Target
    main_pass: str
    passes: list[Pass] = []
    event_totals: list[EventTotal] = []
    trigger: Trigger | None = None
    quality: Quality
    files: list[StoredFile] = []

    def add_finding(self, finding: Finding) -> None:
        if finding not in self.quality.findings:
            self.quality.findings.append(finding)

    def find_pass(self, name: str) -> Pass | None:
        return next((each for each in self.passes if each.name == name), None)
