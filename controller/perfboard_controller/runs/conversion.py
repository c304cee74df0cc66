"""Having the worker convert a pass, and putting what it found into the manifest."""

import asyncio
from collections.abc import Callable

import msgspec

from perfboard_controller import diagnostics
from perfboard_controller.config import MIB
from perfboard_controller.errors import Code, Failure
from perfboard_controller.processes.busy import BusyMeter
from perfboard_controller.processes.child import Child, describe_exit, helper_command
from perfboard_controller.runs.store import removed_failure
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of
from perfboard_controller.worker_messages import WorkerLine, WorkerTask
from perfboard_core.diagnostics import NOTE, Diagnostic
from perfboard_core.files import is_out_of_room
from perfboard_core.manifest import Pass
from perfboard_core.run_files import symbol_bundle_path
from perfboard_core.run_folder import RunFolder, remove_traces

_PRIORITY_CHECK_S = 0.2
_RECORDING_ROOM_BYTES = 2 * MIB

OnProgress = Callable[[str, float], None]  # for a person, and from 0 to 1


async def convert(
    services: Services, folder: RunFolder, recorded: Pass, on_progress: OnProgress, meter: BusyMeter
) -> None:
    """Cancelling it kills the worker, and keeps the recording."""
    async with services.converter_lock:
        conversion = _Conversion(services, folder, recorded, on_progress, meter)
        result = await conversion.run()
    # The manifest is changed on the loop, where the next stage may be changing it too.
    if result.summary:
        folder.manifest.record_conversion(recorded, result.summary)
    else:
        folder.manifest.add_diagnostic(conversion.why_not_converted(result))


class _Conversion:
    def __init__(
        self,
        services: Services,
        folder: RunFolder,
        recorded: Pass,
        on_progress: OnProgress,
        meter: BusyMeter,
    ) -> None:
        self._services = services
        self._store = services.store
        self._folder = folder
        self._recorded = recorded
        self._on_progress = on_progress
        self._meter = meter

    async def run(self) -> WorkerLine:
        writes_traces = await asyncio.to_thread(self._prepare)
        result = await self._work(writes_traces)
        # Old runs are removed for the files' true size, and only if that will make them fit.
        if result.needed_bytes and await asyncio.to_thread(self._clear_for, result.needed_bytes):
            result = await self._work(writes_traces)
        return result

    def why_not_converted(self, result: WorkerLine) -> Diagnostic:
        has_names = symbol_bundle_path(self._folder.path / self._recorded.data).exists()
        if self._folder.manifest.skip_conversion and has_names:
            return diagnostics.not_converted("the request said so", NOTE)
        if not has_names:
            files = "even its functions' names, which the host must take from --symfs,"
        elif result.needed_bytes:
            files = f"its {result.needed_bytes / MIB:.1f} MiB of files"
        else:
            files = "its files"
        floor_mib = self._store.limits.min_free_mib
        return diagnostics.not_converted(
            f"the board has no room for {files} above its floor of {floor_mib:g} MiB free"
        )

    def _prepare(self) -> bool:
        """Whether the Trace files are to be written, and not only the symbols."""
        folder, recorded = self._folder, self._recorded
        if not folder.path.exists():
            raise removed_failure(folder)
        if not folder.complete(recorded.data):
            raise Failure(Code.FAILED, f"perf wrote nothing in pass '{recorded.name}'")
        remove_traces(folder.path, recorded.name)  # an interrupted attempt's
        if not folder.manifest.skip_conversion:
            # A first guess, which mostly spares a second try. Stack dumps are not converted.
            guess_bytes = (folder.path / recorded.data).stat().st_size
            is_raw = recorded.call_graph == "dwarf" and not recorded.unwound
            self._clear_for(guess_bytes // 10 if is_raw else guess_bytes)
        try:
            folder.publish_so_far(self._store.floor_bytes)
        except OSError as error:
            if is_out_of_room(error):
                return False
            raise
        return not folder.manifest.skip_conversion

    def _clear_for(self, size_bytes: int) -> bool:
        if self._folder.manifest.background:
            return False
        return self._store.clear_disk_for(size_bytes + self._kept_back_bytes())

    def _kept_back_bytes(self) -> int:
        """Files that turn out not to fit must not stop a pass that is recording meanwhile."""
        is_recording = self._folder.manifest.status == "recording"
        sealing_bytes = self._folder.sealing_bytes()
        return _RECORDING_ROOM_BYTES + 2 * sealing_bytes if is_recording else sealing_bytes

    def _should_yield(self) -> bool:
        """A private daemon's user is waiting for this, so it yields only to its own recording."""
        return not self._services.is_private or self._folder.manifest.status == "recording"

    async def _work(self, writes_traces: bool) -> WorkerLine:
        while True:
            task = WorkerTask(
                folder=bytes(self._folder.path),
                pass_name=self._recorded.name,
                perf=self._services.probe.path.encode(errors="surrogateescape"),
                writes_traces=writes_traces,
                floor_bytes=self._store.floor_bytes + self._kept_back_bytes(),
                yields_cpu=self._should_yield(),
            )
            if result := await self._run_worker(task):
                return result
            await asyncio.to_thread(remove_traces, self._folder.path, self._recorded.name)

    async def _run_worker(self, task: WorkerTask) -> WorkerLine | None:
        """None if it is to begin again at normal priority, which only root could give it back."""
        result = WorkerLine()

        def on_line(line: str) -> None:
            nonlocal result
            result = msgspec.json.decode(line, type=WorkerLine)
            if result.progress:
                self._on_progress(result.progress, result.fraction or 0)

        worker = Child(helper_command("worker", task), self._services.scratch, on_stdout=on_line)
        self._meter.add(worker)
        check_s = _PRIORITY_CHECK_S if task.yields_cpu and self._services.is_private else None
        try:
            while not await first_of(worker.exited, timeout_s=check_s):
                if not self._should_yield():
                    return None
        finally:
            await worker.finish(0)
            self._folder.manifest.quality.conversion_cpu_s += worker.cpu_s
        if (status := worker.exited.result()) == 0:
            return result
        if not self._folder.path.exists():
            raise removed_failure(self._folder)
        ending = f"the converter {describe_exit(status)} {worker.last_error_line}"
        raise Failure(
            Code.FAILED,
            f"pass '{task.pass_name}' could not be converted: {result.error or ending.strip()}. "
            "The recording is kept, and `perfboard fetch` converts it on the host",
        )
