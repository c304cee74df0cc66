"""Finding a sample's callers from its registers and a copy of its stack.

For each instruction of a binary there is a *rule* (`rules.py`): where the caller's stack pointer
is, and where the return address and other registers were saved. `tables.py` finds it, in DWARF's
call frame information (`cfi.py`) or in 32-bit ARM's own tables (`exidx.py`). Most C code for 32-bit
ARM ships with neither, so there the rule is worked out from the instructions (`arm_code.py`).

`walk.py` applies one rule after another. Only the entries that samples hit are ever parsed, and a
process keeps each return address's rule, so nearly every frame costs one lookup and two reads.

A walk ends where the code says that the thread began. Any other end is a `StackCut`, and the stack
is marked with it. Tables and stacks are untrusted: every loop and every read here has a bound.
"""
