"""The list of what is on this machine."""

import json
import shutil

from perfboard.ui.library import Library, run_key


def test_only_runs_are_listed_and_a_copy_does_not_take_a_runs_key(tmp_path):
    manifests = {
        "run": {"format": 1, "id": "0007", "started_at": 5, "passes": []},
        "extension": {"manifest_version": 3},
        "torn": None,
    }
    for name, manifest in manifests.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "manifest.json").write_text(json.dumps(manifest))
    (tmp_path / "torn/perf-process.data").touch()
    (tmp_path / "link").symlink_to("run")
    library = Library(tmp_path)
    library.entries()
    shutil.copytree(tmp_path / "run", tmp_path / "copy")

    entries = library.entries(max_age_s=0)

    statuses = {entry.view.name: entry.view.status for entry in entries.values()}
    assert statuses == {"run": "finished", "copy": "finished", "torn": "damaged"}
    assert entries[run_key("0007", 5.0)].view.name == "run"
