"""Events that perf names by kind of core."""

import io
import json
import struct
import subprocess

import msgspec
import pytest

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare.sides import measured
from perfboard_converters import export
from perfboard_converters.core_kinds import recorded_counts, samples_asked_for
from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_script import read_perf_script
from perfboard_converters.run_export import convert_pass
from perfboard_converters.select import Selection, main_samples, select
from perfboard_core.events import recorded_name
from perfboard_core.manifest import EventTotal, Manifest, Pass
from perfboard_core.run_folder import RunFolder
from tests.perf_data import crafted
from tests.perf_data.recordings import check_invariants, record
from tests.support import REPOSITORY

CASE = REPOSITORY / "tests/data/two-core-kinds.txt"
LITTLE, BIG = "armv8_cortex_a53/cycles/", "armv8_cortex_a72/cycles/"


def text_of(*events):
    """The n-th event has one sample, of weight n, in the function fn."""
    return "".join(
        f"app 10 1.00000{n}: {n} {event}:\n\t401000 f{n} (/opt/app)\n\n"
        for n, event in enumerate(events, 1)
    )


def read(*events):
    return read_perf_script(io.BytesIO(text_of(*events).encode()), ReadOptions())


def written(profile, to):
    export.write(profile, stream := io.BytesIO(), to)
    return stream.getvalue().decode()


def test_the_report_is_of_both_kinds_and_gives_the_split():
    analysis = analyze(load(CASE))
    result = analysis.to_json()
    assert (result["event"], result["samples_by_event"]) == ("cycles", {LITTLE: 1, BIG: 9})
    own = {each["name"]: each["self_weight"] for each in result["functions"]}
    assert own == {"crunch": 9000, "startup": 1000, "main": 0}
    assert [
        (each["name"], each["event"], each["share"], each["top_functions"][0]["name"])
        for each in result["core_kinds"]
    ] == [("armv8_cortex_a72", BIG, 0.9, "crunch"), ("armv8_cortex_a53", LITTLE, 0.1, "startup")]
    assert any("% on armv8_cortex_a72, 10" in finding for finding in result["findings"])
    assert "10 cycles samples" in analysis.document().summary
    assert result["warnings"] == []


def test_the_split_follows_a_filter():
    options = AnalysisOptions(selection=Selection(end_ns=3_500_000))
    kinds = analyze(load(CASE), options).result.core_kinds
    assert [(each.samples, each.share) for each in kinds] == [(3, 0.75), (1, 0.25)]


def test_a_converted_file_has_both_kinds():
    assert written(load(CASE), "folded") == "app;main;startup 1000\napp;main;crunch 9000\n"
    notes = json.loads(written(load(CASE), "cpuprofile"))["$perfboard"]
    assert notes["core_kinds"] == {"armv8_cortex_a53": 1000, "armv8_cortex_a72": 9000}


@pytest.mark.parametrize(("event", "count"), [("cycles", 10), (LITTLE, 1), (BIG, 9)])
def test_each_name_can_be_chosen(event, count):
    samples = main_samples(select(load(CASE), Selection(event=event)))
    assert (samples.event, len(samples)) == (event, count)


@pytest.mark.parametrize(
    ("recorded", "asked", "weights"),
    [
        ("cpu_core/cycles_k/ cpu_atom/cycles_k/ cpu-clock", "cycles:k", [1, 2]),
        ("cpu_core/cycles/u cpu_atom/cycles/u", "cpu_atom/cycles/", [2]),
    ],
)
def test_an_event_can_be_chosen_as_it_was_asked_for(recorded, asked, weights):
    chosen = select(read(*recorded.split()), Selection(event=asked))
    assert list(main_samples(chosen).weight) == weights


@pytest.mark.parametrize(
    ("recorded", "name"),
    [
        ("cpu_core/cycles/u cpu_atom/cycles/u cpu_lowpower/cycles/u", "cycles:u"),
        ("cpu_atom/cycles:Pu/ cpu_core/cycles:Pu/", "cycles:Pu"),
        ("cpu_atom/cycles/uk cpu_core/cycles/ku", "cycles:uk"),
        ("cpu_core/cycles,period=9/ cpu_atom/cycles,freq=99,call-graph=fp/", "cycles"),
        ("cpu_core/event=0x3c,name=c/ cpu_atom/event=0x3d,name=c/", "c"),
        ("cpu_core/mem-loads,ldlat=30/P cpu_atom/mem-loads,ldlat=30/P", "cpu/mem-loads,ldlat=30/P"),
        ("armv8_pmuv3_0/event=0x11/k armv8_pmuv3_1/event=0x11/k", "cpu/event=0x11/k"),
        ("armv7_cortex_a7/r08/ armv7_cortex_a15/r08/", "r08"),
        ("armv8_cortex_a55/cycles/P armv9_cortex_x2/cycles/P", "cycles:P"),
        ("apple_icestorm_pmu/cycles/ apple_firestorm_pmu/cycles/", "cycles"),
    ],
)
def test_spellings_of_one_event(recorded, name):
    profile = read(*recorded.split())
    assert list(profile.samples) == [name]
    assert recorded_counts(profile.samples.values()) == dict.fromkeys(recorded.split(), 1)
    for weight, event in enumerate(recorded.split(), 1):
        assert list(main_samples(select(profile, Selection(event=event))).weight) == [weight]


@pytest.mark.parametrize(
    "recorded",
    [
        "cpu_core/cycles/u cpu_atom/cycles/k",
        "cpu_core/cycles/ cpu_atom/instructions/",
        "cpu_core/event=0x3c/ cpu_atom/event=0xc0/",
        "cpu_core/cycles,period=1/ cpu_core/cycles,period=2/",
        "armv8_cortex_a55/cycles/ arm_dsu_0/cycles/",
        "uncore_imc_0/clockticks/ uncore_imc_1/clockticks/",
        "software/config=2/ software/config=1/",
    ],
)
def test_other_events_stay_apart(recorded):
    assert list(read(*recorded.split()).samples) == recorded.split()


