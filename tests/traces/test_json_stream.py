"""However the JSON is laid out, cut or damaged."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perfboard_analyzer.analysis import analyze
from perfboard_analyzer.trace import with_slice_samples
from perfboard_converters.load import load
from perfboard_converters.readers import json_cursor
from perfboard_core.errors import InputError
from tests.schemas import validated
from tests.support import EXAMPLES
from tests.traces.files import event, node, profile_events, read, sample_rows, slice_rows
from tests.traces.test_cpuprofile import PROFILE

MISLEADING = st.lists(st.sampled_from(['"ph"', "},{", *'{}[]",:\\é \n']), max_size=6).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | MISLEADING,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.just("ph") | MISLEADING, inner, max_size=3)
    ),
    max_leaves=6,
)
TRACE = [
    event("M", "thread_name", 0, args={"name": "CrRendererMain"}),
    event("X", "RunTask", 0, 60_000, tdur=5),
    event("X", "FunctionCall", 5, 20_000, args={"data": {"url": "a.js", "lineNumber": 1}}),
    event("B", "Layout", 10, tts=1, args={"beginData": {"stackTrace": [{"url": "a.js"}]}}),
    event("E", "Layout", 20, tts=2),
    event("b", "load", 1, cat="blink.user_timing", id="0x1"),
    event("e", "load", 9, cat="blink.user_timing", id="0x1"),
    event("C", "queue", 3, args={"depth": 1}),
    *profile_events([node(1, "(root)"), node(2, "f", parent=1)], [2, 2], [1, 1]),
]


@contextlib.contextmanager
def runs_of(size_bytes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_cursor, "RUN_BYTES", size_bytes)
        yield


@given(
    st.lists(st.tuples(MISLEADING, VALUES), max_size=12),
    VALUES,
    st.sampled_from([1, 7, 200, 10**6]),
    st.sampled_from([None, 1]),
    st.randoms(),
)
def test_any_layout_and_any_buffer_size(items, extra, run_bytes, indent, rng):
    def shuffled(mapping):
        return dict(rng.sample(list(mapping.items()), len(mapping)))

    events = [
        shuffled(event("X", f"n{name}", at, 1, args={"a": args}))
        for at, (name, args) in enumerate(items)
    ]
    with runs_of(run_bytes):
        profile = read(shuffled({"traceEvents": events, "other": extra}), indent=indent)
    assert slice_rows(profile) == sorted((e["name"], e["ts"], 1) for e in events)
    assert ["no events" in warning for warning in profile.warnings] == ([] if items else [True])


@pytest.mark.parametrize("run_bytes", [16, 10**6])
def test_a_trace_cut_off_anywhere_gives_its_whole_events(run_bytes):
    parts = [json.dumps(event("X", 'a"}', at, 1, args={"b": [{}, {}]})) for at in range(4)]
    text = '{"traceEvents": [' + ", ".join(parts) + '], "metadata": {"a": 1}}'
    for length in range(len('{"traceEvents":'), len(text)):
        with runs_of(run_bytes):
            profile = read(text[:length].encode())
        assert len(profile.slices) == sum(part in text[:length] for part in parts)
        assert "cut off" in profile.warnings[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("content", [PROFILE, TRACE], ids=["cpuprofile", "trace"])
def test_as_windows_saves_it(content, encoding, tmp_path):
    text = json.dumps(content, indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "saved").write_bytes(("\ufeff" * (encoding == "utf-16-be") + text).encode(encoding))
    saved, plain = load(tmp_path / "saved"), read(content)
    assert (sample_rows(saved), slice_rows(saved)) == (sample_rows(plain), slice_rows(plain))


def test_odd_text_and_numbers_that_real_writers_produce():
    text = json.dumps(
        [
            event("X", "half \ud83d", 0, 1, id=2**70, args={"ratio": float("nan")}),
            event("X", "latin LATIN", "2", "1.5"),
        ]
    )
    profile = read(text.encode().replace(b"LATIN", b"\xe9"))
    assert slice_rows(profile) == [("half ?", 0, 1), ("latin \ufffd", 2, 1.5)]


@pytest.mark.parametrize("name", ["NaN", "-Infinity \\", '"NaN"', "\U0001f600", "\\ud83d"])
def test_fixing_an_event_leaves_its_good_strings_alone(name):
    events = [event("X", name, 0, 1, args={"low": float("-inf"), "half": "\udc00"})]
    assert slice_rows(read(events)) == [(name, 0, 1)]


@pytest.mark.parametrize("respell", [float, str])
@pytest.mark.parametrize("content", [PROFILE, TRACE], ids=["cpuprofile", "trace"])
def test_numbers_as_other_tools_write_them(content, respell):
    respelled, plain = read(json.loads(json.dumps(content), parse_int=respell)), read(content)
    assert sample_rows(respelled) == sample_rows(plain)
    assert respelled.slices == plain.slices


@pytest.mark.parametrize("name", [b"\\ud83d", b"\xe9", b"\t"])
def test_an_odd_name_does_not_cost_a_chunk_of_samples(name):
    profile = read(json.dumps(TRACE).encode().replace(b'"f"', b'"f%b"' % name))
    assert [row[1][0] for row in sample_rows(profile)] == ["f", "f"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b'{"name": "app", "version": "1"}', "keys name, version"),
        (b"{}", "is empty"),
        (b"[1, 2, 3]", "no trace events"),
        (b'[{"id": 1}]', "no trace events"),
        (b'[{"ph": "X", "ts": 1e18}]', "no trace events"),
        (b'{"traceEvents": 5}', "not a list"),
        (b'"text"', "not a JSON object"),
        (b'[{"ph": "X", "ts": 1} {"ph": "X"}]', "damaged near byte 22"),
        (b'[{"ph": "X", "ts": oops}]', "damaged near byte 19"),
        (b"[" * 100_000, "nested"),
        (b'{"a":' * 100_000, "nested"),
        (b'[{"ph":"X","args":' + b"[" * 9000 + b"]" * 9000 + b'},{"ph":"X"}]', "nested"),
        (b'{"head":' + b'{"children":[' * 9000, "nested"),
        (b'{"samples":' + b"[" * 100_000 + b"]", "node ids"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_files_get_a_clear_error(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_one_value_may_not_fill_the_memory(monkeypatch):
    monkeypatch.setattr(json_cursor, "MAX_VALUE_BYTES", 1 << 20)
    large = "x" * (3 << 20)
    assert len(read({"traceEvents": TRACE, "metadata": {"sourceMap": large}}).slices) == 3
    with pytest.raises(InputError, match="over 1 MiB"):
        read([event("X", large, 0, 1)])


def test_what_follows_the_json_is_mentioned():
    assert "not read" in read(json.dumps(TRACE).encode() * 2).warnings[0]


def places(value):
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys:
        yield value, key
        if isinstance(value[key], list | dict):
            yield from places(value[key])


@settings(max_examples=6 * EXAMPLES)
@given(st.sampled_from([PROFILE, TRACE, TRACE[:-2]]), VALUES, st.randoms(use_true_random=False))
def test_a_wrong_value_anywhere_is_no_crash(content, wrong, rng):
    content = json.loads(json.dumps(content))
    holder, key = rng.choice(list(places(content)))
    holder[key] = wrong
    try:
        profile = read(content)
    except InputError:
        return
    profile = with_slice_samples(profile)
    assert profile.start_ns <= profile.end_ns
    for samples in profile.samples.values():
        assert min(samples.weight, default=0) >= 0
        assert min(samples.stack, default=0) >= 0
    analysis = analyze(profile)
    validated("analyze", analysis.to_json())
    analysis.document(10)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (b"[]", "holds no events"),
        (b'{"traceEvents": []}', "holds no events"),
        (b'{"nodes": [{"id": 1, "callFrame": {}}], "samples": []}', "holds no samples"),
    ],
)
def test_an_empty_file_says_that_it_is(text, reason):
    (warning,) = read(text).warnings
    assert reason in warning


def test_a_number_cut_in_two_is_not_text_after_the_json():
    text = b'{"nodes": [{"id": 1, "callFrame": {}}], "samples": [1, 1], "timeDeltas": [100, 10'
    warnings = read(text).warnings
    assert "cut off" in warnings[0]
    assert not any("follows" in warning for warning in warnings)
