"""Finding a function's code by its name, which is the reverse of naming a sample."""

import re
from collections.abc import Iterable
from itertools import pairwise

from perfboard_converters.symbols.demangle import Demangler
from perfboard_converters.symbols.elf import EM_AARCH64, EM_ARM, SHT_SYMTAB, Elf
from perfboard_converters.symbols.elf_symbols import (
    FunctionSymbol,
    arm_code_marks,
    function_symbols,
)
from perfboard_core.probes import MAX_PARTS, FunctionCode

_SUFFIXES = re.compile(
    r"(?:\.(?:isra|constprop|part|cold|lto_priv|llvm|localalias|__uniq|specialized)(?:\.\d+)?)+$"
)
_BRACKETED = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
_ABI_TAG = re.compile(r"\[abi:\w+\]")
_DELETING_DESTRUCTOR = re.compile(r"D0Ev$")  # it calls the plain one, which has the same name
_MAX_LISTED = 8
_MAX_DEBUG_STRINGS_BYTES = 32 << 20


class UnusableFunctionError(Exception):
    """Its arguments are the cause and the fix."""


def find_function(files: list[Elf], name: str) -> FunctionCode | None:
    """`files` are one build. A C++ name may have its parameters, or be mangled."""
    demangler = Demangler()
    by_signature: dict[str, list[FunctionSymbol]] = {}
    for symbol in function_symbols(files, _own_word(name).encode()):
        if symbol.is_old_version:
            continue
        base = _SUFFIXES.sub("", symbol.name)
        signature = demangler.signature(base)
        spellings = (symbol.name, base, demangler(base), signature)
        if _compact(name) in map(_compact, spellings):
            by_signature.setdefault(signature, []).append(symbol)
    if len(by_signature) > 1:
        cause = f"it is the name of {len(by_signature)} functions"
        raise UnusableFunctionError(cause, f"give one of {_listed(map(repr, by_signature))}")
    if not by_signature:
        return None
    (symbols,) = by_signature.values()
    return _describe(files, name, symbols)


def similar_names(files: list[Elf], name: str) -> str:
    """A list, for a message, of the functions that differ only in scope, template or parameters."""
    demangler, word = Demangler(), _own_word(name)
    symbols = function_symbols(files, word.encode()) if word else []
    bases = {_SUFFIXES.sub("", each.name) for each in symbols if not each.is_old_version}
    return _listed(repr(each) for each in map(demangler, bases) if _own_word(each) == word)


def was_inlined(files: list[Elf], name: str) -> bool:
    """For a function with no symbol: whether the debug information knows of its name."""
    word = _own_word(name).encode()
    strings = (
        elf.unpacked_content(elf.section(b".debug_str"), _MAX_DEBUG_STRINGS_BYTES) for elf in files
    )
    return bool(word) and any(b"\0%b\0" % word in b"\0" + each for each in strings)


def _describe(files: list[Elf], name: str, symbols: list[FunctionSymbol]) -> FunctionCode:
    def is_part(symbol: FunctionSymbol) -> bool:
        added = _SUFFIXES.search(symbol.name.removeprefix(name))
        return ".cold" in symbol.name or bool(added and ".part" in added[0])

    symbols = [each for each in symbols if not _DELETING_DESTRUCTOR.search(each.name)] or symbols
    bodies = [each for each in symbols if not is_part(each)]
    if not bodies:
        remainders = [repr(each.name) for each in symbols if ".cold" not in each.name]
        if not remainders:
            raise UnusableFunctionError("it is only a part of a function", "leave out `.cold`")
        fix = f"probe what is left of it, {_listed(remainders)}, or mark it noinline"
        raise UnusableFunctionError("the compiler inlined its start into every caller", fix)
    if any(each.is_indirect for each in bodies):
        raise UnusableFunctionError(
            "it only chooses, as the program starts, one of several versions for this CPU",
            "probe the version that a profile shows, or a caller",
        )
    if len({(each.name, each.address) for each in bodies}) > len({each.name for each in bodies}):
        addresses = (f"BINARY:{each.address:#x}" for each in bodies)
        cause = "several source files have a function of that name"
        raise UnusableFunctionError(cause, f"give one by its address: {_listed(addresses)}")
    if len(symbols) > MAX_PARTS:
        cause = f"it has more than {MAX_PARTS} clones and parts"
        raise UnusableFunctionError(cause, f"probe one of them, such as {bodies[0].name!r}")
    parts = [each for each in symbols if is_part(each)]
    return FunctionCode(
        _extents(bodies),
        _extents(parts),
        data=_data_among(files, symbols),
        is_go=_is_go(files, bodies[0].name),
        is_split=any(".part" in each.name for each in parts),
    )


def _extents(symbols: list[FunctionSymbol]) -> tuple[tuple[int, int], ...]:
    return tuple(sorted({(each.address, each.size) for each in symbols}))


def _data_among(files: list[Elf], symbols: list[FunctionSymbol]) -> tuple[tuple[int, int], ...]:
    """By the assembler's marks. 32-bit code is full of constants, and so cannot do without them."""
    machine = files[0].machine
    marks = arm_code_marks(files) if machine in (EM_ARM, EM_AARCH64) else {}
    found = [
        (start, end - start, marks[start])
        for _, address, size, *_ in symbols
        for start, end in pairwise(
            [*sorted(at for at in marks if 0 <= at - address < size), address + size]
        )
    ]
    if machine == EM_ARM and (
        any(each.address & 1 for each in symbols) or any(kind == "t" for *_, kind in found)
    ):
        cause = "it is Thumb code, which Linux cannot probe"
        raise UnusableFunctionError(cause, "build its source file with -marm")
    data = tuple((start, size) for start, size, kind in found if kind == "d")
    if len(data) > MAX_PARTS or (machine == EM_ARM and "d" not in marks.values()):
        cause = "its instructions cannot be told from its constants"
        raise UnusableFunctionError(cause, "give its unstripped build with --symfs")
    return data


def is_go_binary(elf: Elf) -> bool:
    return bool(elf.section(b".go.buildinfo") or elf.section(b".note.go.buildid"))


def _is_go(files: list[Elf], symbol: str) -> bool:
    """Calls in Go are paired by goroutine, which needs the register that points to it."""
    if not (is_go_binary(files[0]) and "." in _SUFFIXES.sub("", symbol)):
        return False
    with_table = [elf for elf in files if elf.table(SHT_SYMTAB)]
    if symbol.endswith(".abi0") or not function_symbols(with_table, b"runtime.goexit.abi0"):
        raise UnusableFunctionError(
            "it follows Go's old calling convention, in which a call's goroutine cannot be told",
            "probe a function that is written in Go, and built with Go 1.18 or later",
        )
    return True


def _own_word(name: str) -> str:
    """What its symbol must hold, however it is mangled. That spares demangling all the others."""
    if re.search(r"\boperator\b", name):
        return ""
    while (shorter := _BRACKETED.sub("", name)) != name:
        name = shorter
    words = re.findall(r"\w+", _SUFFIXES.sub("", name))
    return next((word for word in reversed(words) if word not in ("const", "volatile")), "")


def _compact(name: str) -> str:
    return _ABI_TAG.sub("", name).replace(" ", "")


def _listed(texts: Iterable[str]) -> str:
    ordered = sorted(set(texts))
    more = f" and {len(ordered) - _MAX_LISTED} more" if len(ordered) > _MAX_LISTED else ""
    return ", ".join(ordered[:_MAX_LISTED]) + more
