"""A real collector in its own process, and reading what it serves and stores."""

import json
import os
import re
import signal
import subprocess
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.daemon.harness import eventually
from tests.support import PERFBOARD

SPANS_RULE = "span:frame>33ms"


class Fleet:
    def __init__(self, folder, *flags, environment=None):
        self.log_path = folder / "fleet.log"
        self._command = [*PERFBOARD, "fleet", "--metrics", "0", *map(str, flags)]
        self._environment = environment or os.environ
        self.process = None

    @property
    def log(self):
        return self.log_path.read_text() if self.log_path.exists() else ""

    def start(self):
        starts = self.log.count("metrics are at")
        with open(self.log_path, "a") as log:
            self.process = subprocess.Popen(self._command, stderr=log, env=self._environment)
        eventually(
            lambda: self.log.count("metrics are at") > starts or self.process.poll() is not None
        )
        assert self.process.poll() is None, self.log
        self.url = re.findall(r"metrics are at (\S+)", self.log)[-1]
        return self

    def page(self):
        with urllib.request.urlopen(self.url, timeout=10) as response:
            return response.read().decode()

    def values(self, name, **labels):
        return values_in(self.page(), name, **labels)

    def until(self, name, condition, **labels):
        """Until the metric's series add up to something that meets the condition."""
        eventually(lambda: (found := self.values(name, **labels)) and condition(sum(found)))

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def close(self):
        if self.process and self.process.poll() is None:
            assert self.stop() == 0, self.log
        assert "Traceback" not in self.log and "unexpected" not in self.log, self.log


def values_in(page, name, **labels):
    return [
        sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
        if sample.name == f"perfboard_{name}" and labels.items() <= sample.labels.items()
    ]


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def take_snapshot(client):
    run_id = client.snapshot()
    assert client.report(run_id).Status == "finished"
    eventually(lambda: client.status().Watch.State == "armed")
    return run_id
