"""The daemon's own entry, which loads no terminal library. `perfboard serve` becomes this.

Arguments are NAME=VALUE: `config`, or a dotted setting. `private=1` ignores every other source.
"""

from __future__ import annotations

import logging
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from perfboard_core import faults, limits

if TYPE_CHECKING:
    from perfboard_controller.config import Config

log = logging.getLogger("perfboard")

# Enough for a run of three passes beside a watch. libzmq aborts if it runs out as it starts.
MIN_DESCRIPTORS = 128
_EXIT_ERROR = 2
_EXIT_FOR_RESTART = 70  # systemd takes 2 for a wrong setting, and does not restart


def _configure(flags: dict[str, Any], is_private: bool) -> Config:
    from perfboard_controller.config import load_config, unknown_variables

    if is_private:
        return load_config(Path(os.devnull), {}, flags)
    for name in unknown_variables(os.environ):
        log.warning("%s is not a setting, and is ignored", name)
    path = flags.pop("config", None)
    return load_config(Path(path) if path else None, os.environ, flags)


def _reset_inherited_signals() -> None:
    """Helpers and commands inherit the mask, and with SIGCHLD ignored no exit can be awaited."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)


def _serve() -> str | None:
    """Returns what kept it from starting, if anything did."""
    if shortage := limits.too_few_descriptors(MIN_DESCRIPTORS):
        return shortage
    _reset_inherited_signals()
    limits.share_one_heap()  # 2 MiB less after a few runs
    limits.fit_address_space()
    # asyncio would load OpenSSL: 4 MiB that a daemon without TLS does not need.
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
    import asyncio

    from perfboard_controller import systemd
    from perfboard_controller.daemon import serve
    from perfboard_controller.errors import SetupError

    flags: dict[str, Any] = {}
    for name, _, value in (argument.partition("=") for argument in sys.argv[1:]):
        flags[name] = [*flags.get(name, []), value] if name == "listen" else value
    is_private = bool(flags.pop("private", None))
    systemd.start_logging(logging.ERROR if is_private else logging.INFO)
    try:
        asyncio.run(serve(_configure(flags, is_private), is_private=is_private))
    except (SetupError, OSError) as error:
        faults.print_traceback_if_asked(error)
        return faults.describe_fault(error) if limits.exhausted(error) else str(error)
    return None


def main() -> None:
    status = _EXIT_ERROR
    try:
        problem = _serve()
    except Exception as error:
        if "NOTIFY_SOCKET" in os.environ:  # the journal is the only witness
            log.exception("unexpected fault")
            status = _EXIT_FOR_RESTART
        faults.print_traceback_if_asked(error)
        faults.release_frames(error)
        problem = faults.describe_fault(error)
    if problem:
        print(f"perfboard: {problem}", file=sys.stderr)
        sys.exit(status)


if __name__ == "__main__":
    main()
