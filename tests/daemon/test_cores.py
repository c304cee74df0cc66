"""Boards with two kinds of core, with stand-ins for their sysfs and their perf."""

import asyncio
import sys

import pytest

from perfboard_controller.perf import commands
from perfboard_controller.perf.cores import Cores
from perfboard_controller.perf.counts import CountReader, combined_counts
from perfboard_controller.perf.messages import explain, paranoid_remedy
from perfboard_controller.perf.probe import Probe
from perfboard_controller.perf.selectors import selectors_for
from perfboard_controller.processes.scratch import Scratch
from perfboard_core.spec import Scope

LITTLE, BIG = "armv8_cortex_a53", "armv8_cortex_a72"
PMUS = {
    LITTLE: ("0-3", ["cpu_cycles", "pc_write_retired", "ld_retired"]),
    BIG: ("4-5", ["cpu_cycles", "pc_write_retired"]),
}
# It opens an event on the CPUs of -C, or else with -a on all that the event's PMU lists.
PERF = """
import re, sys
arguments = sys.argv[1:]
events = [arguments[at + 1] for at, word in enumerate(arguments) if word == "-e"]
if arguments[0] == "evlist":
    print(open(arguments[-1]).read())
names = []
for event in events:
    listed = {{"a53": {{0, 1, 2, 3}}, "a72": {{4, 5}}}}.get(event.split("/")[0][-3:])
    cpus = listed if "-a" in arguments and listed else set()
    if "-C" in arguments:
        cpus = set(map(int, arguments[arguments.index("-C") + 1].split(",")))
    if re.search("name=r[0-9a-f]+/", event):
        sys.exit("event syntax error")
    if cpus & {offline}:
        sys.exit("Error:\\nNo such device - did you specify an out-of-range profile CPU?")
    names.append(re.sub(r".*name='?([^/']*).*", r"\\1", event))
    count = "<not supported>" if listed and cpus - listed else 10 * (len(cpus) or 1)
    if arguments[0] == "stat":
        print(f"{{count}};;{{names[-1]}};1000;100.00", file=sys.stderr)
if arguments[0] == "record":
    open(arguments[arguments.index("-o") + 1], "w").write("\\n".join(names))
"""


@pytest.fixture
def probe_event(tmp_path, monkeypatch):
    def probe(name, *, offline=(), system_wide=True):
        for pmu, (cpus, events) in PMUS.items():
            folder = tmp_path / "bus/event_source/devices" / pmu
            (folder / "events").mkdir(parents=True, exist_ok=True)
            (folder / "cpus").write_text(f"{cpus}\n")
            for event in events:
                (folder / "events" / event).touch()
        (tmp_path / "devices/system/cpu").mkdir(parents=True, exist_ok=True)
        online = ",".join(str(cpu) for cpu in range(6) if cpu not in offline)
        (tmp_path / "devices/system/cpu/online").write_text(online)
        perf = tmp_path / "perf"
        perf.write_text(f"#!{sys.executable} -S\n{PERF.format(offline=set(offline))}")
        perf.chmod(0o755)
        features = commands.PerfFeatures(str(perf), system_wide=True)
        cores, scratch = Cores.read(tmp_path), Scratch(tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(Cores, "read", lambda: cores)
            try:
                trial = Probe(str(perf), scratch).event(features, name, system_wide=system_wide)
                return asyncio.run(trial)
            finally:
                scratch.close()

    return probe


@pytest.mark.parametrize(
    ("name", "little", "big", "natives"),
    [
        ("branches", ["pc_write_retired"], ["pc_write_retired"], ["pc_write_retired"] * 2),
        (
            "branches",
            ["pc_write_retired"],
            ["br_retired", "pc_write_retired"],
            ["pc_write_retired"] * 2,
        ),
        ("branches", ["pc_write_retired"], ["br_retired"], ["pc_write_retired", "br_retired"]),
        ("r08", [], [], ["config=0x08"] * 2),
        ("dTLB-loads", ["l1d_tlb"], ["l1d_tlb"], ["l1d_tlb"] * 2),
        ("mem_access", ["mem_access"], ["mem_access"], ["mem_access"] * 2),
    ],
)
def test_an_event_is_opened_on_each_pmu(name, little, big, natives):
    pmus = {LITTLE: frozenset(little), BIG: frozenset(big)}
    assert selectors_for(name, pmus, user_only=False) == [
        f"{pmu}/{native},name={name}/" for pmu, native in zip(pmus, natives, strict=True)
    ]


def test_a_raw_event_keeps_its_name_where_perf_wants_it_quoted(probe_event):
    event = probe_event("r08", system_wide=False)
    assert event.selectors == tuple(f"{pmu}/config=0x08,name='r08'/" for pmu in PMUS)
    assert (event.counted, event.sampled) == (True, True)


@pytest.mark.parametrize(
    ("name", "reason"),
    [("ld_retired", f"{LITTLE}/ld_retired/"), ("L1-dcache-stores", "one kind of core only")],
)
def test_one_clusters_count_does_not_pass_for_the_whole(probe_event, name, reason):
    event = probe_event(name, system_wide=False)
    assert (event.counted, reason in event.reason) == (False, True)


def test_the_system_is_counted_on_the_cores_that_are_online(probe_event):
    event = probe_event("cycles", offline=[2])
    assert (event.counted, event.sampled, "cpu2/online" in event.reason) == (True, False, True)
    groups = commands.stat_groups([event])
    lines = [commands.stat_options(commands.PerfFeatures("perf"), group)[4:] for group in groups]
    assert lines == [
        ["-e", f"{LITTLE}/cpu_cycles,name=cycles/", "-C", "0,1,3"],
        ["-e", f"{BIG}/cpu_cycles,name=cycles/"],
    ]
    readers = [CountReader(group, Scope.SYSTEM) for group in groups]
    for reader, line in zip(
        readers, ("0.5;30;;cycles;9;100.00", "0.4;20;;cycles;9;100.00"), strict=True
    ):
        reader.feed(line)
    assert combined_counts(readers)["cycles"].rate_per_s == 30 / 0.5 + 20 / 0.4
    readers[0].close()
    assert combined_counts(readers)["cycles"].total is None  # a part is not the total
    readers[1].close()
    assert combined_counts(readers)["cycles"].total == 50


def test_a_cluster_that_is_offline_is_left_out_of_the_system_but_not_of_a_process(probe_event):
    event = probe_event("cycles:k", offline=[4, 5])
    assert (event.selectors, event.sampled) == ((f"{LITTLE}/cpu_cycles,name=cycles_k/k",), True)
    assert len(probe_event("cycles", offline=[4, 5], system_wide=False).selectors) == 2


@pytest.mark.parametrize(
    ("stderr", "fix"),
    [
        (
            "Error:\nYou may not have permission to collect stats.\n\n"
            "Consider tweaking /proc/sys/kernel/perf_event_paranoid,\n"
            "      Ignore mlock limit after perf_event_mlock_kb without CAP_IPC_LOCK\n",
            paranoid_remedy(0),
        ),
        (
            "check /proc/sys/kernel/kptr_restrict and /proc/sys/kernel/perf_event_paranoid.\n"
            "Permission error mapping pages.\n"
            "Consider increasing /proc/sys/kernel/perf_event_mlock_kb,\n",
            "kernel.perf_event_mlock_kb=",
        ),
    ],
    ids=["denied", "locked memory"],
)
def test_a_denial_is_told_from_a_lack_of_locked_memory(stderr, fix):
    assert fix in explain(stderr).fix
