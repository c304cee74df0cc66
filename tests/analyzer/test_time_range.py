import json

from tests.support import run_cli


def test_a_time_range_keeps_a_child_inside_its_parent(tmp_path):
    spans = [("child", 10, 80), ("parent", 0, 100)]
    events = [
        {"ph": "X", "name": n, "ts": ts, "dur": dur, "pid": 1, "tid": 1} for n, ts, dur in spans
    ]
    (tmp_path / "trace.json").write_text(json.dumps(events))
    result = run_cli(
        "analyze", tmp_path / "trace.json", "--json", "--start", "20us", "--end", "30us"
    )
    first = json.loads(result.stdout)["functions"][0]
    assert (first["name"], first["self_us"]) == ("child", 10)
