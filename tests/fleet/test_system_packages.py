"""Getting Prometheus for the tests must leave the developer's own alone."""

import shutil
import subprocess

from tests.support import REPOSITORY


def test_prometheus_is_unpacked_and_never_installed(tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tmp_path / ".venv/bin").mkdir(parents=True)
    for name in ("cp", "ls", "mkdir", "mktemp", "rm"):
        (tools / name).symlink_to(shutil.which(name))
    stand_ins = {
        "id": "echo 0",
        "pprof": "",
        "apt-get": f'echo "$*" >> {tmp_path}/asked',
        "dpkg-deb": "mkdir -p usr/bin; cp /bin/sh usr/bin/prometheus; cp /bin/sh usr/bin/promtool",
    }
    for name, code in stand_ins.items():
        (tools / name).write_text(f"#!/bin/sh\n{code}\n")
        (tools / name).chmod(0o755)
    command = [REPOSITORY / "scripts/system-packages.sh", "fleet"]
    options = {"cwd": tmp_path, "env": {"PATH": str(tools)}, "capture_output": True, "text": True}

    first, second = (subprocess.run(command, check=True, **options) for _ in range(2))

    assert (tmp_path / "asked").read_text() == "update -qq\ndownload -qq prometheus\n"
    assert (tmp_path / ".venv/bin/promtool").exists()
    assert "into .venv/bin" in first.stderr and not second.stderr
