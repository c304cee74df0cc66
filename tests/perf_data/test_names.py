"""Other architectures, the kernel's own files, and mangled names."""

import re
import shutil
import subprocess
import sys

import pytest

from perfboard_converters.load import load
from perfboard_converters.model import IDLE_FRAME
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data
from perfboard_converters.symbols import kernel
from perfboard_converters.symbols.bundle import save_bundle
from perfboard_converters.symbols.demangle import Demangler
from perfboard_converters.symbols.elf import open_elf
from perfboard_converters.symbols.elf_symbols import symbol_sources
from tests.perf_data.crafted import build_id, mmap, sample, write
from tests.perf_data.recordings import NO_PERF, named_stacks
from tests.support import ARM64, require

SOURCE = """
void outside(void);
static __attribute__((noinline)) void inner(void) { outside(); outside(); }
void outer(void) { inner(); inner(); }
"""


def compile_c(compiler, output, *flags, source=SOURCE):
    require(shutil.which(compiler), f"{compiler} is not installed")
    command = [compiler, "-O1", "-g", "-nostdlib", *flags, "-xc", "-", "-o", output]
    subprocess.run(command, input=source, text=True, check=True)
    objdump = compiler.replace("gcc", "objdump")
    listing = subprocess.run([objdump, "-d", output], capture_output=True, text=True).stdout
    return {name: int(at, 16) for at, name in re.findall(r"(?m)^(\w+) <(.+)>:", listing)}


@pytest.mark.parametrize(
    ("compiler", "flags", "thumb_bit"),
    [
        ("arm-linux-gnueabihf-gcc", ["-mthumb"], 1),
        ("aarch64-linux-gnu-gcc", ["-mbig-endian"], 0),
        ("aarch64-linux-gnu-gcc", [], 0),
    ],
)
def test_arm_libraries(tmp_path, compiler, flags, thumb_bit):
    at = compile_c(compiler, tmp_path / "lib.so", "-shared", "-fPIC", *flags)
    base, known = 0xB6F00000, open_elf(tmp_path / "lib.so").build_id
    path = write(
        tmp_path / "p.data",
        build_id("/usr/lib/lib.so", known),
        mmap(1, 7, base, 0x1000, "/usr/lib/lib.so"),
        sample(2, 7, base + at["inner"], base + at["outer"] + 8 + thumb_bit),
        sample(3, 7, base + at["outer"]),
        sample(4, 7, base + at["outside@plt"] + 4),
    )
    profile = read_perf_data(path, ReadOptions(symfs=(tmp_path,), lines=True))
    assert named_stacks(profile) == [("outer", "inner"), ("outer",), ("outside@plt",)]
    assert profile.warnings == []
    assert [f.line for f in profile.stacks.frames if f.name == "inner"] == [3]


def test_a_corrupted_binary_is_harmless(seeded_random):
    content, generator = (ARM64 / "symfs/tmp/tiny").read_bytes(), seeded_random(4)
    names = set()
    for _ in range(300):
        damaged = bytearray(content)
        for _ in range(20):  # the headers and the tables lie at the two ends
            damaged[generator.randrange(-4500, 1500)] = generator.choice((0, 1, 0x7F, 0xFF))
        if elf := open_elf(bytes(damaged)):
            names.update(s.find(at)[2] for s in symbol_sources([elf]) for at in (0x610, 0x774))
    assert "leaf_a" in names


KALLSYMS = b"""\
c0008000 T _text
c0100000 t $a
c0100000 T do_idle
c0100100 T __do_softirq
c0100200 T schedule
c0200000 T _etext
c0300000 D jiffies
bf001100 t cam_irq\t[cam_sensor]
bf001000 t cam_probe\t[cam_sensor]
bf001200 d cam_data\t[cam_sensor]
"""


def pretend_kernel(monkeypatch, kallsyms):
    files = {
        "/proc/kallsyms": kallsyms,
        "/proc/modules": b"cam_sensor 4096 0 - Live 0xbf001000 (O)\n",
        "/sys/kernel/notes": b"\4\0\0\0\x14\0\0\0\3\0\0\0GNU\0" + b"\xab" * 20,
    }
    monkeypatch.setattr(kernel, "_read", lambda path: files.get(path.as_posix(), b""))


def kernel_recording(path, kernel_id="ab" * 20):
    """From an earlier boot, when the kernel and the module were elsewhere."""
    return write(
        path,
        build_id("[kernel.kallsyms]", kernel_id),
        mmap(0, -1, 0xC1008000, 0x1F8000, "[kernel.kallsyms]_text", 0xC1008000),
        mmap(0, -1, 0xBF500000, 0x1000, "/lib/modules/4.14/cam-sensor.ko"),
        sample(1, 7, 0xBF500010, 0xC1100210, kernel=True),
        sample(2, 0, 0xC1100010, kernel=True),
        sample(3, 0, 0xBF500110, 0xC1100110, 0xC1100010, kernel=True),
        sample(4, 7, 0xC1100210, kernel=True),
    )


def test_the_kernel_and_its_modules_on_the_board_and_then_elsewhere(tmp_path, monkeypatch):
    path = kernel_recording(tmp_path / "p.data")
    expected = [
        ("schedule", "cam_probe"),
        (IDLE_FRAME.name,),
        ("do_idle", "__do_softirq", "cam_irq"),
        ("schedule",),
    ]
    pretend_kernel(monkeypatch, KALLSYMS)
    assert named_stacks(read_perf_data(path, NO_PERF)) == expected
    save_bundle(path, NO_PERF)
    monkeypatch.undo()
    assert named_stacks(read_perf_data(path, NO_PERF)) == expected


