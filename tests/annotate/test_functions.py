"""Which code is annotated, on each architecture, and what is said when it cannot be."""

import json
import shutil
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard import convert, load
from perfboard_analyzer.annotate import code
from perfboard_analyzer.annotate.disassembly import Disassembler
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data.call_chains import USER_MARKER
from perfboard_converters.symbols import elf
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_core.errors import InputError
from tests.annotate.programs import (
    BASE,
    CALL_LINE,
    INLINING_LINE,
    MULTIPLY_LINE,
    SOURCE,
    annotated,
    line_costs,
    make_library,
)
from tests.perf_data import crafted
from tests.support import ARM64

CALL = r"^(call|blx?)\s"
KERNEL = 0xFFFFFFFF9A000000
TARGETS = {
    "x86-64": ("gcc",),
    "aarch64": ("aarch64-linux-gnu-gcc",),
    "arm": ("arm-linux-gnueabihf-gcc", "-marm", "-march=armv6+fp"),  # which needs a literal pool
    "thumb": ("arm-linux-gnueabihf-gcc", "-mthumb", "-mtune=cortex-a5"),
}


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return make_library(tmp_path_factory.mktemp("library"))


@pytest.fixture(scope="module")
def data(library, tmp_path_factory):
    multiply, call = library.address("filter", "mul"), library.address("filter", CALL)
    return library.recording(tmp_path_factory.mktemp("data"), [multiply], [multiply], [call])


@pytest.mark.parametrize("target", TARGETS)
def test_lines_and_instructions_on_each_architecture(tmp_path, target):
    compiler, *flags = TARGETS[target]
    library = make_library(tmp_path, *flags, compiler=compiler)
    listed, thumb_bit = library.instructions("filter"), target == "thumb"
    multiply, call = library.address("filter", "mul"), library.address("filter", CALL)
    back, outermost = library.after("filter", CALL) + thumb_bit, library.after("caller", CALL)
    elsewhere = library.address("caller")
    stacks = [[multiply]] * 3 + [[elsewhere, back], [elsewhere, back, back, outermost]]
    data = library.recording(tmp_path, *stacks)

    result = annotated(data, "filter", library.path.parent)
    assert (result["self_us"], result["total_us"], result["warnings"]) == (3, 5, [])
    assert line_costs(result) == {MULTIPLY_LINE: 3}
    assert line_costs(result, "total_us") == {MULTIPLY_LINE: 3, INLINING_LINE: 3, CALL_LINE: 2}
    assert (result["lines"][0]["function"], result["lines"][0]["text"]) == (
        "scale",
        "    return x * by;",
    )
    found = {each["address"]: each for each in result["instructions"]}
    assert list(found) == list(listed)
    assert ("mul" in found[multiply]["text"], found[multiply]["self_us"]) == (True, 3)
    assert (found[call]["text"].endswith("<outside@plt>"), found[call]["total_us"]) == (True, 2)
    words = {at for at, text in listed.items() if text.startswith(".word")}
    assert {at for at, each in found.items() if each["text"].startswith(".word")} == words
    assert words or target != "arm"

    library.run("strip", library.path)
    stripped = annotated(data, "filter", library.path.parent)
    assert [each["text"] for each in stripped["instructions"]] == [
        each["text"] for each in result["instructions"]
    ]
    assert (stripped["lines"], stripped["self_us"]) == ([], 3)
    assert any("build with -g" in warning for warning in stripped["warnings"])


@pytest.mark.parametrize(("target", "guess"), [("arm", "ARM"), ("thumb", "Thumb")])
def test_arm_code_that_no_symbol_describes(tmp_path, target, guess):
    compiler, *flags = TARGETS[target]
    library = make_library(tmp_path, *flags, "-fvisibility=hidden", compiler=compiler)
    multiply = library.address("filter", "mul")
    data = library.recording(tmp_path, [multiply])
    library.run("strip", library.path)
    (function,) = load(data, symfs=library.path.parent).stacks.frames
    result = annotated(data, function.name, library.path.parent)
    (sampled,) = [each for each in result["instructions"] if each["samples"]]
    assert (sampled["address"], sampled["text"][:3]) == (multiply, "mul")
    assert any(f"read as {guess}," in warning for warning in result["warnings"])


