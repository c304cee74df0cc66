"""CURVE keys as they are stored, on the board and on a laptop.

Keys are written in hexadecimal, which survives a shell and a chat window; ZeroMQ's Z85 does not.
"""

import struct
from pathlib import Path
from typing import Annotated, Literal, TypeVar

import msgspec
import zmq
from zmq.utils import z85

from perfboard_controller.errors import Problem, SetupError, quoted
from perfboard_core.files import write_durably

KEY_BYTES = 32
HexKey = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]


class KeyPair(msgspec.Struct):
    format: Literal[1]
    public: HexKey
    secret: HexKey


class KeyList(msgspec.Struct):
    """Public keys by name: a board's clients, or a laptop's boards."""

    format: Literal[1]
    keys: dict[str, HexKey]


StoredT = TypeVar("StoredT", KeyPair, KeyList)


def missing_curve() -> Problem | None:
    """libzmq's CMake build leaves CURVE out by default."""
    if zmq.has("curve"):
        return None
    return Problem(
        "this machine's libzmq was built without CURVE encryption",
        "install pyzmq's wheel, or rebuild libzmq with -DENABLE_CURVE=ON -DWITH_LIBSODIUM=ON",
    )


def board_key_path(keys_dir: Path) -> Path:
    return keys_dir / "board.json"


def clients_path(keys_dir: Path) -> Path:
    return keys_dir / "clients.json"


def parse_key(text: str) -> str:
    """A public key in hexadecimal or Z85, as hexadecimal."""
    text = text.strip()
    try:
        key = z85.decode(text.encode()) if len(text) == 40 else bytes.fromhex(text)
    except (ValueError, KeyError, struct.error):
        key = b""
    if len(key) != KEY_BYTES:
        raise SetupError(
            f"{quoted(text)} is not a key: copy all 64 hexadecimal digits (or 40 Z85 characters)"
        )
    return key.hex()


def to_z85(key: str) -> bytes:
    encoded: bytes = z85.encode(bytes.fromhex(key))
    return encoded


def read_pair(path: Path) -> KeyPair | None:
    return _read(path, KeyPair)


def ensure_pair(path: Path) -> KeyPair:
    """This machine's key pair, for use or for pairing."""
    if problem := missing_curve():
        raise SetupError(f"keys cannot be used, as {problem.cause}: {problem.fix}")
    pair = read_pair(path)
    if pair is None:
        public, secret = (z85.decode(key).hex() for key in zmq.curve_keypair())
        pair = KeyPair(1, public, secret)
        _write(path, pair)
    return pair


def read_list(path: Path) -> dict[str, str]:
    stored = _read(path, KeyList)
    return stored.keys if stored else {}


def write_list(path: Path, keys: dict[str, str]) -> None:
    _write(path, KeyList(1, keys))


def _read(path: Path, kind: type[StoredT]) -> StoredT | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SetupError(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SetupError(
            f"{path} is damaged or from a later release ({error}): "
            "restore it, or remove it and pair again"
        ) from None


def _write(path: Path, stored: KeyPair | KeyList) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_durably(path, [msgspec.json.format(msgspec.json.encode(stored)), b"\n"], mode=0o600)
