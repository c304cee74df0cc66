"""Putting a bundle together, in a folder and then in an archive."""

import gzip
import platform
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfboard import service
from perfboard.bundle import scripts, wheels
from perfboard.bundle.architectures import PYTHON, Architecture, for_machine
from perfboard.bundle.contents import CONTENTS, FOLDER, Component, Contents
from perfboard.bundle.debian import DebianRoot
from perfboard.bundle.own_code import own_files, own_licence, source_sha256
from perfboard.bundle.tools import run
from perfboard.bundle.unused import is_unused
from perfboard.deploy.init_systems import render_script
from perfboard.deploy.layout import DEFAULT_PREFIX
from perfboard_controller.locations import SYSTEM_SOCKET
from perfboard_converters.symbols.linking import needed_libraries
from perfboard_core.errors import PerfboardError
from perfboard_core.files import atomic_file, sha256_of
from perfboard_proto import VERSION

_STANDARD_LIBRARY = f"lib/python{PYTHON}"
_PACKAGES = "lib/python3/dist-packages"
_INTERPRETER_PACKAGES = (f"python{PYTHON}-minimal", f"libpython{PYTHON}-stdlib")
# No file names these: they unwind a thread, demangle C++, and read Yocto's /etc/passwd.
_LOADED_LATER = ("libgcc_s.so.1", "libstdc++.so.6", "libnss_compat.so.2")
_KEPT_AS_SOURCE = "perfboard_markers.py"  # users copy it into their programs
_LICENCE = re.compile(r"-info/(licenses/.+|(LICEN[CS]E|COPYING|NOTICE).*)")
_FILE_TIME_S = 946_684_800  # 2000; tar warns of both 1970 and a time after the board's clock


class _Tree:
    """The bundle's folder. Each file is added in the name of a component."""

    def __init__(self, folder: Path, root: DebianRoot) -> None:
        self.folder = folder
        self.root = root
        self.components: dict[str, Component] = {}
        self._owners: dict[str, Component] = {}

    def component(self, name: str, version: str, origin: str) -> Component:
        return self.components.setdefault(name, Component(name, version, origin))

    def write(self, name: str, data: bytes, owner: Component) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(data)
        self._owners[name] = owner

    def copy_from_debian(self, name: str, source: Path) -> None:
        package = self.root.owner(source)
        owner = self.component(package.name, package.version, package.origin)
        self.write(name, source.read_bytes(), owner)
        if (licence := f"licences/{package.name}/copyright") not in self._owners:
            self.write(licence, self.root.copyright_file(package).read_bytes(), owner)

    def add_needed_libraries(self) -> None:
        pending = [self.folder / name for name in self._owners]
        present = {path.name for path in pending} | {self.root.architecture.loader}
        for path in pending:  # it grows
            for library in sorted(set(needed_libraries(path)) - present):
                self.copy_from_debian(f"lib/{library}", self.root.library(library))
                present.add(library)
                pending.append(self.folder / "lib" / library)

    def replace_sources_with_bytecode(self, python: list[str | Path]) -> None:
        """Bytecode alone is half the size, and is never compiled again on a read-only disk."""
        # Level 2 drops docstrings and assertions, but our commands' help is in docstrings.
        ours = [f"{_PACKAGES}/{path.name}" for path in (self.folder / _PACKAGES).glob("perfboard*")]
        for folders, level in ((["lib"], "2"), (ours, "0")):
            options = ("-qfb", "-o", level, "--invalidation-mode", "unchecked-hash")
            command = (*python, "-m", "compileall", *options, *folders)
            run("compile the bytecode", *command, cwd=self.folder)
        for name in [name for name in self._owners if name.endswith(".py")]:
            self._owners[f"{name}c"] = self._owners[name]
            if not name.endswith(_KEPT_AS_SOURCE):
                (self.folder / name).unlink()
                del self._owners[name]

    def write_contents(self) -> None:
        for name, owner in sorted(self._owners.items()):
            owner.files[name] = sha256_of(self.folder / name)
        components = [each for _, each in sorted(self.components.items())]
        contents = Contents(1, VERSION, self.root.architecture.name, source_sha256(), components)
        (self.folder / CONTENTS).write_bytes(msgspec.json.format(msgspec.json.encode(contents)))


