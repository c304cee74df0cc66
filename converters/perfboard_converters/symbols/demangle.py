"""C++ and Rust names as perf shows them: with no parameters, return type or hash."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

MAX_MANGLED_LENGTH = 8192  # a demangler recurses as deeply as the name nests

_OLD_RUST = re.compile(r"_ZN.*17h[0-9a-f]{16}E")
_RUST_HASH = re.compile(r"::h[0-9a-f]{16}$")
_RUST_ESCAPE = re.compile(r"\$(SP|BP|RF|LT|GT|LP|RP|C|u[0-9a-f]{2,4})\$")
_RUST_ESCAPES = dict(zip(("SP", "BP", "RF", "LT", "GT", "LP", "RP", "C"), "@*&<>(),", strict=True))
_QUALIFIERS = re.compile(r"\)( const| volatile| restrict| &&| &)*$")
_OPERATOR = re.compile(r"\boperator(?: [^<>()]+|[^\w\s:]+)$")
_LAMBDA = re.compile(r"'lambda(\d{0,9})'(?=\()")
_THUNK = re.compile(r"(?:non-virtual|virtual|covariant return) thunk to ")
_BRACKET_OR_SPACE = re.compile(r"[<>() ]")
_PARENTHESIS = re.compile(r"[()]")


class Demangler:
    def __init__(self) -> None:
        self.needs_pycxxfilt = False  # a name stayed mangled without it

    def __call__(self, symbol: str) -> str:
        if not symbol.startswith(("_Z", "_R")) or len(symbol) > MAX_MANGLED_LENGTH:
            return symbol
        mangled, at, suffix = symbol.partition("@")
        # Drop .cold, .isra.0 and the like; older Rust names have dots too, before the hash.
        rust = _OLD_RUST.match(mangled) if "17h" in mangled else None
        name = self._demangle(rust[0] if rust else mangled.partition(".")[0])
        if not name:
            self.needs_pycxxfilt = self._llvm is None
            return symbol
        if rust:
            name = _unescape_rust(name)
        elif mangled.startswith("_Z"):
            name = _number_lambdas(_without_return_type(_without_parameters(name)))
        return name + at + suffix

    def signature(self, symbol: str) -> str:
        """With its parameters, which tell overloads apart."""
        is_mangled = symbol.startswith("_Z") and len(symbol) <= MAX_MANGLED_LENGTH
        return (self._demangle(symbol) if is_mangled else None) or symbol

    def _demangle(self, mangled: str) -> str | None:
        with suppress(ValueError):
            if self._llvm and (name := self._llvm(mangled)):
                return name
        return self._runtime(mangled)  # it also reads some of GCC's templates that LLVM refuses

    @cached_property
    def _llvm(self) -> Callable[[str], str | None] | None:
        try:
            import pycxxfilt
        except ImportError:  # it has no wheel for Python 3.10 or 32-bit Arm
            return None
        engine: Callable[[str], str | None] = pycxxfilt.demangle
        return engine

    @cached_property
    def _runtime(self) -> Callable[[str], str | None]:
        return _runtime_demangler()


def _runtime_demangler() -> Callable[[str], str | None]:
    """The C++ runtime's own, which any machine that runs C++ has."""
    for library in ("libstdc++.so.6", "libc++abi.so.1", "libc++abi.dylib"):
        with suppress(ImportError, OSError, AttributeError):
            return _load_runtime_demangler(library)
    return lambda _: None


def _load_runtime_demangler(library: str) -> Callable[[str], str | None]:
    import ctypes

    call, free = ctypes.CDLL(library)["__cxa_demangle"], ctypes.CDLL(None).free
    call.restype, free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]

    def demangle(mangled: str) -> str | None:
        pointer = call(mangled.encode(), None, None, None)
        name = ctypes.string_at(pointer).decode(errors="replace") if pointer else ""
        free(pointer)
        return re.sub(r"(?<=>) (?=>)|(?<=<) (?=<)", "", name)  # as LLVM spells it

    return demangle


def _unescape_rust(name: str) -> str:
    name = re.sub(r"(^|::)_\$", r"\1$", _RUST_HASH.sub("", name)).replace("..", "::")
    return _RUST_ESCAPE.sub(lambda m: _RUST_ESCAPES.get(m[1]) or chr(int(m[1][1:], 16)), name)


def _number_lambdas(name: str) -> str:
    """LLVM's `'lambda0'(int)` as GCC, gdb and perf spell it: `{lambda(int)#2}`."""
    while (start := name.rfind("'lambda")) >= 0 and (head := _LAMBDA.match(name, start)):
        end = head.end() + _closing(name[head.end() :], "(")
        number = int(head[1]) + 2 if head[1] else 1
        name = f"{name[:start]}{{lambda{name[head.end() : end]}#{number}}}{name[end:]}"
    return name


def _closing(text: str, opener: str) -> int:
    """The length of the parenthesis with which the text begins; 0 if it never closes."""
    depth = 0
    for token in _PARENTHESIS.finditer(text):
        depth += 1 if token[0] == opener else -1
        if not depth:
            return token.end()
    return 0


def _without_parameters(name: str) -> str:
    if name.count("(") == 1 and name.endswith((")", ") const")):
        return name.partition("(")[0]
    ending = _QUALIFIERS.search(name)
    if ending is None:
        return name
    length = _closing(name[ending.start() :: -1], ")")
    return name[: ending.start() + 1 - length] if length else name


def _without_return_type(name: str) -> str:
    """Only a template's name has one. It is scanned from the right, as it may hold expressions."""
    has_operator = "operator" in name
    if not name.endswith(">") or (has_operator and _OPERATOR.search(name)):
        return name
    depth, unread = 0, len(name)
    for token in _BRACKET_OR_SPACE.finditer(name[::-1]):
        position = len(name) - token.end()
        if position >= unread:
            continue
        if token[0] != " ":
            depth += 1 if token[0] in ">)" else -1
            if not depth and has_operator and (operator := _OPERATOR.search(name, 0, position)):
                unread = operator.start()
        elif not depth and not re.match(r"const\b|volatile\b|&", name[position + 1 :]):
            thunk = _THUNK.match(name)
            return (thunk[0] if thunk else "") + name[position + 1 :]
    return name
