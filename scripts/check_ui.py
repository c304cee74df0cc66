"""Record a command through `perfboard ui`, and open its report. Usage: PERFBOARD COMMAND TEXT"""

import json
import re
import signal
import subprocess
import sys
import time
import urllib.request
from typing import Any

PATIENCE_S = 60


def check(url: str, command: str, expected: str) -> None:
    origin, _, token = url.partition("/?")
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(path: str, body: bytes | None = None) -> str:
        with opener.open(origin + path, body, PATIENCE_S) as response:
            return str(response.read().decode())

    def ask(name: str, **body: Any) -> Any:
        return json.loads(get(f"/api/{name}?{token}", json.dumps(body).encode()))

    assets = re.findall(r'"(/app\.\w+\?[^"]+)"', get(f"/?{token}"))
    assert len(assets) == 2 and all(len(get(path)) > 1000 for path in assets), assets
    ask("start", form={"command": command})
    deadline_s = time.monotonic() + PATIENCE_S
    while time.monotonic() < deadline_s:
        key = ask("state")["parts"]["recording"]["run_key"]
        if key and (work := ask("prepare", subject={"before": [key]}))["state"] != "working":
            assert expected in get(f"/report?before={key}&{token}"), work
            return
        time.sleep(0.2)
    raise TimeoutError("the report was not made")


if __name__ == "__main__":
    arguments = [sys.argv[1], "ui", "--no-open"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            check(server.stdout.readline().strip(), sys.argv[2], sys.argv[3])
        finally:
            server.send_signal(signal.SIGTERM)
    sys.exit(server.returncode)
