"""Starting the collector's parts. Every board has its own threads, so none waits for another."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import zmq

from perfboard.fleet.archive import Archive
from perfboard.fleet.board import Board, log
from perfboard.fleet.metrics import FleetCollector, serve_metrics
from perfboard.fleet.profiles import Profiler
from perfboard.fleet.pyroscope import Pyroscope
from perfboard.fleet.settings import FleetSettings
from perfboard.fleet.snapshots import SnapshotFetcher, analyze
from perfboard.fleet.tasks import Workers
from perfboard.folder_lock import locked_folder
from perfboard_controller.config import MIB
from perfboard_core.errors import InputError

_CONNECTIONS_PER_BOARD = 3  # its monitor's, and one each while it is fetched from and profiled
_SOCKETS_PER_CONNECTION = 3
_DESCRIPTORS_PER_CONNECTION = 8
_LOGIN_RETRY_S = 900  # a monitor leaves a refused SSH login alone, lest the account be locked


def run_collector(settings: FleetSettings) -> None:
    """Until Ctrl-C. Whatever can be refused is, before any board is touched."""
    boards = list(map(Board, settings.boards))
    server = Pyroscope(settings.pyroscope) if settings.pyroscope.url else None
    _raise_limits(len(boards) * _CONNECTIONS_PER_BOARD)
    with contextlib.ExitStack() as stack, contextlib.suppress(KeyboardInterrupt):
        archive, jobs = None, list[Callable[[], None]]()
        if settings.collect.dir:
            stack.enter_context(locked_folder(folder := Path(settings.collect.dir)))
            archive = Archive(folder, int(settings.collect.quota_mib * MIB))
            workers = Workers()
            jobs.append(partial(_catch_up, archive, workers, archive.unanalyzed(), boards))
            jobs.append(archive.refresh_forever)
            jobs += [SnapshotFetcher(board, archive, workers).run_forever for board in boards]
        if server:
            workers = Workers()  # of its own, so that a burst of snapshots delays no profile
            for index, board in enumerate(boards):
                profiler = Profiler(board, settings.pyroscope, server, workers)
                first_in_s = settings.pyroscope.interval_s * index / len(boards)
                jobs.append(partial(profiler.run_forever, first_in_s))
        log.info(
            "metrics are at %s", serve_metrics(settings.metrics, FleetCollector(boards, archive))
        )
        for board in boards:
            board.monitor.start()
        for job in jobs:
            threading.Thread(target=job, daemon=True).start()
        while True:
            time.sleep(_LOGIN_RETRY_S)
            for board in boards:
                board.monitor.refresh()


def _catch_up(
    archive: Archive, workers: Workers, waiting: dict[Path, str], boards: Sequence[Board]
) -> None:
    """Analyze what an earlier collector fetched and did not finish."""
    symfs = {board.name: board.symfs for board in boards}
    for folder, board in waiting.items():
        analyze(archive, workers, folder, symfs.get(board, ()))


def _raise_limits(connections: int) -> None:
    zmq.Context.instance().set(zmq.MAX_SOCKETS, 1024 + connections * _SOCKETS_PER_CONNECTION)
    with contextlib.suppress(ImportError):  # Windows has no such limit
        import resource

        needed = 64 + connections * _DESCRIPTORS_PER_CONNECTION
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= hard < needed:
            raise InputError(
                f"so many boards may need {needed} open files, and the limit is {hard}: raise it "
                "with `ulimit -n` or LimitNOFILE, or split the boards between collectors"
            )
        if 0 <= soft < needed:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
