"""Downloads by build id: from the real server, and from one that fails in every way."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perfboard import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.symbols import debuginfod
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_converters.symbols.debuginfod import Debuginfod
from tests.annotate.programs import MULTIPLY_LINE, annotated, line_costs, make_library
from tests.support import ARM64, PERFBOARD, require

# The server cannot bind to one address, so it and its clients get a network of their own.
WITH_REAL_SERVER = """
ip link set lo up
debuginfod -F -p 8002 -d :memory: "$FOLDER" 2>/dev/null >&2 & server=$!
trap 'kill -9 $server' EXIT
export DEBUGINFOD_URLS=http://127.0.0.1:8002
for try in $(seq 600); do
    DEBUGINFOD_CACHE_PATH="$HOME/try$try" debuginfod-find source "$ID" "$SOURCE" >&2 && break
    sleep 0.1
done
"$@"
DEBUGINFOD_URLS=http://127.0.0.1:9 debuginfod-find debuginfo "$ID"
"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return make_library(tmp_path_factory.mktemp("library"))


@pytest.fixture
def data(library, tmp_path):
    return library.recording(tmp_path, [library.address("filter", "mul")])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers["Authorization"]))
        with suppress(OSError):
            self.server.answer(self)

    def reply(self, content, status=200, **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(content)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(content)

    def drip(self, start):
        self.wfile.write(start)
        while not self.server.ended.wait(0.05):
            self.wfile.write(b"x")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(library, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.ended = [], threading.Event()
        server.answer = lambda request: request.reply(library.path.read_bytes())
        server.host = f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("DEBUGINFOD_URLS", f"http://me:s%40cret@{server.host}/token/")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.ended.set()
        server.shutdown()


def names(profile):
    return [frame.name for frame in profile.stacks.frames]


def test_the_real_server_gives_names_code_and_source(tmp_path):
    require(shutil.which("debuginfod"), "debuginfod is not installed: run `make setup`")
    private = ["unshare", "--net", *(["--map-root-user"] if os.getuid() else [])]
    require(subprocess.run([*private, "true"]).returncode == 0, "no network namespaces")
    library = make_library(tmp_path)
    data = library.recording(tmp_path, [library.address("filter", "mul")])
    library.run("objcopy", "--only-keep-debug", library.path, library.path.with_suffix(".debug"))
    library.run("strip", library.path)
    os.utime(library.source, (time.time() + 1000,) * 2)  # so the server's copy is preferred
    settings = {"FOLDER": library.path.parent, "ID": library.build_id, "SOURCE": library.source}
    command = [*PERFBOARD, "annotate", data, "filter", "--json"]
    done = subprocess.run(
        [*private, "sh", "-c", WITH_REAL_SERVER, "sh", *command],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    printed, found_by_elfutils = done.stdout.splitlines()
    result, cache = json.loads(printed), tmp_path / ".cache/debuginfod_client" / library.build_id
    assert (line_costs(result), result["warnings"]) == ({MULTIPLY_LINE: 1}, [])
    assert any("imul" in each["text"] for each in result["instructions"])
    assert result["sources"][0]["path"].startswith(f"{cache}/source#")
    assert found_by_elfutils == f"{cache}/debuginfo"


def test_a_file_is_downloaded_once_and_only_with_the_variable(library, data, server, monkeypatch):
    assert names(load(data)) == names(load(data)) == ["filter"]
    password = f"Basic {base64.b64encode(b'me:s@cret').decode()}"
    assert server.requests == [(f"/token/buildid/{library.build_id}/debuginfo", password)]
    monkeypatch.delenv("DEBUGINFOD_URLS")
    assert "filter" not in names(load(data))


def test_the_board_never_downloads(data, server):
    save_bundle(data, ReadOptions())
    assert server.requests == []
    code = (
        "import sys, perfboard_controller.worker, perfboard_converters.readers.perf_data;"
        "sys.exit(bool({'http.client', 'capstone'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_with_names_at_hand_only_lines_need_a_download(library, data, server, tmp_path):
    library.run("strip", "--strip-debug", library.path, "-o", tmp_path / library.path.name)
    assert (names(load(data, symfs=tmp_path)), server.requests) == (["filter"], [])
    assert line_costs(annotated(data, "filter", tmp_path)) == {MULTIPLY_LINE: 1}


def test_a_miss_is_remembered_and_is_no_fault(data, server):
    server.answer = lambda request: request.reply(b"", 404)
    assert not any("server" in each for _ in range(2) for each in load(data).warnings)
    assert [path.rpartition("/")[2] for path, _ in server.requests] == ["debuginfo", "executable"]


def test_a_redirect_is_followed_without_the_password(library, data, server):
    server.answer = lambda request: (
        request.reply(library.path.read_bytes())
        if request.path == "/moved"
        else request.reply(b"", 302, Location="/moved")
    )
    assert (names(load(data)), server.requests[-1]) == (["filter"], ("/moved", None))


FAULTS = {
    "wrong build id": lambda request: request.reply((ARM64 / "symfs/tmp/tiny").read_bytes()),
    "status 500": lambda request: request.reply(b"", 500),
    "only part": lambda request: request.reply(b"\x7fELF", Content_Length=100),
    "over 100,000 bytes": lambda request: request.reply(bytes(100_001), Content_Length=None),
    "DEBUGINFOD_MAXSIZE": lambda request: request.reply(b"", Content_Length=1 << 40),
    "no valid HTTP": lambda request: request.wfile.write(b"SSH-2.0\r\n"),
    "DEBUGINFOD_TIMEOUT": lambda request: request.drip(b"HTTP/1.1 200 OK\r\nSlow: "),
}


@pytest.mark.parametrize("said", FAULTS)
def test_a_fault_is_a_warning_without_secrets(data, server, monkeypatch, tmp_path, said):
    server.answer = FAULTS[said]
    monkeypatch.setenv("DEBUGINFOD_MAXSIZE", "100000")
    if said == "DEBUGINFOD_TIMEOUT":
        monkeypatch.setitem(debuginfod._DEFAULT_LIMITS, said, 0.2)
    profile = load(data)
    (warning,) = [each for each in profile.warnings if server.host in each]
    assert said in warning
    assert not any(secret in repr(profile.diagnostics) for secret in ("cret", "token"))
    assert "filter" not in names(profile)
    assert list((tmp_path / ".cache").glob("*/*/*")) == []


def test_a_slow_download_is_given_up(data, server, monkeypatch):
    server.answer = lambda request: request.drip(b"HTTP/1.1 200 OK\r\n\r\n")
    monkeypatch.setitem(debuginfod._DEFAULT_LIMITS, "DEBUGINFOD_MAXTIME", 0.2)
    assert any(server.host in each for each in load(data).warnings)
    assert len(server.requests) <= 1  # and the server is not asked again


def test_the_next_server_is_tried(data, server, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = f"http://me:se/cret@{server.host} 127.0.0.1:{closed.getsockname()[1]} {server.host}"
        monkeypatch.setenv("DEBUGINFOD_URLS", urls)
        profile = load(data)
    assert names(profile) == ["filter"]
    assert [each[:26] for each in profile.warnings] == ["entry 1 of DEBUGINFOD_URLS"]
    assert "cret" not in profile.warnings[0]


def test_a_cache_that_cannot_be_written(data, server, monkeypatch):
    monkeypatch.setenv("DEBUGINFOD_CACHE_PATH", str(data))
    assert any("DEBUGINFOD_CACHE_PATH" in each for each in load(data).warnings)


def test_names_from_the_input_stay_inside_the_cache(server, tmp_path):
    client, warnings = Debuginfod(os.environ), []
    assert client.find_elf("../../ab", "debuginfo", warnings.append) is None
    for file in ("/../../a b#.c", "/long" * 100):
        path = client.find_source("abcd", file, warnings.append)
        assert path.resolve().parent == tmp_path / ".cache/debuginfod_client/abcd"
    assert (len(server.requests), warnings) == (2, [])
