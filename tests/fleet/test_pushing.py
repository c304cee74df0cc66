"""A profile's shape, and the requests that carry it."""

import base64
import time
from array import array

import pytest

from perfboard.fleet import pyroscope, tasks
from perfboard.fleet.board import Board
from perfboard.fleet.cpu_profile import encode_for_pyroscope
from perfboard.fleet.pyroscope import SECRET_VARIABLE, Pyroscope
from perfboard.fleet.settings import BoardSettings, PyroscopeSettings
from perfboard_converters.model import IDLE_FRAME, TIME_UNIT, Frame, Profile, Samples, Thread
from perfboard_core.errors import InputError

SECRET = "s3cr3t-token"


def profile_of(names):
    """A sample in each function, of a thread of its own, each a nanosecond longer, and one idle."""
    profile, samples = Profile("perf.data", epoch_offset_ns=10**18), Samples("cpu-clock", TIME_UNIT)
    for index, frame in enumerate([IDLE_FRAME, *map(Frame, names)]):
        profile.threads.append(Thread(1, index, "worker", "camerad"))
        samples.stack.append(profile.stacks.add_path([frame]))
    samples.thread = array("i", range(len(profile.threads)))
    samples.weight = samples.time_ns = array("q", range(1000, 1000 + len(profile.threads)))
    profile.samples["cpu-clock"] = samples
    return profile


@pytest.fixture
def push(monkeypatch):
    """Returns whether it was accepted, and the requests by outcome."""
    monkeypatch.setattr(pyroscope, "_PAUSES_S", (0,) * 5)
    monkeypatch.delenv(SECRET_VARIABLE, raising=False)

    def run(url, body=None, age_s=0, **settings):
        board = Board(BoardSettings("cam1", "[::1]:7411", {"rack": "ä & b/%"}))
        body = body or encode_for_pyroscope(profile_of(["main"]), time.time() - age_s)[0]
        server = Pyroscope(PyroscopeSettings(url, **settings))
        return server.push(board, body, time.time() - age_s), dict(board.pushes)

    return run


@pytest.mark.parametrize(("count", "length"), [(0, 1), (100, 1), (16_500, 1), (600, 5000)])
def test_any_profile_is_within_the_limits_and_keeps_its_time(push, start_stand_in, count, length):
    names = [f"{number}{'f' * length}" for number in range(count)]
    body, merged_share = encode_for_pyroscope(profile_of(names), now := time.time())
    server = start_stand_in()

    assert push(server.url, body) == (True, {"accepted": 1})

    [(labels, _, sent, _)] = server.accepted
    assert (labels["board"], labels["rack"]) == ("[::1]:7411", "ä & b/%")
    assert sent.time_nanos == pytest.approx(now * 1e9, abs=1e6)
    assert sum(each.value[1] for each in sent.sample) == sum(range(1001, 1001 + count))
    assert not any(each.label for each in sent.sample)
    assert (b"(other)" in sent.string_table) == (merged_share > 0) == (count > 100)
    assert not names or {b"camerad", names[-1].encode()} <= set(sent.string_table)


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([503, 429, 408], (True, {"refused": 3, "accepted": 1})),
        ([500] * 9, (False, {"refused": 6})),
        ([400] * 9, (False, {"refused": 2})),
        ([302] * 9, (False, {"refused": 2})),
    ],
)
def test_refusals_are_retried_within_a_bound(push, start_stand_in, caplog, statuses, expected):
    server = start_stand_in()
    server.faults = [(status, "why", [("Location", "/elsewhere")]) for status in statuses]

    assert push(server.url + "/ingest/") == expected
    assert caplog.text.count("(why)") == expected[1]["refused"]
    assert all(path.startswith("/ingest?") for path in server.paths)


def test_an_outage_is_retried_within_a_bound(push, start_stand_in, caplog):
    (server := start_stand_in()).close()
    assert push(server.url) == (False, {"unreachable": 6})
    assert "cannot be reached" in caplog.text and "dropped" in caplog.text


def test_it_waits_as_long_as_it_is_asked_to_up_to_a_minute(push, start_stand_in, monkeypatch):
    (server := start_stand_in()).faults = [(429, "", [("Retry-After", x)]) for x in ("7", "9999")]
    monkeypatch.setattr(pyroscope.time, "sleep", (pauses_s := []).append)
    assert push(server.url)[0] and pauses_s == [7, 60]


def test_a_profile_that_is_too_old_is_not_sent(push, start_stand_in):
    assert push(start_stand_in().url, age_s=3500) == (False, {})


def test_credentials_are_sent_and_never_logged(push, start_stand_in, tmp_path, caplog, monkeypatch):
    basic = base64.b64encode(f"me:{SECRET}".encode()).decode()
    server = start_stand_in(authorization=f"Basic {basic}", tenant="lab")
    (file := tmp_path / "secret").write_text(f"{SECRET}\r\n", "utf-8-sig")
    server.faults = [(400, f"you sent {basic}, or {SECRET}")]
    assert push(server.url, user="me", tenant="lab", secret_file=str(file))[0]

    monkeypatch.setenv(SECRET_VARIABLE, SECRET)
    assert push(server.url, tenant="lab") == (False, {"refused": 2})
    monkeypatch.setenv(SECRET_VARIABLE, SECRET)
    assert push(start_stand_in(authorization=f"Bearer {SECRET}").url)[0]

    assert "answered 401" in caplog.text and "you sent (secret), or (secret)" in caplog.text
    assert SECRET not in caplog.text and basic not in caplog.text


def test_a_worker_has_no_secret_even_where_no_server_has_taken_it(monkeypatch):
    monkeypatch.setenv(SECRET_VARIABLE, SECRET)
    script = f'''echo "{{\\"error\\": \\"${{{SECRET_VARIABLE}-unset}}\\"}}"'''
    monkeypatch.setattr(tasks, "module_command", lambda _: ["sh", "-c", script])
    assert tasks.Workers().run(tasks.AnalyzeSnapshot("", [])).error == "unset"


@pytest.mark.parametrize(
    ("url", "secret", "message"),
    [
        (f"http://me:{SECRET}@localhost", "", "holds credentials"),
        (f"http://localhost?token={SECRET}", "", "URL is wrong"),
        (f"http://me:{SECRET}", "", "URL is wrong"),
        ("localhost:4040", "", "URL is wrong"),
        ("file:///etc", "", "URL is wrong"),
        ("https://localhost", f"{SECRET}\nmore", "one line"),
    ],
)
def test_a_wrong_url_or_secret_is_not_repeated(monkeypatch, url, secret, message):
    monkeypatch.setenv(SECRET_VARIABLE, secret)
    with pytest.raises(InputError, match=message) as caught:
        Pyroscope(PyroscopeSettings(url))
    assert SECRET not in str(caught.value)
