"""Running commands as root on a board, over one SSH connection, so that it logs in only once."""

from __future__ import annotations

import contextlib
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from perfboard.deploy.layout import ANSWER_MARK
from perfboard.errors import BoardError, LinkError
from perfboard.ssh import SSH_FAILED, SshAddress, last_lines

_PASSWORD_TRIES = 3
# It ends when its input closes, and so with this process, however that ends.
_HOLD = f"printf '\\n%s\\n' '{ANSWER_MARK}'\"$(id -u)\"; read -r line"
_NEEDS_ROOT = "perf and the service need root, and {login} {cause}: deploy to root@{host}, or {fix}"


class Result(NamedTuple):
    status: int
    answers: list[str]  # the marked lines of its output
    errors: str


def _answers(lines: Iterable[bytes]) -> Iterator[str]:
    for line in lines:
        _, mark, answer = line.decode(errors="replace").partition(ANSWER_MARK)
        if mark:
            yield answer.rstrip("\n")


class Session:
    def __init__(self, address: SshAddress, socket_path: str) -> None:
        self.address = address
        # If the shared connection has dropped, ssh must fail, and not log in again halfway.
        self.options = ("-S", socket_path, "-oControlMaster=no", "-oProxyCommand=false")
        self._as_root: list[str] = []
        self._password = b""

    @property
    def uses_sudo(self) -> bool:
        return bool(self._as_root)

    def run(self, *command: str, given: Iterable[bytes] = ()) -> Result:
        """`given` is its standard input."""
        words = [*self.address.command(*self.options), shlex.join([*self._as_root, *command])]
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=output, stderr=errors)
            assert process.stdin
            try:
                with contextlib.suppress(BrokenPipeError), process.stdin:  # its status says why
                    process.stdin.write(self._password)
                    process.stdin.writelines(given)
                status = process.wait()
            finally:
                process.kill()
                process.wait()
            if status == SSH_FAILED:
                raise LinkError(f"the link to {self.address.host} dropped")
            output.seek(0)
            return Result(status, list(_answers(output)), last_lines(errors))

    def run_script(self, script: str, *arguments: str) -> Result:
        """As one compound command, so that none of it runs unless all of it has arrived."""
        whole = f"{{\n{script}\n}} </dev/null\n"
        return self.run("sh", "-s", "--", *arguments, given=[whole.encode()])

    def become_root(self, ask_password: Callable[[], str] | None) -> None:
        if self.run("sh", "-c", "command -v sudo").status:
            raise self._not_root("has no sudo", "install sudo there")
        self._as_root = ["sudo", "-n"]
        if (result := self.run("true")).status == 0:
            return
        for _ in range(_PASSWORD_TRIES if ask_password and "password" in result.errors else 0):
            assert ask_password
            # With -k it always reads the password, which thus never reaches the command.
            self._as_root = ["sudo", "-k", "-S", "-p", ""]
            self._password = f"{ask_password()}\n".encode()
            if (result := self.run("true")).status == 0:
                return
            if "incorrect password" not in result.errors:
                break
        reason = result.errors.rpartition("\n")[2].removeprefix("sudo: ")
        fix = "allow that user sudo; a password is asked for only on a terminal"
        raise self._not_root(f"cannot use sudo ({reason})", fix)

    def _not_root(self, cause: str, fix: str) -> BoardError:
        names = {"login": self.address.login, "host": self.address.host}
        return BoardError(_NEEDS_ROOT.format(**names, cause=cause, fix=fix), "not-permitted")


@contextlib.contextmanager
def root_session(address: SshAddress, ask_password: Callable[[], str] | None) -> Iterator[Session]:
    with (
        tempfile.TemporaryDirectory(prefix="perfboard-ssh-") as folder,
        tempfile.TemporaryFile() as errors,
    ):
        socket_path = f"{folder}/socket"
        sharing = ("-S", socket_path, "-oControlMaster=yes", "-oControlPersist=no")
        command = [*address.command(*sharing), shlex.join(["sh", "-c", _HOLD])]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors) as holder:
            try:
                assert holder.stdout
                if (uid := next(_answers(holder.stdout), None)) is None:
                    holder.wait()
                    raise LinkError(address.failure(last_lines(errors)))
                session = Session(address, socket_path)
                if uid != "0":
                    session.become_root(ask_password)
                yield session
            finally:
                holder.terminate()
