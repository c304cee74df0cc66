"""On files that never change, the new code gives the release's keys and figures."""

import gzip
import json
import shutil

import pytest

import perfboard
from tests.compat.matching import assert_same, assert_same_but_for_callers
from tests.compat.versions import from_both
from tests.support import ARM64

pytestmark = pytest.mark.compat


def assert_same_answers(release, questions):
    old, new = from_both(release, lambda version: version.answers(questions.values()))
    assert_same(dict(zip(questions, old, strict=True)), dict(zip(questions, new, strict=True)))


def test_arm64_recording(release, tmp_path):
    data, text = ARM64 / "tiny.perf.data", ARM64 / "tiny.perf-script.txt"
    copy = shutil.copy(data, tmp_path)
    symfs = ["--symfs", ARM64 / "symfs"]
    questions = {
        "unnamed": ["analyze", data],
        "named": ["analyze", data, *symfs, "--function", "main", "--region", "main"],
        "lines": ["analyze", data, *symfs, "--lines"],
        "part": ["analyze", data, *symfs, "--start", "10ms", "--end", "100ms", "--thread", "*"],
        "text": ["analyze", text],
        "compared": ["compare", data, text, *symfs, "--fail-over", 50],
        "several": ["compare", data, copy, "vs", copy, data, *symfs],
    }
    assert_same_answers(release, questions)


@pytest.mark.parametrize("folder", ["perfdata", "perfscript", "cpuprofile"])
def test_public_files(release, corpus, folder):
    index = json.loads((corpus / "expected.json").read_text())
    names = [name for name in index if name.startswith(f"{folder}/")]
    assert names
    questions = [["analyze", corpus / name] for name in names]
    old, new = from_both(release, lambda version: version.answers(questions))
    correct_shares_of_idle(release, questions, old, new)
    for name, was, now in zip(names, old, new, strict=True):
        if folder == "perfdata" and has_stack_copies(corpus / name):
            assert_same_but_for_callers(was, now)
        else:
            assert_same({name: was}, {name: now})
        if was.get("threads") != now.get("threads"):
            threads = perfboard.load(corpus / name).threads
            renamed = {each.tid for each in threads if each.earlier_names}
            others = (
                [t for t in each["threads"] if t["tid"] not in renamed] for each in (was, now)
            )
            assert_same(*({f"{name}, never renamed": each} for each in others))


def has_stack_copies(path):
    return any(each.call_graph == "dwarf" for each in perfboard.load(path).samples.values())


def correct_shares_of_idle(release, questions, old, new):
    """Among a file's events, the release gave a function's share of a total with idle time in it.

    Elsewhere, a run's events included, it gave the share of the active work, so one function had
    two. The right one is what the release itself says when asked for that event.
    """
    changed = [
        ([*question, "--event", event["name"]], event)
        for question, was, now in zip(questions, old, new, strict=True)
        for event, again in zip(was.get("events", ()), now.get("events", ()), strict=False)
        if event["top_functions"] != again["top_functions"]
    ]
    answers = release.answers(question for question, _ in changed)
    for (_, event), alone in zip(changed, answers, strict=True):
        unit = "us" if event["unit"] == "ns" else "weight"
        active, own = alone["activity"][f"active_{unit}"], f"self_{unit}"
        event["top_functions"] = [
            {
                "name": each["name"],
                "library": each["library"],
                "share": each[own] / active,
            }
            for each in alone["functions"][:3]
            if each[own]
        ]


def without_what_the_release_misread(path, folder):
    """It gave a slice with no end a length, and judged load from before tracing started."""
    unended = {(each.name, each.time_ns) for each in perfboard.load(path).trace.unended}
    text = (gzip.decompress if path.suffix == ".gz" else bytes)(path.read_bytes()).decode()
    is_whole = text.rstrip().endswith(("]", "}"))
    trace = json.loads(text if is_whole else f"{text.rstrip().rstrip(',')}]")
    events = trace if isinstance(trace, list) else trace["traceEvents"]
    events[:] = [
        event
        for event in events
        if not event.get("name", "").startswith("TracingStartedIn")
        and ("dur" in event or (event.get("name"), round(event.get("ts", 0) * 1000)) not in unended)
    ]
    (copy := folder / f"{path.name}.json").write_text(json.dumps(trace))
    return copy


def test_public_traces(release, corpus, tmp_path):
    copies = [without_what_the_release_misread(path, tmp_path) for path in corpus.glob("trace/*")]
    assert copies
    assert_same_answers(release, {copy.name: ["analyze", copy] for copy in copies})


def test_public_files_compared(release, corpus):
    before = corpus / "cpuprofile/derived-speedscope-66-worker.cpuprofile"
    after = corpus / "trace/speedscope-66-worker.json.gz"
    assert_same_answers(release, {"compared": ["compare", before, after]})
