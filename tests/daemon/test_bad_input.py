"""Whatever a client sends, it is told the cause, and the daemon and its run go on."""

import json

import pytest

from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_FRAME_BYTES, pack
from tests.daemon.harness import timed

DEAD_PID = 2**22 + 1


def settings(**values):
    return {"RunCMD": "true", "RunAdvancedSettings": json.dumps(values)}


def event(name):
    return settings(checkedEvents={"process": [name]})


REFUSALS = [
    (9, {}, "RunMode is 9"),
    (1, {}, "needs a target"),
    (2, {"RunType": 1, "RunPid": 1}, "set RunCMD"),
    (2, {"RunType": 5, "RunCMD": "true"}, "RunType is 5"),
    (2, {"RunPid": 1, "RunCMD": "true"}, "both a command and a process"),
    (2, {"RunPid": DEAD_PID}, f"no process with PID {DEAD_PID}"),
    (2, {"RunPid": -4}, "RunPid is -4"),
    (2, {"RunCMD": "no-such-command --flag"}, "'no-such-command' was not found"),
    (2, {"RunCMD": "/etc/passwd"}, "not executable"),
    (2, {"RunCMD": "echo 'open"}, "No closing quotation"),
    (2, {"RunCMD": "   "}, "holds no command"),
    (2, {"RunCMD": "a\0b"}, "NUL"),
    (2, {"RunCMD": "x" * 200_000}, "128 KiB"),
    (1, {"RunCMD": "true", "RunFreq": "99 -o /etc/passwd"}, "RunFreq"),
    (1, {"RunCMD": "true", "RunFreq": "0"}, "RunFreq"),
    (1, {"RunCMD": "true", "RunCallchainTime": -1}, "RunCallchainTime"),
    (2, {"RunCMD": "true", "RunAdvancedSettings": "{broken"}, "not valid JSON"),
    (2, {"RunCMD": "true", "RunAdvancedSettings": "[]"}, "Expected `object`"),
    (2, {"RunCMD": "true", "RunAdvancedSettings": "[" * 100_000}, "not valid JSON"),
    (2, settings(eventAnalysis={"duration": "soon"}), "eventAnalysis.duration"),
    (2, settings(eventAnalysis={"duration": "nan"}), "eventAnalysis.duration"),
    (2, settings(eventAnalysis={"frequency": -5}), "eventAnalysis.frequency"),
    (2, settings(checkedEvents={"process": "cycles"}), "checkedEvents.process"),
    (2, settings(callGraph="lbr"), "callGraph"),
    (2, settings(environmentVariables=[{"key": "A=B"}]), "environmentVariables[0].key"),
    (2, settings(workingDirectory="/no/such/folder"), "working directory"),
    (2, {"RunAdvancedSettings": '{"processNames": ["no-such"]}'}, "no process is named"),
    *(
        (2, event(name), "not an event name")
        for name in ("--output=x", "a,b", "x.c", "/tmp/x.o", "a b", "a\n")
    ),
]


