"""What a board is like, as `survey.sh` finds it."""

import importlib.resources
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import NamedTuple, get_args

from perfboard.deploy import layout
from perfboard.deploy.session import Session
from perfboard.errors import BoardError
from perfboard_core.text import mount_path

_IN_MEMORY = ("tmpfs", "ramfs", "rootfs", "devtmpfs")
_DF_ROW = re.compile(r"\s(\d+)\s+\d+\s+(\d+)\s+\d+%")


class Mount(NamedTuple):
    point: str
    kind: str
    options: list[str]


@dataclass
class Folder:
    """One that may not exist yet."""

    path: str
    real: str = ""  # with links resolved; of the nearest folder above, if it does not exist
    mount: Mount = field(default_factory=lambda: Mount("/", "", []))
    free_bytes: int | None = None  # None where the file system has no size
    exists: bool = False
    is_foreign: bool = False  # a link, or not root's
    shared: str = ""  # it, or the nearest folder above, if a user other than root can change it
    is_busy: bool = False  # an installer is at work in it
    blocked_by: str = ""  # a file that is not ours, where a folder or our link must be
    in_use: str = ""  # the name of that upload
    upload_bytes: dict[str, int] = field(default_factory=dict)

    @property
    def is_read_only(self) -> bool:
        return "ro" in self.mount.options

    @property
    def is_noexec(self) -> bool:
        return "noexec" in self.mount.options

    @property
    def is_in_memory(self) -> bool:
        return self.mount.kind in _IN_MEMORY

    @property
    def is_shared(self) -> bool:
        return self.exists and bool(self.shared) and self.shared == self.real

    @property
    def leftovers(self) -> list[str]:
        """Uploads that were cut off."""
        return [name for name in self.upload_bytes if name != self.in_use]

    def has_room_for(self, size_bytes: int) -> bool:
        reclaimed_bytes = sum(self.upload_bytes[name] for name in self.leftovers)
        return self.free_bytes is None or self.free_bytes + reclaimed_bytes >= size_bytes


@dataclass
class Survey:
    machine: str = ""
    kernel: str = ""
    memory_bytes: int = 0
    init: layout.Init = "none"
    has: set[str] = field(default_factory=set)
    missing: list[str] = field(default_factory=list)  # programs that a deploy needs
    script: str = ""  # an init script of the user's own, with the name that ours would have
    deployed: str = ""  # the prefix of the service that is installed
    folders: dict[str, Folder] = field(default_factory=dict)

    @property
    def temporary_folders(self) -> list[Folder]:
        return [self.folders[f"{each}/{layout.TEMPORARY_NAME}"] for each in layout.MEMORY_FOLDERS]

    def are_same(self, first: str, second: str) -> bool:
        """A folder may have two names, as where /dev/shm is a link to /tmp."""
        one, other = self.folders.get(first), self.folders.get(second)
        if one and other and one.exists and other.exists:
            return one.real == other.real
        return first == second


def survey_board(session: Session, prefix: str | None) -> Survey:
    script = importlib.resources.files("perfboard.deploy").joinpath("survey.sh").read_text("utf-8")
    result = session.run_script(
        script,
        *(layout.ANSWER_MARK, prefix or "", layout.DEFAULT_PREFIX, str(layout.DEPLOYED_LINK)),
        *(layout.TEMPORARY_NAME, layout.UPLOAD_PATTERN, layout.INSTALLER_PID),
    )
    if result.answers[-1:] != ["end "]:
        raise BoardError(
            f"{session.address.host} could not run a POSIX shell script: check that `sh` works "
            f"there. It said:\n{result.errors}"
        )
    return parse_survey(result.answers)


def parse_survey(answers: Iterable[str]) -> Survey:
    survey, mounts, folder = Survey(), list[Mount](), Folder("")
    for key, _, value in (answer.partition(" ") for answer in answers):
        if key in ("machine", "kernel", "script", "deployed"):
            setattr(survey, key, value)
        elif key == "init":
            survey.init = next((each for each in get_args(layout.Init) if each == value), "none")
        elif key == "has":
            survey.has.add(value)
        elif key == "missing":
            survey.missing.append(value)
        elif key == "memory" and value.isdecimal():
            survey.memory_bytes = int(value) * 1024
        elif key == "mount" and len(fields := value.split(" ")) >= 4:
            mounts.append(Mount(mount_path(fields[1]), fields[2], fields[3].split(",")))
        elif key == "folder":
            folder = survey.folders[value] = Folder(value)
        else:
            _note_of_folder(folder, key, value, mounts)
    return survey


def _note_of_folder(folder: Folder, key: str, value: str, mounts: list[Mount]) -> None:
    if key == "real":
        folder.real = value
        # Of mounts on one point, the last hides the others.
        above = (each for each in mounts[::-1] if PurePosixPath(value).is_relative_to(each.point))
        folder.mount = max(above, key=lambda mount: len(mount.point), default=folder.mount)
    elif key == "df" and (row := _DF_ROW.search(value)) and int(row[1]):
        folder.free_bytes = int(row[2]) * 1024
    elif key == "shared":
        folder.shared = value
    elif key == "blocked":
        folder.blocked_by = value
    elif key == "bundle":
        folder.in_use = value.partition("/")[0]
        if not re.fullmatch(layout.UPLOAD_PATTERN, folder.in_use):
            folder.in_use, folder.blocked_by = "", f"{folder.path}/bundle"
    elif key == "upload" and (size := re.match(rf"({layout.UPLOAD_PATTERN}) (\d*)", value)):
        folder.upload_bytes[size[1]] = int(size[2] or 0) * 1024
    folder.exists |= key == "exists"
    folder.is_foreign |= key == "foreign"
    folder.is_busy |= key == "busy"
