"""A real `perfboard ui` in its own process, and requests to it without a browser."""

import http.client
import json
import os
import signal
import socket
import subprocess
from urllib.parse import parse_qs, urlencode, urlsplit

from tests.daemon.harness import eventually
from tests.support import PERFBOARD


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Ui:
    def __init__(self, folder, *arguments, environment=None, flags=("--no-open",)):
        self.folder = folder
        self.log_path = folder / f"ui-{free_port()}.log"
        variables = {**os.environ, "PERFBOARD_HOME": str(folder / "home"), **(environment or {})}
        with open(self.log_path, "w") as log:
            self.process = subprocess.Popen(
                [*PERFBOARD, "ui", *flags, *map(str, arguments)],
                cwd=folder,
                env=variables,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.url = self.process.stdout.readline().strip()
        assert self.url, self.log_path.read_text()
        self.port = urlsplit(self.url).port
        self.token = parse_qs(urlsplit(self.url).query)["token"][0]
        self.origin = f"http://127.0.0.1:{self.port}"

    def request(self, method, path, body=None, headers=None, **query):
        """The response, with its `body`. A `token` of None is left out."""
        query = {key: value for key, value in {"token": self.token, **query}.items() if value}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, f"{path}?{urlencode(query)}", body, headers or {})
            response = connection.getresponse()
            response.body = response.read()
            return response
        finally:
            connection.close()

    def ask(self, name, status=200, **body):
        response = self.request("POST", f"/api/{name}", json.dumps(body))
        assert response.status == status, response.body
        return json.loads(response.body)

    def state(self, **body):
        return self.ask("state", **body)["parts"]

    def until(self, condition, **body):
        """The first state that meets it."""
        return eventually(lambda: condition(state := self.state(**body)) and state)

    def connected(self):
        self.until(lambda state: state["boards"][0]["link"] == "connected")
        return self

    def stop(self, number=signal.SIGINT):
        if self.process.poll() is None:
            self.process.send_signal(number)
        try:
            return self.process.wait(60)
        finally:
            self.process.kill()

    def close(self):
        self.stop()
        log = self.log_path.read_text()
        self.process.stdout.close()
        assert self.token not in log
        assert "Traceback" not in log and "unexpected" not in log, log
