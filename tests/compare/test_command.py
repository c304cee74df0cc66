import json
import subprocess

import pytest

from tests.schemas import validated
from tests.support import PERFBOARD, REPOSITORY, run_cli


def write_trace(path, frame_ms):
    """A thousand frames, as a program's own trace would hold them."""
    events = [
        {"ph": "X", "name": name, "cat": category, "pid": 1, "tid": 1}
        | {"ts": index * 100_000, "dur": frame_ms(index) * 1000}
        for index in range(1000)
        for name, category in (("draw", "app"), ("frame", "blink.user_timing"))
    ]
    path.write_text(json.dumps(events))
    return path


@pytest.fixture
def traces(tmp_path):
    steady = write_trace(tmp_path / "steady.json", lambda index: 10)
    return steady, write_trace(tmp_path / "later.json", lambda index: 10 if index < 500 else 40)


def test_real_recordings_name_the_slower_function(perf, build, tmp_path):
    program = build(REPOSITORY / "tests" / "compare" / "fixed_work.c")

    def record(name, percent_more):
        command = [perf, "record", "-qN", "-e", "cpu-clock:u", "-F", "4000", "-o", tmp_path / name]
        subprocess.run([*command, program, "100", str(percent_more)], check=True)
        return tmp_path / name

    before, after, page = record("before", 0), record("after", 400), tmp_path / "page.html"
    result = run_cli("compare", before, after, "--fail-over", 10, "--json", "--html", page)
    assert result.returncode == 1, result.stderr
    report = validated("compare", json.loads(result.stdout))
    assert report["functions"][0]["name"] == "decode"
    assert "decode" in [each["name"] for each in report["regressions"]]
    assert "Differential flame graph" in page.read_text(encoding="utf-8")
    assert run_cli("compare", before, before, "--fail-over", 0).returncode == 0


def test_only_the_gate_sets_the_exit_code(traces):
    result = run_cli("compare", *traces, "--deadline", "frame=33ms")
    assert result.returncode == 0
    assert "Span frame misses its deadline more often: 0.0 % → 50.0 %" in result.stdout
    assert run_cli("compare", *traces, "--fail-over", 10).returncode == 1


def test_the_gate_fails_even_when_nobody_reads_the_report(traces):
    command = [*PERFBOARD, "compare", *traces, "--fail-over", "10", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        process.stdout.close()
    assert process.returncode == 1


def test_the_page_never_replaces_a_file_of_a_run(traces, tmp_path):
    result = run_cli("compare", tmp_path, traces[0], "--html", traces[1])
    assert (result.returncode, "would overwrite" in result.stderr) == (2, True)


def test_several_runs_a_side(traces):
    report = validated(
        "compare", json.loads(run_cli("compare", *traces, "vs", traces[0], "--json").stdout)
    )
    assert (report["before"]["runs"], report["after"]["runs"]) == (2, 1)
    assert (report["total"]["before_us"], report["total"]["after_us"]) == (17_500_000, 10_000_000)


def test_two_ranges_of_one_input(traces):
    parts = ("--before-part", "..10s", "--after-part", "60s..70s")
    result = run_cli("compare", traces[1], *parts, "--json")
    report = validated("compare", json.loads(result.stdout))
    assert (report["total"]["before_us"], report["total"]["after_us"]) == (1_000_000, 4_000_000)
    assert report["spans"][0]["count"] == {"before": 100, "after": 100}
    assert "cut at a fixed length" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("steady.json", "give BEFORE AFTER"),
        ("steady.json later.json later.json", "'old/* vs new/*'"),
        ("steady.json vs", "give BEFORE AFTER"),
        ("steady.json steady.json vs later.json", "given twice"),
        ("steady.json absent.json", "absent.json"),
        ("steady.json later.json --html later.json", "would overwrite"),
        ("steady.json later.json --fail-over nan", "a percentage"),
        ("steady.json later.json --min-share nan", "a percentage"),
        ("steady.json later.json --after-part 500s..", "after: the time range starts at 500 s"),
    ],
)
def test_mistakes_are_explained(traces, tmp_path, arguments, message):
    result = run_cli("compare", *arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
