"""The architectures that a bundle is built for, and where each one's dependencies come from."""

from dataclasses import dataclass

PYTHON = "3.11"  # the version in DEBIAN_SUITE
DEBIAN_SUITE = "bookworm"

_WHEELS = ("click", "jinja2", "markupsafe", "orjson", "rich")
_WHEELS_64_BIT = (*_WHEELS, "msgspec", "protobuf", "pycxxfilt", "pyzmq")
# zstandard's wheel is 20 MB larger than Debian's package, which shares perf's libzstd.
_DEBIAN_MODULES = ("python3-psutil", "python3-zstandard")


@dataclass(frozen=True)
class Architecture:
    name: str
    machines: tuple[str, ...]  # as `uname -m` prints them; the first is also the wheels' tag
    debian: str
    triplet: str
    loader: str
    wheels: tuple[str, ...]
    debian_modules: tuple[str, ...] = _DEBIAN_MODULES
    compiled: tuple[str, ...] = ()  # have neither a wheel nor a Debian package


ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture(
            "aarch64",
            ("aarch64", "arm64"),
            "arm64",
            "aarch64-linux-gnu",
            "ld-linux-aarch64.so.1",
            _WHEELS_64_BIT,
        ),
        Architecture(
            "armv7",
            ("armv7l", "armv8l"),
            "armhf",
            "arm-linux-gnueabihf",
            "ld-linux-armhf.so.3",
            _WHEELS,
            (*_DEBIAN_MODULES, "python3-protobuf", "python3-zmq"),
            compiled=("msgspec",),
        ),
        Architecture(
            "x86_64",
            ("x86_64", "amd64"),
            "amd64",
            "x86_64-linux-gnu",
            "ld-linux-x86-64.so.2",
            _WHEELS_64_BIT,
        ),
    )
}


def for_machine(machine: str) -> Architecture | None:
    return next((each for each in ARCHITECTURES.values() if machine in each.machines), None)
