"""A board's disks, made as a platform team would: a read-only root, and a data partition."""

import shutil
from pathlib import Path

from tests.board import rigs
from tests.board.rigs import call
from tests.support import PERFBOARD, WORKLOADS

GUEST = Path(__file__).with_name("guest")
DATA_DIR = "/data/perfboard"
USERS = {"alice": 1000, "bench": 1001}

_AARCH64, _ARM = ((each.triplet, "-fomit-frame-pointer") for each in (rigs.ARM64, rigs.ARMHF))
UNWOUND_PROGRAMS = {  # each is named after its source
    rigs.ARM64: {
        "two_callers": _AARCH64,
        "two_callers-fp": (rigs.ARM64.triplet,),
        "odd_frames": _AARCH64,
        "late": _AARCH64,
        "odd_frames-32": (*_ARM, "-static"),
    },
    rigs.ARMHF: {
        "two_callers-thumb": (*_ARM, "-mthumb"),
        "two_callers-arm": (*_ARM, "-marm"),
        "two_callers-thumb-exidx": (*_ARM, "-mthumb", "-funwind-tables"),
        "two_callers-arm-debug": (*_ARM, "-marm", "-g"),
        "odd_frames-thumb": (*_ARM, "-mthumb"),
        "odd_frames-arm": (*_ARM, "-marm"),
    },
}
PROBED_PROGRAMS = {  # of probed.c
    rigs.ARM64: {
        "probed": (rigs.ARM64.triplet,),
        "probed-signed": (rigs.ARM64.triplet, "-mbranch-protection=standard"),
        "probed-32": (rigs.ARMHF.triplet, "-marm", "-static"),
    },
    rigs.ARMHF: {
        "probed": (rigs.ARMHF.triplet, "-marm"),
        "probed-thumb": (rigs.ARMHF.triplet, "-mthumb"),
    },
}


def make_disks(machine, wheel, settings, folder):
    """`settings` is the configuration that the image has before the service is installed."""
    rigs.need("mke2fs", f"{machine.triplet}-gcc")
    root, data = folder / "root", folder / "data"
    call("cp", "-a", rigs.debian_root(machine) / "root", root)
    wheels = shutil.copytree(rigs.wheelhouse(machine, wheel), data / "wheelhouse")
    shutil.copy(wheel, wheels)
    _prepare_system(root)
    _add_workloads(machine, root)
    call("cp", "-a", rigs.small_root(machine) / "root", data / "dropbear")
    _install_wheels(machine, wheels, root)
    if settings:
        _put(root / "etc/perfboard/perfboard.toml", settings)
    call(*PERFBOARD, "service", "install", "--root", root, "--data-dir", DATA_DIR)
    for tree in (root, data):
        call("mke2fs", "-q", "-t", "ext4", "-d", tree, tree.with_suffix(".img"), "1G")
        shutil.rmtree(tree)
    return folder / "root.img", folder / "data.img"


def _put(path, text, mode=0o644):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)
    path.chmod(mode)


def _prepare_system(root):
    units = root / "etc/systemd/system"
    (units / "multi-user.target.wants").mkdir(parents=True, exist_ok=True)
    shutil.copy(GUEST / "shell.service", units)
    (units / "multi-user.target.wants/shell.service").symlink_to("../shell.service")
    for unused in ("getty.target", "systemd-logind.service", "systemd-random-seed.service"):
        (units / unused).symlink_to("/dev/null")
    _put(root / "usr/local/lib/shell", (GUEST / "shell").read_text())
    _put(root / "etc/fstab", (GUEST / "fstab").read_text())
    _put(root / "etc/machine-id", "0123456789abcdef" * 2 + "\n")
    (root / "data").mkdir()
    for name, uid in USERS.items():
        _put(root / "etc/passwd", f"{name}:*:{uid}:{uid}::/home/{name}:/bin/sh\n")
        _put(root / "etc/group", f"{name}:*:{uid}:\n")


def _add_workloads(machine, root):
    (root / "opt").mkdir(exist_ok=True)
    for source in (WORKLOADS / "duty.c", GUEST / "private.c"):
        flags = ["-O1", "-fno-omit-frame-pointer", "-pthread"]
        call(f"{machine.triplet}-gcc", *flags, source, "-o", root / "opt" / source.stem)
    for name, (triplet, *flags) in (UNWOUND_PROGRAMS[machine] | PROBED_PROGRAMS[machine]).items():
        source = WORKLOADS / f"{name.partition('-')[0]}.c"
        call(f"{triplet}-gcc", "-O2", "-pthread", *flags, source, "-o", root / "opt" / name)
    if machine is rigs.ARM64:
        rigs.need("go")
        call("env", "GOARCH=arm64", "go", "build", "-o", root / "opt", WORKLOADS / "goroutines.go")


def _install_wheels(machine, wheels, root):
    target = root / f"usr/local/lib/python{rigs.PYTHON}/dist-packages"
    flags = [*machine.pip_flags, f"--platform=linux_{machine.uname}", "--no-index", "--no-deps"]
    call(*rigs.PIP, "install", *flags, "--target", target, *wheels.glob("*.whl"))
    script = '#!/bin/sh\nexec /usr/bin/python3 -m perfboard "$@"\n'
    _put(root / "usr/local/bin/perfboard", script, 0o755)
