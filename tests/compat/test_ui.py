"""`perfboard ui` with a released daemon, which has no ping, load or live data."""

import contextlib

import pytest

from tests.compat.versions import CURRENT
from tests.daemon.harness import eventually
from tests.ui.harness import Ui

pytestmark = pytest.mark.compat


def test_it_records_on_a_released_board(release, paired):
    with (
        paired(client=CURRENT, daemon=release) as laptop,
        contextlib.closing(Ui(laptop.folder, "--board", laptop.board.address)) as ui,
    ):
        assert ui.connected().until(lambda state: state["frame"])["boards"][0]["is_outdated"]
        assert ui.ask("processes") and ui.ask("events")

        ui.ask("start", form={"command": f"sh -c 'echo ready; exec {laptop.program} 30 10 0'"})
        state = ui.until(lambda state: state["output"]["text"] and state["recording"]["run_key"])
        key = state["recording"]["run_key"]
        eventually(lambda: ui.ask("prepare", subject={"before": [key]})["state"] != "working")

        assert state["recording"]["phase"] == "finished"
        assert state["output"]["text"].startswith("ready\n")
        assert b"render_frame" in ui.request("GET", "/report", before=key).body
