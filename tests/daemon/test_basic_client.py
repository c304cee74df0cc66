"""The JavaScript example, which knows only docs/protocol.md, against a real daemon."""

import itertools
import json
import os
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest
import zmq

from tests.support import REPOSITORY, require, run_cli

EXAMPLE = REPOSITORY / "examples" / "basic-client"
PATHS = {"MaxPath", "FreqPath", "UsagePath"}


@pytest.fixture
def run_demo(start_daemon):
    """Run the demo over TCP with CURVE, paired by the commands that the page gives."""
    require(shutil.which("node"), "Node.js is not installed")
    require((EXAMPLE / "node_modules").is_dir(), "no node_modules: run `make test-viewers`")
    daemon = start_daemon("--listen", "tcp://127.0.0.1:*", is_started=False)

    def keys(action, *arguments):
        result = run_cli("keys", action, "--data-dir", daemon.data_dir, *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    keys("init")
    board_key = keys("list", "--z85").split()[0]
    endpoint = re.search(r"tcp://127.0.0.1:\d+", daemon.start().log)[0]

    def run(command, is_admitted=True):
        public, secret = (key.decode() for key in zmq.curve_keypair())
        if is_admitted:
            keys("allow", "--", "ide", public)  # a Z85 key may start with a dash
        curve = {
            "CURVE_PUBLIC_KEY": public,
            "CURVE_SECRET_KEY": secret,
            "CURVE_SERVER_KEY": board_key,
        }
        return subprocess.run(
            ["node", EXAMPLE / "demo.js", endpoint, command],
            env={**os.environ, **curve},
            capture_output=True,
            text=True,
            timeout=300,
        )

    return run


def shapes(step):
    """Each report's type, and the fields that it has besides."""
    return [(report["JsonType"], report.keys() - {"JsonType"}) for report in step["reports"]]


def median_gap_s(step):
    return statistics.median(b - a for a, b in itertools.pairwise(step["times"]))


@pytest.mark.browser
def test_the_demo_runs_every_mode_cancels_and_streams_usage(run_demo, build):
    result = run_demo(build("duty.c"))
    assert result.returncode == 0, result.stderr
    steps = [json.loads(line) for line in result.stdout.splitlines()]
    names = ["mode 1", "mode 2", "mode 3", "cancel", "usage", "usage", "stop usage"]
    assert [step["step"] for step in steps] == names
    assert [step["types"] for step in steps] == [[5], [5], [5], [5, 6], [6], [6], [6]]
    mode_1, mode_2, mode_3, cancel, slow, fast, stop = steps

    assert shapes(mode_1) == [(1, {"MaxPath"}), (2, PATHS)]
    assert shapes(mode_2) == [(3, {"UsagePath"})]
    assert shapes(mode_3) == shapes(cancel) == [(4, {"UsagePath"})]
    for step in (mode_1, mode_2, mode_3, cancel):
        for report in step["reports"]:
            for field in PATHS & report.keys():
                path = Path(report[field])
                assert path.is_absolute()
                assert json.loads(path.read_text())
                if field != "UsagePath":
                    assert '"heavy"' in path.read_text()
                    assert '"heavy"' in path.with_suffix(".cpuprofile").read_text()
    # Mode 2's report names no profile, but one lies beside its usage file.
    profile = Path(mode_2["reports"][0]["UsagePath"]).with_name("Trace-process.json")
    assert '"heavy"' in profile.read_text()

    assert (slow["rate"], fast["rate"]) == (1, 20)
    # A ratio far below the one asked for, so that a loaded machine still passes.
    assert median_gap_s(slow) > 2 * median_gap_s(fast)
    assert [step["last"]["IsRunning"] for step in (slow, fast, stop)] == [1, 1, 0]
    assert {"CPU", "Memory"} <= {row["name"] for row in fast["last"]["system"]}


@pytest.mark.browser
def test_the_demo_says_why_a_run_was_refused(run_demo, tmp_path):
    result = run_demo(tmp_path / "absent")
    step = json.loads(result.stdout)
    assert (result.returncode, step["types"], shapes(step)) == (1, [5], [(2, {"Error"})])
    assert "absent" in result.stderr


@pytest.mark.browser
def test_the_demo_says_that_its_key_is_not_admitted(run_demo):
    result = run_demo("true", is_admitted=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert "does not admit this key" in result.stderr
