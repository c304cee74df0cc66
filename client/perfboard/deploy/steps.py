"""What the host has a board do: take an upload, and run the installer."""

import functools
import gzip
import os
from collections.abc import Iterator
from pathlib import PurePosixPath

import msgspec

from perfboard.bundle.archive import Bundle
from perfboard.deploy.layout import Answer, Layout, Order, Verify
from perfboard.deploy.plan import Plan
from perfboard.deploy.session import Session
from perfboard.deploy.survey import survey_board
from perfboard.errors import BoardError, LinkError
from perfboard_converters.options import Progress

_BLOCK_BYTES = 256 * 1024
# One line, as the login shell may be any. If the link drops, tar fails and the folder goes.
_UNPACK = (
    'trap "" HUP PIPE; umask 022; mkdir -p "$1" && {guard}mkdir "$1/$2" && cd "$1/$2" || exit; '
    '{unzip}tar -xf - || {{ cd /; rm -rf "$1/$2"; exit 1; }}'
)
# Anyone may make a folder in /tmp, and root must not run what another user can change.
_GUARD = '[ -O "$1" ] && [ -d "$1" -a -z "$(readlink "$1")" ] && '


class BundleDoesNotRun(BoardError):
    """The installer gave no answer."""


def remove_uploads(session: Session, prefix: str, names: list[str]) -> None:
    """It looks again first, as another deploy may have put one of them to use meanwhile."""
    if not names:
        return
    now = survey_board(session, prefix).folders[prefix]
    unused = [f"{prefix}/{name}" for name in names if name in now.leftovers]
    if unused and not now.is_busy:
        session.run("rm", "-rf", *unused)


def upload(session: Session, plan: Plan, bundle: Bundle, progress: Progress, *, zips: bool) -> str:
    """Returns the name of its new folder. `zips` is whether the board has gzip."""
    name = f"bundle-{os.urandom(4).hex()}"
    remove_uploads(session, plan.folder.path, plan.folder.leftovers)
    is_guarded = not plan.folder.is_foreign  # a prefix that the user named may be a link
    script = _UNPACK.format(guard=_GUARD * is_guarded, unzip="gzip -dc | " * zips)

    def blocks() -> Iterator[bytes]:
        with open(bundle.path, "rb") as packed:
            read = packed.read if zips else gzip.GzipFile(fileobj=packed).read
            for block in iter(functools.partial(read, _BLOCK_BYTES), b""):
                yield block
                progress("uploading", packed.tell(), os.fstat(packed.fileno()).st_size)

    result = session.run("sh", "-c", script, "sh", plan.layout.prefix, name, given=blocks())
    if result.status:
        # All that it said, as a login script may have printed the first lines.
        said = f". It said:\n{result.errors}" if result.errors else ""
        raise BoardError(
            f"the bundle could not be unpacked in {plan.layout.prefix}: check that it has room and "
            f"is root's own, or name another folder with --prefix DIR{said}"
        )
    return name


def ask_installer(session: Session, bundle: PurePosixPath, order: Order) -> Answer:
    """The installer of the bundle in that folder."""
    command = (str(bundle / "bin/python"), "-m", "perfboard.deploy.installer")
    result = session.run(*command, given=[msgspec.json.encode(order)])
    try:
        answer = msgspec.json.decode("".join(result.answers[-1:]), type=Answer)
    except msgspec.DecodeError:
        said = result.errors or f"it exited with status {result.status}"
        raise BundleDoesNotRun(
            f"the bundle in {bundle} does not run. It needs Linux 3.7, on 32-bit ARM a core with "
            f"VFPv3, and a folder where programs may run: try another --prefix.\n{said}"
        ) from None
    if answer.error:
        raise BoardError(answer.error)
    return answer


def is_in_use(session: Session, layout: Layout, bundle: Bundle) -> bool:
    """Whether the board has exactly this bundle, and whole."""
    try:
        ask_installer(session, layout.bundle, Verify(bundle.contents_sha256))
    except LinkError:
        raise
    except BoardError:
        return False
    return True
