"""Whether new JSON still says what the release's said. Keys may be added, and prose may change."""

import math

PROSE = {
    "detail",
    "finding",
    "findings",
    "message",
    "notes",
    "problem",
    "reason",
    "remedy",
    "warnings",
}

# These describe the state of a run's files or are advice, so a later reader may judge otherwise.
REVISABLE_CODES = {"conversion", "not-converted", "shallow-stacks"}

_SHOWN = 25
_BUCKET_US = 500_000
_PERIOD_US = 20_000  # at most; the time that a bucket's last sample stands for may outlast it


def assert_same(old, new):
    """For one input read twice: every key is there, with the same value."""
    _assert_none(list(_differences(old, new, "")))


def assert_same_keys(old, new):
    """For two measurements, whose values differ: every key is there, with the same type."""
    _assert_none(_lost_keys(old, new, ""))


def assert_same_but_for_callers(old, new):
    """For copies of the stack. The release left them to perf, which finds fewer callers."""
    assert_same_keys(old, new)
    assert_same(_without_callers(old), _without_callers(new))


def assert_same_but_for_wakeups(old, new):
    """For a run with the whole board's wake-ups. The release starts its clock at the first of them,
    and counts a wait for a CPU after a timer's as blocked.
    """
    assert_same_keys(old, new)
    assert_same(_without_wakeups(old), _without_wakeups(new))


def _without_wakeups(analysis):
    tables = ("samples", "samples_by_event", "functions", "libraries", "threads", "stacks")
    figures = ("name", "count", "median_us", "p99_us", "worst_us", "slow")
    off_cpu = analysis["off_cpu"]
    return {key: analysis[key] for key in tables} | {
        "spans": [[span[key] for key in figures] for span in analysis["spans"]],
        "waits": sorted([each["cause"], each["stack"], each["count"]] for each in off_cpu["waits"]),
    }


def _without_callers(analysis):
    kept = {key: value for key, value in analysis.items() if key != "stacks"}
    if off_cpu := analysis.get("off_cpu"):
        kept["off_cpu"] = off_cpu | {"waits": [each | {"stack": []} for each in off_cpu["waits"]]}
    for table in ("functions", "libraries"):
        kept[table] = sorted(
            [each["name"], each.get("library", ""), *own]
            for each in analysis[table]
            if any(own := [value for key, value in each.items() if key.startswith("self_")])
        )
    return kept


def codes(findings):
    return {finding.get("code") or finding["Code"] for finding in findings}


def _assert_none(problems):
    assert not problems, f"{len(problems)} changes:\n" + "\n".join(problems[:_SHOWN])


def _kind(value):
    return "number" if type(value) in (int, float) else type(value).__name__


def _differences(old, new, path):
    if _kind(old) != _kind(new):
        yield f"{path} was {old!r:.100}, and is {new!r:.100}"
    elif path.endswith(".run.verdict"):
        yield from _lost_keys(old, new, path)
        for code in codes(_without_frame_limit(old)) - codes(new) - REVISABLE_CODES:
            yield f"{path} no longer has {code}"
    elif path.endswith(".regions"):
        yield from _lost_keys(old, new, path)
        yield from _moved_regions(old, new, path)
    elif path.endswith(".threads") and _are_thread_times(old):
        yield from _lost_keys(old, new, path)
        yield from _differences(_by_thread_id(old), _by_thread_id(new), path + " by id")
    elif path.endswith(".region_search.total_us"):
        pass  # follows from the regions' bounds, which are checked
    elif path.rpartition(".")[2] in PROSE:
        yield from _lost_keys(old, new, path)
    elif isinstance(old, dict):
        for key, value in old.items():
            if key in new:
                yield from _differences(value, new[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(old, list):
        if len(old) != len(new):
            yield f"{path} had {len(old)} items, and has {len(new)}"
        for index, pair in enumerate(zip(old, new, strict=False)):
            yield from _differences(*pair, f"{path}[{index}]")
    elif old != new and not (isinstance(old, float) and math.isclose(old, new, abs_tol=1e-6)):
        yield f"{path} was {old!r:.100}, and is {new!r:.100}"


def _without_frame_limit(verdict):
    """The release repeats what a new daemon stored, and `as_released` turns that mark off."""
    return [each for each in verdict if not each.get("subject", "").endswith(": frame limit")]


def _moved_regions(old, new, path):
    """The release gave whole buckets. The same regions now run from a sample in the first of
    those buckets to one in the last.
    """
    if len(old) != len(new):
        yield f"{path} had {len(old)} items, and has {len(new)}"
    for was, now in zip(old, new, strict=False):
        (start, end), (new_start, new_end) = (
            (each["start_us"], each["start_us"] + each["duration_us"]) for each in (was, now)
        )
        if not (0 <= new_start - start < _BUCKET_US and -_PERIOD_US <= end - new_end < _BUCKET_US):
            yield f"{path} had {start}..{end}, which is now {new_start}..{new_end}"


def _are_thread_times(value):
    return isinstance(value, list) and all(isinstance(t, dict) and "tid" in t for t in value)


def _by_thread_id(threads):
    """The release put all of a renamed thread's work under its last name, and now each has its own.

    The totals must not move. tests/perf_data/test_corpus.py checks the names against perf's.
    """
    totals = {}
    for thread in threads:
        total = totals.setdefault(f"{thread['pid']}/{thread['tid']}", {})
        for key in thread.keys() & {"active_us", "active_weight"}:
            total[key] = total.get(key, 0.0) + thread[key]
        total["is_named"] = bool(thread["name"]), bool(thread["process"])
    return {"count": len(totals), **totals}


def _lost_keys(old, new, path):
    """A null or an empty list says nothing of the keys that it would have had."""
    before, after = _shape(old, path), _shape(new, path)
    problems = []
    for (parent, step), kinds in before.items():
        if (parent, step) in after:
            if kinds and (others := after[parent, step] - kinds):
                problems.append(f"{parent}{step} was {min(kinds)}, and is {min(others)}")
        elif step != "[]" and any(p + s == parent and "dict" in k for (p, s), k in after.items()):
            problems.append(f"{parent}{step} is missing")
    return problems


def _shape(document, path):
    """The types that are found at each place. The items of a list share one place."""
    shape = {}

    def visit(value, parent, step):
        shape.setdefault((parent, step), set()).update([] if value is None else [_kind(value)])
        if isinstance(value, dict):
            for key, item in value.items():
                visit(item, parent + step, f".{key}")
        elif isinstance(value, list):
            for item in value:
                visit(item, parent + step, "[]")

    visit(document, path, "")
    return shape
