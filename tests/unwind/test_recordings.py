"""Real recordings of this machine, read with no perf."""

import os
import shutil
from collections import Counter

import pytest

from perfboard_converters.assessment.cuts import check_cuts
from perfboard_converters.model import StackCut
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_converters.unwind.walk import Walker
from tests.perf_data.recordings import NO_PERF, record
from tests.support import require
from tests.unwind import stacks
from tests.unwind.binaries import symbols, tool
from tests.unwind.processes import X86
from tests.unwind.stacks import cut_of, percent, percent_under, user_stacks


@pytest.fixture(scope="session")
def sample(perf, tmp_path_factory):
    require(os.uname().machine == "x86_64", "the boards' tests cover the other machines")

    def record_command(*command, copy_bytes=8192, frequency_hz=1999, **options):
        path = tmp_path_factory.mktemp("recording") / "perf.data"
        flags = ["-e", "cpu-clock:u", "-F", frequency_hz, f"--call-graph=dwarf,{copy_bytes}"]
        return record(perf, path, *flags, "-m", "8M", "-B", "--buildid-mmap", *command, **options)

    return record_command


@pytest.fixture(scope="session")
def odd_frames(compile_for):
    return compile_for(X86, "odd_frames.c", "-pthread", "-Wl,-z,lazy")


@pytest.fixture(scope="session")
def odd_recording(sample, odd_frames):
    return sample(odd_frames, 40, *stacks.WHOLE_CASES, *stacks.CUT_CASES, copy_bytes=24576)


def read(path, *symfs):
    return user_stacks(read_perf_data(path, ReadOptions(symfs, perf=NO_PERF.perf)))


def percent_cut(found, cut):
    return percent(found, lambda path: cut_of(path) is cut)


def test_two_callers_of_one_library_function_are_told_apart(sample, compile_for):
    stacks.check_two_callers(read(sample(compile_for(X86, "two_callers.c"), 15)))


def test_odd_frames_are_whole_or_marked(odd_recording):
    found = read(odd_recording)

    stacks.check_odd_frames(found, least_samples=20)
    assert any(path[-1].library == "[vdso]" and not cut_of(path) for path in found)


def test_recalled_stacks_are_those_of_full_walks(odd_recording, monkeypatch):
    answers, recall = [], Walker.recall
    monkeypatch.setattr(Walker, "recall", lambda *a: answers.append(recall(*a)) or answers[-1])
    recalled = read(odd_recording)
    monkeypatch.setattr(Walker, "recall", lambda *_: b"")

    assert sum(map(bool, answers)) > 100
    assert read(odd_recording) == recalled


def test_lazy_binding_has_its_callers(sample, odd_frames):
    found = read(sample("env", "LD_BIND_NOT=1", odd_frames, 120, "plt"))

    binding = Counter({path: n for path, n in found.items() if "/ld-" in path[-1].library})
    assert binding.total() > 50
    assert percent_under(binding, "in_plt") > 85  # the rest start the program
    assert stacks.percent_whole(found) > 95


def test_generated_code_is_crossed_by_its_frame_pointers(sample):
    require(shutil.which("node"), "node is not installed: run `make setup`")
    script = "let s = 0; const f = n => n < 2 ? n : f(n - 1) + f(n - 2); s += f(35)"

    found = read(sample("node", "-e", script, copy_bytes=16384, frequency_hz=999))

    generated = Counter({path: n for path, n in found.items() if path[-1].library == "[jit]"})
    assert generated.total() > 20
    has_start = percent(generated, lambda path: any("node::Start" in f.name for f in path))
    assert has_start == stacks.percent_whole(generated) > 95


def test_a_small_copy_is_marked_and_reported(sample, compile_for):
    path = sample(compile_for(X86, "two_callers.c"), 2, copy_bytes=128)

    profile = read_perf_data(path, NO_PERF)

    assert percent_cut(user_stacks(profile), StackCut.TOO_DEEP) > 95
    (samples,) = profile.samples.values()
    found = max(check_cuts(profile, Counter(samples.stack)), key=lambda d: "deeper" in d.message)
    assert (found.code, found.level) == ("incomplete-stacks", "warning")
    assert "deeper than the copy" in found.message


