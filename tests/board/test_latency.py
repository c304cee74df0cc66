"""`--latency` on Arm, from inside the unit's sandbox."""

import re

import pytest

from tests.board.emulator import wait_until
from tests.latency.boards import of_thread

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]


def test_the_thread_that_preempts_a_real_time_loop_is_named(board, tmp_path):
    board.run("systemd-run --unit loop /opt/late none 1000000")
    board.run("systemd-run --unit hogs sh -c 'while /opt/late hog; do :; done'")
    try:
        wait_until(lambda: board.attempt("pgrep -x control")[0] == 0, "the loop")
        flags = "--latency", "--probe=step", "--duration=5", "--conversion=skip"
        board.record(tmp_path, *flags, "--name=control")
    finally:
        board.run("systemctl stop loop hogs")

    analysis = board.analyze(tmp_path)
    control = of_thread(analysis, "control")
    worst = max(control["worst"] + control["worst_preemptions"], key=lambda d: d["duration_us"])
    assert (control["priority"], worst["delayed_by"][0]["name"]) == (80, "hog")
    assert worst["duration_us"] > 30_000
    assert any(each["kind"] == "irq" for each in worst["delayed_by"])
    assert re.search(
        r"In its place ran hog \(\d+, real-time priority 90\)", analysis["findings"][0]
    )
    assert analysis["spans"][0]["count"] > 100
