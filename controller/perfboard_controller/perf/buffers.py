"""Starting `perf record` with buffers that this user may lock."""

import dataclasses
import mmap
import os
import resource
from pathlib import Path

from perfboard_controller.errors import Failure
from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.session import PerfScope, Session
from perfboard_controller.processes import procfs
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.worker_messages import UnwinderTask

_CAP_IPC_LOCK = 14
_FREE_BYTES = 512 * 1024  # for each CPU: what any user's perfs may lock between them
_LEAST_BYTES = 32 * 1024


def ring_pages(wanted_bytes: int, sharers: int) -> int:
    """For each CPU, a power of two, so that this many perfs can each lock theirs."""
    capabilities = int((procfs.status_field("self", "CapEff") or ["0"])[0], 16)
    limit_bytes = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if not capabilities >> _CAP_IPC_LOCK & 1 and limit_bytes != resource.RLIM_INFINITY:
        own_bytes = limit_bytes // (os.cpu_count() or 1) - mmap.PAGESIZE  # less a header page
        wanted_bytes = min(wanted_bytes, max(own_bytes, _FREE_BYTES // (2 * sharers - 1)))
    return 1 << max(1, wanted_bytes // mmap.PAGESIZE).bit_length() - 1


async def start_recording(
    features: PerfFeatures,
    sampling: Sampling,
    output: Path,
    scope: PerfScope,
    scratch: Scratch,
) -> tuple[Session, Sampling]:
    """Another perf may hold part of the allowance, so a buffer that is refused is halved."""
    unwinding = None
    if sampling.is_piped:
        path = os.fsencode(output)
        unwinding = UnwinderTask(output=path, most_waits_per_s=sampling.most_waits_per_s)
        unwinding.target_pids = sampling.own_threads.tids if sampling.own_threads else ()
    while True:
        options = commands.record_options(features, sampling, output)
        try:
            return await Session.attach(options, scope, scratch, unwinding=unwinding), sampling
        except Failure as failure:
            output.unlink(missing_ok=True)
            pages = sampling.ring_pages or 0
            if "mlock" not in str(failure) or pages * mmap.PAGESIZE <= _LEAST_BYTES:
                raise
            sampling = dataclasses.replace(sampling, ring_pages=pages // 2)
