import contextlib
import hashlib
import os
import re
import subprocess
import threading

import pytest
import zmq

from perfboard import BoardError, Client
from perfboard.commands.results import next_folder
from perfboard.folder_lock import locked_folder
from perfboard_controller.config import MIB, Storage
from perfboard_controller.runs.store import Store
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import pack
from tests.daemon.harness import eventually
from tests.daemon.relay import Relay
from tests.daemon.test_storage import add_run
from tests.support import PERFBOARD, run_cli

DATA = "perf-process.data"


@pytest.fixture
def board(start_daemon):
    """A daemon on TCP that holds one run of 12 MiB."""
    daemon = start_daemon("--listen", "tcp://127.0.0.1:*", "--insecure", is_started=False)
    daemon.data_dir.mkdir()
    daemon.run_path = add_run(Store(daemon.data_dir, Storage()), 12).path
    daemon.port = int(re.search(r"listening on .*tcp://127.0.0.1:(\d+)", daemon.start().log)[1])
    return daemon


def test_a_fetch_rides_out_a_dropped_link_without_starting_again(board, tmp_path):
    with contextlib.closing(Relay(board.port, drop_after_bytes=8 * MIB)) as relay:
        with Client(relay.board) as client:
            client.fetch(str(board.run_path / "usage.json"), tmp_path)
        assert (relay.drops, relay.bytes_to_client < 17 * MIB) == (1, True)
    assert (tmp_path / DATA).read_bytes() == (board.run_path / DATA).read_bytes()
    assert {path.name for path in tmp_path.iterdir()} == {DATA, "usage.json", "manifest.json"}


def test_a_later_fetch_resumes_and_mends_what_is_wrong(board, tmp_path):
    def stop_half_way(stage, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        board.client().fetch("latest", tmp_path, stop_half_way)
    assert not (tmp_path / DATA).exists()
    seen = []
    board.client().fetch("latest", tmp_path, lambda stage, done, total: seen.append(done))
    assert min(done for done in seen if done > 100_000) > 6 * MIB

    (tmp_path / DATA).write_bytes(b"damaged")
    (tmp_path / ".fetching").mkdir()
    (tmp_path / ".fetching" / DATA).write_bytes(b"a part of some other file")
    board.client().fetch("1", tmp_path)
    assert (tmp_path / DATA).read_bytes() == (board.run_path / DATA).read_bytes()


def test_a_file_that_changed_on_the_board_is_refused(board, tmp_path):
    with open(board.run_path / DATA, "r+b") as file:
        file.write(b"bit rot")
    with pytest.raises(BoardError, match="SHA-256"):
        board.client().fetch("latest", tmp_path)
    assert not (tmp_path / DATA).exists()


@pytest.mark.parametrize(
    "name", ["../evil.json", "/tmp/evil", "Trace-..\\..\\x.json", "Makefile", "C:x"]
)
def test_a_board_cannot_name_files_outside_the_folder(tmp_path, name):
    with zmq.Context.instance().socket(zmq.ROUTER) as liar:
        liar.linger = 1000
        port = liar.bind_to_random_port("tcp://127.0.0.1")

        def answer():
            peer, frame = liar.recv_multipart()
            report = wire.ReportToFrontR(JsonType=3, RunId="1", Status="finished")
            for each in ("manifest.json", name):
                report.Files.add(Name=each, Size=0, Sha256=hashlib.sha256().hexdigest())
            request_id = wire.Envelope.FromString(frame).RequestId
            liar.send_multipart([peer, pack(wire.ReportToFront, report, request_id)])

        answering = threading.Thread(target=answer)
        answering.start()
        with Client(f"127.0.0.1:{port}") as client, pytest.raises(BoardError, match="no name for"):
            client.fetch("latest", tmp_path / "out")
        answering.join()
    assert not list(tmp_path.iterdir())


def test_record_rides_out_a_dropped_link_and_converts_on_the_host(board, build, tmp_path):
    with contextlib.closing(Relay(board.port)) as relay:
        flags = ["--board", relay.board, "--conversion", "skip", "-o", tmp_path]
        command = [*PERFBOARD, "record", *flags, "--", build("duty.c"), "15"]
        record = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        board.find_descendant("15")
        relay.drop()
        stdout, stderr = record.communicate(timeout=90)
    assert record.returncode == 0, stderr
    assert "was lost; trying again" in stderr and "not encrypted" in stderr
    assert "heavy" in stdout and (tmp_path / "Trace-process.json").exists()
    assert not list(board.data_dir.glob("runs/*/Trace-*"))

    listing = run_cli("runs", "--board", board.endpoint).stdout
    assert re.search(r"0002 +finished .*127\.0\.0\.1", listing)
    fetched = run_cli("fetch", "latest", "--board", board.endpoint, cwd=tmp_path)
    assert "heavy" in fetched.stdout and list(tmp_path.glob("perfboard-runs/*-0002/report.html"))
    assert run_cli("rm", "1", "2", "--board", board.endpoint).returncode == 0
    eventually(lambda: not board.client().runs().Runs)


def test_a_second_fetch_into_one_folder_waits_and_the_runs_do_not_mix(board, tmp_path, caplog):
    other_path = add_run(Store(board.data_dir, Storage()), 1).path
    second = threading.Thread(target=board.client().fetch, args=("2", tmp_path))

    def start_the_second_half_way(stage, done, total):
        if done > total / 2 and second.ident is None:
            second.start()
            eventually(lambda: "waiting for it" in caplog.text)

    board.client().fetch("1", tmp_path, start_the_second_half_way)
    second.join()
    for copy, original in ((tmp_path, other_path), (tmp_path / "earlier-1", board.run_path)):
        for name in (DATA, "manifest.json"):
            assert (copy / name).read_bytes() == (original / name).read_bytes()


@pytest.fixture(scope="module")
def unconverted(shared_daemon):
    client = shared_daemon.client()
    return client.report(client.start(2, command="true", settings={"conversion": "skip"})).RunId


@pytest.mark.parametrize("command", ["record", "fetch", "convert"])
def test_every_command_waits_for_a_folder_in_use(daemon, unconverted, tmp_path, command):
    daemon.client().fetch(unconverted, tmp_path)
    arguments = {
        "record": ["--board", daemon.endpoint, "-o", tmp_path, "--", "true"],
        "fetch": [unconverted, "--board", daemon.endpoint, "-o", tmp_path],
        "convert": [tmp_path],
    }[command]
    with locked_folder(tmp_path):
        before = sorted(tmp_path.iterdir())
        waiter = subprocess.Popen([*PERFBOARD, command, *arguments], stderr=subprocess.PIPE)
        assert any(b"waiting for it" in line for line in waiter.stderr)
        assert sorted(tmp_path.iterdir()) == before
    _, complaints = waiter.communicate()
    assert waiter.returncode == 0, complaints
    assert (tmp_path / "Trace-process.json").exists()


def test_a_folder_that_its_last_holder_removes_is_made_again(tmp_path, monkeypatch):
    folder, real_open = tmp_path / "out", os.open

    def open_too_late(*arguments):
        monkeypatch.setattr(os, "open", real_open)
        folder.rmdir()
        return real_open(*arguments)

    monkeypatch.setattr(os, "open", open_too_late)
    with locked_folder(folder):
        assert list(folder.iterdir()) == []


def test_a_default_folder_is_given_out_once(tmp_path):
    assert [next_folder(tmp_path).name for _ in range(2)] == ["0001", "0002"]
