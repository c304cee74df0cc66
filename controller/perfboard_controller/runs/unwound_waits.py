"""True stacks for an off-CPU pass, for as long as the rate of switches allows.

Every wait must be recorded, and nobody knows beforehand how many there will be. So the pass records
with frame pointers, which is cheap at any rate, while a second perf records the same with copies
of the stack. Its unwinder gives up if it cannot afford them. If it lasts, its file is the pass's.
"""

from __future__ import annotations

import contextlib
import signal
from pathlib import Path

from perfboard_controller.perf.commands import PerfFeatures, Sampling
from perfboard_controller.perf.session import EXIT_NOTICE_S, Session
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.processes.target import Target
from perfboard_controller.runs.scopes import start_sampling


def unwound_path(replaced: Path) -> Path:
    return replaced.with_name(f"{replaced.stem}.unwound{replaced.suffix}")


class UnwoundWaits:
    def __init__(self, session: Session, path: Path, replaced: Path) -> None:
        self.session = session
        self._path = path
        self._replaced = replaced
        session.exited.add_done_callback(lambda _: self._discard_if_failed())

    @classmethod
    async def start(
        cls,
        features: PerfFeatures,
        sampling: Sampling,
        replaced: Path,
        target: Target | None,
        scratch: Scratch,
    ) -> UnwoundWaits:
        path = unwound_path(replaced)
        session, _ = await start_sampling(features, sampling, path, target, scratch)
        return cls(session, path, replaced)

    def _discard_if_failed(self) -> None:
        session = self.session
        if (
            session.unwinder_problem
            or session.was_killed
            or session.exited.result() == -signal.SIGKILL
        ):
            self.discard()

    def discard(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()

    def take_over(self, first: Session) -> bool:
        """Once both perfs have stopped. False if it had given up, or ended before `first`."""
        if not self.session.exited.done():
            return False
        self._discard_if_failed()
        # A perf that gets SIGINT or SIGTERM finishes its file, which is then sound but short.
        if (first.end_ns or 0) - (self.session.end_ns or 0) > EXIT_NOTICE_S * 1e9:
            self.discard()
        with contextlib.suppress(FileNotFoundError):
            self._path.replace(self._replaced)
            return True
        return False
