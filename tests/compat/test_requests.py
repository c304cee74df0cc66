"""A released request is still served, and one that a released board cannot serve is reported."""

import json

import pytest

from tests.compat.matching import codes
from tests.compat.versions import CURRENT, table_names
from tests.compat.wire import Wire, schema_of

pytestmark = pytest.mark.compat

# Each with the name that the caller must be told.
_FROM_THE_FUTURE = [
    ({"laterSetting": True}, "laterSetting"),
    ({"eventAnalysis": {"laterPart": 1}}, "laterPart"),
    ({"callGraph": "later-kind"}, "callGraph"),
]


@pytest.fixture(scope="module")
def old_board(release, paired):
    with paired(client=CURRENT, daemon=release) as laptop:
        yield laptop


@pytest.fixture(scope="module")
def new_board(release, paired):
    with paired(client=release, daemon=CURRENT) as laptop:
        yield laptop


@pytest.fixture(scope="module")
def told(old_board):
    cases = [settings for settings, _ in _FROM_THE_FUTURE]
    return old_board.script("ask_too_much.py", json.dumps(cases))


@pytest.mark.parametrize("request_kind", ["run", "watch"])
def test_python_is_told_of_a_setting_that_the_board_lacks(told, request_kind):
    for (_, name), texts in zip(_FROM_THE_FUTURE, told[request_kind], strict=True):
        assert name in " ".join(texts)


def test_the_command_line_is_told_of_a_setting_that_the_board_lacks(old_board, tmp_path):
    settings = ["--settings", '{"laterSetting": true}']
    for destination in (["--no-fetch"], ["-o", tmp_path]):
        result = old_board.run("record", *settings, *destination, "--", old_board.program, 3, 1, 0)
        assert "laterSetting" in result.stderr


@pytest.mark.parametrize("command", [["record", "--no-fetch"], ["watch", "--detach"]])
@pytest.mark.parametrize("target", [["--unit", "a"], ["--cgroup", "/"], ["--system", "--", "true"]])
def test_a_target_that_the_board_lacks_is_refused(old_board, command, target):
    result = old_board.run(*command, *target, status=2)
    assert "upgrade perfboard on the board" in result.stderr


def test_the_new_client_asks_for_nothing_that_the_board_lacks(old_board):
    old_board.run("record", "--no-fetch", "--", "true")
    assert "ignored-setting" not in codes(old_board.board.report("latest")["Findings"])
    armed = old_board.run("watch", "--detach", "--", "sleep", 600)
    old_board.run("watch", "--stop")
    assert "unknown" not in armed.stderr


def test_a_type_that_the_board_lacks_is_refused(release, old_board):
    released, current = (
        {value.number for value in schema_of(version).enum_type[0].value}
        for version in (release, CURRENT)
    )
    with Wire(CURRENT, old_board.board.endpoint) as wire:
        for number in [*(current - released), 9999]:
            wire.send(number)
            kind, error = wire.receive()
            assert (kind, error["Code"]) == ("Error", "unknown-type")
            assert str(number) in error["Text"]


def test_no_request_has_a_field_that_the_board_would_drop(release):
    """A released board drops an unknown field in silence, but warns of an unknown setting.

    So what a request gains goes into RunAdvancedSettings, or into a new message type.
    """
    released, current = (
        {
            message.name: {field.name for field in message.field}
            for message in schema_of(version).message_type
            if message.name.endswith("S") or message.name == "Envelope"
        }
        for version in (release, CURRENT)
    )
    assert {name: current[name] for name in released} == released


def dotted_names(settings, prefix=""):
    for key, value in settings.items():
        if isinstance(value, dict):
            yield from dotted_names(value, f"{prefix}{key}.")
        else:
            yield prefix + key


def test_a_basic_client_with_every_released_setting(release, new_board, tmp_path):
    to_its_end = {"frequency": "500", "duration": 0}
    settings = {
        "firstAnalysis": to_its_end,
        "secondAnalysis": {"frequency": 400, "duration": 0},
        "eventAnalysis": to_its_end,
        "checkedEvents": {"process": ["page-faults"], "system": []},
        "containSoftwareEvents": True,
        "callGraph": "fp",
        "offCpu": False,
        "environmentVariables": [{"key": "GREETING", "value": "hello"}, {"key": "", "value": ""}],
        "workingDirectory": str(tmp_path),
        "relaunch": True,
        "pids": [],
        "processNames": [],
        "conversion": "deferred",
        "maxSizeMiB": 100,
        "keep": True,
    }
    documented = table_names(release.page("protocol.md"), "Setting")
    assert {name for name in documented if name[0] != "."} <= set(dotted_names(settings))
    command = f"sh -c 'echo $GREETING >> said; {new_board.program} 3 1 0; exit 3'"
    with new_board.board.connect() as wire:
        fields = {"RunType": 1, "RunCMD": command, "RunAdvancedSettings": json.dumps(settings)}
        wire.send("RunPerfRecord", wire.encode("RunPerfRecordS", RunMode=1, **fields), None)
        (first_kind, first), (final_kind, final) = wire.receive(), wire.receive()
    assert first_kind == final_kind == "ReportToFront"
    assert (first["JsonType"], final["JsonType"]) == (1, 2)
    assert first["MaxPath"] == final["MaxPath"]
    assert {"FreqPath", "UsagePath"} <= set(final)
    assert (final["Status"], final["ExitStatus"]) == ("finished", 3)
    assert "target-failed" in codes(final["Findings"])
    assert "ignored-setting" not in codes(final["Findings"])
    assert (tmp_path / "said").read_text() == "hello\nhello\n"
    assert new_board.json("runs")["Runs"][-1]["Keep"]


def test_the_new_board_reports_what_it_cannot_serve(new_board):
    told = new_board.script("ask_too_much.py", json.dumps([{"laterSetting": True}]))
    assert all("laterSetting" in " ".join(texts) for (texts,) in told.values())
    assert new_board.board.ask(9999, "Error")["Code"] == "unknown-type"
