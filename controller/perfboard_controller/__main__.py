"""The daemon's own entry, which loads no terminal library. `perfboard serve` becomes this.

Arguments are NAME=VALUE: `config`, or a dotted setting. `private=1` ignores every other source.
"""

import logging
import os
import sys
from pathlib import Path
from typing import Any

from perfboard_controller.config import Config, load_config, unknown_variables
from perfboard_controller.errors import SetupError

log = logging.getLogger("perfboard")


def _configure(flags: dict[str, Any], is_private: bool) -> Config:
    if is_private:
        return load_config(Path(os.devnull), {}, flags)
    for name in unknown_variables(os.environ):
        log.warning("%s is not a setting, and is ignored", name)
    path = flags.pop("config", None)
    return load_config(Path(path) if path else None, os.environ, flags)


def main() -> None:
    # asyncio would load OpenSSL: 4 MiB that a daemon without TLS does not need.
    sys.modules.setdefault("ssl", None)  # type: ignore[arg-type]
    import asyncio

    from perfboard_controller import systemd
    from perfboard_controller.daemon import serve

    flags: dict[str, Any] = {}
    for name, _, value in (argument.partition("=") for argument in sys.argv[1:]):
        flags[name] = [*flags.get(name, []), value] if name == "listen" else value
    is_private = bool(flags.pop("private", None))
    systemd.start_logging(logging.ERROR if is_private else logging.INFO)
    try:
        asyncio.run(serve(_configure(flags, is_private), is_private=is_private))
    except (SetupError, OSError) as error:
        print(f"perfboard: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
