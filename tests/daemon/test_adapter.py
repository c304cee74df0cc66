"""Flags become requests, and requests specs. None of this needs a process."""

import json
from unittest import mock

import click
import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard.commands import record
from perfboard.commands.target import target_options
from perfboard.request import run_mode, run_settings
from perfboard_controller.adapter.run_request import run_spec
from perfboard_controller.adapter.settings import Settings
from perfboard_controller.adapter.watch_request import watch_spec
from perfboard_controller.errors import Failure
from perfboard_core.spec import PassSpec, Purpose, Scope, StorageSpec, TargetSpec
from perfboard_proto import perfboard_pb2 as wire

LATER_FIELD = b"\x98\x06\x01"  # number 99, as a later release might send it


def spec_of(mode, settings, **fields):
    fields = {"RunMode": mode, "RunPid": 1, "RunAdvancedSettings": json.dumps(settings), **fields}
    return run_spec(wire.RunPerfRecordS(**fields).SerializeToString())


def profile(name, frequency, duration_s, scope=Scope.PROCESS, is_set=False):
    return PassSpec(name, scope, Purpose.PROFILE, frequency, duration_s, is_frequency_set=is_set)


def test_the_defaults_of_each_mode():
    assert spec_of(1, {}).stages == ((profile("first", 1000, 10),), (profile("second", 1000, 10),))
    assert spec_of(2, {}).stages == ((profile("process", 100, 10),),)
    assert spec_of(3, {}).stages == ((profile("system", 100, 10, Scope.SYSTEM),),)
    assert [spec_of(mode, {}).call_graph for mode in (1, 2, 3)] == ["auto", None, None]


def test_numbers_may_be_strings_and_blanks_are_defaults():
    settings = {
        "firstAnalysis": {"frequency": "99", "duration": "0.5"},
        "eventAnalysis": {"frequency": "", "duration": None},
        "checkedEvents": {"system": ["cycles", "", "cycles"]},
        "containSoftwareEvents": "false",
    }
    spec = spec_of(1, settings, RunFreq="max", RunCallchainTime=0, RunCMD="")
    events = PassSpec("system", Scope.SYSTEM, Purpose.EVENTS, 100, 0, ("cycles",), False)
    first, second = profile("first", 99, 0.5, is_set=True), profile("second", "max", 0, is_set=True)
    assert spec.stages == ((first,), (second, events))
    assert (spec.call_graph, spec.ignored) == (None, ())


@pytest.mark.parametrize(
    ("mode", "names"),
    [(1, "first second process system"), (2, "process system"), (3, "system")],
)
def test_each_stage_has_one_profile_and_its_other_passes_are_for_events(mode, names):
    spec = spec_of(mode, {"checkedEvents": {"process": ["cycles"], "system": ["cycles"]}})
    assert [each.name for each in spec.passes] == names.split()
    for first, *others in spec.stages:
        assert first.purpose is Purpose.PROFILE
        assert all(each.purpose is Purpose.EVENTS for each in others)


def test_the_request_is_kept_as_it_was_sent():
    assert spec_of(2, {"keep": True}, RunFreq="").request == {
        "RunMode": 2,
        "RunPid": 1,
        "RunFreq": "",
        "RunAdvancedSettings": '{"keep": true}',
    }
    assert watch_spec(wire.StartWatchS(Rules=["cpu>9"])).recording.request == {"Rules": ["cpu>9"]}


def test_an_unknown_field_is_reported_once():
    run = run_spec(wire.RunPerfRecordS(RunMode=3).SerializeToString() + LATER_FIELD * 2)
    watch = watch_spec(wire.StartWatchS.FromString(LATER_FIELD)).recording
    assert [(each.code, each.message) for each in (*run.ignored, *watch.ignored)] == [
        ("ignored-setting", "the unknown field 99 of RunPerfRecordS is ignored"),
        ("ignored-setting", "the unknown field 99 of StartWatchS is ignored"),
    ]


def test_a_watch_reports_the_settings_that_only_a_run_has():
    settings = {"eventAnalysis": {"duration": 1}, "checkedEvents": {"system": ["cs"]}, "keep": True}
    spec = watch_spec(wire.StartWatchS(RunAdvancedSettings=json.dumps(settings))).recording
    assert [each.subject for each in spec.ignored] == ["checkedEvents", "eventAnalysis"]