@pytest.mark.parametrize(("mode", "fields", "cause"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_a_bad_request_is_refused_with_its_cause(daemon, mode, fields, cause):
    client = daemon.raw()
    client.run(mode, **fields)
    report = client.report()
    assert cause in report.Error
    assert report.JsonType == {1: 2, 2: 3, 9: 0}[mode]
    assert (report.Status, report.MaxPath, report.FreqPath, report.UsagePath) == (
        "refused",
        "",
        "",
        "",
    )


def test_unreadable_messages_are_answered(daemon):
    client = daemon.raw()
    for frames, code, cause in [
        ([b"\xff\xff\xff"], "unreadable", "not a serialized Envelope"),
        ([b""], "unreadable", "required field Type"),
        ([pack(77)], "unknown-type", "77"),
        ([pack(wire.ReportToFront)], "unknown-type", "5"),
        ([b"", pack(wire.GetStatus)], "unreadable", "one frame"),
        (
            [wire.Envelope(Type=wire.GetReport, Body=b"\x0a\x01\xff").SerializeToString()],
            "unreadable",
            "RunS",
        ),
    ]:
        client.socket.send_multipart(frames)
        error = client.expect(wire.Error)
        assert (error.Code, cause in error.Text) == (code, True), error
    client.send(wire.RunPerfRecord)
    report = client.report()
    assert (report.JsonType, "RunMode" in report.Error) == (0, True)


def test_a_missing_perf_is_named_with_its_cure(start_daemon):
    client = start_daemon("--perf", "/no/perf").raw()
    client.run(2, RunCMD="true")
    report = client.report()
    assert (report.JsonType, report.ErrorCode) == (3, "unsupported")
    assert "/no/perf" in report.Error and "apt install" in report.Error


def test_a_second_run_is_refused_in_a_way_that_neither_client_mistakes(daemon):
    owner, other = daemon.raw(), daemon.raw()
    owner.run(2, timed(0), RunCMD="sleep 60")
    owner.run(2, timed(0), RunCMD="true")
    own_refusal = owner.report()
    other.run(1, RunCMD="true")
    refusal = other.report()
    assert (own_refusal.JsonType, own_refusal.ErrorCode) == (0, "busy")
    assert (refusal.JsonType, "busy with run" in refusal.Error) == (2, True)
    owner.send(wire.CancelAnalysis)
    assert owner.report().Status == "cancelled"
    assert owner.is_quiet() and other.is_quiet(0)


def test_an_oversized_frame_drops_only_its_own_connection(daemon):
    giant, bystander = daemon.raw(), daemon.raw()
    bystander.subscribe(20)
    giant.socket.send(bytes(MAX_FRAME_BYTES + 1))
    assert giant.is_quiet()
    assert bystander.frame()["system"]
    bystander.socket.close()


def mutated(frame, generator):
    data = bytearray(frame)
    for _ in range(generator.randint(1, 4)):
        at = generator.randrange(len(data) + 1)
        data[at : at + generator.randint(0, 2)] = generator.randbytes(generator.randint(0, 2))
    return bytes(data)


def test_ten_thousand_random_and_mutated_frames_disturb_no_run(start_daemon, spawn, seeded_random):
    daemon = start_daemon(config="[launch]\nenabled = false")
    owner, fuzzer = daemon.raw(), daemon.raw()
    owner.run(2, timed(0), request_id=1, RunPid=spawn("sleep", 600).pid)
    owner.skip_to(wire.Progress, lambda progress: progress.Phase == "recording")
    everything = timed(
        1,
        checkedEvents={"process": ["cycles"]},
        pids=[1],
        environmentVariables=[{"key": "A", "value": 1}],
    )
    bodies = {
        wire.RunPerfRecord: wire.RunPerfRecordS(
            RunMode=1,
            RunType=1,
            RunCMD="true",
            RunFreq="99",
            RunAdvancedSettings=json.dumps(everything),
        ),
        wire.StartUsageTransfer: wire.StartUsageTransferS(Frequency=1),
        wire.GetReport: wire.RunS(Run="latest"),
        wire.ReadFile: wire.ReadFileS(Run="0001", Name="../../lock", Offset=2**63, Length=9),
        wire.RemoveRun: wire.RunS(Run="0001"),
        wire.KeepRun: wire.KeepRunS(Run="0002", Keep=False),
        wire.StartWatch: wire.StartWatchS(
            Rules=["cpu>900 for 2s", "span:>"], BeforeSeconds=1, RunCMD="true"
        ),
    }
    generator = seeded_random(2026)
    for batch in range(200):
        for _ in range(50):
            message_type, body = generator.choice(list(bodies.items()))
            inner = mutated(body.SerializeToString(), generator)
            frame = generator.choice(
                [
                    generator.randbytes(generator.randrange(40)),
                    wire.Envelope(Type=message_type, Body=inner).SerializeToString(),
                    mutated(pack(message_type, body, 5), generator),
                ]
            )
            # A mutation may spell a real cancel, or ask for real work.
            if frame[:2] not in (b"\x08\x02", b"\x08\x69", b"\x08\x6b"):
                fuzzer.socket.send(frame)
        fuzzer.send(wire.GetStatus, request_id=1000 + batch)
        status = fuzzer.skip_to(
            wire.Status, lambda _, batch=batch: fuzzer.request_id == 1000 + batch
        )
        assert status.Run.Phase == "recording"
    owner.send(wire.CancelAnalysis)
    assert owner.skip_to(wire.ReportToFront).Status == "cancelled"
