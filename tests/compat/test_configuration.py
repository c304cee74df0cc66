"""The new daemon obeys a release's settings, from a file and from variables."""

import getpass
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import tomli

from tests.compat.boards import IS_ROOT, Board, wait_until
from tests.compat.matching import assert_same
from tests.compat.versions import CURRENT

pytestmark = pytest.mark.compat

_WATCHED = "compat-watched"


def every_setting(release, board):
    """The release's example with each line in force, and values that can be seen from outside."""
    example = (release.source / "systemd/perfboard.toml").read_text()
    text = re.sub(r"^#(?=\S)", "", example, flags=re.MULTILINE)
    values = {
        "listen": [board.endpoint],
        "data_dir": str(board.data),
        "max_output_mib": 0.001,
        "path": shutil.which("sh"),
        "arguments": ["-c", "id -un; pwd; echo $CAMERA_LOG_LEVEL; seq 10000"],
        "directory": "/usr",
        "rules": ["span:never>1s"],
        "names": [_WATCHED],
        "count": 7,
        **({} if IS_ROOT else {"user": getpass.getuser(), "groups": []}),
    }
    for key, value in values.items():
        line = f"{key} = {json.dumps(value)}"
        text, count = re.subn(rf"^{key} = .*", lambda _, line=line: line, text, flags=re.MULTILINE)
        assert count == 1, key
    return text, values


def as_variables(settings, prefix="PERFBOARD_"):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from as_variables(value, f"{prefix}{key.upper()}_")
        elif key != "allow":
            items = value if isinstance(value, list) else [value]
            words = [item if isinstance(item, str) else json.dumps(item) for item in items]
            yield prefix + key.upper(), ",".join(words)


def launch(board, words):
    settings = {"environmentVariables": [{"key": "CAMERA_LOG_LEVEL", "value": "debug"}]}
    fields = {
        "RunMode": 2,
        "RunCMD": " ".join(f"'{word}'" for word in words),
        "RunAdvancedSettings": json.dumps({**settings, "conversion": "skip"}),
    }
    return board.ask("RunPerfRecord", "ReportToFront", "RunPerfRecordS", **fields)


def observe(board, values):
    wait_until(lambda: board.status().get("Watch", {}).get("State") == "armed", "it is armed")
    status = board.status()
    allowed = launch(board, [values["path"], *values["arguments"]])
    output = Path(allowed["Folder"], "output.log").read_text()
    return {
        "data": status["DataDir"] == values["data_dir"],
        "watch": {key: status["Watch"][key] for key in ("Rules", "Count")},
        "watches_by_name": _WATCHED in status["Watch"]["Target"],
        "output": output.splitlines()[:3],
        "is_capped": "output-capped" in [finding["Code"] for finding in allowed["Findings"]],
        "another_command": launch(board, ["true"]).get("ErrorCode"),
    }


@pytest.fixture
def watched(tmp_path):
    path = shutil.copy(shutil.which("sleep"), tmp_path / _WATCHED)
    with subprocess.Popen([path, "600"]) as process:
        yield
        process.kill()


@pytest.mark.parametrize("source", ["file", "variables"])
def test_every_setting(release, perf, watched, tmp_path, source):
    def serve_and_observe(version):
        folder = tmp_path / version.name
        folder.mkdir()
        with Board(release, folder) as board:
            text, values = every_setting(release, board)
            file = folder / "perfboard.toml"
            if source == "file":
                file.write_text(text)
                board.serve(version, "--config", file)
            else:
                file.touch()
                variables = dict(as_variables(tomli.loads(text)))
                board.serve(version, PERFBOARD_CONFIG=file, **variables)
                assert [name for name in variables if name in board.log.read_text()] == []
            return observe(board, values)

    old, new = serve_and_observe(release), serve_and_observe(CURRENT)
    assert old["data"] and old["watches_by_name"] and old["is_capped"]
    assert old["another_command"] == ("not-permitted" if source == "file" else None)
    assert_same(old, new)
