"""Each way in which a board mounts its cgroups, and the command lines for them."""

from pathlib import Path

import pytest

from perfboard_controller.perf import commands
from perfboard_controller.perf.commands import CgroupScope, PerfFeatures, Sampling
from perfboard_controller.processes import cgroups, procfs

ROOT = "/sys/fs/cgroup"
UNIT = "/system.slice/perfboard.service"
UNIFIED = f"/ {ROOT} rw - cgroup2 cgroup2 rw,nsdelegate"
HYBRID = f"/ {ROOT}/unified rw - cgroup2 cgroup2 rw"
PERF = f"/ {ROOT}/perf_event rw shared:9 - cgroup cgroup rw,perf_event"


@pytest.fixture
def board(monkeypatch):
    def pretend(mounts, memberships, **files):
        files["/proc/self/mountinfo"] = "\n".join(f"30 20 0:26 {each}" for each in mounts)
        files["/proc/self/cgroup"] = "\n".join(memberships)
        monkeypatch.setattr(procfs, "read_text", lambda path: files.get(path, ""))

    return pretend


@pytest.mark.parametrize(
    ("mounts", "memberships", "folder", "name"),
    [
        ([UNIFIED], [f"0::{UNIT}"], ROOT + UNIT, f"{UNIT}/new"),
        ([HYBRID], ["1:cpu:/", f"0::{UNIT}"], f"{ROOT}/unified{UNIT}", f"{UNIT}/new"),
        ([HYBRID, PERF], ["3:perf_event:/", f"0::{UNIT}"], f"{ROOT}/perf_event", "/new"),
        ([f"/docker/1 {ROOT} rw - cgroup2 none rw"], ["0::/docker/1"], ROOT, "/new"),
        (
            [UNIFIED, f"{UNIT} {ROOT}{UNIT} rw - cgroup2 cgroup2 rw"],
            [f"0::{UNIT}"],
            ROOT + UNIT,
            f"/../../../../..{ROOT}{UNIT}/new",
        ),
    ],
    ids=["unified", "hybrid", "version 1", "container", "sandbox"],
)
def test_the_daemons_cgroup_is_found_where_perf_looks(board, mounts, memberships, folder, name):
    board(mounts, memberships)
    assert cgroups.own_folder() == folder
    assert cgroups.name_for_perf(f"{folder}/new") == name
    assert cgroups.controllers_below(folder) == []


def test_what_perf_cannot_follow_has_no_name(board):
    board([HYBRID, PERF], [])
    assert cgroups.name_for_perf(f"{ROOT}/unified{UNIT}") is None
    assert cgroups.name_for_perf(f"{ROOT}/perf_event/a,b") is None
    board([], ["0::/"])
    assert cgroups.own_folder() is None


def test_controllers_that_would_change_a_commands_limits_are_seen(board):
    board([UNIFIED], ["0::/"], **{f"{ROOT}/cgroup.subtree_control": "cpu memory"})
    assert cgroups.controllers_below(ROOT) == ["cpu", "memory"]
    board([f"/ {ROOT} rw - cgroup none rw,cpuset,perf_event"], ["1:cpuset,perf_event:/"])
    assert cgroups.controllers_below(ROOT) == ["cpuset"]


def test_every_event_is_given_the_cgroup():
    sampling = Sampling(99, None, off_cpu=True, wakeups=True)
    options = commands.record_options(PerfFeatures("perf"), sampling, Path("out"))
    held = commands.in_cgroup(options, CgroupScope("/a", only_pid=7))
    assert held == [*options, "-a", "-G", "/a,/a,/a", "-p", "7"]
    running = commands.in_cgroup(options, CgroupScope("/a"))
    assert running[3:5] == ["-e", "dummy"] and running[-3:] == ["-a", "-G", "/a,/a,/a,/a"]