def build_bundle(
    architecture: Architecture, archive: Path, on_step: Callable[[str], None], *, has_perf: bool
) -> None:
    host = for_machine(platform.machine())
    if host is None:
        raise PerfboardError(f"a bundle cannot be built on {platform.machine()}: use x86-64 or ARM")
    with tempfile.TemporaryDirectory(prefix="perfboard-bundle-") as name:
        work = Path(name).resolve()
        on_step("downloading Debian's packages")
        root = DebianRoot(architecture, _debian_packages(architecture, has_perf), work / "board")
        # Bytecode must come from the bundle's version of Python, whichever the host has.
        tools = root if host is architecture else DebianRoot(host, _INTERPRETER_PACKAGES, work)
        on_step("downloading wheels")
        wheels.download_wheels(architecture, work / "wheels")
        if architecture.compiled:
            on_step(f"compiling {', '.join(architecture.compiled)}")
            wheels.compile_wheels(root, work / "wheels")
        on_step("packing")
        tree = _Tree(work / FOLDER, root)
        _add_debians_files(tree, has_perf)
        for wheel in sorted((work / "wheels").iterdir()):
            _add_wheel(tree, wheel)
        _add_own_files(tree, has_perf)
        tree.add_needed_libraries()
        tree.replace_sources_with_bytecode(tools.python_command)
        tree.write_contents()
        _pack(tree.folder, archive)


def _debian_packages(architecture: Architecture, has_perf: bool) -> list[str]:
    return [
        *(*_INTERPRETER_PACKAGES, *architecture.debian_modules, "libstdc++6", "base-files"),
        *(["linux-perf"] if has_perf else []),
        *(wheels.COMPILING_PACKAGES if architecture.compiled else []),
    ]


def _add_debians_files(tree: _Tree, has_perf: bool) -> None:
    root = tree.root
    loader = root.library(root.architecture.loader)
    files = {"lib/python": root.interpreter, "libexec/perfboard": loader}
    if has_perf:
        files |= {"lib/perf": root.path / "usr/bin/perf", "libexec/perf": loader}
    files |= {f"lib/{name}": root.library(name) for name in _LOADED_LATER}
    # The packages' copyright files refer to these.
    for licence in root.files_of("base-files", root.path / "usr/share/common-licenses"):
        files[f"licences/common/{licence.name}"] = licence
    modules = {
        _STANDARD_LIBRARY: (f"libpython{PYTHON}-minimal", f"libpython{PYTHON}-stdlib"),
        _PACKAGES: root.architecture.debian_modules,
    }
    for place, packages in modules.items():
        folder = root.path / "usr" / place
        for path in (path for each in packages for path in root.files_of(each, folder)):
            if not is_unused(name := path.relative_to(folder).as_posix()):
                files[f"{place}/{name}"] = path
    for name, source in files.items():
        tree.copy_from_debian(name, source)


def _add_wheel(tree: _Tree, path: Path) -> None:
    name, version, *_ = path.name.split("-")
    is_compiled = name in tree.root.architecture.compiled
    origin = "PyPI, compiled from its source" if is_compiled else f"PyPI, {path.name}"
    owner = tree.component(name, version, origin)
    with zipfile.ZipFile(path) as wheel:
        for member in (each.filename for each in wheel.infolist() if not each.is_dir()):
            if licence := _LICENCE.search(member):
                place = f"licences/{name}/{licence[1].removeprefix('licenses/')}"
                tree.write(place, wheel.read(member), owner)
            elif not is_unused(member):
                tree.write(f"{_PACKAGES}/{member}", wheel.read(member), owner)


def _add_own_files(tree: _Tree, has_perf: bool) -> None:
    owner = tree.component("perfboard", VERSION, "perfboard")
    for name, path in own_files().items():
        if not is_unused(name):
            tree.write(f"{_PACKAGES}/{name}", path.read_bytes(), owner)
    written = {
        "README": scripts.README,
        "bin/perfboard": scripts.PERFBOARD_SCRIPT,
        "bin/python": scripts.PYTHON_SCRIPT,
        f"{_STANDARD_LIBRARY}/sitecustomize.py": scripts.SITECUSTOMIZE,
        **_files_for_an_image(),
        **({"bin/perf": scripts.PERF_SCRIPT} if has_perf else {}),
    }
    for name, text in written.items():
        tree.write(name, text.encode(), owner)
    tree.write("licences/perfboard/LICENSE", own_licence(), owner)


def _files_for_an_image() -> dict[str, str]:
    """For a recipe that puts the bundle at the default prefix."""
    python, settings = f"{DEFAULT_PREFIX}/bin/python", service.CONFIG
    return {
        f"share/{settings.name}": service.render_config(service.STATE_DIR),
        f"share/{service.NAME}": service.render_unit(python, service.STATE_DIR),
        "share/perfboard.init": render_script(python, str(settings), str(SYSTEM_SOCKET.parent)),
    }


def _pack(folder: Path, archive: Path) -> None:
    """As gzip and ustar, which the smallest BusyBox reads."""

    def as_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
        is_program = Path(member.name).parent.name in ("bin", "libexec")
        member.mode = 0o755 if member.isdir() or is_program else 0o644
        member.uid, member.gid, member.uname, member.gname = 0, 0, "root", "root"
        member.mtime = _FILE_TIME_S
        return member

    archive.parent.mkdir(parents=True, exist_ok=True)
    with (
        atomic_file(archive) as stream,
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=stream, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.USTAR_FORMAT) as files,
    ):
        files.add(folder, FOLDER, filter=as_root)
