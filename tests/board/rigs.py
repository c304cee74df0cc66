"""The slow, unchanging parts of the rigs: Debian roots and wheels, built once under build/."""

import hashlib
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.support import REPOSITORY, require

CACHE = REPOSITORY / "build" / "board"
SUITE = "bookworm"
PYTHON = "3.11"  # that suite's
PIP = [sys.executable, "-m", "pip", "--quiet"]

BASE_PACKAGES = (
    *("base-files", "base-passwd", "bash", "dash", "coreutils", "grep", "sed", "util-linux"),
    *("mount", "libc-bin", "busybox-static", "kmod", "procps", "systemd", "udev"),
    *("python3", "python3-venv", "linux-perf"),
)
SMALL_PACKAGES = ("busybox-static", "dropbear-bin")
DRIVERS = ("virtio_mmio", "virtio_blk", "virtio_net", "virtio_console", "crc32c_generic", "ext4")


@dataclass(frozen=True)
class Machine:
    debian: str
    uname: str
    triplet: str
    qemu: str
    cpu: str
    packages: tuple[str, ...]

    @property
    def pip_flags(self):
        tags = ("manylinux2014", "manylinux_2_24", "manylinux_2_28")
        platforms = [f"--platform={tag}_{self.uname}" for tag in tags]
        return ["--only-binary=:all:", *platforms]


ARM64 = Machine(
    "arm64", "aarch64", "aarch64-linux-gnu", "qemu-system-aarch64", "cortex-a53",
    ("linux-image-arm64",),
)  # fmt: skip
ARMHF = Machine(
    "armhf", "armv7l", "arm-linux-gnueabihf", "qemu-system-arm", "cortex-a15",
    ("linux-image-armmp", "libpython3-dev", "python3-zmq", "python3-psutil", "python3-zstandard",
     "python3-protobuf"),
)  # fmt: skip


def need(*programs):
    for program in programs:
        require(shutil.which(program), f"{program} is not installed: run `make test-board`")


def call(*command, **options):
    words = ["nice", *map(str, command)]
    result = subprocess.run(words, capture_output=True, text=True, errors="replace", **options)
    assert result.returncode == 0, f"{words}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


def cached(name, recipe, make):
    """The folder that `make` fills. It is made again when `recipe` changes."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    if not folder.exists():
        for stale in CACHE.glob(f"{name}-*"):
            shutil.rmtree(stale)
        unfinished = folder.with_suffix(".tmp")
        unfinished.mkdir(parents=True)
        make(unfinished)
        unfinished.rename(folder)
    return folder


def build_wheel(folder):
    call(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY)
    return next(folder.glob("perfboard-*.whl"))


def debian_root(machine):
    """A folder with `root`, `kernel` and `initrd`. No ARM code runs while it is made."""
    need("mmdebstrap", "modprobe", "cpio")
    packages = (*BASE_PACKAGES, *machine.packages)
    init = Path(__file__).with_name("guest") / "init"

    def make(folder):
        root = folder / "root"
        options = [f"--arch={machine.debian}", f"--include={','.join(packages)}"]
        call("mmdebstrap", "--variant=extract", *options, SUITE, root)
        shutil.move(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        _make_initrd(root, init, folder)
        for unused in ("lib/modules", "usr/share/doc", "usr/share/locale", "usr/share/man"):
            shutil.rmtree(root / unused)
        # What the packages' own scripts would have done.
        for name in ("passwd", "group"):
            shutil.copy(root / f"usr/share/base-passwd/{name}.master", root / "etc" / name)
        call(sys.executable, "-m", "compileall", "-q", "-s", root, *root.glob("usr/lib/python3*"))

    return cached(f"root-{machine.debian}", (SUITE, packages, DRIVERS, init.read_text()), make)


def small_root(machine):
    """A folder with a `root` of BusyBox and Dropbear."""
    need("mmdebstrap")

    def make(folder):
        options = [f"--arch={machine.debian}", f"--include={','.join(SMALL_PACKAGES)}"]
        call("mmdebstrap", "--variant=extract", *options, SUITE, folder / "root")

    return cached(f"small-{machine.debian}", (SUITE, SMALL_PACKAGES), make)


def old_root():
    """An arm64 one with Linux 5.10 and its perf, and with `kernel` and `initrd`."""
    need("mmdebstrap", "modprobe", "cpio")
    packages = (*SMALL_PACKAGES, "linux-image-5.10.0-32-arm64", "linux-perf-5.10=5.10.223-1")
    init = Path(__file__).with_name("guest") / "init"

    def make(folder):
        root = folder / "root"
        without_updates = "--setup-hook=sed -i '2,$d' \"$1\"/etc/apt/sources.list"
        options = ["--arch=arm64", f"--include={','.join(packages)}", without_updates]
        call("mmdebstrap", "--variant=extract", *options, "bullseye", root)
        shutil.move(next(root.glob("boot/vmlinuz-*")), folder / "kernel")
        _make_initrd(root, init, folder)
        shutil.rmtree(root / "lib/modules")
        (root / "usr/bin/perf_5.10").replace(root / "usr/bin/perf")

    return cached("old-arm64", (packages, DRIVERS, init.read_text()), make)


def _make_initrd(root, init, folder):
    tree = folder / "initrd.d"
    for name in ("bin", "dev", "modules", "root"):
        (tree / name).mkdir(parents=True)
    shutil.copy(root / "bin/busybox", tree / "bin")
    shutil.copy(init, tree)
    (tree / "init").chmod(0o755)
    version = next((root / "lib/modules").iterdir()).name
    call("depmod", "-b", root, version)
    steps = call("modprobe", "-d", root, "-S", version, "--show-depends", "--all", *DRIVERS)
    for order, module in enumerate(dict.fromkeys(re.findall(r"insmod (\S+)", steps))):
        shutil.copy(module, tree / "modules" / f"{order:02}-{Path(module).name}")
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    call("cpio", "-o", "-H", "newc", "-O", folder / "initrd", input=names, cwd=tree)
    shutil.rmtree(tree)


def wheelhouse(machine, wheel):
    """The dependencies' wheels, for a board's own Python."""
    require(sys.version.startswith(f"{PYTHON}."), f"the board's wheels need Python {PYTHON}")
    project = (REPOSITORY / "pyproject.toml").read_text()
    dependencies = re.search(r"(?ms)^dependencies = .*?^\]", project)[0]

    def make(folder):
        download = [*PIP, "download", "--dest", folder, *machine.pip_flags]
        if machine is ARM64:
            call(*download, wheel)
            (folder / wheel.name).unlink()
        else:
            call(*download, "click", "jinja2", "orjson", "rich")
            _cross_compile("msgspec", machine, folder)

    return cached(f"wheels-{machine.debian}", dependencies, make)


def _cross_compile(package, machine, folder):
    need(f"{machine.triplet}-gcc")
    headers = debian_root(machine) / "root/usr/include"
    variables = [
        f"CC={machine.triplet}-gcc",
        f"LDSHARED={machine.triplet}-gcc -shared",
        f"CFLAGS=-O2 -I{headers}/python{PYTHON} -idirafter {headers}",
        f"SETUPTOOLS_EXT_SUFFIX=.cpython-{PYTHON.replace('.', '')}-{machine.triplet}.so",
        f"_PYTHON_HOST_PLATFORM=linux-{machine.uname}",
    ]
    flags = ["--no-cache-dir", "--no-deps", "--no-binary", package, "--wheel-dir", folder]
    call("env", *variables, *PIP, "wheel", *flags, package)
