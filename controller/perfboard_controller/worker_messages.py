"""What the daemon and its worker tell each other, as JSON."""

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
    summary: PassSummary | None = None
    needed_bytes: int | None = None  # the size of files that did not fit above the floor
    error: str | None = None
