"""Following a run: its live profile and its output, with real perf."""

import contextlib
import re
import threading
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import perfboard
from perfboard_controller.follow import summary
from perfboard_controller.follow.summary import Summary
from perfboard_converters.model import Frame, FrameKind, StackTable
from perfboard_converters.readers.perf_data import growing
from perfboard_converters.select import main_samples
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES
from tests.daemon.harness import eventually, is_running, timed
from tests.daemon.relay import Relay

WORKER = "perfboard_controller.follow.worker"
UNCONVERTED = {"conversion": "skip"}


def paths_of(profile):
    """Each node's samples, by its functions from the outermost on."""
    paths = []
    for parent, function in zip(profile.NodeParent, profile.NodeFunction, strict=True):
        paths.append((*(paths[parent] if parent >= 0 else ()), profile.Functions[function].Name))
    counts = Counter()
    for path, samples in zip(paths, profile.NodeSamples, strict=True):
        counts[path] += samples
    return counts


def inclusive(stacks, counts):
    paths = Counter()
    for stack, count in counts.items():
        frames = stacks.path(stack)
        if frames[0].kind is not FrameKind.IDLE:
            for depth in range(len(frames)):
                paths[tuple(frame.name for frame in frames[: depth + 1])] += count
    return paths


def stored_paths(report, run_pass=None):
    profile = perfboard.load(report.Folder, run_pass=run_pass)
    return inclusive(profile.stacks, Counter(main_samples(profile).stack))


def of_kind(news, kind):
    return [each for each in news if isinstance(each, kind)]


def follow_until_named(client, run_id, name="heavy"):
    """Cancels the run once the function shows, which it so must do while the run is recording."""
    news, is_cancelled = [], False
    for each in client.follow(run_id):
        news.append(each)
        functions = each.Functions if isinstance(each, wire.LiveProfileR) else ()
        if not is_cancelled and any(function.Name == name for function in functions):
            assert not each.IsFinal
            is_cancelled = client.cancel(run_id)
    return news


@pytest.mark.parametrize(
    ("settings", "has_callers", "note"),
    [
        ({"containSoftwareEvents": True, "callGraph": "fp"}, True, ""),
        ({"offCpu": True}, True, ""),  # one perf's stacks are unwound, and replace another's
        ({}, False, "No call chains"),
    ],
    ids=["fp", "unwound", "none"],
)
def test_the_live_profile_ends_equal_to_the_run(daemon, build, settings, has_callers, note):
    client = daemon.client()
    command = f"{build('duty.c')} 1000"
    run_id = client.start(2, command=command, settings=timed(0, **settings, **UNCONVERTED))
    *news, report = follow_until_named(client, run_id)
    profiles = of_kind(news, wire.LiveProfileR)
    final = profiles[-1]
    assert (final.IsFinal, final.RunId, final.Phase) == (True, run_id, "recording")
    assert note in final.Note and bool(note) == bool(final.Note)
    assert paths_of(final) == stored_paths(report)
    assert any(path[-2:] == ("cycle", "heavy") for path in paths_of(final)) == has_callers
    assert final.Samples == sum(each.SelfSamples for each in final.Functions)


def test_raw_stacks_give_the_functions_and_say_why_there_are_no_callers(daemon, build):
    client = daemon.client()
    settings = timed(0, containSoftwareEvents=True, rawStacks=True, stackKiB=1, **UNCONVERTED)
    run_id = client.start(2, command=f"{build('duty.c')} 1000", settings=settings)
    final = of_kind(follow_until_named(client, run_id), wire.LiveProfileR)[-1]
    assert ("heavy",) in paths_of(final) and "Raw stacks" in final.Note


def test_each_pass_of_mode_1_has_its_own_profile_and_the_owner_its_reports(daemon, build):
    owner = daemon.raw()
    settings = {"firstAnalysis": {"duration": 0.3}, "secondAnalysis": {"duration": 0.3}}
    owner.run(1, settings | UNCONVERTED, RunCMD=f"{build('duty.c')} 1000")
    client = daemon.client()
    *news, report = client.follow(eventually(lambda: client.status().Run.RunId))
    finals = {each.Phase: each for each in of_kind(news, wire.LiveProfileR) if each.IsFinal}
    for name in ("first", "second"):
        assert paths_of(finals[name]) == stored_paths(report, name)
    assert [owner.report().JsonType, owner.report().JsonType] == [1, 2] and owner.is_quiet(0.1)
    for phase in ("first", "converting"):
        steps = [each for each in of_kind(news, wire.ProgressR) if each.Phase == phase]
        assert steps and all(each.HasField("Fraction") for each in steps)
        fractions = [each.Fraction for each in steps]
        assert fractions == sorted(fractions) and 0 <= fractions[0] <= fractions[-1] <= 1


