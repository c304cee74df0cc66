"""The dependencies that come as wheels, for the board's Python and not the host's."""

import importlib.metadata
import importlib.util
import re
import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from perfboard.bundle.architectures import PYTHON, Architecture
from perfboard.bundle.debian import DebianRoot
from perfboard.bundle.tools import need, run
from perfboard_core.errors import PerfboardError

# Up to the bundle's own glibc, 2.36.
_PLATFORMS = ("manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, 37)))
COMPILING_PACKAGES = ("libc6-dev", f"libpython{PYTHON}-dev")


def _pip() -> list[str]:
    if not importlib.util.find_spec("pip"):
        raise PerfboardError(
            "building a bundle needs pip, which this Python does not have: run `make bundle` in "
            "a checkout, and deploy its file with --bundle"
        )
    return [sys.executable, "-m", "pip", "--quiet"]


def _requirements(names: Iterable[str]) -> list[str]:
    """With the versions that perfboard declares."""
    declared = (each.partition(";")[0] for each in importlib.metadata.requires("perfboard") or ())
    by_name = {re.split(r"[^\w-]", each)[0]: each.strip() for each in declared}
    return [by_name.get(name, name) for name in names]


def download_wheels(architecture: Architecture, folder: Path) -> None:
    run(
        "download the wheels",
        *(*_pip(), "download", "--no-deps", "--only-binary=:all:", f"--python-version={PYTHON}"),
        *(f"--platform={tag}_{architecture.machines[0]}" for tag in _PLATFORMS),
        *("--dest", str(folder), *_requirements(architecture.wheels)),
    )


def compile_wheels(root: DebianRoot, folder: Path) -> None:
    """Against Debian's headers and C library only: a compiler's own may be newer than those."""
    architecture, include = root.architecture, root.path / "usr/include"
    triplet = architecture.triplet
    compiler = f"{triplet}-gcc"
    need(compiler, f"gcc-{triplet}")
    own_headers = run("run the compiler", compiler, "-print-file-name=include").decode().strip()
    headers = (own_headers, include / triplet, include)
    flags = ["-O2", "-g0", "-U_TIME_BITS", "-nostdinc", f"-I{include}/python{PYTHON}"]
    flags += [f"-isystem{each}" for each in headers]
    # The linker takes from libgcc.a only what comes before it, so the shared one stands in.
    libraries = [str(root.library(name)) for name in ("libm.so.6", "libc.so.6", "libgcc_s.so.1")]
    linker = [compiler, "-shared", "-s", "-nostdlib", "-Wl,--no-as-needed", *libraries]
    variables = {
        "CC": compiler,
        "CFLAGS": shlex.join(flags),
        "LDSHARED": shlex.join(linker),
        "SETUPTOOLS_EXT_SUFFIX": f".cpython-{PYTHON.replace('.', '')}-{triplet}.so",
        "_PYTHON_HOST_PLATFORM": f"linux-{architecture.machines[0]}",
    }
    run(
        f"compile {', '.join(architecture.compiled)}",
        *(*_pip(), "wheel", "--no-cache-dir", "--no-deps", "--wheel-dir", str(folder)),
        *(f"--no-binary={name}" for name in architecture.compiled),
        *_requirements(architecture.compiled),
        variables=variables,
    )
