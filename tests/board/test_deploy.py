"""`perfboard deploy` to boards that have only BusyBox and Dropbear, and what they then record."""

import json

import pytest

from perfboard.bundle.architectures import ARCHITECTURES
from perfboard.bundle.archive import open_bundle
from tests.board import rigs, small
from tests.deploy.loopback import built_bundle

pytestmark = [pytest.mark.board, pytest.mark.timeout(3600)]

CYCLES = ("--frequency=100", "--event=cycles", "--call-graph=fp", "--conversion=skip")


def check_a_run(board, folder):
    manifest = board.record(folder, "--frequency=100", "--", "/opt/duty", "60")
    assert manifest["passes"][0]["converted"]
    assert [each["name"] for each in board.analyze(folder)["functions"][:2]] == ["heavy", "light"]


@pytest.mark.parametrize("name", ["aarch64", "armv7"])
def test_the_bundles_size(root, name):
    with_perf, without = (built_bundle(ARCHITECTURES[name], each) for each in (True, False))

    assert with_perf.stat().st_size <= 25e6
    assert open_bundle(with_perf).disk_bytes <= 65e6
    assert open_bundle(without).disk_bytes <= 40e6


@pytest.fixture(scope="module")
def board(root, tmp_path_factory):
    with small.boot(rigs.ARM64, tmp_path_factory.mktemp("small")) as board:
        assert board.attempt("command -v python3 || command -v perf")[0] != 0
        assert f"--board {board.host} " in board.deploy("aarch64")
        yield board


@pytest.fixture(scope="module")
def big_little(board, tmp_path_factory):
    board.reboot(*small.two_kinds_of_core(tmp_path_factory.mktemp("tree")))
    board.wait_for_daemon()
    assert board.run("cat /sys/bus/event_source/devices/arm*/cpus").split() == ["0", "1"]
    return board


def test_one_deploy_gives_the_right_functions(board, tmp_path):
    check_a_run(board, tmp_path)


def test_the_bundle_probes_a_function_through_a_tunnel(board, tmp_path):
    flags = ("--board=ssh://board", "--frequency=100", "--conversion=skip", "--probe=heavy")

    board.record(tmp_path, *flags, "--", "/opt/duty", "20")

    (span,) = board.analyze(tmp_path)["spans"]
    assert (span["name"], span["count"]) == ("heavy", 20)


def test_256_mb_are_enough_for_ten_seconds_of_mode_1(board, tmp_path):
    assert int(board.run("grep MemTotal /proc/meminfo").split()[1]) < 256 * 1024

    manifest = board.record(tmp_path, "--mode=1", "--duration=10", "--", "/opt/duty", "100000")

    assert [each["converted"] for each in manifest["passes"]] == [True, True]
    for name in ("first", "second"):
        assert board.busiest(tmp_path, "--pass", name) == "heavy"
    assert "oom" not in board.run("dmesg").lower()


@pytest.mark.parametrize("cpu", "01")
def test_after_a_reboot_each_kind_of_core_counts_the_same_total(big_little, tmp_path, cpu):
    """The emulator counts one a nanosecond. Under bare perf too, its count jumps forward by up to
    2e9 about twice a minute, so one that is too high is taken again.
    """
    for attempt in "1234":
        big_little.record(tmp_path / attempt, *CYCLES, "--", "/opt/two_cores", "4000", cpu)
        if (total := counted_cycles(tmp_path / attempt)["total"]) < 4.4e9:
            break
    assert total == pytest.approx(4e9, rel=0.1)


@pytest.mark.parametrize(
    ("scope", "is_one_offline"), [([], False), (["--system"], False), (["--system"], True)]
)
def test_equal_work_has_equal_cycles(big_little, tmp_path, scope, is_one_offline):
    online = "/sys/devices/system/cpu/cpu1/online"
    big_little.run(f"echo {int(not is_one_offline)} > {online}")
    try:
        big_little.record(tmp_path, *CYCLES, *scope, "--", "/opt/two_cores", "6000")
    finally:
        big_little.run(f"echo 1 > {online}")

    cycles = counted_cycles(tmp_path)
    assert cycles["total"] > 0.9 * 12e9
    assert {each["name"] for each in cycles["top_functions"][:2]} == {"on_first", "on_second"}
    functions = big_little.analyze(tmp_path, "--event=cycles")["functions"]
    first, second = (each["total_weight"] for each in functions[:2])
    assert first == pytest.approx(second, rel=0.15)  # a few hundred samples each


def counted_cycles(folder):
    (cycles,) = json.loads((folder / "usage.json").read_text())["events"]
    return cycles


def test_armv7_with_only_ssh_open_and_an_init_that_runs_no_scripts(root, tmp_path):
    with small.boot(rigs.ARMHF, tmp_path, runs_scripts=False, opens_daemon_port=False) as board:
        before = board.run("cat /etc/inittab")
        assert "--board ssh://board " in board.deploy("armv7")
        check_a_run(board, tmp_path / "run")

        board.reboot()
        board.wait_for_daemon()
        assert len(json.loads(board.laptop("runs", "--json"))["Runs"]) == 1

        board.laptop("deploy", "board", "--remove")
        assert board.run("cat /etc/inittab") == before
        assert board.run("find / -xdev -name '*perfboard*'") == "/var/lib/perfboard"
