"""Readiness, the watchdog and log levels, as systemd wants them."""

import asyncio
import contextlib
import logging
import os
import socket

_SYSLOG_LEVELS = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


def is_service() -> bool:
    return "NOTIFY_SOCKET" in os.environ


def notify(state: str) -> None:
    address = os.environ.get("NOTIFY_SOCKET")
    if not address:
        return
    # A lost note is for systemd to act on; it must not stop the daemon.
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, contextlib.suppress(OSError):
        sender.setblocking(False)
        sender.sendto(state.encode(), "\0" + address[1:] if address[0] == "@" else address)


async def feed_watchdog() -> None:
    """Runs on the event loop, so a loop that is stuck is restarted."""
    timeout_us = int(os.environ.get("WATCHDOG_USEC", 0))
    while timeout_us:
        notify("WATCHDOG=1")
        await asyncio.sleep(timeout_us / 1e6 / 3)


class _JournalFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_SYSLOG_LEVELS.get(record.levelno, 3)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


def start_logging(level: int) -> None:
    handler = logging.StreamHandler()
    stderr = os.fstat(2)
    if os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}":
        handler.setFormatter(_JournalFormatter())
    else:
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=level, handlers=[handler])
