"""Recording on a board, and naming on a machine that has neither its files nor perf."""

import json
import shutil
import subprocess
import zipfile
from dataclasses import replace

import msgspec
import pytest

from perfboard_converters.load import load
from perfboard_converters.model import FrameKind, Mapping, MissingSymbols
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data, stack_copies
from perfboard_converters.symbols import kernel
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_converters.symbols.bundle_format import SavedBinary
from perfboard_converters.symbols.dso import Dso, DsoKind, RecordingHost
from perfboard_converters.symbols.files import SymbolFiles
from perfboard_core.run_files import symbol_bundle_path
from tests.perf_data.recordings import NO_PERF, doubts, leaf_counts, named_stacks, record
from tests.support import run_cli


def become_another_machine(monkeypatch):
    monkeypatch.setattr(RecordingHost, "may_be_here", False)
    monkeypatch.setattr(kernel, "_read", lambda path: b"")


def yocto_sysroot(root, binary, path_on_board):
    """only the debug file, as Yocto's -dbg packages have it."""
    debug = root / path_on_board.parent.relative_to("/") / ".debug" / path_on_board.name
    debug.parent.mkdir(parents=True)
    subprocess.run(["objcopy", "--only-keep-debug", binary, debug], check=True)
    return replace(NO_PERF, symfs=(root,))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        pytest.param(["-g"], [], id="frame-pointers"),
        pytest.param(["-g", "--no-buildid"], ["-no-pie"], id="no-build-ids-recorded"),
        pytest.param(["--call-graph", "dwarf,2048"], ["-fomit-frame-pointer"], id="dwarf"),
        pytest.param(["--call-graph=dwarf,2048"], ["-fomit-frame-pointer", "-no-pie"], id="fixed"),
    ],
)
def test_stripped_on_the_board_and_named_on_the_host(
    perf, program, tmp_path, monkeypatch, options, flags
):
    binary, app = program("busy", *flags), tmp_path / "app"
    subprocess.run(["strip", binary, "-o", app], check=True)
    path = record(perf, tmp_path / "perf-process.data", "-e", "cpu-clock", *options, app)
    assert save_bundle(path, ReadOptions()) == tmp_path / "perf-process.symbols.zip"
    app.unlink()
    become_another_machine(monkeypatch)

    without = load(path, NO_PERF)
    assert any(f"{app} (stripped)" in text for text in without.warnings)
    profile = load(path, yocto_sysroot(tmp_path / "sysroot", binary, app))
    assert doubts(profile) == []
    stacks = [stack for stack in named_stacks(profile) if stack[-1] == "busy"]
    assert sum(stack[-3:] == ("main", "run", "busy") for stack in stacks) > 0.9 * len(stacks) > 0

    wrong = read_perf_data(path, yocto_sysroot(tmp_path / "wrong", program("impostor"), app))
    assert leaf_counts(wrong) == leaf_counts(without)
    assert any("was not used: its build id" in text for text in wrong.warnings)


def test_a_run_named_on_the_host_is_no_longer_called_unnamed(perf, program, tmp_path):
    binary, app = program("busy"), tmp_path / "app"
    subprocess.run(["strip", binary, "-o", app], check=True)
    assert run_cli("record", "-o", tmp_path / "run", "--", app).returncode == 0
    symfs = yocto_sysroot(tmp_path / "sysroot", binary, app).symfs[0]
    bare, named = (run_cli("analyze", tmp_path / "run", *more) for more in ([], ["--symfs", symfs]))
    assert "have no function name" in " ".join((bare.stdout + bare.stderr).split())
    assert "busy" in named.stdout
    assert "have no function name" not in " ".join((named.stdout + named.stderr).split())


def test_names_found_on_the_board_travel_with_the_run(system_perf, program, tmp_path, monkeypatch):
    app = shutil.copy(program("busy"), tmp_path / "app")
    path = record(system_perf, tmp_path / "p.data", "-e", "cpu-clock,page-faults", "-g", app)
    on_board = read_perf_data(path, replace(NO_PERF, save_symbols=True))
    assert any(f.kind is FrameKind.KERNEL and f.resolved for f in on_board.stacks.frames)
    shutil.copy(program("impostor"), app)
    become_another_machine(monkeypatch)
    for event in on_board.samples:
        assert named_stacks(read_perf_data(path, NO_PERF), event) == named_stacks(on_board, event)
    assert symbol_bundle_path(path).stat().st_size < 20_000


