"""The C and Python helpers, each copied alone and run in a /dev/shm of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support import REPOSITORY, require

HERE = Path(__file__).parent
HELPERS = REPOSITORY / "client" / "perfboard" / "markers"
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
UNSHARE = ["unshare", "-m" if os.geteuid() == 0 else "-rm"]
PRIVATE_SHM = [*UNSHARE, "sh", "-c", 'mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
LONGER_THAN_A_LOOK_S = 0.16


class Program:
    def __init__(self, command, markers):
        environment = {**os.environ, "PERFBOARD_MARKERS": str(markers or "")}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        self.process = subprocess.Popen([*PRIVATE_SHM, *command], env=environment, **pipes)
        self.pid = self.process.pid
        self.call("ask")

    def call(self, command, name=""):
        """Whether the helper says afterwards that somebody is recording."""
        name = name if isinstance(name, bytes) else str(name).encode()
        self.process.stdin.write(f"{command} x{name.hex()}.\n".encode())
        self.process.stdin.flush()
        return bool(int(self.process.stdout.readline()))

    def call_later(self, command, name=""):
        time.sleep(LONGER_THAN_A_LOOK_S)
        return self.call(command, name)

    def shared_path(self, suffix):
        return Path(f"/proc/{self.pid}/root/dev/shm/perfboard-markers.{suffix}")

    def open_files(self):
        return [os.readlink(fd) for fd in Path(f"/proc/{self.pid}/fd").iterdir()]


def events(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def names(path):
    return [event["name"] for event in events(path)]


@pytest.fixture(scope="module", params=["c", "python"])
def command(request, tmp_path_factory):
    works = subprocess.run([*PRIVATE_SHM, "true"], capture_output=True).returncode == 0
    require(works, "this user may not make a mount namespace")
    folder = tmp_path_factory.mktemp("alone")
    if request.param == "python":
        shutil.copy(HELPERS / "perfboard_markers.py", folder)
        return [sys.executable, "-S", "-W", "error", shutil.copy(HERE / "driver.py", folder)]
    shutil.copy(HELPERS / "perfboard.h", folder)
    source = shutil.copy(HERE / "driver.c", folder)
    subprocess.run(["gcc", *STRICT, "-pthread", source, "-o", folder / "driver"], check=True)
    return [folder / "driver"]


@pytest.fixture
def start(command):
    programs = []

    def start_program(markers=None, prefix=()):
        programs.append(Program([*prefix, *command], markers))
        return programs[-1]

    yield start_program
    for program in programs:
        assert program.process.communicate(timeout=60) == (b"", b"")
        assert program.process.returncode == 0


@pytest.fixture
def markers(tmp_path):
    (tmp_path / "markers").touch()
    return tmp_path / "markers"


def test_events_carry_the_process_and_the_monotonic_clock(start, markers):
    program = start(markers)
    before_us = time.monotonic_ns() / 1000
    program.call("span", "frame")
    program.call("instant", "vsync")
    after_us = time.monotonic_ns() / 1000
    span, instant = events(markers)
    assert [span[key] for key in ("ph", "name", "pid", "tid")] == ["X", "frame", *[program.pid] * 2]
    assert (instant["ph"], instant["name"]) == ("i", "vsync")
    assert before_us < span["ts"] <= span["ts"] + span["dur"] < instant["ts"] < after_us


def test_counters_keep_their_value_and_skip_what_json_lacks(start, markers):
    program = start(markers)
    for value in ("0.1", "nan", "-3", "-inf", "1e300"):
        program.call("counter", value)
    assert [event["args"]["value"] for event in events(markers)] == [0.1, -3, 1e300]


def test_a_pair_crosses_a_fork(start, markers):
    program = start(markers)
    program.call("pair", "photo")
    begin, end = events(markers)
    assert (begin["ph"], end["ph"], begin["id"], end["id"]) == ("b", "e", 2**64 - 1, 2**64 - 1)
    assert program.pid == begin["pid"] != end["pid"] == end["tid"]


def test_threads_lose_and_tear_no_line(start, markers):
    start(markers).call("threads")
    tids = [event["tid"] for event in events(markers)]
    assert [tids.count(tid) for tid in set(tids)] == [500] * 4


def test_any_name_gives_a_valid_line(start, markers, seeded_random):
    program, rng = start(markers), seeded_random(1)
    exact = ['say "hi"\\', "a\nb\t\x01\x7f", "größe 帧 🎞", ""]
    broken = [b"\xed\xa0\x80", b"\xc0\xaf", b"\xf4\x90\x80\x80", b"cut \xe2\x82"]
    broken += [bytes(rng.choices(range(1, 256), k=40)) for _ in range(100)]
    for name in [*exact, "\x01" * 9000, "€" * 3000, *broken]:
        program.call("span", name)
    written = names(markers)
    assert written[:5] == [*exact, "\x01" * 256]
    assert set(written[5]) == {"€"}
    assert len(written) == 6 + len(broken)
    assert max(map(len, markers.read_bytes().splitlines())) < 4096


def test_follows_recordings_as_they_come_and_go(start):
    program = start()
    everyone, own = program.shared_path("all"), program.shared_path(program.pid)
    assert not program.call("span", "unseen")
    assert not list(own.parent.iterdir())
    everyone.touch()
    assert program.call_later("span", "watched")
    own.touch()
    program.call_later("span", "attached")
    assert names(own) == ["attached"]
    own.unlink()
    program.call_later("span", "watched again")
    assert names(everyone) == ["watched", "watched again"]
    everyone.unlink()
    assert not program.call_later("span", "unseen")
    assert not any("perfboard-markers" in path for path in program.open_files())


def test_a_missing_launch_file_is_not_created(start, tmp_path):
    assert not start(tmp_path / "absent").call("span", "frame")
    assert not (tmp_path / "absent").exists()


def test_ignores_links_and_pipes(start, markers):
    program = start()
    program.shared_path(program.pid).symlink_to(markers)
    os.mkfifo(program.shared_path("all"))
    assert not program.call_later("span", "frame")
    reader = os.open(program.shared_path("all"), os.O_RDONLY | os.O_NONBLOCK)
    assert not program.call_later("span", "frame")
    os.close(reader)
    assert not events(markers)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_ignores_another_users_file(start):
    program = start()
    program.shared_path("all").touch()
    os.chown(program.shared_path("all"), 12345, 12345)
    assert not program.call_later("span", "frame")


def test_recovers_when_the_program_takes_its_descriptor(start, markers, tmp_path):
    program, own = start(markers), tmp_path / "own"
    own.touch()
    program.call("reuse", own)
    program.call_later("span", "frame")
    assert (own.read_bytes(), names(markers)) == (b"", ["frame"])


def test_survives_a_file_size_limit(start, markers):
    start(markers, ["prlimit", "--fsize=1000"]).call("threads")
    assert markers.stat().st_size <= 1000


@pytest.mark.parametrize(
    "compiler", ["gcc -std=c99", "g++ -std=c++98", "g++ -std=c++20", "gcc -DPERFBOARD_DISABLE"]
)
def test_two_files_of_one_program_share_the_header(compiler, tmp_path, markers):
    bodies = {
        "a.c": 'void inner(void);\nint main(void) { PERFBOARD_SCOPE("outer"); inner(); return 0; }',
        "b.c": 'void inner(void) { PERFBOARD_SCOPE("inner"); }',
    }
    for name, body in bodies.items():
        (tmp_path / name).write_text(f'#include "perfboard.h"\n{body}\n')
    subprocess.run([*compiler.split(), *STRICT, f"-I{HELPERS}", *bodies], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], env={"PERFBOARD_MARKERS": markers}, check=True)
    assert names(markers) == ([] if "DISABLE" in compiler else ["inner", "outer"])


def test_works_on_32_bit_arm(tmp_path, markers):
    compiler, emulator = shutil.which("arm-linux-gnueabihf-gcc"), shutil.which("qemu-arm")
    require(compiler and emulator, "needs gcc-arm-linux-gnueabihf and qemu-user")
    flags = [*STRICT, "-static", "-pthread", f"-I{HELPERS}"]
    subprocess.run([compiler, *flags, HERE / "driver.c", "-o", tmp_path / "driver"], check=True)
    before_us = time.monotonic_ns() / 1000
    subprocess.run(
        [emulator, tmp_path / "driver"],
        input=b"span x61.\npair x62.\n",
        env={"PERFBOARD_MARKERS": markers},
        check=True,
    )
    span, begin, end = events(markers)
    assert before_us < span["ts"] < begin["ts"] < end["ts"] < time.monotonic_ns() / 1000
    assert end["id"] == 2**64 - 1


PYTHON_EXTRAS = """
import asyncio
from perfboard_markers import span

