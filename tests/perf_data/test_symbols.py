"""Names from each place that they can be, and never from the wrong file."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from perfboard_converters.load import load
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from tests.perf_data.recordings import NO_PERF, attached, doubts, leaf_counts, named_stacks, record
from tests.support import require

CLOCK = ("-e", "cpu-clock:u", "--user-callchains", "-g", "-F", 1000)


def leaves(path, *symfs):
    return leaf_counts(read_perf_data(path, ReadOptions(symfs=symfs)))


def split(binary, stripped, debug):
    for folder in (stripped.parent, debug.parent):
        folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["objcopy", "--only-keep-debug", binary, debug], check=True)
    link = f"--add-gnu-debuglink={debug}"
    subprocess.run(["objcopy", "--strip-all", link, binary, stripped], check=True)


def build_id(binary):
    notes = subprocess.run(["readelf", "-n", binary], capture_output=True, text=True).stdout
    return notes.partition("Build ID: ")[2].split()[0]


@pytest.mark.parametrize("flags", [("-static",), ("-Wl,--build-id=md5",), ("-Wl,--build-id=none",)])
def test_kinds_of_executable(perf, program, tmp_path, flags):
    path = record(perf, tmp_path / "p.data", *CLOCK, program("busy", *flags))
    profile = load(path, NO_PERF)
    assert ("main", "run", "busy") in {stack[-3:] for stack in named_stacks(profile)}
    assert doubts(profile) == []


@pytest.fixture(scope="module")
def stripped(perf, program, tmp_path_factory):
    """A recording of a stripped program, that program, and its debug file, which is far away."""
    folder = tmp_path_factory.mktemp("stripped")
    app, debug = folder / "bin" / "app", folder / "away" / "app.dbg"
    split(program("busy"), app, debug)
    return record(perf, folder / "p.data", *CLOCK, app), app, debug


def test_a_stripped_programs_functions_are_named_by_their_offsets(stripped):
    path, app, debug = stripped
    profile = load(path, NO_PERF)
    symbols = map(str.split, subprocess.check_output(["nm", debug], text=True).splitlines())
    names = {f"app+{int(row[0], 16):#x}": row[2] for row in symbols if row[1] in ("t", "T")}
    assert {names[name] for name in leaf_counts(profile) if name.startswith("app")} >= {
        "busy",
        "run",
    }
    assert any(f"{app} (stripped)" in text for text in profile.warnings)


@pytest.mark.parametrize(
    "place",
    [
        "{folder}/.debug/app",  # Yocto
        "{folder}/.debug/app.dbg",
        "{folder}/app.dbg",
        "usr/lib/debug/{folder}/app.debug",
        "usr/lib/debug/.build-id/{id_head}/{id_tail}.debug",
        "app.debug",
    ],
)
def test_debug_files_under_symfs(stripped, tmp_path, place):
    path, app, debug = stripped
    known = build_id(app)
    folder = app.parent.relative_to("/")
    target = tmp_path / place.format(folder=folder, id_head=known[:2], id_tail=known[2:])
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(debug, target)
    (tmp_path / "empty").mkdir()
    assert leaves(path, tmp_path / "empty", tmp_path)["busy"] > 0


def test_another_build_under_symfs_is_refused(stripped, program, tmp_path):
    shutil.copy(program("impostor"), tmp_path / "app")
    profile = read_perf_data(stripped[0], ReadOptions(symfs=(tmp_path,)))
    assert not {"impostor", "run"} & leaf_counts(profile).keys()
    assert any(f"{tmp_path}/app was not used: its build id" in text for text in profile.warnings)


def test_a_debug_file_alone_suffices(perf, program, tmp_path):
    split(program("busy"), tmp_path / "app", tmp_path / "symfs" / "app.debug")
    path = record(perf, tmp_path / "p.data", *CLOCK, tmp_path / "app")
    (tmp_path / "app").unlink()
    assert leaves(path, tmp_path / "symfs")["busy"] > 0


def test_a_debug_link_without_a_build_id_is_checked_by_its_sum(perf, program, tmp_path):
    debug = tmp_path / ".debug" / "app.debug"
    split(program("busy", "-Wl,--build-id=none"), tmp_path / "app", debug)
    path = record(perf, tmp_path / "p.data", *CLOCK, tmp_path / "app")
    assert leaves(path)["busy"] > 0
    shutil.copy(program("impostor"), debug)
    assert leaves(path).keys().isdisjoint({"busy", "impostor"})


def test_mini_debug_info(perf, program, tmp_path):
    import lzma

    app, debug = tmp_path / "app", tmp_path / "away" / "symbols"
    split(program("busy"), app, debug)
    debug.write_bytes(lzma.compress(debug.read_bytes()))
    subprocess.run(["objcopy", f"--add-section=.gnu_debugdata={debug}", app], check=True)
    assert leaves(record(perf, tmp_path / "p.data", *CLOCK, app))["busy"] > 0


@pytest.mark.parametrize("build_ids", [[], ["--no-buildid"]], ids=["build-ids", "none"])
@pytest.mark.parametrize("how", ["in place", "anew"])
def test_a_program_rebuilt_after_the_recording_is_not_used(perf, program, tmp_path, build_ids, how):
    app = shutil.copy(program("busy"), tmp_path / "app")
    path = record(perf, tmp_path / "p.data", *CLOCK, *build_ids, app)
    assert leaves(path)["busy"] > 0
    if how == "anew":
        app.unlink()
    shutil.copy(program("impostor"), app)
    profile = load(path, NO_PERF)
    assert leaf_counts(profile).keys().isdisjoint({"busy", "impostor"})
    assert any(f"{app} (another build)" in text for text in profile.warnings)
    (tmp_path / "old").mkdir()
    shutil.copy(program("busy"), tmp_path / "old" / "app")
    profile = read_perf_data(path, ReadOptions(symfs=(tmp_path / "old",)))
    assert leaf_counts(profile)["busy"] > 0
    assert any("unchecked" in text for text in profile.warnings) == bool(build_ids)


def test_a_program_replaced_during_the_recording_is_not_used(perf, program, tmp_path):
    app = shutil.copy(program("busy"), tmp_path / "app")
    newer = shutil.copy(program("impostor"), tmp_path / "newer")
    path = record(perf, tmp_path / "p.data", *CLOCK, "sh", "-c", f"{app}; mv {newer} {app}")
    profile = read_perf_data(path, NO_PERF)
    assert "impostor" not in leaf_counts(profile)
    assert any(f"{app} has changed since it ran" in text for text in profile.warnings)


@contextmanager
def contained(perf, path, script):
    """Record a shell script that has its own pids and its own /tmp, and keep it alive."""
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    allowed = subprocess.run([*unshare, "true"], capture_output=True).returncode == 0
    require(allowed, "namespaces need root")
    with attached(perf, path, CLOCK, [*unshare, "sh", "-c", script]):
        yield


def test_a_program_in_a_container(perf, program, tmp_path):
    inner = tmp_path / "inner"
    inner.mkdir()
    shutil.copy(program("impostor"), inner / "app")
    script = f"mount -t tmpfs x {inner} && cp {program('busy')} {inner}/app && exec {inner}/app -"
    with contained(perf, tmp_path / "p.data", script):
        found = leaves(tmp_path / "p.data")
    assert found["busy"] > 0
    assert "impostor" not in found


def test_a_deleted_program_that_still_runs(perf, program, tmp_path):
    require(os.geteuid() == 0, "/proc/PID/map_files needs root")
    app = shutil.copy(program("busy"), tmp_path / "app")
    with attached(perf, tmp_path / "p.data", CLOCK, [app, "-"]):
        app.unlink()
        assert leaves(tmp_path / "p.data")["busy"] > 0


def test_node_in_a_container(perf, tmp_path):
    require(shutil.which("node"), "node is not installed")
    code = (
        "function hotLoop(){let x=0;for(let i=0;i<4e7;i++)x^=i*3;return x} hotLoop();"
        "console.log();process.stdin.resume()"
    )
    flags = "--perf-basic-prof --logfile=/tmp/v8.log --no-logfile-per-isolate"
    script = f"mount -t tmpfs x /tmp && exec node {flags} -e '{code}'"
    with contained(perf, tmp_path / "p.data", script):
        profile = read_perf_data(tmp_path / "p.data", NO_PERF)
    assert any("hotLoop" in f.name and f.library == "[jit]" for f in profile.stacks.frames)


def test_python_trampolines(perf, tmp_path):
    python = os.environ.get("PERFBOARD_PYTHON312", sys.executable)
    probe = subprocess.run([python, "-c", "import sys; sys.activate_stack_trampoline"])
    if probe.returncode:
        pytest.skip("needs Python 3.12: set PERFBOARD_PYTHON312")
    code = "def hot_loop():\n for i in range(3_000_000): pass\nhot_loop()"
    options = ["-e", "cpu-clock", "--call-graph", "dwarf", "-F", 200]
    path = record(perf, tmp_path / "p.data", *options, python, "-X", "perf", "-c", code)
    profile = read_perf_data(path, ReadOptions())
    os.unlink(f"/tmp/perf-{profile.threads[0].pid}.map")
    assert any("py::hot_loop:<string>" in stack for stack in named_stacks(profile))


def test_the_vdso(perf, build, tmp_path):
    source = tmp_path / "clock.c"
    source.write_text(
        "#include <time.h>\nint main(void) { for (int i = 0; i < 30000000; i++) time(0); }"
    )
    path = record(perf, tmp_path / "p.data", *CLOCK[:-1], 4000, build(source))
    profile = read_perf_data(path, NO_PERF)
    assert any(frame.library == "[vdso]" for frame in profile.stacks.frames)


def test_plt_stubs(perf, build, tmp_path):
    # Some CPUs never take a timer's interrupt at a stub's one jump, so its page is made to fault.
    source = tmp_path / "stub.c"
    source.write_text(
        "#include <sys/mman.h>\n#include <time.h>\n#include <unistd.h>\nextern char _init[];\n"
        "__attribute__((aligned(65536))) int main(void) { long page = getpagesize();\n"
        "madvise((void *)((long)_init & -page), page, MADV_DONTNEED); time(0); }"
    )
    path = record(perf, tmp_path / "p.data", "-e", "page-faults", "-c", 1, build(source))
    assert "time@plt" in leaf_counts(read_perf_data(path, NO_PERF))


def test_a_call_that_never_returns_is_charged_to_its_own_function(perf, build, tmp_path):
    source = tmp_path / "last.c"
    source.write_text("""
        #include <unistd.h>
        #include "spin.h"
        FRAME _Noreturn void forever(void) { SPIN(); _exit(0); }
        FRAME void caller(void) { forever(); }
        FRAME void bystander(void) { sink++; }
        int main(void) { caller(); }
    """)
    flags = (f"-I{os.path.dirname(__file__)}/programs", "-fno-toplevel-reorder")
    path = record(perf, tmp_path / "p.data", *CLOCK, build(source, *flags))
    stacks = {s[-3:] for s in named_stacks(read_perf_data(path, NO_PERF)) if s[-1] == "forever"}
    assert ("main", "caller", "forever") in stacks


@pytest.mark.parametrize("tool", ["llvm-symbolizer", "addr2line"])
def test_lines_and_inlined_frames(stripped, tmp_path, monkeypatch, tool):
    require(shutil.which(tool), f"{tool} is not installed")
    path, _, debug = stripped
    calls = tmp_path / "calls"
    (tmp_path / tool).write_text(f'#!/bin/sh\necho "$@" >>{calls}\nexec {shutil.which(tool)} "$@"')
    (tmp_path / tool).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    profile = read_perf_data(path, ReadOptions(symfs=(debug.parent,), lines=True))
    assert ("main", "run", "folded_in") in {stack[-3:] for stack in named_stacks(profile)}
    frames = [f for f in profile.stacks.frames if f.name in ("busy", "run", "folded_in")]
    assert sorted((f.name, os.path.basename(f.file), f.line, f.inlined) for f in frames) == [
        ("busy", "plugin.c", 5, False),
        ("folded_in", "plugin.c", 7, True),
        ("run", "plugin.c", 9, False),
    ]
    assert all(os.path.isfile(frame.file) for frame in frames)
    assert calls.read_text().count("app.dbg") == 1
