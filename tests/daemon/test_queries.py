"""Analyses on the board, load, the event list and pings."""

import json
import os
import re
import signal
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard import BoardError
from perfboard.commands import analyze
from perfboard_controller.analyses.options import Options, parse_options
from perfboard_controller.analyses.requests import CHUNK_BYTES, MAX_IN_HAND
from perfboard_controller.errors import Failure
from perfboard_controller.perf.event_list import parse_event_list
from perfboard_controller.perf.selectors import check_name
from perfboard_proto import perfboard_pb2 as wire
from tests.daemon.harness import eventually, is_running, timed
from tests.support import REPOSITORY, run_cli

WORKER = "perfboard_controller.analyses.worker"


@pytest.fixture(scope="module")
def frames(shared_daemon, build):
    client, program = shared_daemon.client(), build(REPOSITORY / "examples/frame_loop.c")
    settings = timed(0, containSoftwareEvents=True, conversion="skip")
    return client.report(client.start(2, command=f"{program} 20 8 0", settings=settings))


@pytest.mark.parametrize(
    ("filters", "flags"),
    [
        ({}, ""),
        (
            {"thread": "frame*", "start": 0.05, "end": "400ms", "run_pass": "process"}
            | {"function": ["glyph"], "region": "glyph", "bucket": "5ms", "long_task": "1ms"}
            | {"between": [("frame", "glyph")], "deadline": {"frame": "33ms"}, "event": None},
            "--thread frame* --start 0.05 --end 400ms --pass process --function glyph --region "
            "glyph --bucket 5ms --long-task 1ms --between frame glyph --deadline frame=33ms",
        ),
    ],
    ids=["whole", "filtered"],
)
def test_an_analysis_is_that_of_the_command_line(daemon, frames, filters, flags):
    printed = run_cli("analyze", frames.Folder, "--json", *flags.split())
    assert daemon.client().analysis(frames.RunId, **filters) == json.loads(printed.stdout)


def test_every_flag_of_analyze_is_an_option_or_is_left_out_on_purpose():
    flags = {name for each in analyze.command.params for name in each.opts if name[0] == "-"}
    keys = Options.__struct_encode_fields__
    offered = {"--" + re.sub("[A-Z]", r"-\g<0>", key).lower() for key in keys}
    of_the_host = {"--json", "--html", "--top", "--symfs", "--source-map", "--no-source-maps"}
    assert offered <= flags and flags - offered <= {*of_the_host, "--source-dir", "--no-code"}


def test_the_page_comes_in_chunks(daemon, frames):
    page = daemon.client().html_report(frames.RunId)
    assert len(page) > CHUNK_BYTES and page.rstrip().endswith(b"</html>")
    assert b"rebuild_glyph_cache" in page


@pytest.mark.parametrize(
    ("filters", "code", "text"),
    [
        ({"symfs": "/"}, "not-permitted", "names files on the board"),
        ({"source_map": ["/"]}, "not-permitted", "names files on the board"),
        ({"threads": 1}, "invalid", "use one of process, thread"),
        ({"start": -1}, "invalid", "start"),
        ({"function": "x" * 20_000}, "invalid", "16 KiB"),
        ({"deadline": {"frame": "33"}}, "invalid", "needs its unit"),
        ({"run_pass": "../x"}, "invalid", "no pass"),
    ],
)
def test_a_wrong_filter_is_refused(daemon, frames, filters, code, text):
    with pytest.raises(BoardError, match=text) as caught:
        daemon.client().analysis(frames.RunId, **filters)
    assert caught.value.code == code


JSON = st.recursive(st.none() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=4)


@given(st.text() | st.dictionaries(st.sampled_from(Options.__struct_encode_fields__), JSON))
def test_any_options_are_taken_or_refused_as_invalid(given):
    try:
        options = parse_options(given if isinstance(given, str) else json.dumps(given))
    except Failure as failure:
        assert failure.code.value == "invalid"
    else:
        assert isinstance(options, Options)


def test_analyses_are_bounded_and_end_with_their_client(daemon, frames):
    greedy, asked = daemon.raw(), wire.AnalyzeRunS(Run=frames.RunId, Format="html")
    for number in range(MAX_IN_HAND + 1):
        greedy.send(wire.AnalyzeRun, asked, number)
    (worker := daemon.find_descendant(WORKER)).suspend()
    assert greedy.skip_to(wire.Error).Code == "busy"
    assert greedy.skip_to(wire.Progress).Phase == "analyzing"
    assert daemon.descendants() == [worker]
    greedy.socket.close()
    eventually(lambda: not is_running(worker) and not daemon.descendants())
    eventually(lambda: not list((daemon.data_dir / "scratch").glob("*.html")))


def test_a_run_in_progress_is_not_analyzed(daemon):
    client = daemon.client()
    run_id = client.start(2, command="sleep 600", settings=timed(0, conversion="skip"))
    with pytest.raises(BoardError, match="in progress"):
        client.analysis(run_id)
    client.report(client.cancel())


