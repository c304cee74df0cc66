"""What `perf script` can print after a sample's place: registers, branches, instructions and more.

None of it is used. It ends the sample's line or its source line, or follows its call chain.
"""

import re

_FIRST_FIELD = re.compile(
    r" ABI:\d\b| +[A-Z][A-Z0-9]{0,3}:0x[0-9a-f]+ |(?<=\)) *[A-Z][A-Z0-9]{4,7}:0x"
    r"| ilen: \d| insn:(?= [0-9a-f]{2}\b|\s*$)|\t\t(?![0-9a-f]{5}|.* \([/\[])[a-z]|\s IPC: \d",
    re.ASCII,
)
_NAMED_FIELD = re.compile(r"[\d\s]*(ilen|insn|IPC):", re.ASCII)
_BRANCH_FLAGS = re.compile(r"/[MP-]N?/[X-]/[A-]/\d", re.ASCII)
_BRANCH = re.compile(r"\s[^\s/]+(?: ?\([^()]*\))?/[^/]*(?:\([^()]*\))?$")
_PAGE_SIZES = re.compile(r"(?: (?:N/A|\d+[BKMGT])){1,2}$", re.ASCII)
_PHYSICAL_ADDRESS = re.compile(r" +[0-9a-f]+")
_ADDRESS_COLUMNS = 16
_LONGEST_BRANCH = 2000  # the bound keeps the pattern quick

_SOURCE_CODE = re.compile(r"\|\d+(\s|$)", re.ASCII)
_INSTRUCTION = re.compile(
    r"\t[0-9a-f]{16}\t|\t\S.*:$|\t\.\.\. not reaching sample"
    r"|\t(mismatch of LBR|cannot (resolve|fetch)|(br)?(stack|block) [0-9a-f]+-)",
    re.ASCII,
)


def without_fields(text: str, start: int = 0) -> str:
    """The text up to the first such field, which is looked for from `start`."""
    if first := _FIRST_FIELD.search(text + " ", start):
        text = text[: first.start()]
    if flags := _BRANCH_FLAGS.search(text, start):
        end = flags.start()
        branch = _BRANCH.search(text, max(start, end - _LONGEST_BRANCH), end)
        text = text[: branch.start() if branch else end]
    text = text.rstrip()
    if sizes := _PAGE_SIZES.search(text, max(start, len(text) - _ADDRESS_COLUMNS)):
        text = text[: sizes.start()]
    # A sampled address has one more space before its column than a physical one.
    column = len(text) - _ADDRESS_COLUMNS
    is_flush = column == 0 or (column > 0 and not text[column - 1].isspace())
    if is_flush and column >= start and _PHYSICAL_ADDRESS.fullmatch(text, column):
        text = text[:column]
    return text.rstrip()


def names_a_field(what: str) -> bool:
    """Whether what stands in an event's place is the label of such a field."""
    return _NAMED_FIELD.match(what) is not None


def is_only_fields(line: str) -> bool:
    """Whether it is the line that takes the place of the blank one after a call chain."""
    if not line.startswith((" ", "\t\t")):
        return False
    if not line[1:2].isspace() and _BRANCH_FLAGS.search(line):
        return True
    if line.startswith("  ") and line.lstrip().startswith(("ABI:", "ilen:", "insn:")):
        return False  # these have one space before them, so it is a thread's padded name
    return not without_fields(line)


def is_instruction(line: str) -> bool:
    """Whether it is of the listing that `brstackinsn` adds, with its labels and remarks."""
    return _INSTRUCTION.match(line) is not None


def is_source_code(line: str) -> bool:
    return _SOURCE_CODE.match(line) is not None
