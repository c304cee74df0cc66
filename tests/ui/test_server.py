"""The server without a browser: who is let in, and what it does with wrong requests."""

import http.client
import json
import shutil
import socket
import subprocess
from pathlib import Path

import psutil
import pytest

from perfboard.ui.guard import Access
from perfboard.ui.transfer import MAX_UPLOAD_BYTES
from tests.daemon.harness import eventually
from tests.support import REPOSITORY, WORKLOADS, run_cli
from tests.ui.harness import Ui, free_port

PROFILE = REPOSITORY / "tests/compare/two-paths.cpuprofile"
BATCH = "0123456789abcdef"
ROUTES = [
    *(("GET", path) for path in ("/", "/app.js", "/report", "/download", "/api/annotation")),
    ("POST", "/api/state"),
    ("POST", "/api/start"),
    ("PUT", "/api/upload"),
    ("GET", "/nothing"),
]


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    """Its board is a socket that no daemon has."""
    folder = tmp_path_factory.mktemp("ui")
    server = Ui(folder, PROFILE, "--board", f"ipc://{folder}/none")
    yield server
    server.close()


def test_it_listens_only_on_loopback(ui):
    sockets = psutil.Process(ui.process.pid).net_connections()

    assert [each.laddr for each in sockets if each.status == "LISTEN"] == [("127.0.0.1", ui.port)]
    assert len(ui.token) >= 43


@pytest.mark.parametrize(("method", "path"), ROUTES)
def test_every_request_needs_the_token_the_host_and_the_origin(ui, method, path):
    tokens = (None, "é", ui.token[:-1], ui.token + "a", Access(ui.port).token)
    hosts = ("board.invalid", f"board.invalid:{ui.port}", "127.0.0.1", f"127.0.0.1:{ui.port + 1}")
    origins = ("null", "http://board.invalid", f"http://127.0.0.1:{ui.port + 1}")

    refusals = [
        *(ui.request(method, path, "{}", token=token) for token in tokens),
        *(ui.request(method, path, "{}", {"Host": host}) for host in hosts),
        *(ui.request(method, path, "{}", {"Origin": origin}) for origin in origins),
    ]

    assert {each.status for each in refusals} == {403}
    assert not any(ui.token.encode() in each.body for each in refusals)
    assert ui.request(method, path, "{}", {"Origin": ui.origin}).status != 403


def test_the_token_stays_in_the_page(ui):
    headers = ui.request("GET", "/", headers={"Host": f"localhost:{ui.port}"}).headers

    assert headers["Referrer-Policy"] == "no-referrer"
    assert headers["Cache-Control"] == "no-store"
    assert "Set-Cookie" not in headers
    assert headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")


def test_a_browsers_command_line_gets_an_address_that_works_once(start_ui, tmp_path):
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" >{tmp_path}/a; mv {tmp_path}/a {tmp_path}/opened\n')
    browser.chmod(0o755)
    port, board = free_port(), f"ipc://{tmp_path}/none"
    ui = start_ui("--board", board, "--port", port, flags=(), environment={"BROWSER": str(browser)})
    ui.until(lambda _: (tmp_path / "opened").exists())
    ticket = (tmp_path / "opened").read_text().strip().partition("token=")[2]

    first, second = (ui.request("GET", "/", token=ticket) for _ in range(2))

    assert ui.port == port and ticket != ui.token
    assert (first.status, first.headers["Location"], second.status) == (303, ui.url, 403)
    assert ui.stop() == 0


def test_a_taken_port_and_a_missing_file_are_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = run_cli("ui", "--no-open", "--port", taken.getsockname()[1], cwd=tmp_path)
    missing = run_cli("ui", "--no-open", "gone.data", cwd=tmp_path)

    assert (busy.returncode, missing.returncode, busy.stdout + missing.stdout) == (2, 2, "")
    assert "already in use. Choose another" in busy.stderr
    assert "cannot open gone.data: No such file" in missing.stderr
    assert not list(tmp_path.iterdir())


def test_a_board_that_is_not_there_is_said_to_be_so(ui):
    state = ui.until(lambda state: state["boards"][0]["link"] == "unreachable")

    assert "no daemon is listening" in state["boards"][0]["problem"]
    assert "no daemon" in ui.ask("start", 400, form={"command": "true"})["error"]