@given(
    st.sampled_from([elf.EM_X86_64, elf.EM_386, elf.EM_AARCH64, elf.EM_ARM]),
    st.binary(min_size=1, max_size=200),
    st.sets(st.integers(0, 199), max_size=4),
)
def test_any_bytes_are_covered_and_no_sample_is_inside_an_instruction(machine, content, sampled):
    file = elf.open_elf(ARM64 / "symfs/tmp/tiny")
    file.machine, start = machine, 0x100000
    decoded = Disassembler([file]).decode(content, start, [start + at for at in sampled])
    starts = [each.address - start for each in decoded]
    assert [0, *(at + each.size_bytes for at, each in zip(starts, decoded, strict=True))] == [
        *starts,
        len(content),
    ]
    assert {at for at in sampled if at < len(content)} <= set(starts)


def test_a_function_that_exists_only_inlined(library, data):
    result = annotated(data, "scale", library.path.parent)
    assert (result["function"]["inlined"], line_costs(result, "total_us")) == (True, {3: 2})
    assert {(each["function"], each["line"]) for each in result["instructions"]} == {("filter", 3)}


def test_filters(library, data):
    result = annotated(data, "filter", library.path.parent, start_ns=1500, threads=[7])
    assert (line_costs(result), len(result["filters"])) == ({CALL_LINE: 1}, 2)


def test_addr2line_gives_the_same_lines(library, data, monkeypatch):
    expected = annotated(data, "scale", library.path.parent)
    monkeypatch.setattr(code, "find_tool", lambda: shutil.which("addr2line"))
    result = annotated(data, "scale", library.path.parent)
    assert (result["lines"], result["instructions"]) == (
        expected["lines"],
        expected["instructions"],
    )


