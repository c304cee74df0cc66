"""Where a deployment's files are on the board, and what the host and the installer exchange."""

from pathlib import PurePosixPath
from typing import Literal

import msgspec

from perfboard import service
from perfboard.bundle.contents import FOLDER
from perfboard_controller.locations import SYSTEM_SOCKET

DEFAULT_PREFIX = "/opt/perfboard"
TEMPORARY_NAME = "perfboard-temporary"
MEMORY_FOLDERS = ("/run", "/tmp", "/dev/shm")
DEPLOYED_LINK = service.CONFIG.with_name("deployed")  # to the prefix
COMMAND_FOLDERS = ("/usr/local/bin", "/usr/bin")
INITTAB = PurePosixPath("/etc/inittab")
UPLOAD_PATTERN = "bundle-" + "[0-9a-f]" * 8
INSTALLER_PID = "installer.pid"  # in the prefix, while the installer runs
ANSWER_MARK = "perfboard-says "  # a login script may print lines of its own

# `sysv` has links in /etc/rcN.d. BusyBox's init runs /etc/init.d/S* in `rcS`, or else needs a line
# in `inittab`. With `none`, there is a script that nothing runs at boot.
Init = Literal["systemd", "sysv", "rcS", "inittab", "none"]


class Layout(msgspec.Struct, frozen=True):
    prefix: str
    init: Init
    is_temporary: bool

    @property
    def bundle(self) -> PurePosixPath:
        """A link to the upload that is in use."""
        return PurePosixPath(self.prefix, "bundle")

    @property
    def python(self) -> PurePosixPath:
        return self.bundle / "bin/python"

    def uploaded(self, name: str) -> PurePosixPath:
        return PurePosixPath(self.prefix, name, FOLDER)

    @property
    def settings(self) -> PurePosixPath:
        own = PurePosixPath(self.prefix, service.CONFIG.name)
        return own if self.is_temporary else service.CONFIG

    @property
    def service_file(self) -> PurePosixPath:
        if self.init == "systemd":
            in_memory = PurePosixPath("/run/systemd/system", service.NAME)
            return in_memory if self.is_temporary else service.UNIT
        if self.is_temporary:
            return PurePosixPath(self.prefix, "perfboard.init")
        return PurePosixPath("/etc/init.d", "S90perfboard" if self.init == "rcS" else "perfboard")

    @property
    def runtime_folder(self) -> PurePosixPath:
        """Of the local socket and, without systemd, the log. /run may be on a disk then."""
        is_own = self.is_temporary and self.init != "systemd"
        return PurePosixPath(self.prefix, "run") if is_own else PurePosixPath(SYSTEM_SOCKET.parent)


class Install(msgspec.Struct, tag=True):
    layout: Layout
    upload: str  # its folder's name; empty if the bundle that is in use is the right one
    contents_sha256: str
    data_dir: str  # unless there are settings already
    quota_mib: int  # the same; 0 is the default
    command_link: str  # empty for none
    replaced: Layout | None  # a temporary deployment, which has to make way
    client_name: str
    client_key: str


class Verify(msgspec.Struct, tag=True):
    contents_sha256: str


class Remove(msgspec.Struct, tag=True):
    layout: Layout


Order = Install | Verify | Remove


class Answer(msgspec.Struct, omit_defaults=True):
    error: str = ""
    notes: list[str] = []
    board_key: str = ""  # empty where the settings turn encryption off
    tcp_ports: list[int] = []