@pytest.mark.parametrize(
    "mode",
    [pytest.param(2, marks=pytest.mark.real_time, id="latency"), pytest.param(3, id="system")],
)
def test_a_recording_of_every_cpu_keeps_what_the_run_keeps(daemon, root, build, spawn, mode):
    target, _ = spawn(build("duty.c"), 1000), spawn(build("duty.c", "-Dheavy=other"), 1000)
    client = daemon.client()
    settings = timed(0.3, latency=mode == 2, callGraph="fp", **UNCONVERTED)
    run_id = client.start(mode, pid=target.pid, settings=settings)
    *news, report = client.follow(run_id)
    final = of_kind(news, wire.LiveProfileR)[-1]
    active = perfboard.analyze(report.Folder).to_json()["functions"]
    assert final.Samples == sum(each["self_samples"] for each in active)
    names = {each.Name for each in final.Functions}
    assert ("heavy" in names, "other" in names) == (True, mode == 3)


def test_followers_share_one_worker_which_lives_only_while_they_follow(daemon, build):
    def workers():
        return [each for each in daemon.descendants() if WORKER in each.cmdline()]

    def next_profile(client):
        return client.skip_to(wire.LiveProfile, lambda profile: profile.Samples)

    client, early, late = daemon.client(), daemon.raw(), daemon.raw()
    run_id = client.start(2, command=f"{build('duty.c')} 1000", settings=timed(0, **UNCONVERTED))
    daemon.find_descendant("record")
    assert not workers()
    early.send(wire.FollowRun, wire.FollowRunS(Run=run_id), 7)
    first = next_profile(early)
    late.send(wire.FollowRun, wire.FollowRunS(Run="latest"))
    assert late.expect(wire.LiveProfile).Samples >= first.Samples
    assert (early.request_id, late.request_id) == (7, None)
    (worker,) = workers()
    early.send(wire.UnfollowRun, None, 8)
    early.skip_to(wire.Ack)
    late.socket.close()
    eventually(lambda: not is_running(worker))
    assert early.is_quiet()

    for _ in range(3):  # each replaces the one before
        early.send(wire.FollowRun, wire.FollowRunS(Run=run_id))
    next_profile(early)
    daemon.find_descendant(WORKER).kill()
    assert "killed" in early.skip_to(wire.LiveProfile, lambda each: "worker" in each.Note).Note
    client.cancel(run_id)
    assert early.skip_to(wire.ReportToFront).Status == "cancelled"


