"""Stopping a recording before it outgrows its limit, the quota or the disk."""

import asyncio
import time
from collections import deque

from perfboard_controller import diagnostics
from perfboard_controller.config import MIB
from perfboard_controller.errors import Failure
from perfboard_controller.runs.state import Cause
from perfboard_controller.runs.store import removed_failure
from perfboard_controller.services import Services
from perfboard_controller.tasks import first_of, settle
from perfboard_core.diagnostics import Diagnostic
from perfboard_core.run_files import FRAMES, MARKERS, OUTPUT, RECORDING_PREFIX
from perfboard_core.run_folder import RunFolder, folder_bytes
from perfboard_core.spec import RecordingSpec

_POLL_S = 0.2
_MIN_POLL_S = 0.04  # near a limit
_MAX_POLL_S = 1.0  # far from every limit, since looking is half of what a run costs the daemon
_FASTEST_BYTES_PER_S = 200 * MIB
_MARGIN_BYTES = MIB // 2
_RECORDED = (RECORDING_PREFIX, MARKERS, OUTPUT, FRAMES)  # a conversion keeps the floor by itself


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
        self._recent_bytes = deque([(time.monotonic(), folder_bytes(folder.path, _RECORDED))])
        self._known_to_fit_bytes = 0
        self._pause_s = _MIN_POLL_S

    async def watch(self, stop: asyncio.Future[Cause]) -> None:
        manifest = self._folder.manifest
        while not await first_of(stop, timeout_s=self._pause_s):
            try:
                if diagnostic := await asyncio.to_thread(self._check):
                    manifest.add_diagnostic(diagnostic)
                    settle(stop, Cause.FULL)
            except (Failure, OSError) as error:  # a recording must not go on unguarded
                failure = Failure.of(error)
                manifest.error, manifest.error_code = str(failure), failure.code.value
                settle(stop, Cause.FAILURE)

    def _check(self) -> Diagnostic | None:
        if not self._folder.path.exists():
            raise removed_failure(self._folder)
        size_bytes = folder_bytes(self._folder.path)
        # Room for what comes before the next look, for what perf still holds in its buffers, and
        # for usage.json, of which there are two for a moment.
        needed_bytes = _MARGIN_BYTES + 2 * (self._growth() + self._folder.sealing_bytes())
        under_limit_bytes = self._limit_bytes - folder_bytes(self._folder.path, RECORDING_PREFIX)
        if under_limit_bytes <= 0:
            return self._at_limit
        free_bytes = self._store.free_bytes()
        headroom_s = min(under_limit_bytes, free_bytes) / _FASTEST_BYTES_PER_S
        self._pause_s = min(max(headroom_s, _MIN_POLL_S), _POLL_S)
        quota_s = (self._known_to_fit_bytes - size_bytes - needed_bytes) / _FASTEST_BYTES_PER_S
        if min(headroom_s, quota_s) > _MAX_POLL_S:
            self._pause_s = _MAX_POLL_S
        # Measuring every run is slow, so it is done only when the last answer has run out.
        is_known = size_bytes + needed_bytes <= self._known_to_fit_bytes
        if not is_known or free_bytes < needed_bytes:
            room_bytes = self._store.make_room(needed_bytes, self._folder.manifest.background)
            self._known_to_fit_bytes = size_bytes + room_bytes
            if room_bytes < needed_bytes:
                return diagnostics.disk_full(self._store.room_advice())
        return None

    def _growth(self) -> int:
        """In bytes, over the longest time between looks. perf writes in bursts."""
        size_bytes = folder_bytes(self._folder.path, _RECORDED)
        recent, now_s = self._recent_bytes, time.monotonic()
        while len(recent) > 1 and now_s - recent[1][0] >= _POLL_S:
            recent.popleft()
        recent.append((now_s, size_bytes))
        return max(0, size_bytes - recent[0][1])
