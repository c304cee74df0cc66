"""What the page is told. web/src/app/state.ts has the same types.

Text from a board or a file has passed `printable`, so that it cannot reorder what is around it.
"""

from typing import Literal

from msgspec import Struct

from perfboard.findings import diagnostics_of
from perfboard.monitor import LinkState
from perfboard_analyzer.names import spelled
from perfboard_core import faults, limits
from perfboard_core.errors import PerfboardError
from perfboard_core.text import printable
from perfboard_proto import perfboard_pb2 as wire


class Notice(Struct):
    level: str
    text: str


class Work(Struct):
    """Something that takes this machine a while, such as fetching or analyzing."""

    state: Literal["working", "ready", "failed"] = "working"
    text: str = "waiting"  # the stage, or the error
    fraction: float | None = None


class ServerView(Struct):
    max_upload_bytes: int
    why_no_board: str


class BoardView(Struct):
    name: str
    is_private: bool
    link: LinkState
    problem: str
    since_s: float
    restarted_s: float | None
    hostname: str
    version: str
    is_outdated: bool
    activity: Literal["idle", "recording", "watching"]


class Reading(Struct):
    at_s: float  # by this machine's clock
    cpu: list[float | None]
    memory: float | None
    temperature: float | None  # of the hottest sensor


class ThreadView(Struct):
    tid: int
    name: str
    cpu_share: float


class ProcessView(Struct):
    pid: int
    name: str
    user: str
    command_line: str
    resident_bytes: int
    cpu_share: float | None = None  # of one core
    thread_count: int = 0
    threads: list[ThreadView] = []


class EventView(Struct):
    name: str
    group: str
    description: str


class RecordingView(Struct):
    """The board's present run, or the last one that was followed."""

    run_id: str
    run_key: str | None  # in the list of runs
    target: str
    asked_by: str
    command_line: str  # if the page started it
    phase: str  # or, once it has ended, its status
    has_ended: bool
    has_recording: bool  # once it has ended; one that failed at its start has none
    is_stopping: bool
    elapsed_s: float
    duration_s: float | None
    fraction: float | None
    error: str
    exit_status: int | None
    notices: list[Notice]


class FunctionView(Struct):
    name: str  # as a report spells it
    full_name: str  # empty if that is the same
    library: str
    is_kernel: bool
    self_samples: int
    total_samples: int


class ProfileView(Struct):
    """As in the protocol's LiveProfileR."""

    phase: str
    samples: int
    functions: list[FunctionView]
    node_parent: list[int]
    node_function: list[int]
    node_samples: list[int]
    note: str


class OutputView(Struct):
    text: str
    omitted_bytes: int  # before it
    is_at_limit: bool  # the board keeps no more


class WatchView(Struct):
    state: str
    rules: list[str]
    target: str
    taken: int
    count: int
    reason: str
    has_failed: bool
    command_line: str
    run_keys: list[str]
    notices: list[Notice]


class RunView(Struct, kw_only=True):
    key: str
    name: str
    target: str = ""
    status: str = ""
    started_s: float | None = None
    size_bytes: int = 0
    hostname: str = ""
    trigger: str = ""  # of a snapshot, once it is on this machine
    board: int | None = None  # the board that holds it, unless that is the private daemon
    is_kept: bool = False
    path: str = ""  # on this machine
    # Only a `fetched` one is perfboard's to delete. An `uploaded` one is a temporary copy.
    origin: Literal["fetched", "given", "uploaded"] | None = None
    work: Work | None = None


def notices_of(message: wire.ReportToFrontR | wire.WatchStateR | wire.ProgressR) -> list[Notice]:
    return [Notice(each.level, printable(each.text)) for each in diagnostics_of(message)]


def process_view(process: wire.ProcessInfo) -> ProcessView:
    texts = map(printable, (process.Name, process.User, process.CommandLine))
    name, user, command_line = texts
    return ProcessView(process.Pid, name, user, command_line, process.ResidentBytes)


def load_view(load: wire.ProcessLoad) -> ProcessView:
    view = process_view(load.Process)
    view.cpu_share, view.thread_count = load.CpuShare, load.ThreadCount
    view.threads = [ThreadView(t.Tid, printable(t.Name), t.CpuShare) for t in load.Threads]
    return view


def _function_view(function: wire.LiveFunction) -> FunctionView:
    name = spelled(function.Name)
    return FunctionView(
        printable(name),
        "" if name == function.Name else printable(function.Name),
        printable(function.Library),
        function.IsKernel,
        function.SelfSamples,
        function.TotalSamples,
    )


def profile_view(live: wire.LiveProfileR) -> ProfileView:
    functions = list(map(_function_view, live.Functions))
    nodes = [list(live.NodeParent), list(live.NodeFunction), list(live.NodeSamples)]
    note = printable(live.Note)
    if not _is_tree(live):
        nodes, note = [[], [], []], "the board sent a call tree that is no tree"
    parents, node_functions, samples = nodes
    phase = printable(live.Phase)
    return ProfileView(phase, live.Samples, functions, parents, node_functions, samples, note)


def _is_tree(live: wire.LiveProfileR) -> bool:
    return (
        len(live.NodeParent) == len(live.NodeFunction) == len(live.NodeSamples)
        and all(-1 <= parent < node for node, parent in enumerate(live.NodeParent))
        and max(live.NodeFunction, default=-1) < len(live.Functions)
    )


def lines_of(text: str) -> str:
    """`printable`, for a text of several lines."""
    lines = text.replace("\r\n", "\n").split("\n")
    return "\n".join(printable(line.expandtabs()) for line in lines)


def describe_error(error: BaseException) -> str:
    if isinstance(error, PerfboardError | OSError) and not limits.exhausted(error):
        return lines_of(str(error))
    return faults.describe_fault(error)
