"""The daemon's life: claim, recover, serve, and stop in order."""

import asyncio
import contextlib
import logging
import os
import signal
from concurrent.futures import ThreadPoolExecutor

from perfboard_controller import systemd
from perfboard_controller.config import Config
from perfboard_controller.dispatch import Dispatcher
from perfboard_controller.locks import Lock
from perfboard_controller.probes import uprobes
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.services import Services
from perfboard_controller.tasks import TaskSet, first_of, settle
from perfboard_controller.transport.router import Router
from perfboard_controller.upkeep import Upkeep
from perfboard_proto import VERSION

log = logging.getLogger(__name__)

_THREADS = 4  # for flash, sensors and /proc; each costs an allocator's arena


async def serve(config: Config, *, is_private: bool = False) -> None:
    """A private daemon belongs to one command, and stops when that closes its standard input."""
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    stop: asyncio.Future[None] = loop.create_future()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if signal.getsignal(number) is not signal.SIG_IGN or number == signal.SIGTERM:
            loop.add_signal_handler(number, settle, stop)
    if is_private:
        loop.add_reader(0, settle, stop)
        stop.add_done_callback(lambda _: loop.remove_reader(0))
    lock = Lock(config.data_path / "lock", f"the folder {config.data_path}", "--data-dir")
    with contextlib.closing(Scratch(config.data_path)) as scratch:
        services = Services.create(config, scratch, is_private=is_private)
        dispatcher = Dispatcher(services)
        watch_spec = dispatcher.watches.configured_spec()
        with (
            contextlib.closing(Router(config, dispatcher.on_frame)) as router,
            contextlib.closing(Upkeep(services, lock, router.endpoints, stop)) as upkeep,
        ):
            dispatcher.before_using_perf = upkeep.restore
            dispatcher.runs.recover()
            uprobes.remove_abandoned()
            background = TaskSet()
            background.start(systemd.feed_watchdog())
            if watch_spec:
                dispatcher.tasks.start(dispatcher.watches.keep_armed(watch_spec))
            listening = f"listening on {', '.join(router.endpoints.bound)}"
            log.info("perfboard %s is %s, with runs in %s", VERSION, listening, config.data_path)
            systemd.notify(f"READY=1\nSTATUS={listening}")
            if is_private:
                os.write(1, b"ready\n")
            await first_of(stop)
            log.info("stopping")
            systemd.notify("STOPPING=1")
            await dispatcher.stop()
            background.cancel()
    stop.result()
