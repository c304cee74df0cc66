"""The Dockerfile, built by buildah and run by podman with the flags of docs/deploy.md."""

import json
import re
import shlex
import shutil
import ssl
import subprocess
import tempfile

import pytest

from tests.board import rigs
from tests.board.emulator import wait_until
from tests.board.rigs import call
from tests.support import REPOSITORY, run_cli

pytestmark = [pytest.mark.board, pytest.mark.timeout(1800)]

BASE = "docker.io/library/debian:bookworm-slim"
USER_ID = 1000


def base_tarball():
    """Stands in for Debian's image, so that no image registry is needed."""

    def make(folder):
        call("mmdebstrap", "--variant=minbase", rigs.SUITE, folder / "base.tar")

    return rigs.cached("base", rigs.SUITE, make) / "base.tar"


def documented_flags():
    """Without the host's network, which a test has no business listening on."""
    page = (REPOSITORY / "docs" / "deploy.md").read_text()
    flags = re.search(r"(?s)docker run (.*?) perfboard\n", page)[1].replace("\\\n", " ")
    return shlex.split(flags.replace("--network=host", "--network=none"))


@pytest.fixture(scope="module")
def storage(root, tmp_path_factory):
    """Flags for an image store of our own, which holds the built image."""
    rigs.need("mmdebstrap", "buildah", "podman", "runc")
    folder = tmp_path_factory.mktemp("store")
    flags = ["--root", folder / "images", "--runroot", folder / "run", "--storage-driver=vfs"]
    buildah = ["buildah", *flags]
    base = call(*buildah, "from", "scratch").strip()
    call(*buildah, "add", base, base_tarball(), "/")
    if authorities := ssl.get_default_verify_paths().cafile:  # for a package mirror of one's own
        call(*buildah, "copy", base, authorities, "/etc/host-ca.crt")
        call(*buildah, "config", "--env", "PIP_CERT=/etc/host-ca.crt", base)
    call(*buildah, "commit", "--rm", base, BASE)
    call(*buildah, "bud", "--isolation=chroot", "--pull-never", "--tag=perfboard", REPOSITORY)
    yield flags
    call(*buildah, "rmi", "--all", "--force")


@pytest.fixture(scope="module")
def podman(storage, tmp_path_factory):
    """Runs podman, once the container `perfboard` is serving."""
    options = ["--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none"]
    command = ["podman", *storage, *options, "--tmpdir", tmp_path_factory.mktemp("podman")]
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    status = [*command, "exec", "perfboard", "perfboard", "status"]
    try:
        call(*command, "run", *limits, *documented_flags(), "perfboard")
        wait_until(lambda: subprocess.run(status, capture_output=True).returncode == 0, "serve")
        yield lambda *arguments: call(*command, *arguments)
    finally:
        call(*command, "rm", "--force", "--ignore", "perfboard")


def record(podman, folder, *arguments):
    inside = f"/tmp/{folder.name}"
    daemon = "--board=ipc:///run/perfboard/perfboard.sock"
    podman("exec", "perfboard", "perfboard", "record", daemon, "-o", inside, *arguments)
    podman("cp", f"perfboard:{inside}/.", folder)
    assert json.loads((folder / "manifest.json").read_text())["status"] == "finished"
    return json.loads(run_cli("analyze", folder, "--json").stdout)


@pytest.fixture
def private_program(build):
    """In a folder that only its user can enter."""
    with tempfile.TemporaryDirectory() as home:
        shutil.chown(home, user=USER_ID)
        yield shutil.copy(build("duty.c"), home)


def test_a_users_process_on_the_host_has_its_functions_named(podman, private_program, tmp_path):
    with subprocess.Popen([private_program, "10000"], user=USER_ID) as duty:
        try:
            analysis = record(podman, tmp_path, "--duration=2", f"--pid={duty.pid}")
        finally:
            duty.kill()

    assert [function["name"] for function in analysis["functions"][:2]] == ["heavy", "light"]


def test_a_launched_command_is_unprivileged_and_kernel_functions_are_named(podman, tmp_path):
    script = "id -un; dd if=/dev/urandom of=/dev/null bs=1M count=200 status=none"

    analysis = record(podman, tmp_path, "--", "sh", "-c", script)

    assert (tmp_path / "output.log").read_text() == "nobody\n"
    assert any("random" in function["name"] for function in analysis["functions"])


def test_the_key_is_made_at_the_first_start_and_is_not_in_the_image(podman):
    assert "board.json" in podman("exec", "perfboard", "ls", "/var/lib/perfboard/keys")
    mounted = podman("image", "mount", "perfboard").strip()
    assert call("ls", "-A", f"{mounted}/var/lib/perfboard") == ""
    podman("image", "unmount", "perfboard")
