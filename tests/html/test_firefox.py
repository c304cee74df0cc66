"""The file opens from the disk in Firefox too, which is driven through its Marionette protocol."""

import json
import shutil
import socket
import subprocess
import time

import pytest

from tests.html.scenes import frame_loop, page_of
from tests.support import require

pytestmark = pytest.mark.browser

PREFERENCES = {
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
}
SETTLE = "for (const _ of 'abc') await new Promise(requestAnimationFrame);"


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.call("WebDriver:NewSession")

    def _receive(self):
        length = b"".join(iter(lambda: self._stream.read(1) or b":", b":"))
        return json.loads(self._stream.read(int(length)))

    def call(self, command, **parameters):
        text = json.dumps([0, 1, command, parameters]).encode()
        self._stream.write(b"%d:%s" % (len(text), text))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result

    def evaluate(self, expression):
        script = f"const $ = (s) => document.querySelector(s); {SETTLE} return {expression};"
        wrapped = f"return (async () => {{ {script} }})()"
        return self.call("WebDriver:ExecuteScript", script=wrapped, args=[])["value"]

    def press(self, *keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        keyboard = {"type": "key", "id": "keyboard", "actions": actions}
        self.call("WebDriver:PerformActions", actions=[keyboard])


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    require(program, "firefox is not installed")
    profile = tmp_path / "profile"
    profile.mkdir()
    lines = (f'user_pref("{name}", {json.dumps(value)});' for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    port_file = profile / "MarionetteActivePort"
    with subprocess.Popen(command, env={"HOME": str(tmp_path)}) as process:
        try:
            while not (port_file.exists() and port_file.read_text()):
                assert process.poll() is None, "Firefox did not start"
                time.sleep(0.05)
            with socket.create_connection(("127.0.0.1", int(port_file.read_text()))) as link:
                yield Firefox(link.makefile("rwb"))
        finally:
            process.terminate()


def test_the_graphs_draw_take_keys_and_keep_their_view(firefox, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(page_of(frame_loop()), encoding="utf-8")
    firefox.call("WebDriver:Navigate", url=f"{path.as_uri()}#span=slowest&search=reload")
    assert "480 ms to 600 ms" in firefox.evaluate("$('.flame-caption').textContent")
    assert (
        firefox.evaluate("$('.flame-status').textContent") == "Stacks that match: 60.0 ms (75.0 %)"
    )
    for selector, y, color in [
        (".flame-canvas", 44, [255, 217, 94, 255]),  # `reload`, which matches
        (".tracks-spans canvas", 12, [245, 154, 138, 255]),  # the slow span
    ]:
        picture = f"$('{selector}').getContext('2d').getImageData(500, {y}, 1, 1)"
        assert firefox.evaluate(f"[...{picture}.data]") == color

    down, enter = "\ue015", "\ue007"
    firefox.press("/", enter, down, down, enter)
    firefox.call("WebDriver:Refresh")
    assert firefox.evaluate("location.hash").endswith("zoom=loader_main;reload&function=reload")
    assert "reload · Total 60.0 ms" in firefox.evaluate("$('.flame-status').textContent")
    assert firefox.evaluate("$('.flame-canvas').getBoundingClientRect().bottom < innerHeight")
    firefox.call("WebDriver:Back")
    assert (
        firefox.evaluate("$('.flame-status').textContent") == "Stacks that match: 60.0 ms (75.0 %)"
    )