@span("sum", kind="small")
def add(a, b):
    return a + b

@span("nap")
async def nap():
    await asyncio.sleep(0.01)

async def naps():
    await asyncio.gather(nap(), nap())

assert add(1, b=2) == 3
with span("large", text="x" * 5000), span("odd", value=float("nan")):
    pass
asyncio.run(naps())
"""


def test_python_decorators_and_arguments(markers):
    environment = {"PERFBOARD_MARKERS": markers, "PYTHONPATH": HELPERS}
    subprocess.run([sys.executable, "-B", "-c", PYTHON_EXTRAS], env=environment, check=True)
    written = events(markers)
    assert [(event["name"], event.get("args")) for event in written[:3]] == [
        ("sum", {"kind": "small"}),
        ("odd", None),
        ("large", None),
    ]
    assert [event["ph"] for event in written[3:]] == list("bbee")
    assert len({event["id"] for event in written[3:]}) == 2


def test_the_example_has_both_glitches(build, markers):
    program = build(REPOSITORY / "examples" / "frame_loop.c")
    subprocess.run([program, "5", "3", "4"], env={"PERFBOARD_MARKERS": markers}, check=True)
    frames = events(markers)
    assert names(markers) == ["frame"] * 5
    assert frames[2]["dur"] > 60_000
    assert frames[3]["ts"] + frames[3]["dur"] - frames[2]["ts"] - frames[2]["dur"] > 60_000