def test_output_comes_while_the_command_runs_and_resumes_after_a_dropped_link(start_daemon):
    daemon = start_daemon("--listen", "tcp://127.0.0.1:*", "--insecure")
    port = int(re.search(r"listening on .*tcp://127.0.0.1:(\d+)", daemon.log)[1])
    expected = "".join(f"{number}\n" for number in range(1, 200_001)).encode()
    command = ["sh", "-c", "seq 200000; exec sleep 600"]
    relay = Relay(port, drop_after_bytes=len(expected) // 2)
    with contextlib.closing(relay), perfboard.Client(relay.board) as client:
        run_id, output = client.start(2, command=command, settings=timed(0, **UNCONVERTED)), b""
        for news in client.follow():
            if isinstance(news, wire.CommandOutputR):
                assert (news.RunId, news.Offset) == (run_id, len(output))
                if len(output := output + news.Data) == len(expected):
                    client.cancel(run_id)
        assert (output, news.Status, relay.drops) == (expected, "cancelled", 1)
        tail, report = client.follow(run_id, output_offset=len(expected) - 7)
        assert (tail.Data, report) == (b"200000\n", news)
        assert list(client.follow(run_id, output_offset=2**64 - 1)) == [report]


@pytest.mark.parametrize(("size", "is_at_limit"), [(65_535, False), (70_000, True)])
def test_output_says_when_the_log_is_full(start_daemon, size, is_at_limit):
    client = start_daemon(config="[storage]\nmax_output_mib = 0.0625").client()
    run_id = client.start(2, command=f"head -c {size} /dev/zero", settings=timed(0, **UNCONVERTED))
    *earlier, last = of_kind(client.follow(run_id), wire.CommandOutputR)
    assert (last.Offset + len(last.Data), last.IsAtLimit) == (min(size, 65_536), is_at_limit)
    assert not any(each.IsAtLimit for each in earlier)


def test_a_follower_that_does_not_read_is_not_sent_more_and_misses_nothing(daemon):
    stalled, size = daemon.raw(rcvhwm=1), 4_000_000
    stalled.run(2, timed(0, **UNCONVERTED), 1, RunCMD=f"head -c {size} /dev/zero")
    run_id = stalled.expect(wire.Ack).RunId
    stalled.send(wire.FollowRun, wire.FollowRunS(Run=run_id, Profile=False), 2)
    assert daemon.client().report(run_id).Status == "finished"
    received, when_reported = 0, {}
    while len(when_reported) < 2:
        kind, body = stalled.receive()
        received += len(body.Data) if kind == wire.CommandOutput else 0
        if kind == wire.ReportToFront:
            when_reported[stalled.request_id] = received
    assert when_reported[1] < size / 2 and when_reported[2] == size


def test_following_stops_on_request_and_a_missing_run_is_refused(daemon):
    client, stop = daemon.client(), threading.Event()
    with pytest.raises(perfboard.BoardError, match="no run '9999'"):
        next(client.follow("9999"))
    run_id = client.start(2, command="sleep 600", settings=timed(0, **UNCONVERTED))
    for _ in client.follow(run_id, stop=stop):
        stop.set()
    assert client.status().Run.RunId == client.cancel() == run_id
    client.report(run_id)


def test_an_old_perf_is_explained_and_a_stopping_daemon_gives_the_report(start_daemon, faulty_perf):
    refuse = "if any('--control' in word for word in arguments): sys.exit('unknown option')"
    daemon = start_daemon("--perf", faulty_perf(refuse))
    run_id = daemon.client().start(2, command="sleep 600", settings=timed(0))
    follower = daemon.raw()
    follower.send(wire.FollowRun, wire.FollowRunS(Run=run_id))
    assert "perf 5.9" in follower.skip_to(wire.LiveProfile, lambda profile: profile.Note).Note
    assert daemon.stop() == 0
    assert follower.skip_to(wire.ReportToFront).Status == "interrupted"


@pytest.fixture(scope="module")
def recorded(shared_daemon, build):
    client = shared_daemon.client()
    settings = timed(0, containSoftwareEvents=True, callGraph="fp", **UNCONVERTED)
    command = f"sh -c '{build('two_callers.c')} 2; {build('duty.c')} 10'"
    *_, report = client.follow(client.start(2, command=command, settings=settings))
    return report  # with several rounds, since it was followed


def read_as_it_grows(recorded, tmp_path, generator):
    whole = Path(recorded.Folder, "perf-process.data").read_bytes()
    start, size = (int.from_bytes(whole[at : at + 8], "little") for at in (40, 48))
    cuts = sorted(generator.sample(range(start + 1, start + size), 30))
    path, counts = tmp_path / "growing", Counter()
    path.write_bytes(whole[:48] + bytes(8) + whole[56:start])
    with open(path, "r+b", buffering=0) as writer, open(path, "rb", buffering=0) as reader:
        recording = growing.GrowingRecording(reader)
        for cut in cuts:
            writer.write(whole[writer.seek(0, 2) : cut])
            counts += recording.read_step(is_whole=False)
        assert counts
        path.write_bytes(whole)
        counts += recording.read_step(is_whole=True)
    return inclusive(recording.stacks, counts), recording.is_estimate


@pytest.mark.parametrize("most_locations", [20, 100_000])
def test_a_file_gives_the_same_stacks_wherever_its_writer_pauses(
    recorded, tmp_path, seeded_random, monkeypatch, most_locations
):
    monkeypatch.setattr(growing, "_MAX_LOCATIONS", most_locations)
    found = read_as_it_grows(recorded, tmp_path, seeded_random(most_locations))
    assert found == (stored_paths(recorded), False)


def test_a_high_rate_is_thinned_and_keeps_its_totals(
    recorded, tmp_path, seeded_random, monkeypatch
):
    def total(paths, name=None):
        return sum(n for path, n in paths.items() if (path[-1] == name if name else len(path) == 1))

    monkeypatch.setattr(growing, "MAX_SAMPLES_PER_S", 250)
    monkeypatch.setattr(growing, "_LEAST_RATE_NS", 0)
    monkeypatch.setattr(growing, "random", seeded_random(1))
    found, is_estimate = read_as_it_grows(recorded, tmp_path, seeded_random(2))
    stored = stored_paths(recorded)
    assert is_estimate and total(found) == pytest.approx(total(stored), abs=10)
    assert total(found, "heavy") == pytest.approx(total(stored, "heavy"), rel=0.25)


STEPS = st.lists(st.lists(st.lists(st.sampled_from("abcd"), min_size=1, max_size=5), max_size=20))


@given(STEPS, st.integers(1, 40))
def test_a_summary_has_exact_counts_and_leaves_out_only_the_smallest(steps, most_nodes):
    stacks, everything = StackTable(), Counter()
    counting = Summary(stacks)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(summary, "MAX_NODES", most_nodes)
        for step in steps:
            counts = Counter(stacks.add_path(map(Frame, names)) for names in step)
            counting.add(counts)
            everything += counts
            message, truth = counting.to_message(), inclusive(stacks, everything)
            shown = paths_of(message)
            assert len(shown) == min(most_nodes, len(truth)) == len(truth) - message.OmittedNodes
            assert all(truth[path] == count for path, count in shown.items())
            assert all(truth[path] <= min(shown.values()) for path in truth.keys() - shown.keys())
    samples = [names for step in steps for names in step]
    for function in counting.to_message().Functions:
        assert function.SelfSamples == sum(names[-1] == function.Name for names in samples)
        assert function.TotalSamples == sum(function.Name in names for names in samples)


def test_long_and_broken_names_still_fit_a_message():
    stacks = StackTable()
    frames = (Frame(f"{number}\udcff" + "🔥" * 2000, "/" * 2000) for number in range(600))
    counting = Summary(stacks)
    counting.add({stacks.add_path([frame]): 1 for frame in frames})
    message = counting.to_message()
    assert 0 < len(message.SerializeToString()) <= MAX_CHUNK_BYTES
    assert len(message.Functions) + message.OmittedFunctions == message.Samples == 600
