"""Having the worker convert a pass, and putting what it found into the manifest."""

import asyncio
import shutil
from collections.abc import Callable

import msgspec

from perfboard_controller import diagnostics
from perfboard_controller.errors import Code, Failure
from perfboard_controller.processes.child import Child, describe_exit, python_command
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of
from perfboard_core.diagnostics import NOTE, Diagnostic
from perfboard_core.manifest import Pass, PassSummary
from perfboard_core.run_folder import RunFolder

_SYMBOLS_BYTES = 512 * 1024


class _WorkerLine(msgspec.Struct):
    progress: str | None = None
    summary: PassSummary | None = None
    error: str | None = None


async def convert(
    services: Services, folder: RunFolder, recorded: Pass, on_progress: Callable[[str], None]
) -> None:
    """Cancelling it kills the worker, and keeps the recording."""
    async with services.converter_lock:
        task, diagnostic = await asyncio.to_thread(_choose_task, services, folder, recorded)
        if diagnostic:  # added on the loop, where the next stage may be adding its own
            folder.manifest.add_diagnostic(diagnostic)
        if task is None:
            return
        await asyncio.to_thread(folder.publish_so_far)
        result = await _run_worker(services, folder, recorded, task, on_progress)
    if result.summary:
        folder.manifest.record_conversion(recorded, result.summary)


def _choose_task(
    services: Services, folder: RunFolder, recorded: Pass
) -> tuple[str | None, Diagnostic | None]:
    """The worker's task: `convert`, only `symbols`, or on a disk that is quite full, none."""
    if not folder.complete(recorded.data):
        raise Failure(Code.FAILED, f"perf wrote nothing in pass '{recorded.name}'")
    if folder.manifest.skip_conversion:
        return "symbols", diagnostics.not_converted("the request said so", NOTE)
    # The files are seldom larger than a recording without stack dumps.
    needed_bytes = (folder.path / recorded.data).stat().st_size
    needed_bytes //= 10 if recorded.call_graph == "dwarf" else 1
    if services.store.clear_disk_for(needed_bytes):
        return "convert", None
    task = "symbols" if shutil.disk_usage(folder.path).free >= _SYMBOLS_BYTES else None
    return task, diagnostics.not_converted("the board has no room")


async def _run_worker(
    services: Services,
    folder: RunFolder,
    recorded: Pass,
    task: str,
    on_progress: Callable[[str], None],
) -> _WorkerLine:
    result = _WorkerLine()

    def on_line(line: str) -> None:
        nonlocal result
        result = msgspec.json.decode(line, type=_WorkerLine)
        if result.progress:
            on_progress(result.progress)

    command = python_command("worker", str(folder.path), recorded.name, services.probe.path, task)
    worker = Child(command, services.scratch, on_stdout=on_line)
    try:
        await first_of(worker.exited)
    finally:
        await worker.finish(0)
    folder.manifest.quality.conversion_cpu_s += worker.cpu_s
    status = worker.exited.result()
    if status != 0:
        ending = f"the converter {describe_exit(status)} {worker.last_error_line}"
        cause = result.error or ending.strip()
        raise Failure(
            Code.FAILED,
            f"pass '{recorded.name}' could not be converted: {cause}. The recording is kept, and "
            "`perfboard fetch` converts it on the host",
        )
    return result
