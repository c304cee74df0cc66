"""What binutils says about a binary, as the truth to compare with."""

import re
import subprocess

from perfboard_converters.symbols.elf import Elf
from perfboard_converters.unwind.tables import UnwindTables


def tool(triplet, name, *arguments):
    command = [f"{triplet}-{name}", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def symbols(triplet, path):
    rows = re.findall(r"(?m)^(\w+) [tT] (\S+)$", tool(triplet, "nm", path))
    return {name: int(address, 16) for address, name in rows}


def tables_of(*paths):
    return UnwindTables([Elf(path) for path in paths], "", is_program=True)


def calls(triplet, path):
    """The return address of each call, by the names of its caller and callee."""
    found = {}
    listing = tool(triplet, "objdump", "-d", "--no-show-raw-insn", path)
    for caller, body in re.findall(r"(?ms)^\w+ <(\S+)>:$(.*?)(?:^$|\Z)", listing):
        for callee, returned in re.findall(r"\t(?:call|blx?)\s.* <(\S+)>\n(?= +(\w+):)", body):
            found[caller, callee] = int(returned, 16)
    return found
