"""The assessment, on profiles whose every sample is chosen."""

from dataclasses import replace

import pytest

from perfboard_converters.assessment import assess
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import (
    IDLE_FRAME,
    TIME_UNIT,
    Binary,
    Frame,
    MissingSymbols,
    RunInfo,
    Samples,
)
from perfboard_core.manifest import EventTotal, Manifest, Pass

LIBC = "/usr/lib/libc.so.6"
JUNK = Frame("[unknown]", resolved=False)
WHOLE = [Frame(name, "/app") for name in ("main", "run", "work")]


def unnamed(library):
    return Frame(f"[{library}]", library, resolved=False)


def profile_of(*stacks, call_graph="fp", recorded=None, **changes):
    """From pairs of a count and a list of frames, outermost first."""
    builder = ProfileBuilder("perf.data")
    samples = builder.samples["cpu-clock"] = Samples("cpu-clock", TIME_UNIT, call_graph=call_graph)
    for count, frames in stacks:
        for _ in range(count):
            samples.append(
                len(samples), builder.add_thread(1, 1), builder.stacks.add_path(frames), 1
            )
    run = recorded and RunInfo(Manifest(passes=[recorded], main_pass="first"), recorded)
    return replace(builder.build(), run=run, **changes)


def found(*stacks, **options):
    return {each.code: each for each in assess(profile_of(*stacks, **options))}


def test_a_sound_recording_has_no_diagnostics():
    assert found((50, WHOLE)) == {}


def test_lost_throttled_and_missing_samples():
    recorded = Pass("second", "", frequency_hz=1000, target_cpu_s=2.0)
    diagnostics = found(recorded=recorded, lost_samples=10, throttle_count=2)
    assert list(diagnostics) == ["lost-samples", "throttled", "no-samples"]
    throttled = diagnostics["throttled"]
    assert throttled.remedy == "lower the frequency with --second-frequency"
    assert throttled.for_ide().remedy.endswith('the setting "secondAnalysis.frequency"')


@pytest.mark.parametrize("call_graph", ["fp", "dwarf"])
def test_smaller_samples_are_advised_only_where_they_are_large(call_graph):
    lost = found((50, WHOLE), call_graph=call_graph, lost_samples=5)["lost-samples"]
    assert ("--call-graph fp" in lost.remedy) == (call_graph == "dwarf")


@pytest.mark.parametrize(("work_count", "is_few"), [(49, True), (50, False)])
def test_work_is_counted_exactly_among_many_idle_samples(work_count, is_few):
    assert ("few-samples" in found((30_000, [IDLE_FRAME]), (work_count, WHOLE))) == is_few


@pytest.mark.parametrize(
    ("library", "reason", "advice"),
    [
        ("/app", MissingSymbols.STRIPPED, "--symfs"),
        ("[jit]", MissingSymbols.NO_JIT_MAP, "--perf-basic-prof"),
        ("[jit]", None, "--perf-basic-prof"),
        ("[kernel.kallsyms]", MissingSymbols.HIDDEN, "kptr_restrict"),
        ("", None, "record again"),
    ],
)
def test_missing_names_get_the_advice_for_their_cause(library, reason, advice):
    binaries = [Binary(library, missing_symbols=reason)]
    unknown = found((50, [*WHOLE, unnamed(library)]), binaries=binaries)["unknown-symbols"]
    assert len(unknown.actions) == 1
    assert advice in unknown.remedy


@pytest.mark.parametrize(("count", "level"), [(4, None), (20, "note"), (60, "warning")])
def test_the_level_of_missing_names_follows_their_share(count, level):
    unknown = found((1000, WHOLE), (count, [*WHOLE, unnamed("/lib.so")])).get("unknown-symbols")
    assert (unknown and unknown.level) == level


@pytest.mark.parametrize(
    ("frames", "rebuild"),
    [
        ([Frame("work", "/app")], "app"),
        ([JUNK, JUNK, JUNK, Frame("work", "/app")], "app"),
        ([Frame("run", "/app"), Frame("work", "/libz.so")], "app"),
        ([Frame("run", "/app"), Frame("work", "/app")], None),
        ([Frame("memcpy", LIBC)], None),
        ([Frame("hot", "[jit]")], None),
    ],
)
def test_only_a_binary_without_frame_pointers_is_to_be_rebuilt(frames, rebuild):
    remedy = found((50, frames))["shallow-stacks"].remedy
    assert remedy.startswith("copy the stacks with --call-graph dwarf")
    assert f"build {rebuild} with -fno-omit" in remedy if rebuild else "build" not in remedy


@pytest.mark.parametrize("frames", [[WHOLE[0]], [unnamed(LIBC), Frame("worker", "/app")]])
def test_a_short_stack_that_reaches_its_threads_start_is_whole(frames):
    assert "shallow-stacks" not in found((50, frames))


@pytest.mark.parametrize(("count", "is_shallow"), [(9, False), (10, True)])
def test_a_few_stacks_from_a_programs_start_say_nothing_of_its_callers(count, is_shallow):
    assert ("shallow-stacks" in found((count, [Frame("brk", LIBC)]))) == is_shallow


def test_a_binary_with_a_sliver_of_the_short_stacks_is_not_blamed():
    shallow = found((97, [Frame("work", "/app")]), (3, [Frame("crc", "/libz.so")]))
    assert "libz" not in shallow["shallow-stacks"].text


@pytest.mark.parametrize(
    ("recorded", "is_advised"),
    [
        (Pass("first", ""), True),
        (Pass("second", ""), True),
        (Pass("first", "", off_cpu=True), False),
        (Pass("process", ""), False),
    ],
)
def test_off_cpu_is_advised_only_for_a_pass_that_it_would_change(recorded, is_advised):
    few = found((20, WHOLE), recorded=recorded)["few-samples"]
    assert ("--off-cpu" in few.remedy) == is_advised


@pytest.mark.parametrize(
    ("weights", "counted", "scope", "is_far_off"),
    [
        ([1, 1, 8, 455], 44, "first", True),
        ([1, 1, 8], 44, "first", True),
        ([1, 1, 8, 40], 44, "first", False),
        ([1], 9, "first", False),
        ([1, 1, 8, 455], 44, "system", False),
    ],
)
def test_weights_that_are_far_from_the_count_say_so(weights, counted, scope, is_far_off):
    profile = profile_of((50, WHOLE), recorded=Pass("first", ""))
    faults = profile.samples["page-faults"] = Samples("page-faults", "count")
    for time_ns, weight in enumerate(weights):
        faults.append(time_ns, 0, profile.samples["cpu-clock"].stack[0], weight)
    totals = [EventTotal("page-faults", scope, total=counted, sampled=True)]
    profile.run.manifest.event_totals = totals
    expected = f"the samples of page-faults add up to {sum(weights)}, but {counted} were counted"
    assert [each.message.partition(", so")[0] for each in assess(profile)] == [
        expected
    ] * is_far_off
