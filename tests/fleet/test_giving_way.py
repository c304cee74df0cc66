"""Nobody waits for a background run, however stuck its helpers are."""

import asyncio
import contextlib
import json
import os
import signal
import time
from types import SimpleNamespace

import pytest

from perfboard.errors import BoardError
from perfboard_controller.adapter.rules import parse_rule
from perfboard_controller.perf.session import Session
from perfboard_controller.processes.child import Child
from perfboard_controller.processes.scratch import Scratch
from perfboard_controller.runs.run import Run
from perfboard_controller.watch.spans import SpanWatcher
from perfboard_controller.watch.totals import Totals
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually, is_running, manifest_of, timed
from tests.fleet.test_profiling import start_background, stored


@pytest.mark.fleet
@pytest.mark.parametrize("waiter", ["snapshot", "analysis"])
def test_a_starved_worker_holds_up_nothing(start_daemon, root, waiter):
    client = (daemon := start_daemon()).client()
    own = client.report(client.start(2, command="true", settings=timed(1))).RunId
    client.watch(command="sleep 100", after_s=0)
    background = start_background(daemon.client(), 0.2)
    (worker := daemon.find_descendant("perfboard_controller.worker")).suspend()

    if waiter == "snapshot":
        run_id = client.snapshot()
        eventually(lambda: not client.status().HasField("Run"), 30)
        assert client.report(run_id).Status == "finished"
    else:
        assert client.analysis(own)["run"]["id"] == own

    assert not is_running(worker) and background not in stored(daemon)


@pytest.mark.fleet
def test_a_starved_worker_hides_no_busy_cpu(start_daemon, spawn, root):
    client = (daemon := start_daemon()).client()
    start_background(daemon.client(), 0.2)
    daemon.find_descendant("perfboard_controller.worker").suspend()
    spawn("taskset", "-c", min(os.sched_getaffinity(0)), "sh", "-c", "while :; do :; done")

    client.watch(["cpu>90"], command="sleep 100", after_s=0)

    [run_id] = eventually(lambda: client.status().Watch.RunIds, 30)
    assert manifest_of(client.report(run_id))["trigger"]["rule"] == "cpu>90"


@pytest.mark.fleet
def test_none_begins_during_an_analysis(start_daemon, root):
    client = (daemon := start_daemon()).client()
    own = client.report(client.start(2, command="true", settings=timed(1))).RunId
    asker = daemon.raw()
    asker.send(wire.AnalyzeRun, wire.AnalyzeRunS(Run=own))
    (worker := daemon.find_descendant("perfboard_controller.analyses.worker")).suspend()
    try:
        with pytest.raises(BoardError, match="busy with an analysis"):
            start_background(client, 1)
    finally:
        worker.resume()


@pytest.mark.fleet
def test_a_run_does_not_wait_for_its_perf_to_finish(start_daemon, faulty_perf, root):
    # This one attaches, and then works on whatever it is told.
    perf = faulty_perf(
        "if is_attaching and '777' in arguments:\n"
        "    signal.signal(signal.SIGINT, signal.SIG_IGN)\n"
        "    print(input(), flush=True)\n"
        "    while True: pass"
    )
    client = (daemon := start_daemon("--perf", perf)).client()
    settings = {"eventAnalysis": {"duration": 60, "frequency": 777}, "background": True}
    daemon.client().start(3, settings=settings)
    eventually(lambda: client.status().Background.Phase == "recording")
    stuck, began_s = daemon.find_descendant("777"), time.monotonic()

    run_id = client.start(2, command="true", settings=timed(1))

    assert time.monotonic() - began_s < 30  # a perf that is at work is otherwise given a minute
    assert not is_running(stuck) and stored(daemon) == [run_id]


@pytest.mark.fleet
def test_none_begins_while_a_snapshot_is_unwound(start_daemon, root):
    client = (daemon := start_daemon()).client()
    client.watch(["memory>0"], command="sleep 100", settings={"callGraph": "dwarf"}, after_s=0)
    (unwinder := daemon.find_descendant("perfboard_controller.unwinder")).suspend()
    try:
        with pytest.raises(BoardError, match="busy with run 0001"):
            start_background(client, 1)
    finally:
        unwinder.resume()


@pytest.mark.fleet
def test_what_would_not_be_honoured_is_refused(start_daemon, root):
    client = start_daemon().client()
    with pytest.raises(BoardError, match="probes"):
        client.start(3, settings=timed(1, background=True, probes=["malloc"]))
    with pytest.raises(BoardError, match="cannot be kept"):
        client.keep(start_background(client, 0.2))


def test_a_perf_that_attaches_as_its_run_is_cancelled_is_not_left_behind(tmp_path):
    async def check():
        session = Session(["cat"], scratch, None, None)
        attaching = asyncio.create_task(session._await_attached())
        session._attached.add_done_callback(lambda _: attaching.cancel())
        await asyncio.wait([attaching])
        has_exited = session._child.exited.done()
        await session.abandon()
        return attaching.cancelled(), has_exited

    with contextlib.closing(scratch := Scratch(tmp_path)):
        assert asyncio.run(check()) == (True, True)


async def comes_true(condition):
    for _ in range(100):
        await asyncio.sleep(0.1)
        if condition():
            return True
    return False


@pytest.mark.parametrize("helper", ["perf", "worker", "worker's child"])
def test_a_run_is_excused_a_cpu_only_while_a_helper_works(tmp_path, helper):
    async def check():
        spin = "while :; do :; done"
        script = f"({spin}); :" if helper == "worker's child" else spin
        session = Session(["sh", "-c", script if helper == "perf" else "cat"], scratch, None, None)
        worker = Child(["sh", "-c", "cat" if helper == "perf" else script], scratch)
        run = Run(None, SimpleNamespace(manifest=SimpleNamespace(id="0001")))
        run._runner = SimpleNamespace(sessions=[session])
        run._converter_meter.add(worker)

        was_busy = await comes_true(lambda: run.count_busy_cpus() == 1)
        for pid in (worker.pid, session._child.pid):
            os.killpg(pid, signal.SIGSTOP)
        was_idle = await comes_true(lambda: run.count_busy_cpus() == 0)
        await asyncio.gather(session.abandon(), worker.finish(0))
        return was_busy, was_idle

    with contextlib.closing(scratch := Scratch(tmp_path)):
        assert asyncio.run(check()) == (True, True)


def test_a_rule_that_is_given_twice_counts_a_late_span_once():
    totals = Totals(rules := [parse_rule("span:frame>1ms")] * 2)
    line = json.dumps({"ph": "X", "name": "frame", "ts": 0, "dur": 2000}).encode()
    SpanWatcher(rules, totals).check(line, 1)
    assert totals.describe().Rules[0].LateSpans == 1
