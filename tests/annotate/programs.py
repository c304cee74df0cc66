"""Small libraries for any architecture, and recordings of them with samples at chosen places."""

import json
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from perfboard_analyzer.annotate import annotate
from perfboard_analyzer.results.base import encode_json
from perfboard_converters.options import ReadOptions, host_debuginfod
from perfboard_converters.select import Selection
from perfboard_converters.symbols.elf import open_elf
from tests.perf_data import crafted
from tests.schemas import validated
from tests.support import require

BASE = 0x40000000
ON_BOARD = "/opt/board/libfilter.so"
SOURCE = """\
extern int outside(int);
static inline __attribute__((always_inline)) int scale(int x, int by) {
    return x * by;
}
int filter(int x, int by) {
    int y = outside(x);
    return scale(y, by) ^ 0x12345678;
}
int caller(int x) { return filter(x, 3) + 1; }
"""
MULTIPLY_LINE, CALL_LINE, INLINING_LINE = 3, 6, 7


@dataclass
class Library:
    path: Path
    source: Path
    tools: str  # the prefix of its binutils

    @property
    def build_id(self):
        return open_elf(self.path).build_id

    def run(self, tool, *arguments):
        command = [self.tools + tool, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def instructions(self, symbol):
        """objdump's text for each address."""
        text = self.run("objdump", f"--disassemble={symbol}", "--no-show-raw-insn", self.path)
        return {int(at, 16): what for at, what in re.findall(r"(?m)^ +(\w+):\t(.*)", text)}

    def address(self, symbol, pattern=""):
        return next(
            at for at, text in self.instructions(symbol).items() if re.search(pattern, text)
        )

    def after(self, symbol, pattern):
        return min(at for at in self.instructions(symbol) if at > self.address(symbol, pattern))

    def recording(self, folder, *stacks):
        """Each stack is addresses, innermost first, and weighs 1 µs."""
        code = open_elf(self.path).segments[0]
        return crafted.write(
            folder / "perf.data",
            crafted.build_id(ON_BOARD, self.build_id),
            crafted.mmap(1, 7, BASE + code.address, code.size, ON_BOARD, code.offset),
            *(
                crafted.sample(1000 * time_us, 7, *(BASE + at for at in stack))
                for time_us, stack in enumerate(stacks, 1)
            ),
        )


def make_library(folder, *flags, compiler="gcc", text=SOURCE, name="filter.c"):
    require(shutil.which(compiler), f"{compiler} is not installed: run `make setup`")
    source, path = folder / "src" / name, folder / "build" / Path(ON_BOARD).name
    for each in (source, path):
        each.parent.mkdir(parents=True, exist_ok=True)
    source.write_text(text)
    common = ["-O2", "-g", "-shared", "-fPIC", "-nostdlib", "-Wl,--build-id"]
    subprocess.run([compiler, *common, *flags, name, "-o", path], cwd=source.parent, check=True)
    return Library(path, source, compiler.removesuffix("gcc") if compiler.endswith("gcc") else "")


def annotated(data, function, *symfs, sources=(), **filters):
    """What `--json` prints."""
    options = ReadOptions(symfs=symfs, debuginfod=host_debuginfod())
    result = annotate(data, function, options, Selection(**filters), sources)
    return validated("annotate", json.loads(encode_json(result)))


def line_costs(result, key="self_us"):
    return {line["line"]: line[key] for line in result["lines"] if line[key]}