def test_without_a_symbolizer_there_is_still_the_disassembly(library, data, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = annotated(data, "filter", library.path.parent)
    assert (result["lines"], result["self_us"]) == ([], 3)
    assert ["install llvm or binutils" in each for each in result["warnings"]] == [True]


def test_without_capstone_there_are_still_the_lines(library, data, monkeypatch):
    monkeypatch.setitem(sys.modules, "capstone", None)
    result = annotated(data, "filter", library.path.parent)
    assert line_costs(result) == {MULTIPLY_LINE: 2, CALL_LINE: 1}
    assert [each["text"] for each in result["instructions"]] == ["", ""]
    assert ["pip install capstone" in each for each in result["warnings"]] == [True]


def test_another_build_is_never_used(library, tmp_path):
    data = library.recording(tmp_path, [library.address("filter", "mul")])
    save_bundle(data, ReadOptions(symfs=(library.path.parent,)))
    with pytest.raises(InputError, match=rf"{library.build_id}.* not on this machine.*--symfs"):
        annotated(data, "filter")
    other = make_library(tmp_path, text=SOURCE.replace("678", "679"))
    with pytest.raises(InputError, match="only as another build"):
        annotated(data, "filter", other.path.parent)


def test_a_debug_file_alone_gives_lines(library, tmp_path):
    data = library.recording(tmp_path, [library.address("filter", "mul")])
    save_bundle(data, ReadOptions(symfs=(library.path.parent,)))
    library.run("objcopy", "--only-keep-debug", library.path, tmp_path / "libfilter.so.debug")
    result = annotated(data, "filter", tmp_path)
    assert line_costs(result) == {MULTIPLY_LINE: 1}
    assert ["no disassembly" in each for each in result["warnings"]] == [True]


def test_the_kernel_from_its_vmlinux(tmp_path):
    text = f"void _text(void) {{}} {SOURCE}"
    kernel = make_library(tmp_path, "-fno-toplevel-reorder", text=text)
    shutil.copy(kernel.path, tmp_path / "vmlinux")
    loaded, multiply = KERNEL, kernel.address("filter", "mul")
    data = crafted.write(
        tmp_path / "perf.data",
        crafted.build_id("[kernel.kallsyms]", kernel.build_id),
        crafted.mmap(0, -1, loaded, 0x1000, "[kernel.kallsyms]_text", loaded),
        crafted.sample(1, 7, loaded + multiply - kernel.address("_text"), kernel=True),
    )
    result = annotated(data, "filter", tmp_path)
    assert line_costs(result) == {MULTIPLY_LINE: 1}
    assert [each["address"] for each in result["instructions"] if each["samples"]] == [multiply]


def test_time_in_the_kernel_is_charged_to_the_system_call_or_the_fault(tmp_path):
    text = 'void filter(void) { __asm__("syscall; nop; call *%rax; movb $1, (%rax)"); }'
    library = make_library(tmp_path, text=text)
    data = library.recording(tmp_path)
    with data.open("ab") as stream:
        stream.write(crafted.mmap(0, -1, KERNEL, 0x1000, "[kernel.kallsyms]_text", KERNEL))
        for pattern in ("nop", "movb"):
            user = BASE + library.address("filter", pattern)
            stream.write(crafted.sample(5, 7, KERNEL + 8, USER_MARKER, user, kernel=True))
    result = annotated(data, "filter", library.path.parent)
    charged = [each["text"].split()[0] for each in result["instructions"] if each["total_us"]]
    assert (charged, result["self_us"]) == (["syscall", "movb"], 0)


CXX = """\
namespace app {
template <class T> struct Job { T run(T x) { return x * x; } };
template struct Job<int>; template struct Job<long>;
int blend(int x) { return x * 7; }
int blend(double x) { return x * 9; }
}
"""


def test_cxx_names(tmp_path):
    library = make_library(tmp_path, text=CXX, name="job.cpp")
    symbols = ["_ZN3app3JobIiE3runEi", "_ZN3app3JobIlE3runEl", "_ZN3app5blendEi", "_ZN3app5blendEd"]
    data = library.recording(tmp_path, *([library.address(symbol)] for symbol in symbols))

    def ask(name):
        return annotated(data, name, library.path.parent)

    for name, samples in {"Job::run": 2, "app::Job<long>::run(long)": 1, symbols[0]: 1}.items():
        assert (result := ask(name))["samples"] == samples
        assert (line_costs(result), result["warnings"]) == ({2: samples}, [])
    with pytest.raises(InputError, match="matches 2 sampled functions") as ambiguous:
        ask("blend")
    offered = [row.split()[-1] for row in str(ambiguous.value).splitlines()[1:]]
    assert sorted(offered) == ["app::blend@job.cpp:4", "app::blend@job.cpp:5"]
    assert line_costs(ask("app::blend@job.cpp:5")) == {5: 1}
    assert "so this is app::Job<…>::run" in ask("job")["warnings"][0]
    with pytest.raises(InputError, match=r"no sampled function matches 'blnd'.*blend"):
        ask("blnd")


def test_position_ticks_of_each_thread_are_only_of_the_functions_own_file(tmp_path):
    text = SOURCE.replace("    return scale", '#line 70 "other.h"\n    return scale')
    library = make_library(tmp_path, text=text)
    data = library.recording(tmp_path)
    places = [library.address("filter", pattern) for pattern in ("mul", CALL, "xor")]
    with data.open("ab") as stream:
        stream.write(crafted.fork(2, 8, 7))
        stream.writelines(crafted.sample(3, pid, BASE + at) for pid in (7, 8, 8) for at in places)
    convert(load(data, symfs=library.path.parent, lines=True), tmp_path / "p.cpuprofile")
    nodes = json.loads((tmp_path / "p.cpuprofile").read_text())["nodes"]
    found = [(n["callFrame"]["functionName"], n["hitCount"], n.get("positionTicks")) for n in nodes]
    assert sorted(each for each in found if each[1]) == [
        ("filter", 2, [{"line": CALL_LINE, "ticks": 1}]),
        ("filter", 4, [{"line": CALL_LINE, "ticks": 2}]),
        ("scale", 1, [{"line": MULTIPLY_LINE, "ticks": 1}]),
        ("scale", 2, [{"line": MULTIPLY_LINE, "ticks": 2}]),
    ]


def test_the_name_from_a_stripped_run_still_works_with_symbols(tmp_path):
    library = make_library(tmp_path)
    start = library.address("filter")
    data = library.recording(tmp_path, [library.after("filter", "")])
    result = annotated(data, f"libfilter.so+{start:#x}", library.path.parent)
    assert result["function"]["name"] == "filter"