def test_a_missing_or_replaced_binary_is_marked(sample, compile_for, odd_frames, tmp_path):
    program = tmp_path / "program"
    shutil.copy(compile_for(X86, "two_callers.c"), program)
    path = sample(program, 2)

    program.unlink()
    assert percent_cut(read(path), StackCut.NO_BINARY) > 95
    shutil.copy(odd_frames, program)
    assert percent_cut(read(path), StackCut.NO_BINARY) > 95


def test_code_with_no_table_is_marked_until_symfs_has_its_debug_file(sample, compile_for, tmp_path):
    built = compile_for(X86, "odd_frames.c", "-g", "-fno-asynchronous-unwind-tables")
    build_id = tool(X86, "readelf", "-n", built).split("Build ID: ")[1].split()[0]
    debug = tmp_path / f"root/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    tool(X86, "objcopy", "--only-keep-debug", "--compress-debug-sections=zlib", built, debug)
    tool(X86, "strip", built, "-o", tmp_path / "program")

    path = sample(tmp_path / "program", 60, "vdso")

    assert percent_cut(read(path), StackCut.NO_TABLE) > 90
    assert percent_under(read(path, tmp_path / "root"), "in_vdso") > 90


def test_a_stripped_programs_functions_are_told_apart(sample, compile_for, tmp_path):
    built, program = compile_for(X86, "hot_line.c"), tmp_path / "hot_line"
    tool(X86, "strip", built, "-o", program)
    root = tmp_path / "root"
    (root / tmp_path.relative_to("/")).mkdir(parents=True)
    shutil.copy(built, root / program.relative_to("/"))
    path = sample(program, 16)

    unnamed, named = read(path), read(path, root)

    for name, expected in (("correct", 80), ("blend", 20)):
        share = percent_under(unnamed, f"hot_line+{symbols(X86, built)[name]:#x}")
        assert share == percent_under(named, name) == pytest.approx(expected, abs=4)


REALIGNING = r"""
__asm__(".text; .type realigned, @function; realigned:"
    "push %rbp; mov %rsp, %rax; sub $4, %rsp; and $-16, %rsp; mov %rax, (%rsp); mov %rsp, %rbp;"
    "sub $32, %rsp; movq $0, (%rsp); movq $0, 8(%rbp); mov %rdi, STALE_AT;"
    "mov $200000000, %ecx; 1: dec %ecx; jnz 1b;"
    "mov %rbp, %rsp; pop %rsp; pop %rbp; ret; .size realigned, . - realigned");
void realigned(void *stale);
volatile int sink;
void *stale;
__attribute__((noipa)) void note(void) { stale = __builtin_return_address(0); }
__attribute__((noipa)) void earlier(void (*call)(void)) { call(); sink++; }
__attribute__((noipa)) void caller(void) { realigned(stale); sink++; }
int main(void) { earlier(note); caller(); }
"""


@pytest.mark.parametrize("stale_at", ["(%rsp)", "8(%rsp)", "8(%rbp)"])
def test_assembly_that_realigns_the_stack_is_not_left_by_a_stale_address(
    sample, build, tmp_path, stale_at
):
    (source := tmp_path / "realigning.c").write_text(REALIGNING.replace("STALE_AT", stale_at))

    found = read(sample(build(source, "-O2", "-fomit-frame-pointer")))

    inside = Counter({path: n for path, n in found.items() if path[-1].name == "realigned"})
    assert inside.total() > 20
    assert {(cut_of(path), path[-3].name, path[-2].name) for path in inside} == {
        (None, "main", "caller")
    }


PUSHING = r"""
__asm__(".text; .type pushing, @function; pushing:"
    "push $0; mov $200000000, %ecx; 1: dec %ecx; jnz 1b; pop %rax; ret;"
    ".size pushing, . - pushing");
void pushing(void);
volatile int sink;
__attribute__((noipa)) void caller(void) { pushing(); sink++; }
int main(void) { caller(); sink++; }
"""


def test_small_frames_above_assembly_are_not_taken_for_a_realigned_stack(sample, build, tmp_path):
    (source := tmp_path / "pushing.c").write_text(PUSHING)

    found = read(sample(build(source, "-O2", "-fno-omit-frame-pointer")))

    inside = {(cut_of(p), p[-3].name, p[-2].name) for p in found if p[-1].name == "pushing"}
    assert inside == {(None, "main", "caller")}
