"""Debian's packages for one architecture, unpacked without root and without running them."""

import io
import os
import tarfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from perfboard.bundle.architectures import DEBIAN_SUITE, PYTHON, Architecture
from perfboard.bundle.tools import need, run
from perfboard.service import Root
from perfboard_core.errors import PerfboardError

MIRROR_VARIABLE = "PERFBOARD_DEBIAN_MIRROR"
_FIELDS = "${Package}\n${Version}\n${source:Package} ${source:Version}"


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    origin: str


class DebianRoot:
    def __init__(self, architecture: Architecture, packages: Iterable[str], folder: Path) -> None:
        """With everything that the packages depend on."""
        need("mmdebstrap", "mmdebstrap debian-archive-keyring")
        self.architecture = architecture
        self.path = folder / "root"
        self._owners: dict[Path, Package] = {}
        (folder / "debs").mkdir(parents=True)
        run(
            f"download Debian's packages (set {MIRROR_VARIABLE} to use another mirror)",
            *("mmdebstrap", "--mode=chrootless", "--skip=check/chrootless", "--variant=extract"),
            f"--arch={architecture.debian}",
            f"--include={','.join(packages)}",
            '--extract-hook=cp "$1"/var/cache/apt/archives/*.deb debs',
            *(DEBIAN_SUITE, self.path.name, *os.environ.get(MIRROR_VARIABLE, "").split()),
            cwd=folder,
        )
        for deb in (folder / "debs").iterdir():
            self._note_files_of(deb)

    def _note_files_of(self, deb: Path) -> None:
        fields = run(f"read {deb.name}", "dpkg-deb", "--show", f"--showformat={_FIELDS}", deb)
        name, version, source = fields.decode().split("\n")
        package = Package(name, version, f"Debian {DEBIAN_SUITE}, source package {source}")
        files = run(f"read {deb.name}", "dpkg-deb", "--fsys-tarfile", deb)
        with tarfile.open(fileobj=io.BytesIO(files)) as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                self._owners[(self.path / member.name).resolve()] = package

    def owner(self, path: Path) -> Package:
        return self._owners[path.resolve()]

    def files_of(self, package: str, folder: Path) -> list[Path]:
        owned = (path for path, owner in self._owners.items() if owner.name == package)
        return sorted(path for path in owned if path.is_relative_to(folder))

    def copyright_file(self, package: Package) -> Path:
        return self.path / "usr/share/doc" / package.name / "copyright"

    @property
    def library_folders(self) -> list[Path]:
        return [self.path / top / self.architecture.triplet for top in ("lib", "usr/lib")]

    def library(self, name: str) -> Path:
        for folder in self.library_folders:
            path = Root(self.path).resolve(f"{folder.relative_to(self.path)}/{name}")
            if path.is_file():
                return path
        raise PerfboardError(f"no Debian package of the bundle has the library {name}")

    @property
    def interpreter(self) -> Path:
        return self.path / f"usr/bin/python{PYTHON}"

    @property
    def python_command(self) -> list[str | Path]:
        """It runs only on a host of this architecture."""
        folders = ":".join(map(str, self.library_folders))
        loader = self.library(self.architecture.loader)
        return [loader, "--inhibit-cache", "--library-path", folders, self.interpreter, "-I", "-S"]
