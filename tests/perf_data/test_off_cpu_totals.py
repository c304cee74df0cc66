"""`perf record --off-cpu`. Debian's perf is built without it, so its records are made here."""

import struct

import pytest

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare.sides import measured
from perfboard_converters import export
from perfboard_converters.load import load
from perfboard_converters.off_cpu_totals import MADE_UP_TIME_NS
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import records
from perfboard_converters.readers.perf_data.call_chains import USER_MARKER
from perfboard_converters.select import Selection, main_samples, select
from perfboard_core.errors import InputError
from tests.converters.test_perf_script import read
from tests.perf_data import crafted
from tests.perf_data.recordings import check_invariants, named_stacks
from tests.support import REPOSITORY

CASE = REPOSITORY / "tests/data/offcpu-time.txt"
MS = 1_000_000
OFF_CPU = Selection(event="offcpu-time")


def totals(profile, **selection):
    events = analyze(profile, AnalysisOptions(selection=Selection(**selection))).result.events
    return {each.name: (each.total, each.unit, each.top_functions[0].name) for each in events}


def test_the_other_samples_keep_their_clock():
    profile = load(CASE)
    assert (profile.has_wall_clock, profile.warnings) == (True, [])
    assert profile.end_ns - profile.start_ns == 501 * MS
    assert totals(profile) == {
        "cpu-clock": (3 * MS, "ns", "crunch"),
        "offcpu-time": (499 * MS, "ns", "poll"),
    }


def test_waiting_is_never_taken_for_work():
    result = analyze(load(CASE), AnalysisOptions(selection=OFF_CPU)).result
    assert result.activity.load is None
    assert "of the time off the CPU (499 ms)" in result.findings[0]
    assert main_samples(read(CASE.read_text().replace("cpu-clock", "cycles"))).event == "cycles"
    assert measured("offcpu-time", "ns") != measured("cpu-clock", "ns")


def test_totals_belong_to_no_stretch_of_time():
    assert not select(load(CASE), Selection(start_ns=500 * MS)).samples["offcpu-time"]
    with pytest.raises(InputError, match="not the wall clock"):
        select(load(CASE), Selection(event="offcpu-time", start_ns=MS))


@pytest.mark.parametrize("to", ["trace", "trace-samples", "cpuprofile"])
def test_totals_can_be_converted(tmp_path, to):
    text = CASE.read_text()
    total = text[text.index("app 10 [000] 1844") :]
    for profile in (read(text + total.replace("poll", "read")), read(total * 2)):
        with open(tmp_path / "out", "wb") as stream:
            export.write(select(profile, OFF_CPU), stream, to)
        again = analyze(load(tmp_path / "out")).result
        assert (again.activity.active_weight, again.has_wall_clock) == (998 * MS, False)


def test_totals_are_under_the_last_name():
    before, made_up, after = CASE.read_text().partition("app 10 [000] 1844")
    profile = read(before + made_up.replace("app", "sleep") + after)
    for name, expected in (("app", [3 * MS, 0]), ("sleep", [0, 499 * MS])):
        kept = select(profile, Selection(processes=name)).samples
        assert [sum(kept[event].weight) for event in ("cpu-clock", "offcpu-time")] == expected
    assert main_samples(select(profile, Selection(processes="sleep"))) is None


def test_totals_are_known_without_the_event_field():
    profile = read(CASE.read_text().replace(" cpu-clock:", "").replace(" offcpu-time:", ""))
    assert (list(profile.samples["offcpu-time"].weight), profile.has_wall_clock) == (
        [499 * MS],
        True,
    )


@pytest.mark.parametrize("in_payload", [False, True], ids=["call chain", "payload"])
def test_perf_data(tmp_path, in_payload):
    fields = crafted.FIELDS | layout.IDENTIFIER
    own_fields = fields & ~layout.CALLCHAIN | layout.RAW if in_payload else fields
    parts = [b"PERFILE2" + struct.pack("<Q", 16)]
    for number, config, kinds in ((1, 0, fields), (2, 10, own_fields)):
        attribute = struct.pack("<IIQQQ32xQ", layout.SOFTWARE, 64, config, 1, kinds, number)
        parts.append(crafted.raw(records.ATTRIBUTE, attribute))
    parts.append(crafted.raw(records.EVENT_UPDATE, struct.pack("<QQ16s", 2, 2, b"offcpu-time")))
    parts.append(crafted.mmap(0, 7, 0x1000, 0x1000, "/no/libc.so"))
    for time_ms in (100, 601):
        body = struct.pack("<Q", 1) + crafted.sample(time_ms * MS, 7, 0x1010, period=MS)[8:]
        parts.append(crafted.raw(records.SAMPLE, body, 2))
    chain = struct.pack("<4Q", 3, USER_MARKER, 0x1020, 0x9000)
    ids, period = ((0, 0), 1) if in_payload else ((7, 7), 499 * MS)
    head = struct.pack("<QQiiQQQ", 2, 0x1020, *ids, MADE_UP_TIME_NS, 0, period)
    if in_payload:
        payload = struct.pack("<iiQ", 7, 7, 499 * MS) + chain + bytes(8)
        parts.append(crafted.with_payload(crafted.raw(records.SAMPLE, head, 2), payload))
    else:
        parts.append(crafted.raw(records.SAMPLE, head + chain, 2))
    (tmp_path / "p.data").write_bytes(b"".join(parts))
    profile = load(tmp_path / "p.data")
    check_invariants(profile)
    assert not [text for text in profile.warnings if "damaged" in text]
    assert (profile.has_wall_clock, profile.start_ns, profile.end_ns) == (True, 100 * MS, 601 * MS)
    assert totals(profile, processes=7)["offcpu-time"] == (499 * MS, "ns", "[libc.so]")
    assert named_stacks(profile, "offcpu-time") == [("[unknown]", "[libc.so]")]
