"""manifest.json, format 1. docs/files.md describes it.

A manifest may come from anywhere, so its names and times are checked as it is decoded. Only the
list of passes is required.
"""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from perfboard_core.actions import for_configured_watch
from perfboard_core.diagnostics import NOTE, WARNING, Diagnostic, Origin, merged
from perfboard_core.events import recorded_name

FORMAT = 1
UNFINISHED = ("recording", "converting")
NOT_CONVERTED = "not-converted"

_Time = Annotated[int, Meta(ge=0, le=2**62)]
_Size = Annotated[int, Meta(gt=0, le=2**62)]


class FunctionShare(Struct):
    name: str
    library: str
    share: float


class PassSummary(Struct):
    """What converting a pass found."""

    samples: int  # of its main event
    top_functions: dict[str, list[FunctionShare]]  # by event, the main one first
    diagnostics: list[Diagnostic]


class Pass(Struct):
    name: str
    data: str
    command: list[str] = []
    events: list[str] = []
    frequency_hz: int = 0
    call_graph: str | None = None
    unwound: bool = False  # for `dwarf`: its file holds call chains, and no copies of the stack
    off_cpu: bool = False
    latency: bool = False
    start_ns: _Time | None = None
    end_ns: _Time | None = None
    ended_by: str | None = None
    launched_pid: int | None = None  # of a command that began with the pass
    only_pids: list[int] | None = None
    target_pids: list[int] | None = None  # where the whole board is read, and has a target too
    window_ns: tuple[_Time, _Time] | None = None
    ring_bytes: int | None = None
    whole_from_ns: _Time | None = None  # where the daemon found that a snapshot's rings had wrapped
    target_cpu_s: float | None = None  # by the kernel's accounting, while it was sampled
    target_user_cpu_s: float | None = None  # the part of that in user space
    per_cpu: bool = False  # its timers were each CPU's, and not each thread's
    per_cpu_remedy: str | None = None  # what would let a launched command be sampled so
    converted: bool = False
    samples: int | None = None
    top_functions: dict[str, list[FunctionShare]] = {}  # by event


class EventTotal(Struct):
    name: str
    scope: str = ""  # the name of the pass that counted it
    available: bool = True
    reason: str | None = None
    total: int | None = None
    unit: str = "count"
    counted_share: float | None = None
    sampled: bool = False
    top_functions: list[FunctionShare] = []

    def with_functions(self, by_event: dict[str, list[FunctionShare]]) -> "EventTotal":
        """With the top functions of its own event, which perf may have recorded by another name."""
        event = recorded_name(self.name, by_event)
        return replace(self, top_functions=by_event[event] if event else [])


class Board(Struct):
    hostname: str | None = None
    arch: str | None = None
    kernel: str | None = None
    cpus: int | None = None
    perf_version: str | None = None
    boot_id: str | None = None
    memory_bytes: _Size | None = None
    page_bytes: _Size | None = None


class Target(Struct):
    description: str = ""
    exit_status: int | None = None


# A snapshot keeps this much on each side: perf times a delay a little apart from the rule.
AROUND_DELAY_NS = 1_000_000


class Delay(Struct, kw_only=True):
    """A thread's wait for a CPU, which fired a `wakeup:` rule."""

    pid: int
    tid: int
    thread: str  # its name
    start_ns: _Time
    duration_ns: _Time
    is_preemption: bool = False  # otherwise it began with a wake-up
    has_ended: bool = True


class Trigger(Struct, kw_only=True):
    rule: str
    detail: str = ""
    time_ns: _Time
    delay: Delay | None = None


class Quality(Struct):
    findings: list[Diagnostic] = []
    profiler_cpu_s: float | None = None
    conversion_cpu_s: float = 0


class StoredFile(Struct):
    name: str
    size: int
    sha256: str


