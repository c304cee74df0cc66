"""The few files that are written for the bundle.

The scripts set no variable and change no folder, as a launched command would inherit either. They
start the bundle's own dynamic loader, to which `$ORIGIN` is the folder of the program that it runs.
A process takes its name from its loader, so there is a copy of that for each program.
"""

from perfboard.bundle.architectures import PYTHON

_LOADER_OPTIONS = "--inhibit-cache --library-path '$ORIGIN'"

PYTHON_SCRIPT = f"""#!/bin/sh
exec "${{0%/*}}/../libexec/perfboard" {_LOADER_OPTIONS} --argv0 "$0" \\
    "${{0%/*}}/../lib/python" -I -X utf8 "$@"
"""

PERF_SCRIPT = f"""#!/bin/sh
exec "${{0%/*}}/../libexec/perf" {_LOADER_OPTIONS} --argv0 perf "${{0%/*}}/../lib/perf" "$@"
"""

PERFBOARD_SCRIPT = """#!/bin/sh
[ ! -L "$0" ] || exec "$(readlink -f "$0")" "$@"
exec "${0%/*}/python" -m perfboard "$@"
"""

SITECUSTOMIZE = '''"""Python sets LC_CTYPE in the C locale, and a command would inherit it."""

import os

try:
    with open("/proc/self/environ", "rb") as _file:
        _given = [each for each in _file.read().split(b"\\0") if each.startswith(b"LC_CTYPE=")]
except OSError:
    pass
else:
    os.environb.pop(b"LC_CTYPE", None)
    os.environb.update(each.split(b"=", 1) for each in _given)
'''

README = f"""perfboard, with its own Python {PYTHON}, C library and perhaps perf.

Run bin/perfboard. This folder can be moved, and can be read-only.

contents.json lists each component, with its version, where its source code is, and the SHA-256 of
each of its files. licences/ has each one's terms. share/ has the settings, a systemd unit and an
init script, for an image that has this folder at /opt/perfboard.
"""