def spec_from_flags(*words):
    """What a board makes of the request that `perfboard record` sends."""

    def send(options, **flags):
        request = record.run_request(options, flags)
        return spec_of(
            run_mode(request),
            run_settings(request, Settings.__struct_encode_fields__),
            RunPid=0,
            RunCMD=options.target.command,
        )

    with mock.patch.object(record.command, "callback", target_options(send)):
        return record.command.main(list(words), standalone_mode=False)


@pytest.mark.parametrize(
    ("words", "passes"),
    [
        ("-- true", [profile("process", 1000, 0)]),
        ("--pid 1 -F max", [profile("process", "max", 10, is_set=True)]),
        ("--system -d 2", [profile("system", 1000, 2, Scope.SYSTEM)]),
        ("--system -- true", [profile("system", 1000, 0, Scope.SYSTEM)]),
        ("--unit camera", [profile("process", 1000, 10)]),
        ("--cgroup /a -d 2", [profile("process", 1000, 2)]),
        ("--mode 3", [profile("system", 1000, 10, Scope.SYSTEM)]),
        ("--mode 1 -- true", [profile("first", 1000, 10), profile("second", 1000, 10)]),
        ("--second-duration 0 --pid 1", [profile("first", 1000, 10), profile("second", 1000, 0)]),
    ],
)
def test_flags_give_their_passes(words, passes):
    spec = spec_from_flags(*words.split())
    assert (spec.passes, spec.call_graph, spec.ignored) == (passes, "auto", ())


def test_raw_stacks_need_copies_of_the_stack():
    spec = spec_from_flags("--raw-stacks", "--stack-size", "40", "--", "true")
    assert (spec.call_graph, spec.raw_stacks, spec.stack_kib, spec.ignored) == (
        "dwarf",
        True,
        40,
        (),
    )
    spec = spec_from_flags("--raw-stacks", "--call-graph", "fp", "--", "true")
    assert (spec.call_graph, [each.subject for each in spec.ignored]) == ("fp", ["rawStacks"])


def test_every_other_flag_reaches_the_spec():
    words = "--call-graph dwarf --off-cpu --conversion skip --keep --max-size 3 --no-relaunch"
    spec = spec_from_flags(*words.split(), "--env", "A=b=c", "--cwd", "/tmp", "--", "echo", "a b")
    assert spec.target == TargetSpec("echo 'a b'", "/tmp", (("A", "b=c"),))
    assert (spec.call_graph, spec.off_cpu, spec.relaunch) == ("dwarf", True, False)
    assert spec.storage == StorageSpec("skip", True, 3)
    assert spec_from_flags("--call-graph", "none", "--mode", "1", "--pid", "1").call_graph is None


@pytest.mark.parametrize(
    "words",
    [
        "--mode 2 --system",
        "--mode 3 --pid 1",
        "--mode 2 --second-duration 1 --pid 1",
        "--system --second-frequency 9",
        "--system --pid 1",
        "--system 5",
        "--mode 2 --system -- true",
        "--mode 3 -- true",
        "--unit a --cgroup /b",
        "--unit a --system",
        "--unit a -- true",
        "--cgroup /a --pid 1",
        "--unit= -- true",
        "--off-cpu --call-graph none --pid 1",
    ],
)
def test_flags_that_disagree_are_refused(words):
    with pytest.raises(click.UsageError):
        spec_from_flags(*words.split())


KEYS = st.sampled_from(
    [*Settings.__struct_encode_fields__, "frequency", "duration", "process", "key"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
)


@given(st.sampled_from([1, 2, 3]), st.dictionaries(KEYS, JSON, max_size=3))
def test_any_settings_give_a_sound_spec_or_a_refusal(mode, settings):
    try:
        spec = spec_of(mode, settings)
    except Failure as failure:
        assert failure.code == "invalid"
    else:
        for each in spec.passes:
            assert each.duration_s >= 0 and (each.frequency == "max" or each.frequency >= 1)


@pytest.mark.parametrize("mode", [1, 2, 3])
@pytest.mark.parametrize(
    "untouched",
    [
        {"environmentVariables": [{"key": "", "value": ""}, {"key": " ", "value": "x"}, {}]},
        {"environmentVariables": {}},
        {"checkedEvents": []},
        {"checkedEvents": [""], "pids": [[]], "processNames": [{"name": ""}]},
        {"checkedEvents": {"process": [""], "system": {}}},
        {"firstAnalysis": [], "pids": {}},
    ],
)
def test_a_forms_untouched_fields_are_accepted_in_silence(mode, untouched):
    spec = spec_of(mode, untouched)
    assert (spec.stages, spec.ignored) == (spec_of(mode, {}).stages, ())
