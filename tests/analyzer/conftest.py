import json
import os
import subprocess

import pytest

from tests.support import require


@pytest.fixture(scope="session")
def record(perf, tmp_path_factory):
    """Record a command as an off-CPU run does, and return a run's folder."""

    def record_run(*command, wakers=False, options=()):
        require(not wakers or os.access("/sys/kernel/tracing/events", os.R_OK), "mount tracefs")
        folder = tmp_path_factory.mktemp("run")
        markers = folder / "markers.jsonl"
        markers.touch()
        events = ["cpu-clock/freq=999/", "context-switches/period=1/"]
        events += ["sched:sched_waking"] * wakers
        result = subprocess.run(
            [
                *(perf, "record", "-qNg", "-k", "mono", "--sample-cpu", "--switch-events"),
                *("--no-bpf-event", "-o", folder / "perf-process.data", *options),
                *(f"--event={event}" for event in events),
                *("--", *map(str, command)),
            ],
            env=os.environ | {"PERFBOARD_MARKERS": str(markers)},
            capture_output=True,
            text=True,
        )
        require(result.returncode == 0, f"perf may not record the kernel: {result.stderr}")
        recording = {"name": "process", "data": "perf-process.data", "call_graph": "fp"}
        manifest = {"format": 1, "id": "0001", "status": "finished", "passes": [recording]}
        (folder / "manifest.json").write_text(json.dumps(manifest))
        return folder

    return record_run