@pytest.mark.parametrize(
    ("kernel_id", "kallsyms", "reason"),
    [
        ("cd" * 20, KALLSYMS, "not found"),
        ("ab" * 20, re.sub(rb"(?m)^\w+", b"00000000", KALLSYMS), "kptr_restrict"),
    ],
    ids=["another-kernel", "hidden"],
)
def test_kallsyms_that_cannot_be_used(tmp_path, monkeypatch, kernel_id, kallsyms, reason):
    pretend_kernel(monkeypatch, kallsyms)
    profile = load(kernel_recording(tmp_path / "p.data", kernel_id), NO_PERF)
    assert named_stacks(profile)[0] == ("[kernel.kallsyms]", "[cam-sensor.ko]")
    assert any(reason in text and "--symfs" in text for text in profile.warnings)


def test_an_old_perfs_mapping_of_the_kernel_with_no_build_id(tmp_path, monkeypatch):
    """It begins at 0 and spans most of the address space, and its offset is that of `_text`."""
    text = 0xFFFFFFFF81000000
    pretend_kernel(monkeypatch, b"%x T _text\n%x T schedule\n" % (text, text + 0x100))
    path = write(
        tmp_path / "p.data",
        mmap(0, -1, 0, 0xFFFFFFFF9FFFFFFF, "[kernel.kallsyms]_text", text),
        sample(1, 7, text + 0x110, kernel=True),
    )
    assert named_stacks(read_perf_data(path, NO_PERF)) == [("schedule",)]


def test_vmlinux_and_a_module_under_symfs(tmp_path):
    (tmp_path / "boot").mkdir()
    vmlinux, module = tmp_path / "boot" / "vmlinux", tmp_path / "cam.ko"
    source = f"void _text(void) {{}}\n{SOURCE}\nvoid outside(void) {{}}"
    at = compile_c("gcc", vmlinux, "-static", "-e_text", "-fno-toplevel-reorder", source=source)
    in_module = compile_c("gcc", module, "-r", "-Wl,--build-id")
    text, loaded = 0xFFFFFFFF9A000000, 0xFFFFFFFFC0000000
    path = write(
        tmp_path / "p.data",
        build_id("[kernel.kallsyms]", open_elf(vmlinux).build_id),
        build_id("/lib/modules/6.1/cam.ko.xz", open_elf(module).build_id),
        mmap(0, -1, text, 0x1000, "[kernel.kallsyms]_text", text),
        mmap(0, -1, loaded, 0x1000, "/lib/modules/6.1/cam.ko.xz"),
        sample(1, 7, loaded + in_module["inner"], text + at["outer"] - at["_text"], kernel=True),
    )
    profile = read_perf_data(path, ReadOptions(symfs=(tmp_path,), lines=True))
    assert named_stacks(profile) == [("outer", "inner")]
    assert [frame.line for frame in profile.stacks.frames if frame.name == "outer"] == [5]


CXX_NAMES = {
    "main": "main",
    "_Zinvalid": "_Zinvalid",
    "_ZN3app3Job3runEi.cold": "app::Job::run",
    "_Znwm@plt": "operator new@plt",
    "_ZNK3app3JobclEv": "app::Job::operator()",
    "_ZN12_GLOBAL__N_14workEPFviE": "(anonymous namespace)::work",
    "_Z3maxIjET_S0_S0_": "max<unsigned int>",
    "_ZlsIcER3OutS1_T_": "operator<<<char>",
    "_ZN3BoxIiEcvjEv": "Box<int>::operator unsigned int",
    "_ZN3BoxIS_IiEEptEv": "Box<Box<int>>::operator->",
    "_ZThn8_N3app3Job3runEv": "non-virtual thunk to app::Job::run",
    "_ZZ4mainENKUliE0_clEi": "main::{lambda(int)#2}::operator()",
    "_ZZNK3Job3runEvENKUlT_E_clIiEEDaS0_": "Job::run() const::{lambda(auto:1)#1}::operator()<int>",
    "_ZN42_$LT$app..Job$u20$as$u20$core..ops..Fn$GT$4call17h0123456789abcdefE.llvm.1": (
        "<app::Job as core::ops::Fn>::call"
    ),
}


@pytest.mark.parametrize("engine", ["llvm", "runtime"])
def test_demangling(monkeypatch, engine):
    if engine == "runtime":
        monkeypatch.setitem(sys.modules, "pycxxfilt", None)
    demangle = Demangler()
    found = {name: demangle(name).replace("auto)", "auto:1)") for name in CXX_NAMES}
    assert found == CXX_NAMES


def test_rust_v0_names_need_pycxxfilt(monkeypatch):
    pytest.importorskip("pycxxfilt")
    assert Demangler()("_RNvCs1234_7mycrate3foo") == "mycrate::foo"
    monkeypatch.setitem(sys.modules, "pycxxfilt", None)
    demangle = Demangler()
    assert demangle("_RNvCs1234_7mycrate3foo") == "_RNvCs1234_7mycrate3foo"
    assert demangle.needs_pycxxfilt
