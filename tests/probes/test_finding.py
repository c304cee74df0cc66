"""From a name to the addresses of its probes, against the toolchain's own reading."""

import contextlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard.probe_symbols import find_host_symbols
from perfboard_controller.errors import Failure
from perfboard_controller.probes.binaries import Binaries
from perfboard_controller.probes.instructions import decode
from perfboard_controller.probes.messages import ProbeTask
from perfboard_controller.probes.sites import Code
from perfboard_converters.symbols.elf import EM_AARCH64, EM_ARM, EM_X86_64, Elf
from perfboard_converters.symbols.functions import UnusableFunctionError, find_function
from perfboard_core.probes import FunctionCode, HostSymbol, check_probe_names, parse_probe
from tests.support import WORKLOADS, require


def output_of(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def find(program, text, host_symbols=()):
    task = ProbeTask(probes=(), host_symbols=host_symbols, max_hits_per_s=1, program=bytes(program))
    return Binaries(task).find(parse_probe(text))


def symbols_of(program, code):
    addresses = {start for start, _ in code.bodies}
    rows = re.findall(r"(?m)^(\w+) [tTW] (.*)", output_of("nm", program))
    return {name for address, name in rows if int(address, 16) in addresses}


def sites_in_assembly(body, folder, prefix=""):
    source, library = f".type odd, @function\nodd: {body}\n.size odd, . - odd\n", folder / "so"
    flags = ("-shared", "-nostdlib", "-xassembler")
    output_of(f"{prefix}gcc", *flags, "-", "-o", library, input=source)
    elf = Elf(library)
    return Code(elf).find_sites(find_function([elf], "odd"))


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    program, source = (
        tmp_path_factory.mktemp("names") / "names",
        Path(__file__).with_name("names.cpp"),
    )
    output_of("g++", "-O2", "-g", "-DSOURCE=1", "-c", source, "-o", f"{program}.o")
    output_of("g++", "-O2", "-g", "-DSOURCE=2", source, f"{program}.o", "-o", program)
    return program


@pytest.mark.parametrize(
    ("text", "symbols"),
    [
        ("audio::mix(int)", {"_ZN5audio3mixEi"}),
        ("names:audio::mix(char const *,double)", {"_ZN5audio3mixEPKcd"}),
        ("_ZN5audio3mixEi", {"_ZN5audio3mixEi"}),
        ("audio::Track::length", {"_ZNK5audio5Track6lengthEv.isra.0"}),
        ("audio::Track::operator()", {"_ZN5audio5TrackclEi.isra.0"}),
        ("audio::scale<int>", {"_ZN5audio5scaleIiEET_S1_"}),
        ("audio::Track::~Track", {"_ZN5audio5TrackD1Ev", "_ZN5audio5TrackD2Ev"}),
        ("cloned", {"_ZL6clonedii.constprop.0"}),
    ],
)
def test_a_cpp_function_is_found_with_its_clones(names, text, symbols):
    found = symbols_of(names, find(names, text)[1])

    assert {name.partition(".")[0] for name in found} == {
        name.partition(".")[0] for name in symbols
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("audio::mix", r"2 functions.*'audio::mix\(char const\*, double\)', 'audio::mix\(int\)'"),
        ("twice_defined", r"several source files.*BINARY:0x\w+, BINARY:0x"),
        ("folded", "probably inlined.*noinline"),
        ("length", "no function 'length' in 'names' or its .*such as 'audio::Track::length'"),
        ("audio::scale", "such as 'audio::scale<int>'"),
        ("step", "no function"),  # the C library keeps one, for programs of the 1990s
        ("absent", "spell it as a profile does"),
        ("libc:strlen", "one of several versions"),
        ("libnone:f", "no binary 'libnone'"),
        ("names:0x1", "no function starts there"),
    ],
)
def test_a_name_that_will_not_do_is_refused_with_the_fix(names, text, words):
    with pytest.raises(Failure, match=words):
        find(names, text)


def test_a_library_is_searched_after_the_program(names):
    assert find(names, "usleep")[0].name == find(names, "libc:usleep")[0].name == "libc.so.6"


def test_a_stripped_binary_takes_the_hosts_word_only_for_its_own_build(names, tmp_path):
    stripped, debug = tmp_path / "names", tmp_path / "symfs" / "any.debug"
    debug.parent.mkdir()
    output_of("strip", names, "-o", stripped)
    output_of("objcopy", "--only-keep-debug", names, debug)
    (offer,) = find_host_symbols(["cloned"], [debug.parent])
    ((start, size),) = offer.code.bodies

    assert find(stripped, "cloned", (offer,))[1] == find(names, "cloned")[1]
    assert find(stripped, f"names:{start:#x}")[1] == offer.code
    with pytest.raises(Failure, match=r"is stripped.*--symfs"):
        find(stripped, "cloned")
    with pytest.raises(Failure, match="another build: its build id is 'abcd'"):
        find(stripped, "cloned", (HostSymbol("cloned", "names", "abcd", offer.code),))
    offer.code = FunctionCode(((start + 1, size - 1),))
    with pytest.raises(Failure, match="disagree with its unwind table"):
        find(stripped, "cloned", (offer,))


