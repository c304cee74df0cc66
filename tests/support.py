"""Helpers that tests in every folder share."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

REPOSITORY = Path(__file__).resolve().parent.parent
WORKLOADS = REPOSITORY / "tests" / "workloads"
ARM64 = REPOSITORY / "tests" / "data" / "arm64"
CORPUS = Path(os.environ.get("PERFBOARD_CORPUS", REPOSITORY.parent / "shared" / "corpus"))
PERFBOARD = [sys.executable, "-m", "perfboard"]
SEED = os.environ.get("PERFBOARD_SEED")  # without it, property tests draw the same inputs each time
EXAMPLES = int(os.environ.get("PERFBOARD_EXAMPLES", 50))


def require(condition, reason):
    """Skip where this machine lacks something; under CI=true that is a failure."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def corpus_cases(kind):
    """Parameters `path, expected` for each public file of this kind."""
    index = CORPUS / "expected.json"
    if not index.exists():
        return [pytest.param(None, None, id="no-corpus", marks=pytest.mark.no_corpus)]
    return [
        pytest.param(CORPUS / name, expected, id=Path(name).name)
        for name, expected in json.loads(index.read_text()).items()
        if expected["kind"] == kind
    ]


def run_cli(*arguments, **options):
    """Run the real `perfboard` command to its end."""
    command = [*PERFBOARD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=100, **options)


def stolen_us():
    """The time that a hypervisor has so far taken from this machine's CPUs."""
    return psutil.cpu_times().steal * 1e6


def poll(condition, what, patience_s, pause_s):
    """The condition's first true value."""
    deadline_s = time.monotonic() + patience_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"timed out waiting: {what}"
        time.sleep(pause_s)
    return value