def test_load_has_the_busy_thread_of_the_busy_process(daemon, spawn):
    code = (
        "import threading\n"
        "def spin():\n"
        "    open('/proc/thread-self/comm', 'w').write('spin) \\u00e9'); print(flush=True)\n"
        "    while True: pass\n"
        "threading.Thread(target=spin).start()"
    )
    busy, idle = (
        spawn(sys.executable, "-S", "-c", code, stdout=subprocess.PIPE),
        spawn("sleep", 600),
    )
    busy.stdout.readline()
    client = daemon.client()
    load = client.load(1000)
    listed = {each.Process.Pid: each for each in load.Processes}
    process = listed[busy.pid]
    assert (process.ThreadCount, process.Threads[0].Name) == (2, "spin) é")
    assert process.CpuShare > 0 and process.Threads[1].Tid == busy.pid
    assert process.Threads[0].CpuShare == pytest.approx(process.CpuShare, abs=0.1)
    assert listed[idle.pid].CpuShare <= 0.02 and listed[idle.pid].Process.CommandLine == "sleep 600"
    shares = [each.CpuShare for each in load.Processes]
    assert shares == sorted(shares, reverse=True) and sum(shares) < os.cpu_count() * 1.3
    brief = client.load(1)
    assert (len(brief.Processes), len(brief.Processes[0].Threads)) == (1, 1) and brief.Omitted
    assert str(busy.pid) in run_cli("top", "--board", daemon.endpoint, "-n", 1).stdout
    with pytest.raises(BoardError, match="1 to 1000"):
        client.load(0)
    busy.stdout.close()


def test_the_event_list_needs_no_trial(start_daemon, faulty_perf):
    only_lists = faulty_perf("if arguments != ['list']: sys.exit(1)")
    events = {e.Name: e for e in start_daemon("--perf", only_lists).client().events().Events}
    assert events["page-faults"].Group == "software" and events["page-faults"].Description
    assert "dummy" not in events and "duration_time" not in events


OLD_LISTING = """
List of pre-defined events (to be used in -e):

  branch-instructions OR branches                    [Hardware event]
  cpu-cycles OR cycles                               [Hardware event]
  dummy                                              [Software event]
  L1-dcache-load-misses                              [Hardware cache event]
  armv8_cortex_a53/br_pred/                          [Kernel PMU event]

pipeline:
  agu_dep_stall                                     
       [Cycles of an interlock [load or store] while an address
        is made]
  rNNN                                               [Raw hardware event descriptor]
  cpu/t1=v1[,t2=v2,t3 ...]/modifier                  [Raw hardware event descriptor]
   (see 'man perf-list' on how to encode it)

  mem:<addr>[/len][:access]                          [Hardware breakpoint]

  sched:sched_switch                                 [Tracepoint event]
  sdt_libc:setjmp                                    [SDT event]
"""  # noqa: W291
NEW_LISTING = """
legacy cache:
  L1-dcache-load-misses OR cpu/L1-dcache-load-misses/
legacy hardware:
  branches
       [Retired branch instructions. Unit: cpu]
  cycles
       [Total cycles. Unit: cpu]
  br_pred OR armv8_cortex_a53/br_pred/               [Kernel PMU event]
pipeline:
  agu_dep_stall
       [Cycles of an interlock [load or store] while an address is made]
tool:
  num_cpus
       [Number of CPUs. Unit: tool]
  sched:sched_switch                                 [Tracepoint event]

Metric Groups:

General:
  ipc
       [Instructions per cycle]
"""


@pytest.mark.parametrize(
    ("listing", "own_name"), [(OLD_LISTING, "armv8_cortex_a53/br_pred/"), (NEW_LISTING, "br_pred")]
)
def test_both_layouts_of_perf_list_are_read(listing, own_name):
    events = parse_event_list(listing).Events
    assert [(each.Name, each.Group) for each in events] == [
        ("branches", "hardware"),
        ("cycles", "hardware"),
        ("L1-dcache-load-misses", "cache"),
        (own_name, "pmu"),
        ("agu_dep_stall", "pmu"),
        ("sched:sched_switch", "tracepoint"),
    ]
    assert events[2].Description == "Loads that missed the level 1 data cache"
    assert (
        events[4].Description == "Cycles of an interlock [load or store] while an address is made"
    )


@given(st.lists(st.sampled_from((OLD_LISTING + NEW_LISTING).splitlines()) | st.text()))
def test_any_listing_gives_only_names_that_a_run_takes(lines):
    for event in parse_event_list("\n".join(lines)).Events:
        check_name(event.Name)
        assert event.Group in ("hardware", "software", "cache", "pmu", "tracepoint")


def test_a_ping_shows_a_hung_and_a_restarted_daemon(start_daemon):
    daemon = start_daemon()
    client = daemon.client()
    first = client.ping().InstanceId
    daemon.process.send_signal(signal.SIGSTOP)
    with pytest.raises(BoardError, match=r"no answer in 0\.2 s"):
        client.ping(0.2)
    daemon.process.send_signal(signal.SIGCONT)
    assert client.ping().InstanceId == first
    daemon.stop()
    daemon.start()
    assert client.ping().InstanceId not in ("", first)
