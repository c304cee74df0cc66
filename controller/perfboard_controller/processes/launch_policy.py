"""What may be launched, and as whom."""

import grp
import os
import pwd
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass

from perfboard_controller import systemd
from perfboard_controller.config import PREFIX, Launch
from perfboard_controller.errors import Code, Failure, SetupError, quoted

STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_OVERFLOW_ID = 65534  # the kernel's own id for nobody


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int
    groups: tuple[int, ...]
    home: str


@dataclass(frozen=True)
class Command:
    path: str
    arguments: tuple[str, ...]  # from the program's own name on
    directory: str
    environment: Mapping[str, str]
    account: Account | None  # None is the daemon's own user, as it is


class LaunchPolicy:
    def __init__(self, settings: Launch) -> None:
        self._settings = settings
        self.account = _find_account(settings) if settings.enabled else None

    def resolve(self, text: str, directory: str, variables: Mapping[str, str]) -> Command:
        """Turn a request's command into exactly what will be run, or refuse it."""
        if not self._settings.enabled:
            raise Failure(
                Code.NOT_PERMITTED,
                "this board does not launch commands (launch.enabled is false): "
                "start the program yourself and attach to it",
            )
        environment = {**self._base_environment(), **variables}
        start_dir = os.path.abspath(directory or ("/" if self.account else "."))
        words = _split(text, start_dir)
        path = _locate(words[0], start_dir, environment.get("PATH", STANDARD_PATH))
        if self._settings.allow is not None:
            start_dir = self._allowed_directory(path, words, directory, variables)
            words[0] = path or words[0]  # a multi-call binary acts on the name that it is given
        if not os.path.isdir(start_dir):
            raise Failure(
                Code.NOT_FOUND, f"the working directory {quoted(start_dir)} is not on the board"
            )
        if path is None or not os.path.isfile(path):
            raise Failure(
                Code.NOT_FOUND,
                f"the command {quoted(words[0])} was not found on the board: give its full path",
            )
        if not os.access(path, os.X_OK):
            raise Failure(Code.NOT_PERMITTED, f"{quoted(path)} is not executable: chmod +x it")
        return Command(path, tuple(words), start_dir, environment, self.account)

    def _allowed_directory(
        self, path: str | None, words: list[str], directory: str, variables: Mapping[str, str]
    ) -> str:
        allowed = self._settings.allow or ()
        for entry in allowed:
            if (
                (entry.path, entry.arguments) == (path, tuple(words[1:]))
                and set(variables) <= set(entry.variables)
                and directory in ("", entry.directory)
            ):
                return entry.directory
        choices = "; ".join(
            f"{shlex.join([entry.path, *entry.arguments])} in {entry.directory}"
            f" (variables: {', '.join(entry.variables) or 'none'})"
            for entry in allowed
        )
        raise Failure(
            Code.NOT_PERMITTED,
            f"{quoted(shlex.join(words))}, with these variables and directory, is not in this "
            f"board's launch.allow list. It allows: {choices or 'nothing'}",
        )

    def _base_environment(self) -> dict[str, str]:
        if self.account is None:
            private = (PREFIX, "NOTIFY_SOCKET", "WATCHDOG_", "JOURNAL_STREAM")
            return {
                name: value for name, value in os.environ.items() if not name.startswith(private)
            }
        name = self.account.name
        return {"PATH": STANDARD_PATH, "HOME": self.account.home, "USER": name, "LOGNAME": name}


def _split(text: str, directory: str) -> list[str]:
    if os.path.isfile(os.path.join(directory, text)):
        # A bare name that is also a command means the command, as it does in a shell.
        return [text if "/" in text or shutil.which(text) else f"./{text}"]
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise Failure(Code.INVALID, f"RunCMD cannot be split into words: {error}") from None
    if not words:
        raise Failure(Code.INVALID, "RunCMD holds no command")
    return words


def _locate(program: str, directory: str, search_path: str) -> str | None:
    if "/" in program:
        return os.path.join(directory, program.removeprefix("./"))
    folders = [os.path.join(directory, folder) for folder in search_path.split(":")]
    return shutil.which(program, path=":".join(folders))


def _nobody() -> pwd.struct_passwd:
    """A small image may list root alone."""
    try:
        return pwd.getpwnam("nobody")
    except KeyError:
        return pwd.struct_passwd(("nobody", "x", _OVERFLOW_ID, _OVERFLOW_ID, "", "/", "/bin/false"))


def _find_account(settings: Launch) -> Account | None:
    is_root = os.geteuid() == 0
    name = settings.user or ("nobody" if is_root and systemd.is_service() else "")
    if not name:
        if settings.groups:
            raise SetupError("launch.groups needs launch.user")
        return None
    try:
        user = pwd.getpwnam(name) if settings.user else _nobody()
        groups = [grp.getgrnam(group).gr_gid for group in settings.groups]
    except KeyError as error:
        raise SetupError(f"wrong launch.user or launch.groups: {error.args[0]}") from None
    if not is_root and user.pw_uid != os.geteuid():
        raise SetupError(f"launch.user is {name}, but only root can launch as another user")
    groups += os.getgrouplist(name, user.pw_gid)
    return Account(name, user.pw_uid, user.pw_gid, tuple(sorted(set(groups))), user.pw_dir)
