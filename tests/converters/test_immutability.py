"""Nothing that reads a loaded profile changes it."""

import contextlib
import io
import json
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import perfboard
from perfboard_converters import export
from perfboard_converters.load import load
from perfboard_converters.select import Selection, select
from perfboard_core.errors import InputError
from tests.converters.profiles import MS, make_profile, record, written
from tests.support import REPOSITORY
from tests.traces.files import event, node, profile_events

NODES = [node(1, "(root)"), node(2, "a", parent=1), node(3, "b", parent=2)]
SLICES = [
    event("X", "RunTask", 0, 90_000, cat="main"),
    event("X", "overlapping", 50_000, 90_000, cat="main"),
    event("X", "RunTask", 0, 70_000, tid=2),
]
SELECTIONS = [
    Selection(start_ns=2 * MS, end_ns=30 * MS),
    Selection(threads="*"),
    Selection(categories="main"),
    Selection(event="cpu-clock"),
]


def sampled_trace(count):
    samples, deltas = [2, 3] * (count // 2), [1000] * count
    return [e for pid in (1, 2) for e in profile_events(NODES, samples, deltas, pid=pid)]


@pytest.fixture(
    scope="module",
    params=["perf.data", "sampled trace", "trace of slices", "cpuprofile", "folded trace of ours"],
)
def path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("input") / "file"
    busy = make_profile([(n, 11, f"f{n % 7}") for n in range(200)])
    if request.param == "perf.data":
        program = request.getfixturevalue("build")(REPOSITORY / "examples" / "frame_loop.c")
        record(request.getfixturevalue("perf"), path, program, 10, 5, 0)
    elif request.param == "cpuprofile":
        path.write_bytes(written(busy, "cpuprofile"))
    elif request.param == "folded trace of ours":
        path.write_bytes(written(busy, "trace", max_trace_bytes=8000))
    else:
        samples = sampled_trace(100) if request.param == "sampled trace" else []
        path.write_text(json.dumps([*SLICES, *samples]))
    return path


def contents(profile):
    """Everything that can be reached from it. Without the memo, identities do not count."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.fast = True
    pickler.dump(profile)
    return stream.getvalue()


@contextlib.contextmanager
def unchanged(path):
    profile = load(path)
    before = contents(profile)
    yield profile
    assert contents(profile) == before


def test_by_the_writers(path, tmp_path):
    with unchanged(path) as profile:
        for to in export.FORMATS:
            written(profile, to)
            written(profile, to, max_trace_bytes=1)
            perfboard.convert(profile, tmp_path / to, to=to)
        export.write_pass_files(profile, tmp_path, "Trace", max_trace_bytes=1)


def test_by_filters(path):
    with unchanged(path) as profile:
        for selection in SELECTIONS:
            with contextlib.suppress(InputError):  # not every input has what each one asks for
                written(select(profile, selection), "trace")


def test_by_analyzing(path):
    with unchanged(path) as profile:
        perfboard.analyze(profile).to_json()


def test_by_comparing(path):
    with unchanged(path) as profile:
        perfboard.compare(profile, profile).to_json()


def test_two_threads_both_read_every_sample(tmp_path):
    (tmp_path / "trace").write_text(json.dumps(sampled_trace(50_000)))
    samples, together = load(tmp_path / "trace").samples["cpu-profile"], Barrier(2)

    def read_times(_):
        together.wait()
        return list(samples.time_ns)

    interval_s = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(read_times, range(2)))
    finally:
        sys.setswitchinterval(interval_s)
    assert found == [[n * MS for n in range(1, 50_001) for _ in range(2)]] * 2
