"""A background run's worker neither fires a `cpu` rule nor hides a board that is overloaded."""

import asyncio
import time

import pytest

from perfboard_controller.adapter.watch_request import watch_spec
from perfboard_controller.usage.sensors import series
from perfboard_controller.watch.triggers import Triggers
from perfboard_proto import perfboard_pb2 as wire


@pytest.mark.parametrize(
    ("loads", "has_background_run", "fires"),
    [
        ([100, 5], True, False),
        ([100], True, False),
        ([100, 95], True, True),
        ([100, 95], False, False),
    ],
)
def test_while_the_board_converts(loads, has_background_run, fires):
    async def check():
        triggers = Triggers(watch_spec(wire.StartWatchS(Rules=["cpu>90"])))
        triggers.arm()
        frame, now_s = {"system": [series("CPU", "%", dict(enumerate(loads)))]}, time.monotonic()
        triggers.check_usage(
            frame, now_s, now_s + 1, is_converting=True, has_background_run=has_background_run
        )
        return triggers.due.trigger.done()

    assert asyncio.run(check()) == fires