def test_an_event_that_was_sampled_twice_is_not_counted_twice():
    samples = read("cycles", LITTLE, BIG).samples
    assert {name: sum(s.weight) for name, s in samples.items()} == {"cycles": 1, "cycles#2": 5}


def test_what_can_be_compared():
    assert measured("cpu_core/event=0x3c/", "count") == measured("cpu/event=0x3c/", "count")
    assert measured(BIG, "count") == measured("cycles", "count")
    assert measured("software/config=2/", "count") != measured("software/config=5/", "count")


def test_perf_data_and_its_text_agree(perf, build, tmp_path):
    """perf takes no slash in `name=`, so the names are patched in afterwards."""
    little, big = (name.replace("/", "_") for name in (LITTLE, BIG))
    events = f"cpu-clock/name={little},freq=500/,task-clock/name={big},freq=900/"
    path = record(perf, tmp_path / "p.data", "-e", events, "-g", build("duty.c"), 2)
    path.write_bytes(path.read_bytes().replace(b"_cycles_", b"/cycles/"))
    text = subprocess.run([perf, "script", "-i", path], capture_output=True, check=True).stdout
    profile, printed = load(path), read_perf_script(io.BytesIO(text), ReadOptions())
    check_invariants(profile)
    assert list(profile.samples) == list(printed.samples) == ["cycles"]
    counts = {name: text.count(name.encode()) for name in (LITTLE, BIG)}
    assert recorded_counts(profile.samples.values()) == counts
    assert recorded_counts(printed.samples.values()) == counts


def test_events_of_one_name_are_split_by_their_pmus(tmp_path):
    """An older perf keeps the `name=` that each kind of core's event was given."""
    fields = crafted.FIELDS | crafted.layout.IDENTIFIER
    parts, pmus = [b"PERFILE2" + struct.pack("<Q", 16)], struct.pack("<QI", 16, 2)
    for number, pmu in ((8, b"armv8_cortex_a53"), (9, b"armv8_cortex_a72")):
        attribute = struct.pack("<IIQQQ32xQ", number, 64, 0x11, 1000, fields, number)
        name = struct.pack("<QQ8s", 2, number, b"cycles")
        parts += crafted.raw(records.ATTRIBUTE, attribute), crafted.raw(records.EVENT_UPDATE, name)
        pmus += struct.pack("<II26s", number, 26, pmu)
    parts.append(crafted.raw(records.FEATURE, pmus))
    for time_ns, number in enumerate((9, 8, 9, 9), 1):
        body = struct.pack("<Q", number) + crafted.sample(time_ns, 7, 1)[8:]
        parts.append(crafted.raw(records.SAMPLE, body, 2))
    (tmp_path / "p.data").write_bytes(b"".join(parts))
    result = analyze(load(tmp_path / "p.data")).result
    assert result.samples_by_event == {"cycles": 4}
    shares = {kind.name: kind.share for kind in result.core_kinds}
    assert shares == {"armv8_cortex_a72": 0.75, "armv8_cortex_a53": 0.25}


@pytest.mark.parametrize(
    ("asked", "recorded", "found"),
    [
        ("page-faults", "cpu-clock:u page-faults:u", "page-faults:u"),
        ("cycles:k", "cycles cycles_k", "cycles_k"),
        ("cycles:k", "cpu_core/cycles_k/", "cpu_core/cycles_k/"),
        ("cycles:pp", "cycles:u cycles:ppu", "cycles:ppu"),
        ("cycles", "cycles:uH", "cycles:uH"),
        ("cycles:k", "cycles:u", None),
        ("software/config=2/", "software/config=1,freq=9/", None),
        (LITTLE, BIG, None),
    ],
)
def test_which_event_perf_was_asked_for(asked, recorded, found):
    assert recorded_name(asked, recorded.split()) == found


def test_a_name_for_any_core_is_not_taken_for_one_kind():
    assert len(samples_asked_for(load(CASE).samples, "cycles")) == 10


@pytest.mark.parametrize(
    ("recorded", "expected"),
    [
        ((LITTLE, BIG), {"cycles": ["f2", "f1"]}),
        ((LITTLE, BIG), {LITTLE: ["f1"], BIG: ["f2"]}),
        (("cpu_core/cycles_k/", "cpu_atom/cycles_k/"), {"cycles:k": ["f2", "f1"]}),
        (
            ("software/config=2,freq=999/", "software/config=1,freq=999/"),
            {"software/config=2/": ["f1"], "software/config=1/": ["f2"]},
        ),
    ],
)
def test_each_event_of_a_run_has_its_own_top_functions(tmp_path, recorded, expected):
    (tmp_path / "perf-process.data").write_text(text_of(*recorded))
    totals = [EventTotal(name, "process", total=3, sampled=True) for name in expected]
    only_pass = Pass("process", "perf-process.data", events=list(expected))
    folder = RunFolder(tmp_path, Manifest(passes=[only_pass], event_totals=totals))
    folder.save()
    usage = {"format": 1, "frames": [], "events": json.loads(msgspec.json.encode(totals))}
    (tmp_path / "usage.json").write_text(json.dumps(usage))
    profile = load(tmp_path)
    folder.manifest.record_conversion(only_pass, convert_pass(profile, tmp_path)[1])
    for found in (folder.manifest.event_totals, analyze(profile).result.events):
        assert {each.name: [f.name for f in each.top_functions] for each in found} == expected
