"""The bundle for this machine, unpacked."""

import json
import os
import subprocess
import tarfile

import pytest

from perfboard import Client
from perfboard.bundle.archive import open_bundle
from perfboard.bundle.own_code import own_files
from tests.daemon.harness import eventually, timed
from tests.deploy.loopback import built_bundle

pytestmark = pytest.mark.deploy

IMPORT_ALL = """
import importlib, sys
for name in sys.argv[1:]:
    importlib.import_module(name)
"""


@pytest.fixture(scope="module")
def folder(bundle, tmp_path_factory):
    folder = tmp_path_factory.mktemp("moved") / "a b:c"
    folder.mkdir()
    subprocess.run(["tar", "-xf", bundle, "-C", folder], check=True)
    return folder / "perfboard"


def test_its_size(bundle):
    assert bundle.stat().st_size <= 25e6
    assert open_bundle(bundle).disk_bytes <= 65e6
    assert open_bundle(built_bundle(has_perf=False)).disk_bytes <= 40e6


def test_it_lists_every_file_and_has_every_licence(bundle):
    with tarfile.open(bundle) as archive:
        names = {each.name.removeprefix("perfboard/") for each in archive if each.isfile()}
        components = json.load(archive.extractfile("perfboard/contents.json"))["components"]

    assert names - {"contents.json"} == {name for each in components for name in each["files"]}
    assert {"libc6", "linux-perf", "pyzmq", "perfboard"} <= {each["name"] for each in components}
    for each in components:
        assert any(name.startswith(f"licences/{each['name']}/") for name in each["files"]), each


def test_everything_that_perfboard_imports_is_there(folder):
    host_only = ("perfboard/fleet/", "perfboard/ui/")
    files = [name for name in own_files() if not name.startswith(host_only)]
    names = [name.removesuffix(".py") for name in files if name.endswith(".py")]
    modules = [name.replace("/", ".") for name in names if not name.endswith("__main__")]
    later = "concurrent.futures.thread gzip http.client lzma psutil tomllib zipfile zstandard"
    later += " jinja2 rich.live rich.table termios urllib.request encodings.idna pycxxfilt"

    subprocess.run([folder / "bin/python", "-c", IMPORT_ALL, *modules, *later.split()], check=True)


def test_it_needs_only_a_shell_and_runs_read_only(folder, build, tmp_path):
    """The root has BusyBox's like of a board: a shell, `cat` and `true`, and their libc."""
    root, duty = tmp_path / "root", build("duty.c", "-static")
    script = """
        mkdir -p "$1"/proc "$1"/sys "$1"/dev "$1"/tmp "$1"/pb "$1"/bin; cp "$3" "$1"/duty
        for name in sh cat true; do cp /bin/$name "$1"/bin; done
        cp --parents $(ldd /bin/sh | grep -o '/[^ ]*') "$1"
        mount -t proc proc "$1"/proc; mount --rbind /sys "$1"/sys; mount --rbind /dev "$1"/dev
        mount -o bind,ro "$2" "$1"/pb
        exec chroot "$1" /bin/sh -c 'cd /tmp && ../pb/bin/perfboard record -o run -- /duty 10'
    """
    command = ["unshare", "--mount", "sh", "-ec", script, "sh", root, folder, duty]

    result = subprocess.run(command, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    assert " heavy " in result.stdout
    assert (root / "tmp/run/report.html").exists()


def test_its_daemon_serves_an_ide_but_it_has_no_page(folder, build, tmp_path_factory):
    place, program = tmp_path_factory.mktemp("ide"), folder / "bin/perfboard"
    (place / "config.toml").touch()
    flags = ["--config", "config.toml", "--listen", f"ipc://{place}/s", "--data-dir", place / "d"]
    with subprocess.Popen([program, "serve", *flags], cwd=place) as daemon:
        try:
            eventually((place / "s").exists)
            with Client(f"ipc://{place}/s") as client:
                run = client.start(2, command=f"{build('duty.c')} 10", settings=timed(0))
                *_, last = (each for each in client.follow(run) if hasattr(each, "Functions"))
                names = last.Functions[0].Name, client.analysis(run)["functions"][0]["name"]
                assert names == ("heavy", "heavy") and b">heavy<" in client.html_report(run)
                assert client.events().Events and client.load().Processes
        finally:
            daemon.terminate()

    refusal = subprocess.run([program, "ui"], capture_output=True, text=True)
    assert refusal.returncode and "on your own machine" in refusal.stderr


@pytest.mark.parametrize("locale", [{}, {"LC_CTYPE": "POSIX"}, {"LANG": "en_US.UTF-8"}])
def test_a_command_gets_the_users_environment_and_no_more(folder, tmp_path, locale):
    given = {"PATH": os.defpath, "PWD": str(tmp_path), **locale}
    given |= {"PYTHONHOME": "/nowhere", "PYTHONPATH": "/nowhere", "LD_LIBRARY_PATH": "/nowhere"}
    (link := tmp_path / "link").symlink_to(folder / "bin/perfboard")

    subprocess.run([link, "record", "-o", "run", "--", "env"], env=given, cwd=tmp_path, check=True)

    lines = (tmp_path / "run/output.log").read_text().splitlines()
    found = dict(line.split("=", 1) for line in lines)
    del found["PERFBOARD_MARKERS"]
    assert found == given
