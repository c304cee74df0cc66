import subprocess
from collections import Counter

import pytest

from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_converters.thread_names import split_by_name
from tests.perf_data.recordings import NO_PERF, check_invariants, leaf_counts, named_stacks
from tests.support import ARM64, corpus_cases


@pytest.mark.parametrize(("path", "expected"), corpus_cases("perfdata"))
def test_public_files_give_their_counts_without_perf(path, expected):
    profile = read_perf_data(path, NO_PERF)
    check_invariants(profile)
    threads = {thread for samples in profile.samples.values() for thread in samples.thread}
    found = {
        "samples": sum(map(len, profile.samples.values())),
        "samples_by_event": {event: len(samples) for event, samples in profile.samples.items()},
        "tids": len({profile.threads[thread].tid for thread in threads}),
        "lost": profile.lost_samples,
        "context_switches": len(profile.switches),
        "arch": profile.metadata.get("arch"),
        "piped": profile.metadata["piped"],
        "compressed": profile.metadata["compressed"],
    }
    checked = [key for key in found if expected[key] is not None]
    assert {key: found[key] for key in checked} == {key: expected[key] for key in checked}
    assert not [text for text in profile.warnings if "damaged" in text or "cut off" in text]


@pytest.mark.parametrize("name", ["quipper-armv7-3.4", "quipper-callgraph-3.8", "quipper-i686-3.4"])
def test_each_sample_has_the_thread_name_that_perf_gives(perf, corpus, name):
    path = corpus / f"perfdata/{name}.perf.data"
    command = [perf, "script", "--force", "-G", "-F", "comm,tid", "-i", path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    profile, found = read_perf_data(path, NO_PERF), Counter()
    for recorded in profile.samples.values():
        threads, samples = split_by_name(profile.threads, recorded)
        found.update((threads[each].name, str(threads[each].tid)) for each in samples.thread)
    assert found == Counter(tuple(line.strip().rsplit(None, 1)) for line in printed.splitlines())


def test_an_arm64_recording_is_named_from_its_symfs():
    profile = read_perf_data(ARM64 / "tiny.perf.data", ReadOptions(symfs=(ARM64 / "symfs",)))
    leaves = leaf_counts(profile)
    assert (leaves["leaf_a"], leaves["leaf_b"]) == (176, 52)
    # The leaves keep no frame, so only the link register says that work() called them.
    stacks = Counter(stack[-3:] for stack in named_stacks(profile))
    assert stacks["main", "work", "leaf_a"] == 176
    assert stacks["main", "work", "leaf_b"] == 52


def test_without_symbols_frames_keep_their_library_and_the_cure_is_named():
    profile = load(ARM64 / "tiny.perf.data", NO_PERF)
    assert leaf_counts(profile)["[tiny]"] >= 176 + 52
    assert [frame.library for frame in profile.stacks.frames if frame.name == "[tiny]"] == [
        "/tmp/tiny"
    ]
    assert any("/tmp/tiny (not found)" in text and "--symfs" in text for text in profile.warnings)
