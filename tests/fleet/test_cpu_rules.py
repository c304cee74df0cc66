"""A background run's helpers neither fire a `cpu` rule nor hide a board that is overloaded."""

import asyncio
import time

import pytest

from perfboard_controller.adapter.watch_request import watch_spec
from perfboard_controller.usage.sensors import series
from perfboard_controller.watch.triggers import Triggers
from perfboard_proto import perfboard_pb2 as wire


def firing_frame(rule, frames, is_converting=False):
    """Each frame is a second's loads, and how many CPUs are excused."""

    async def check():
        triggers = Triggers(watch_spec(wire.StartWatchS(Rules=[rule])))
        triggers.arm()
        now_s = int(time.monotonic()) + 1
        for at, (loads, excused) in enumerate(frames):
            frame = {"system": [series("CPU", "%", dict(enumerate(loads)))]}
            times_s = now_s + at, now_s + at + 1
            triggers.check_usage(frame, *times_s, is_converting=is_converting, excused_cpus=excused)
            if triggers.due.trigger.done():
                return at
        return None

    return asyncio.run(check())


@pytest.mark.parametrize(
    ("loads", "excused", "fires"),
    [([100, 5], 1, False), ([100], 1, False), ([100, 95], 1, True), ([100, 95], 2, False)],
)
def test_only_the_cpus_that_it_can_explain_are_excused(loads, excused, fires):
    assert (firing_frame("cpu>90", [(loads, excused)]) == 0) == fires


def test_any_other_conversion_pauses_the_rule():
    assert firing_frame("cpu>90", [([100, 95], 0)], is_converting=True) is None


def test_an_excused_cpu_neither_breaks_nor_begins_nor_ends_a_hold():
    busy, excused, idle = ([100, 5], 0), ([100, 5], 1), ([5, 5], 1)
    assert firing_frame("cpu>90 for 3s", [busy, excused, busy, busy]) == 2
    assert firing_frame("cpu>90 for 3s", [excused, busy, busy, busy]) == 3
    assert firing_frame("cpu>90 for 3s", [busy, excused, excused, excused]) is None
    assert firing_frame("cpu>90 for 3s", [busy, idle, busy, busy]) is None
