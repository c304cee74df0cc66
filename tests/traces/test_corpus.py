"""Files that real tools wrote."""

import json
import shutil
import subprocess
from collections import Counter

import pytest

from perfboard_converters.load import load
from tests.support import corpus_cases, require, run_cli


def analyze_json(path):
    result = run_cli("analyze", path, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def top_three(counts):
    return sorted(map(list, counts), key=lambda pair: (-pair[1], pair[0]))[:3]


@pytest.mark.parametrize(("path", "expected"), corpus_cases("cpuprofile"))
def test_cpuprofile(path, expected):
    profile = load(path)
    (samples,) = profile.samples.values()
    frames = list(map(profile.stacks.leaf, samples.stack))
    assert top_three(Counter(frame.name for frame in frames).items()) == expected["top_self"]
    by_frame = top_three((frame.name, count) for frame, count in Counter(frames).items())
    assert by_frame == expected["top_self_by_frame"]
    assert profile.metadata["nodes"] == expected["nodes"]
    assert list(samples.time_ns) == sorted(samples.time_ns)
    assert not profile.warnings

    report = analyze_json(path)
    assert report["samples"] == expected["samples"]
    # The old format's own start and end are whole seconds; its timestamps are exact.
    assert report["duration_us"] == expected.get("timestamps_span_us", expected["duration_us"])


@pytest.mark.parametrize(("path", "expected"), corpus_cases("trace"))
def test_trace(path, expected):
    report = analyze_json(path)
    trace = report["trace"]
    found = {
        **{key: trace[key] for key in ("events", "form", "processes", "renderer_main_threads")},
        "long_tasks": len(trace["long_tasks"]),
        "user_timing": sum(1 + (entry["kind"] == "measure") for entry in trace["user_timing"]),
        "gc_count": trace["gc"]["count"],
        "gc_us": trace["gc"]["total_us"],
        "gc_main_count": trace["gc"]["main_count"],
        "gc_main_us": trace["gc"]["main_us"],
        "profile_samples": report["samples"],
    }
    assert found == {key: expected[key] for key in found}
    assert report["functions"]


SCRIPT = """
function spin() { let n = 0; for (let i = 0; i < 1e8; i++) n ^= i; return n; }
console.log(spin());
"""


def test_a_profile_fresh_from_node(tmp_path):
    require(shutil.which("node"), "node is not installed")
    (tmp_path / "spin.js").write_text(SCRIPT)
    command = ["node", "--cpu-prof", "--cpu-prof-name=spin.cpuprofile", "spin.js"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    report = analyze_json(tmp_path / "spin.cpuprofile")
    (spin,) = [function for function in report["functions"] if function["name"] == "spin"]
    assert (spin["file"], spin["line"]) == ((tmp_path / "spin.js").as_uri(), 2)
    written = json.loads((tmp_path / "spin.cpuprofile").read_text())
    ids = {node["id"] for node in written["nodes"] if node["callFrame"]["functionName"] == "spin"}
    assert spin["self_samples"] == sum(sample in ids for sample in written["samples"]) > 0
