"""How stacks read that begin at the entry point or at a cut, and pass through stripped code."""

import pytest

from perfboard import analyze
from perfboard_analyzer.patterns import loose_matcher
from perfboard_analyzer.report.breakdown import findings
from perfboard_analyzer.report.cells import call_chain
from perfboard_analyzer.report.waits import waker_chain
from perfboard_analyzer.results.base import Stack
from perfboard_analyzer.results.waits import Waker
from perfboard_converters.model import Frame, StackCut
from tests.compare.made_up import sampled

CUT = StackCut.TOO_DEEP.frame


def frames(text):
    """Each is `NAME@BINARY`, or `BINARY+0xOFFSET`."""
    found = []
    for each in text.split():
        name, _, binary = each.partition("@")
        library = binary or name.partition("+")[0]
        folder = "/usr/lib" if ".so" in library else "/opt"
        found.append(Frame(name, f"{folder}/{library}", resolved=bool(binary)))
    return tuple(found)


START = frames("_start@app __libc_start_main@libc.so.6 libc.so.6+0x270")


@pytest.mark.parametrize("root", [START, frames("app+0x10 __libc_start_main@libc.so.6"), (CUT,)])
def test_a_stack_with_no_code_of_the_program_is_named_by_its_leaf(root):
    path = (*root, *frames("exit@libc.so.6 fini@libg.so join@libg.so wait@libc.so.6"))
    assert waker_chain(Waker(None, Stack(path))) == "wait ← join ← fini"


def test_prose_skips_unnamed_functions_to_reach_a_name():
    path = frames("clock_wait@libg.so libg.so+0x30 libg.so+0x20 libg.so+0x10 syscall@libc.so.6")
    assert waker_chain(Waker(None, Stack(path))) == "syscall ← libg.so+0x10 ← … ← clock_wait"
    assert call_chain(path).count("+0x") == 3
    stripped = (*START, *frames("app+0x30 app+0x20 app+0x10"))
    assert call_chain(stripped, in_prose=True) == "app+0x10 ← app+0x20 ← app+0x30"


def test_a_stripped_c_librarys_start_up_is_left_out():
    assert call_chain((*START, *frames("main@app work@app"))) == "work ← main"


@pytest.mark.parametrize("root", [START[:2], (CUT,)])
def test_the_work_is_not_said_to_be_in_the_start_up_or_a_cut(root):
    profile = sampled({(*root, *frames(f"main@app f{n}@app")): 10 for n in range(20)})
    result = analyze(profile).result
    assert next(findings(result)).endswith("of the work is in main and its callees.")
    assert "" not in {each.name for each in result.libraries}


def test_an_offset_is_matched_whole():
    assert loose_matcher("libz.so.1+0x4F10")("libz.so.1+0x4f10")
    assert not loose_matcher("libz.so.1+0x4f10")("libz.so.1+0x4f100")
    assert loose_matcher("libz.so.1+0x4f*")("libz.so.1+0x4f100")