def test_a_binary_with_no_build_id_is_checked_by_its_size(perf, program, tmp_path, monkeypatch):
    binary, app = program("busy", "-Wl,--build-id=none"), tmp_path / "app"
    subprocess.run(["strip", binary, "-o", app], check=True)
    path = record(perf, tmp_path / "p.data", "-e", "cpu-clock", app)
    save_bundle(path, NO_PERF)
    become_another_machine(monkeypatch)
    profile = read_perf_data(path, yocto_sysroot(tmp_path / "right", binary, app))
    assert leaf_counts(profile)["busy"] > 0
    assert any("unchecked" in text for text in profile.warnings)
    other = program("impostor", "-O0")
    profile = read_perf_data(path, yocto_sysroot(tmp_path / "wrong", other, app))
    assert leaf_counts(profile).keys().isdisjoint({"impostor", "run"})


@pytest.fixture
def other_architecture(monkeypatch):
    """One that our unwinder does not know, so that perf must unwind."""
    monkeypatch.setattr(stack_copies, "can_unwind", lambda *_: False)


@pytest.mark.usefixtures("other_architecture")
def test_dwarf_without_perf_keeps_every_sample_and_says_what_is_missing(perf, program, tmp_path):
    options = ["-e", "cpu-clock", "--call-graph", "dwarf,512", "-F", 500]
    path = record(perf, tmp_path / "p.data", *options, program("busy"))
    profile, unwound = read_perf_data(path, NO_PERF), read_perf_data(path, ReadOptions())
    assert leaf_counts(profile) == leaf_counts(unwound)
    assert any("no-such-perf is not installed" in text for text in profile.warnings)
    assert unwound.metadata["unwound_by"] == "perf script"
    assert "unwound_by" not in profile.metadata


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format": 2}, "needs a newer perfboard"),
        ({"recording": "other"}, "belongs to another recording"),
        ({"binaries": [{"key": 3}]}, "damaged"),
        ({"unwound": {"stacks": [[[99, 0]]], "samples": []}}, "damaged"),
        ({"unwound": {"stacks": [[[0, -1]]], "samples": []}}, "damaged"),
        (None, "damaged"),
    ],
)
def test_a_bad_bundle_is_set_aside_with_a_warning(lifecycle_data, tmp_path, change, reason):
    path = shutil.copy(lifecycle_data, tmp_path / "p.data")
    bundle = save_bundle(path, NO_PERF)
    if change is None:
        bundle.write_bytes(bundle.read_bytes()[:200])
    else:
        with zipfile.ZipFile(bundle) as archive:
            document = json.loads(archive.read("symbols.json"))
        with zipfile.ZipFile(bundle, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("symbols.json", json.dumps(document | change))
    profile = read_perf_data(path, NO_PERF)
    assert any("p.symbols.zip was not used" in text and reason in text for text in profile.warnings)
    assert leaf_counts(profile)["in_parent"] > 0


FORMAT_1_REASONS = {
    MissingSymbols.STRIPPED: "stripped",
    MissingSymbols.NOT_FOUND: "not found",
    MissingSymbols.OTHER_BUILD: "another build",
    MissingSymbols.ONLY_DEBUG_FILE: "its debug file needs the binary beside it",
    MissingSymbols.NO_JIT_MAP: "no /tmp/perf-7.map: use node --perf-basic-prof, or python -X perf",
    MissingSymbols.HIDDEN: "hidden: sysctl kernel.kptr_restrict=0",
}


@pytest.mark.parametrize("reason", MissingSymbols)
def test_reasons_are_spelled_as_format_1_has_them(reason):
    dso = Dso("key", DsoKind.FILE, "/app", Mapping(7, 0, 0, 0))
    saved = SavedBinary.of(dso, SymbolFiles(missing=reason), [], [])
    document = {"key": "key", "path": "/app", "lack": FORMAT_1_REASONS[reason]}
    assert msgspec.to_builtins(saved) == document
    assert msgspec.convert(document, SavedBinary).to_files().missing is reason


@pytest.mark.parametrize("cut", [(), ("(cut: binary not found)",)], ids=["by perf", "by us"])
def test_no_stack_runs_on_through_a_replaced_file(
    perf, program, tmp_path, monkeypatch, request, cut
):
    if not cut:
        request.getfixturevalue("other_architecture")
    app = shutil.copy(program("busy"), tmp_path / "app")
    options = ["-e", "cpu-clock:u", "--call-graph", "dwarf,2048", "--no-buildid"]
    path = record(perf, tmp_path / "p.data", *options, app)
    app.unlink()
    shutil.copy(program("busy"), app)  # perf unwinds through it, but nothing shows it is the same
    on_board = named_stacks(read_perf_data(path, ReadOptions(save_symbols=True)))
    assert {stack for stack in on_board if stack[-1] == "[app]"} == {(*cut, "[app]")}
    become_another_machine(monkeypatch)
    assert named_stacks(read_perf_data(path, NO_PERF)) == on_board
