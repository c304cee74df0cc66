"""What the daemon and its workers tell each other, as JSON."""

import msgspec

from perfboard_core.manifest import PassSummary


class WorkerTask(msgspec.Struct, kw_only=True):
    """The worker's one argument. Paths are bytes, since they need not be UTF-8."""

    folder: bytes
    pass_name: str
    perf: bytes
    writes_traces: bool  # and not only the symbol bundle
    floor_bytes: int  # to be left free on the disk
    yields_cpu: bool


class WorkerLine(msgspec.Struct, omit_defaults=True):
    """A line of its output: `progress` now and then, and last one of the others, or none."""

    progress: str | None = None
    fraction: float | None = None  # of all its work, as far as that can be told; with `progress`
    summary: PassSummary | None = None
    needed_bytes: int | None = None  # the size of files that did not fit above the floor
    error: str | None = None


TOO_MANY_WAITS = "there were too many waits to unwind"  # the unwinder's error when it gives up
UNWINDER_NAME = "perf-unwinder"  # of its thread, by which a filter can leave it out


class UnwinderTask(msgspec.Struct, kw_only=True):
    """A live unwinder prints a line once it is ready. One for a snapshot prints the time from which
    no ring has lost samples, or 0."""

    output: bytes
    most_waits_per_s: float = 0  # beyond which it gives up; 0 is no limit
    target_pids: tuple[int, ...] = ()  # where other processes are recorded too
    snapshot: bytes = b""
    ring_bytes: int = 0  # of the snapshot, for each CPU


class SurveyTask(msgspec.Struct, kw_only=True):
    """A program that is about to run, or else processes that do."""

    has_link_register: bool
    program: bytes = b""
    library_path: bytes = b""
    pids: list[int] = []


class Survey(msgspec.Struct):
    why_not_frame_pointers: str  # a clause; empty if they will do
    thread_count: int = 0  # that may be busy at once; 0 is any number


class LiveTask(msgspec.Struct, kw_only=True):
    """The live worker then answers each line of its input, a `LiveOrder`, with a `LiveLine`."""

    run_id: str
    phase: str


class LiveOrder(msgspec.Struct, kw_only=True):
    paths: list[bytes]  # the first that exists is the recording
    only_pids: list[int] | None  # beyond those of earlier orders; None keeps every process
    window_ns: tuple[int, int] | None
    is_flushed: bool  # perf is woken to write its samples
    is_last: bool  # the file is whole


class LiveLine(msgspec.Struct):
    profile: bytes  # a serialized LiveProfileR, which the daemon passes on as it is
    cpu_s: float  # since the previous line
