"""Stopping a recording before it outgrows its limit, the quota or the disk."""

import asyncio

from perfboard_controller import diagnostics
from perfboard_controller.config import MIB
from perfboard_controller.runs.state import Cause
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.run_files import RECORDING_PREFIX
from perfboard_core.run_folder import RunFolder, folder_bytes
from perfboard_core.spec import RecordingSpec

_POLL_S = 0.2
_MARGIN_BYTES = MIB // 2


class SpaceGuard:
    def __init__(self, services: Services, folder: RunFolder, spec: RecordingSpec) -> None:
        self._store = services.store
        self._folder = folder
        boards_mib = services.config.storage.max_recording_mib
        wanted_mib = spec.storage.max_size_mib or boards_mib
        self._limit_bytes = int(min(boards_mib, wanted_mib) * MIB)
        # A private daemon takes its own limit from the command's flag.
        is_boards = wanted_mib >= boards_mib and not services.is_private
        self._at_limit = diagnostics.size_limit(spec, self._limit_bytes, is_boards=is_boards)
        self._size_bytes = folder_bytes(folder.path)
        self._known_to_fit_bytes = 0

    async def watch(self, stop: asyncio.Future[Cause]) -> None:
        while not await first_of(stop, timeout_s=_POLL_S):
            if diagnostic := await asyncio.to_thread(self._check):
                self._folder.manifest.add_diagnostic(diagnostic)
                settle(stop, Cause.FULL)

    def _check(self) -> Diagnostic | None:
        size_bytes = folder_bytes(self._folder.path)
        # Room for what comes before the next look, and for what perf still holds in its buffers.
        needed_bytes = _MARGIN_BYTES + 2 * max(0, size_bytes - self._size_bytes)
        self._size_bytes = size_bytes
        if folder_bytes(self._folder.path, RECORDING_PREFIX) >= self._limit_bytes:
            return self._at_limit
        # Measuring every run is slow, so it is done only when the last answer has run out.
        is_known = size_bytes + needed_bytes <= self._known_to_fit_bytes
        if not is_known or self._store.free_bytes() < needed_bytes:
            room_bytes = self._store.make_room(needed_bytes)
            self._known_to_fit_bytes = size_bytes + room_bytes
            if room_bytes < needed_bytes:
                return diagnostics.disk_full(self._store.room_advice())
        return None