class Manifest(Struct, kw_only=True):
    format: int = FORMAT
    id: str = ""
    status: str = "finished"
    error: str | None = None
    error_code: str | None = None
    keep: bool = False
    background: bool = False  # see `StorageSpec`
    recording_status: str | None = None  # how recording ended, once it has
    skip_conversion: bool = False
    conversion_pending: bool = False  # a stopped daemon left it to the next start
    started_at: float = 0
    asked_by: str = ""
    request: dict[str, Any] = {}
    board: Board = field(default_factory=Board)
    target: Target = field(default_factory=Target)
    main_pass: str = ""
    passes: list[Pass]
    event_totals: list[EventTotal] = []
    trigger: Trigger | None = None
    configured_watch: bool = False  # it is a snapshot of the watch in the board's settings
    quality: Quality = field(default_factory=Quality)
    files: list[StoredFile] = []

    def find_pass(self, name: str) -> Pass | None:
        return next((each for each in self.passes if each.name == name), None)

    def add_diagnostic(self, diagnostic: Diagnostic) -> None:
        self.quality.findings = merged([*self.quality.findings, self.worded(diagnostic)])

    def worded(self, diagnostic: Diagnostic) -> Diagnostic:
        """With a remedy that can be applied to whatever started this run."""
        return for_configured_watch(diagnostic) if self.configured_watch else diagnostic

    def remove_diagnostics(self, code: str) -> None:
        self.quality.findings = [each for each in self.quality.findings if each.code != code]

    def record_conversion(self, recorded: Pass, summary: PassSummary) -> None:
        """Take in what a conversion found, in place of what an earlier one did."""
        recorded.converted = True
        recorded.samples, recorded.top_functions = summary.samples, summary.top_functions
        self.event_totals = [
            total.with_functions(summary.top_functions)
            if total.scope == recorded.name and total.sampled
            else total
            for total in self.event_totals
        ]
        self._replace_diagnostics(recorded.name, summary.diagnostics)
        if all(each.converted for each in self.passes):
            self.remove_diagnostics(NOT_CONVERTED)

    def verdict(
        self, pass_name: str | None = None, found: Sequence[Diagnostic] | None = None
    ) -> list[Diagnostic]:
        """The run's diagnostics, for one who is looking at this pass, or else at the main one.

        `found` is what reading that pass has just found. A cause that it no longer has, as when
        `--symfs` gave the names, is taken to be gone from the other passes too.
        """
        pass_name = pass_name or self.main_pass
        diagnostics = self.quality.findings
        if found is not None:
            fresh = {each.cause: each for each in _in_pass(pass_name, found)}
            kept = []
            for each in merged(diagnostics):  # the first release stored one for each pass
                if (
                    each.origin in (Origin.RECORDING, Origin.WRITING)
                    or pass_name not in each.passes
                ):
                    kept.append(each)
                elif (again := fresh.get(each.cause)) is None:
                    continue
                elif (again.level, each.level) == (NOTE, WARNING) and each.passes[0] != pass_name:
                    fresh[each.cause] = each  # it is worse in another pass
                else:
                    passes = tuple(dict.fromkeys(again.passes + each.passes))
                    fresh[each.cause] = replace(again, passes=passes)
            diagnostics = merged([*fresh.values(), *kept])
        return [_naming_its_pass(each, pass_name) for each in diagnostics]

    def _replace_diagnostics(self, pass_name: str, found: Sequence[Diagnostic]) -> None:
        kept = []
        for each in self.quality.findings:
            others = tuple(name for name in each.passes if name != pass_name)
            if each.origin is Origin.RECORDING or pass_name not in each.passes:
                kept.append(each)
            elif others:
                kept.append(replace(each, passes=others))
        fresh = _in_pass(pass_name, found)
        # A cause is described by the figures of the main pass, where that has it.
        self.quality.findings = merged(
            fresh + kept if pass_name == self.main_pass else kept + fresh
        )


def _in_pass(name: str, found: Sequence[Diagnostic]) -> list[Diagnostic]:
    return [replace(each, passes=(name,)) for each in found if each.origin is not Origin.RECORDING]


def _naming_its_pass(diagnostic: Diagnostic, shown_pass: str) -> Diagnostic:
    """One that the first release stored has no actions, and names its pass itself."""
    is_elsewhere = diagnostic.passes and diagnostic.passes[0] != shown_pass
    if is_elsewhere and diagnostic.actions and diagnostic.origin is not Origin.RECORDING:
        return replace(
            diagnostic, message=f"in pass '{diagnostic.passes[0]}', {diagnostic.message}"
        )
    return diagnostic
