import io
import json
from collections import Counter

import pytest

from perfboard_analyzer.analysis import analyze
from perfboard_analyzer.report.text import write_text
from perfboard_converters.load import load
from tests.schemas import validated
from tests.support import corpus_cases, run_cli

EVENTS = [
    {"ph": "X", "name": "Paint", "cat": "paint", "pid": 1, "tid": 1, "ts": 60_000, "dur": 20_000},
    {"ph": "X", "name": "RunTask", "cat": "task", "pid": 1, "tid": 1, "ts": 0, "dur": 90_000},
    {"ph": "X", "name": "parse", "cat": "js", "pid": 1, "tid": 1, "ts": 10_000, "dur": 40_000},
    {"ph": "M", "name": "thread_name", "pid": 1, "tid": 1, "args": {"name": "CrRendererMain"}},
]


@pytest.fixture
def trace(tmp_path):
    path = tmp_path / "trace.json"
    path.write_text(json.dumps(EVENTS))
    return path


def json_of(*arguments):
    result = run_cli("analyze", "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return validated("analyze", json.loads(result.stdout))


def self_times(result):
    return {function["name"]: function["self_us"] for function in result["functions"]}


def test_a_trace_without_samples_answers_from_its_slices(trace):
    result = json_of(trace, "--between", "parse", "paint", "--function", "RunTask")
    assert (result["schema"], result["samples"], result["samples_by_event"]) == (1, 0, {})
    assert (result["duration_us"], result["lost_samples"], result["unit"]) == (90_000, 0, "us")
    assert self_times(result) == {"parse": 40_000, "RunTask": 30_000, "Paint": 20_000}
    assert result["milestones"][0]["duration_us"] == 50_000
    assert [callee["name"] for callee in result["calls"][0]["callees"]] == ["parse", "Paint"]
    assert len(result["trace"]["long_tasks"]) == 1


def test_filters_and_thresholds_reach_the_analysis(trace):
    result = json_of(trace, "--category", "task", "--start", "30ms", "--long-task", "70ms")
    assert self_times(result) == {"RunTask": 60_000}
    assert result["trace"]["long_tasks"] == []


def test_the_report_leads_with_findings_and_the_page_is_written(trace):
    page = trace.with_name("report.html")
    result = run_cli("analyze", "-", "--html", page, input=trace.read_text())
    assert result.stdout.split("\n\n")[1].startswith("* 1 long task")
    assert "parse" in page.read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--thread", "nobody"], "no thread matches 'nobody'"),
        (["--deadline", "frame=33"], "as in frame=33ms"),
        (["--deadline", "frame=33ms"], "no span is named 'frame'; there are only: Paint"),
        (["--region", "parse", "--bucket", "0"], "longer than zero"),
        (["--html", "trace.json"], "would overwrite the input"),
    ],
)
def test_mistakes_are_explained(trace, arguments, message):
    result = run_cli("analyze", trace, *arguments, cwd=trace.parent)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert json.loads(trace.read_text()) == EVENTS


def analyzed(path):
    """The JSON of a file, once its reports have been seen to be written."""
    analysis = analyze(load(path))
    write_text(analysis.document(100), io.StringIO())
    write_text(analysis.document(), brief := io.StringIO())
    assert len(brief.getvalue().splitlines()) <= 100
    return validated("analyze", analysis.to_json())


@pytest.mark.parametrize(("path", "expected"), corpus_cases("cpuprofile"))
def test_public_profiles(path, expected):
    result = analyzed(path)
    assert (result["samples"], result["duration_us"]) == (
        expected["samples"],
        expected.get("timestamps_span_us", expected["duration_us"]),
    )
    samples = Counter()
    for function in result["functions"]:
        samples[function["name"]] += function["self_samples"]
    for name, count in expected["top_self"]:
        is_apart = name in ("(idle)", "(program)", "(garbage collector)")
        assert samples[name] == (0 if is_apart else count)


@pytest.mark.parametrize(("path", "expected"), corpus_cases("trace"))
def test_public_traces(path, expected):
    result = analyzed(path)
    assert result["samples"] == expected["profile_samples"]
    assert result["trace"]["events"] == expected["events"]
    assert len(result["trace"]["long_tasks"]) == expected["long_tasks"]


@pytest.mark.parametrize(
    ("path", "expected"), [*corpus_cases("perfscript"), *corpus_cases("perfdata")]
)
def test_public_recordings(path, expected):
    assert analyzed(path)["samples"] == expected["samples"]


def test_json_survives_an_argument_that_is_not_unicode(trace):
    assert json_of(trace, "--region", "\udcff")["patterns"] == {"\udcff": []}