@pytest.mark.parametrize(
    ("prefix", "flags", "returns"),
    [
        ("", [], "ret"),
        ("aarch64-linux-gnu-", [], "ret"),
        ("arm-linux-gnueabihf-", ["-marm"], r"bx\w*\tlr|pop\w*\t\{.*pc\}"),
    ],
)
def test_the_exits_are_the_returns_that_objdump_shows(tmp_path, prefix, flags, returns):
    require(shutil.which(f"{prefix}gcc"), "the cross compilers are not installed: run `make setup`")
    program = tmp_path / "probed"
    output_of(f"{prefix}gcc", "-O2", "-pthread", *flags, WORKLOADS / "probed.c", "-o", program)
    elf, listing = Elf(program), output_of(f"{prefix}objdump", "-d", "--no-show-raw-insn", program)

    for name in ("descend", "relay", "rarely", "count_down", "play"):
        sites = Code(elf).find_sites(find_function([elf], name))
        text = "".join(re.findall(rf"(?s)<{name}(?:\.cold)?>:\n(.*?\n)\n", listing))
        assert set(sites.exits) == {
            int(at, 16) for at in re.findall(rf"(\w+):\t(?:{returns})", text)
        }
        assert bool(sites.restarts) == (name == "count_down")
        assert sites.may_end_elsewhere or name != "relay"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("jmp 1f+1; 1: movl $0xc3c3c3c3, %eax; ret", "cannot be told apart"),
        ("ret; .byte 6, 0xc3", "are data"),
        ("lock incl (%rsp); ret", "cannot safely probe"),
    ],
)
def test_code_in_which_a_probe_might_land_wrongly_is_refused(tmp_path, body, words):
    with pytest.raises(UnusableFunctionError, match=words):
        sites_in_assembly(body, tmp_path)


@pytest.mark.parametrize(
    ("prefix", "body", "return_at"),
    [
        ("", "lea 1f(%rip), %rax; ret; 1: .byte 0x50, 0xc3", 7),
        ("", "jmp 2f; 1: .byte 0xc3; 2: movzbl 1b(%rip), %eax; ret", 10),
        ("aarch64-linux-gnu-", "adr x0, 1f; ret; 1: .inst 0xd65f03c0", 4),
    ],
)
def test_a_table_among_the_code_gets_no_probe(tmp_path, prefix, body, return_at):
    require(shutil.which(f"{prefix}gcc"), "the cross compilers are not installed: run `make setup`")

    sites = sites_in_assembly(body, tmp_path, prefix)

    assert list(sites.exits) == [sites.entries[0] + return_at]


@given(st.sampled_from([EM_X86_64, EM_AARCH64, EM_ARM]), st.binary(max_size=64))
def test_any_bytes_decode_into_instructions_that_adjoin(machine, code):
    end = 0x1000
    for instruction in decode(machine, code, end):
        assert instruction.address == end < instruction.end <= 0x1000 + len(code)
        end = instruction.end


@pytest.mark.parametrize(
    "function", ["step", "a::b", "a::b[abi:cxx11]", "f<a::b>(c::d)", "main.(*T).Run"]
)
@pytest.mark.parametrize("binary", ["", "libc", "/opt/my app/bin"])
def test_the_binary_ends_at_the_first_single_colon(binary, function):
    assert parse_probe(f"{binary}:{function}" if binary else function) == (binary, function)


@given(st.text(":/ab (\n", max_size=8))
def test_any_text_is_a_name_or_is_refused(text):
    with contextlib.suppress(ValueError):
        name = parse_probe(text)
        assert name.function and name.function in text and text.startswith(name.binary)


def test_two_functions_may_not_share_their_spans():
    assert check_probe_names(("f", "f")) == ("f",)
    with pytest.raises(ValueError, match="one name"):
        check_probe_names(("a:f", "b:f"))


def test_a_file_with_no_build_id_is_not_offered(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }")
    for name, kind in (("with", "sha1"), ("without", "none")):
        command = ["gcc", f"-Wl,--build-id={kind}", "-o", name, "main.c"]
        subprocess.run(command, cwd=tmp_path, check=True)

    assert [each.file for each in find_host_symbols(["main"], [tmp_path])] == ["with"]
