"""A run whose files are not those that its manifest lists."""

import pytest

from perfboard_converters.load import load
from perfboard_converters.run_export import convert_pass
from perfboard_core.run_folder import RunFolder
from tests.converters.test_run_folder import run_in


@pytest.fixture
def run(tmp_path):
    path = run_in(tmp_path)
    (path / "markers.jsonl").write_text('{"ph": "i", "name": "a", "ts": 1000001}\n' * 2)
    convert_pass(load(path), path)
    RunFolder.open(path).seal("finished")
    assert load(path).warnings == []
    return path


def test_a_missing_file(run):
    (run / "markers.jsonl").unlink()
    (warning,) = load(run).warnings
    assert "(markers.jsonl is missing)" in warning
    assert "fetch the run again" in warning


def test_a_file_that_was_cut_at_the_end_of_a_line(run):
    (run / "markers.jsonl").write_text((run / "markers.jsonl").read_text()[:40])
    assert ["markers.jsonl has 40 bytes, not 80" in each for each in load(run).warnings] == [True]


def test_converting_again_does_not_keep_the_warning_that_it_ends(run):
    next(run.glob("Trace-*.json")).unlink()
    profile = load(run)
    assert ["perfboard convert" in each for each in profile.warnings] == [True]
    paths, summary = convert_pass(profile, run)
    assert not [each for each in summary.diagnostics if "manifest" in each.message]
    assert load(paths[0]).warnings == []