def test_a_tab_is_sent_only_what_it_lacks(ui):
    first = ui.ask("state")

    assert "runs" in first["parts"]
    assert "runs" not in ui.ask("state", have=first["digests"])["parts"]


@pytest.mark.parametrize(
    ("name", "body", "problem"),
    [
        ("state", "[", "not valid"),
        ("start", '{"form": {"target": 1}}', "$.form.target"),
        ("start", '{"board": 7}', "no board 7"),
        ("add", '{"path": "a\\u0000"}', "cannot open"),
        ("add", '{"path": "/dev/null"}', "can be read only once"),
        ("fetch", '{"key": "../x"}', "no such run"),
        ("prepare", '{"subject": {"before": ["a", "a"], "after": ["b"]}}', "each of them once"),
    ],
)
def test_a_wrong_request_gets_its_reason(ui, name, body, problem):
    response = ui.request("POST", f"/api/{name}", body)

    assert response.status == 400
    assert problem in json.loads(response.body)["error"]


@pytest.mark.parametrize(
    ("batch", "name"), [("..", "a"), (BATCH, ".."), (BATCH, "../a"), (BATCH, "/a"), (BATCH, "")]
)
def test_an_upload_stays_in_its_folder(ui, batch, name):
    assert ui.request("PUT", "/api/upload", b"{}", batch=batch, name=name).status == 400


@pytest.mark.parametrize(("method", "path"), [("PUT", "upload"), ("POST", "state")])
def test_too_much_is_refused_before_it_is_sent(ui, method, path):
    connection = http.client.HTTPConnection("127.0.0.1", ui.port, timeout=60)
    url = f"/api/{path}?token={ui.token}&batch={BATCH}&name=a"
    connection.request(method, url, headers={"Content-Length": MAX_UPLOAD_BYTES + 1})

    assert b"over the limit" in connection.getresponse().read()
    connection.close()


def test_a_file_comes_back_as_it_went_and_removing_spares_the_users_own(ui):
    ui.request("PUT", "/api/upload", PROFILE.read_bytes(), batch=BATCH, name="é<b>.html")
    uploaded = ui.ask("add", batch=BATCH, path="é<b>.html")
    given = ui.url.partition("#open=")[2]

    download = ui.request("GET", "/download", key=uploaded)
    for key in (uploaded, given):
        ui.ask("remove", key=key, from_here=True)

    assert download.body == PROFILE.read_bytes()
    assert download.headers["Content-Disposition"].startswith("attachment")
    assert ui.state()["runs"] == []
    assert Path(PROFILE).exists()


def test_a_stripped_program_gets_its_names_and_source_from_this_machine(start_ui, perf, tmp_path):
    for name in ("built", "symbols"):
        (tmp_path / name).mkdir()
    shutil.copy(WORKLOADS / "duty.c", tmp_path / "built")
    compiling = ["gcc", "-O1", "-g", "duty.c", "-o", "../symbols/duty"]
    subprocess.run(compiling, cwd=tmp_path / "built", check=True)
    subprocess.run(["strip", "symbols/duty", "-o", "duty"], cwd=tmp_path, check=True)
    (tmp_path / "built").rename(tmp_path / "sources")
    ui = start_ui("--symfs", "symbols", "--source-dir", "sources")

    ui.ask("start", form={"command": "./duty 2", "flags": "--call-graph fp --conversion skip"})
    key = ui.until(lambda state: state["recording"]["run_key"])["recording"]["run_key"]
    eventually(lambda: ui.ask("prepare", subject={"before": [key]})["state"] != "working")
    annotation = ui.request("GET", "/api/annotation", before=key, function="heavy")
    children = psutil.Process(ui.process.pid).children()

    assert b">heavy<" in ui.request("GET", "/report", before=key).body
    assert b"BURN(30)" in annotation.body
    assert "heavy" in (tmp_path / "perfboard-runs/0001/Trace-process.cpuprofile").read_text()
    assert ui.stop() == 0
    assert len(children) == 2 and not any(each.is_running() for each in children)
