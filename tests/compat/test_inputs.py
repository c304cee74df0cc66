"""On files that never change, the new code gives the release's keys and figures."""

import json
import shutil

import pytest

from tests.compat.matching import assert_same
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


@pytest.mark.parametrize("folder", ["perfdata", "perfscript", "cpuprofile", "trace"])
def test_public_files(release, corpus, folder):
    index = json.loads((corpus / "expected.json").read_text())
    names = [name for name in index if name.startswith(f"{folder}/")]
    assert names
    assert_same_answers(release, {name: ["analyze", corpus / name] for name in names})


def test_public_files_compared(release, corpus):
    before = corpus / "cpuprofile/derived-speedscope-66-worker.cpuprofile"
    after = corpus / "trace/speedscope-66-worker.json.gz"
    assert_same_answers(release, {"compared": ["compare", before, after]})
