"""Source files, lines and inlined functions, from one run of a symbolizer for each binary."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from perfboard_converters.model import SourceLine
from perfboard_core.errors import InputError

_TIMEOUT_S = 600
_PLACE = re.compile(r"(.*):(\d+|\?)(?: \(discriminator \d+\))?$")


class SourceFunction(NamedTuple):
    name: str  # possibly mangled
    file: str
    line: int  # where the function starts
    reached: SourceLine  # of the address, or of the call that was inlined there


Scopes = dict[int, list[SourceFunction]]
"""For each address, the function that holds it and then those inlined there, outermost first."""


def find_tool() -> str:
    versioned = (f"llvm-symbolizer-{version}" for version in range(30, 12, -1))
    for name in ("llvm-symbolizer", *versioned, "addr2line"):
        if tool := shutil.which(name):
            return tool
    raise InputError("--lines needs llvm-symbolizer or addr2line: install llvm or binutils.")


def read_scopes(tool: str, file: str, addresses: list[int]) -> Scopes:
    file = os.path.abspath(file)
    try:
        if "llvm-symbolizer" in os.path.basename(tool):
            return _from_llvm(tool, file, addresses)
        return _from_addr2line(tool, file, addresses)
    except (subprocess.SubprocessError, OSError, ValueError, KeyError) as error:
        raise InputError(f"{tool} could not read the lines of {file}: {error}") from error


def _ask(command: list[str], addresses: Iterable[int]) -> list[str]:
    answer = subprocess.run(
        command,
        input="".join(f"{address:#x}\n" for address in addresses),
        encoding="utf-8",
        errors="replace",
        capture_output=True,
        check=True,
        timeout=_TIMEOUT_S,
        env={**os.environ, "DEBUGINFOD_URLS": "", "LC_ALL": "C"},
    )
    return answer.stdout.splitlines()


def _from_llvm(tool: str, file: str, addresses: list[int]) -> Scopes:
    command = [tool, f"--obj={file}", "--output-style=JSON", "--inlines", "--no-demangle"]
    scopes = {}
    for answer in map(json.loads, _ask(command, addresses)):
        scopes[int(answer["Address"], 16)] = [
            SourceFunction(
                scope["FunctionName"],
                tidy_path(scope.get("StartFileName") or scope["FileName"]),
                scope["StartLine"],
                SourceLine(tidy_path(scope["FileName"]), scope["Line"]),
            )
            for scope in reversed(answer.get("Symbol", ()))
        ]
    return scopes


def _from_addr2line(tool: str, file: str, addresses: list[int]) -> Scopes:
    """addr2line gives each address's own line, so a function gets the first line seen in it."""
    lines = iter(_ask([tool, "-a", "-f", "-i", "-e", file], addresses))
    places: Scopes = {}
    first_lines: dict[tuple[str, str], int] = {}
    scope: list[SourceFunction] = []
    for line in lines:
        if line.startswith("0x"):
            scope = places[int(line, 16)] = []
        elif place := _PLACE.match(next(lines, "")):
            name, path = line.strip("?"), tidy_path(place[1])
            number = int(place[2].strip("?") or 0)
            scope.insert(0, SourceFunction(name, path, number, SourceLine(path, number)))
            if number:
                first_lines[name, path] = min(number, first_lines.get((name, path), number))
    return {
        address: [each._replace(line=first_lines.get(each[:2], 0)) for each in scope]
        for address, scope in places.items()
    }


def tidy_path(path: str) -> str:
    return "" if path in ("", "??") else os.path.normpath(path).replace(os.sep, "/")
