"""32-bit ARM, with Debian 12's pyzmq, psutil, protobuf and zstandard, and the example settings."""

import pytest

import perfboard
from tests.board import emulator, rigs, unwinding
from tests.unwind.stacks import percent_under, user_stacks

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

# Following much new ARM code is too slow for an emulator to do at 100 Hz, so it unwinds later.
AFTERWARDS = "--raw-stacks"


@pytest.fixture(scope="module")
def armhf(wheel, tmp_path_factory):
    with emulator.boot(rigs.ARMHF, wheel, "", tmp_path_factory.mktemp("armhf")) as board:
        board.pair()
        yield board


@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_a_run_is_converted_on_the_board_and_analyzed_on_the_laptop(armhf, tmp_path, call_graph):
    flags = ["--frequency=100", f"--call-graph={call_graph}"]

    manifest = armhf.record(tmp_path, *flags, "--", "/opt/duty", "80")

    assert manifest["board"]["arch"] == "armv7l"
    assert manifest["passes"][0]["converted"]
    for source in (tmp_path, tmp_path / "Trace-process.cpuprofile"):
        assert armhf.analyze(source)["functions"][0]["name"] == "heavy"
    if call_graph == "dwarf":
        assert percent_under(user_stacks(perfboard.load(tmp_path)), "cycle") > 90


@pytest.mark.parametrize("build", ["thumb", "arm"])
def test_a_default_run_tells_two_callers_apart_without_tables(armhf, tmp_path, build):
    unwinding.check_two_callers_with_no_flags(armhf, tmp_path, f"/opt/two_callers-{build}")


@pytest.mark.parametrize("build", ["thumb-exidx", "arm-debug"])
def test_either_kind_of_table_tells_two_callers_apart(armhf, tmp_path, build):
    unwinding.check_two_callers_in_raw_stacks(armhf, tmp_path, f"/opt/two_callers-{build}")


@pytest.mark.parametrize("build", ["thumb", "arm"])
def test_unwinding_odd_frames_leaves_them_whole_or_marked(armhf, tmp_path, build):
    unwinding.check_odd_frames_on(armhf, tmp_path, f"/opt/odd_frames-{build}", AFTERWARDS)


def test_unwinding_debians_python_gives_whole_stacks(armhf, tmp_path):
    unwinding.check_python_on(armhf, tmp_path, AFTERWARDS, least_percent=97)
