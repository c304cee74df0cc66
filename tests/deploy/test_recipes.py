"""The recipes' own install steps, run without Yocto or Buildroot, and a board that boots them."""

import re
import subprocess

import pytest

from tests.deploy.loopback import eventually
from tests.support import REPOSITORY

pytestmark = pytest.mark.deploy


def install_as_yocto(bundle, image):
    recipe = (REPOSITORY / "packaging/yocto/perfboard.bb").read_text()
    steps = re.search(r"(?ms)^do_install\(\) \{(.*?)^\}", recipe)[1]
    variables = {"D": image, "S": bundle.parent, "BUNDLE": bundle.name, "bindir": "/usr/bin"}
    variables |= {"sysconfdir": "/etc", "systemd_system_unitdir": "/usr/lib/systemd/system"}
    subprocess.run(["sh", "-euc", steps], env=variables, check=True)


def install_as_buildroot(bundle, image):
    built = image.with_name("built")
    built.mkdir()
    subprocess.run(["tar", "--strip-components=1", "-xf", bundle, "-C", built], check=True)
    steps = ("INSTALL_TARGET_CMDS", "INSTALL_INIT_SYSV", "INSTALL_INIT_SYSTEMD")
    makefile = f"include {REPOSITORY}/packaging/buildroot/perfboard.mk\n{built}/.stamp:\n"
    makefile += "".join(f"\t$(PERFBOARD_{step})\n" for step in steps)
    makefile += "\t$(foreach hook,$(PERFBOARD_ROOTFS_PRE_CMD_HOOKS),$($(hook)))\n"
    variables = [f"TARGET_DIR={image}", f"PERFBOARD_DIR={built}", "INSTALL=install"]
    subprocess.run(["make", "-sf-", *variables], input=makefile, text=True, check=True)


@pytest.mark.parametrize("install", [install_as_yocto, install_as_buildroot])
def test_the_image_starts_a_daemon_that_records(board, bundle, duty, tmp_path, install):
    install(bundle, tmp_path / "image")

    board.run(f"cp -a {tmp_path}/image/* /; /etc/init.d/*perfboard start")

    eventually(lambda: board.attempt("perfboard status")[0] == 0, "the daemon")
    local = "--board ipc:///run/perfboard/perfboard.sock"
    assert " heavy " in board.run(f"perfboard record {local} -o /var/tmp/run -- {duty} 5")
    unit = "/usr/lib/systemd/system/perfboard.service"
    assert board.run(f"systemd-analyze verify --recursive-errors=no {unit}") == ""
