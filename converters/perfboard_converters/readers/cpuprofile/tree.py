"""A V8 call tree, turned into stacks."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from perfboard_converters import columns
from perfboard_converters.model import (
    GC_FRAME,
    IDLE_FRAME,
    NO_STACK,
    OFF_CPU_FRAME,
    PROGRAM_FRAME,
    Frame,
    FrameKind,
    StackTable,
)
from perfboard_core.errors import InputError

ANONYMOUS = "(anonymous)"
SPECIAL_FRAMES = {f.name: f for f in (IDLE_FRAME, PROGRAM_FRAME, GC_FRAME, OFF_CPU_FRAME)}
_ROOT_FRAME = Frame("(root)", kind=FrameKind.PROGRAM)
MISSING_FRAME = Frame("(missing node)", resolved=False)

# In a table of stacks by node id.
_ABSENT, _UNVISITED, _ON_PATH = -2, -3, -4
_NO_PARENT = -1

_Id = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
_Position = Annotated[int, msgspec.Meta(ge=-(2**31), le=2**32)] | None


class CallFrame(msgspec.Struct, rename="camel", frozen=True, gc=False):
    function_name: str | None = None
    url: str | None = None
    line_number: _Position = None  # from 0
    column_number: _Position = None


class Node(msgspec.Struct, rename="camel", gc=False):
    id: _Id
    call_frame: CallFrame
    parent: _Id | None = None
    children: list[_Id] | None = None
    hit_count: _Id | None = None


class HeadNode(msgspec.Struct, rename="camel", gc=False):
    """A node of the old format, which holds its children and counts lines from 1."""

    function_name: str
    id: _Id | None = None
    url: str | None = None
    line_number: _Position = None
    column_number: _Position = None
    children: list[HeadNode] = []
    hit_count: _Id | None = None


def flatten(head: HeadNode) -> list[Node]:
    nodes: list[Node] = []
    pending: list[tuple[HeadNode, int | None]] = [(head, None)]
    while pending:
        old, parent = pending.pop()
        line, column = (max(n or 0, 0) - 1 for n in (old.line_number, old.column_number))
        node_id = len(nodes) if old.id is None else old.id
        call_frame = CallFrame(old.function_name, old.url, line, column)
        nodes.append(Node(node_id, call_frame, parent, hit_count=old.hit_count))
        pending.extend((child, node_id) for child in old.children)
    return nodes


class FrameIndexes(dict[CallFrame, int]):
    """The index of each call frame in a stack table, shared by all the trees of a file."""

    def __init__(self, stacks: StackTable) -> None:
        self.stacks = stacks
        self._urls: dict[str, str] = {}

    def __missing__(self, call: CallFrame) -> int:
        name, url = call.function_name or ANONYMOUS, call.url or ""
        url = self._urls.setdefault(url, url)
        line, column = (
            0 if n is None else max(n + 1, 0) for n in (call.line_number, call.column_number)
        )
        frame = _ROOT_FRAME if name == _ROOT_FRAME.name else SPECIAL_FRAMES.get(name)
        index = self.stacks.add_frame(frame or Frame(name, "", url, line, column))
        if len(self) >= 100_000:  # a file of distinct functions would be held twice
            self.clear()
        self[call] = index
        return index


class CallTree:
    """Takes nodes in any order, linked by `parent` or by `children`."""

    def __init__(self, frames: FrameIndexes) -> None:
        self._frames = frames
        self._stacks = frames.stacks
        self.ids = array("q")
        self.hit_counts = array("q")
        self._frame_indexes = array("i")
        self._link_children = array("q")
        self._link_parents = array("q")
        self._renumbered: dict[int, int] | None = None
        self._stack_of_id: list[int] = []
        self.missing_ids: set[int] = set()

    def add(self, nodes: list[Node]) -> None:
        frames = self._frames
        columns.extend(self.ids, [node.id for node in nodes])
        columns.extend(self.hit_counts, [node.hit_count or 0 for node in nodes])
        columns.extend(self._frame_indexes, [frames[node.call_frame] for node in nodes])
        for node in nodes:
            if node.parent is not None:
                self._link_children.append(node.id)
                self._link_parents.append(node.parent)
            if node.children:
                self._link_children.extend(node.children)
                self._link_parents.extend([node.id] * len(node.children))

    def resolve(self) -> None:
        """Make a stack of each node, once all have been added."""
        size = max(self.ids, default=0) + 1
        if size > 8 * len(self.ids) + 1024:  # too sparse for tables by id
            self._renumbered = {node_id: row for row, node_id in enumerate(self.ids)}
            size = len(self.ids)
        stack_of = self._stack_of_id = [_ABSENT] * size
        frame_of = array("i", [0]) * size
        for node_id, slot, frame in zip(
            self.ids, self._slots(self.ids), self._frame_indexes, strict=True
        ):
            if stack_of[slot] != _ABSENT and frame_of[slot] != frame:
                raise InputError(_damaged(f"two nodes have the id {node_id}"))
            stack_of[slot], frame_of[slot] = _UNVISITED, frame
        parent_of = self._parents()
        for node_id, slot in zip(self.ids, self._slots(self.ids), strict=True):
            if stack_of[slot] == _UNVISITED:
                self._add_stacks(node_id, slot, parent_of, frame_of)

    def stacks(self, node_ids: array[int]) -> array[int]:
        """The stack of each sample. Ids that no node has are added to `missing_ids`."""
        stacks = array("i", [0]) * len(node_ids)
        for row in range(0, len(node_ids), columns.BLOCK_ROWS):
            block = node_ids[row : row + columns.BLOCK_ROWS].tolist()
            columns.overwrite(stacks, row, self._stacks_of_block(block))
        return stacks

    def _stacks_of_block(self, node_ids: Sequence[int]) -> Sequence[int]:
        slots = node_ids if self._renumbered is None else list(self._slots(node_ids))
        try:
            stacks = columns.pick(self._stack_of_id, slots)
            if min(set(stacks), default=0) >= 0:
                return stacks
        except IndexError:
            pass
        odd = {node_id: self._stack_or_placeholder(node_id) for node_id in set(node_ids)}
        return [odd[node_id] for node_id in node_ids]

    def _stack_or_placeholder(self, node_id: int) -> int:
        (slot,) = self._slots([node_id])
        if slot >= len(self._stack_of_id) or self._stack_of_id[slot] == _ABSENT:
            self.missing_ids.add(node_id)
            return self._stacks.add_path([MISSING_FRAME])
        stack = self._stack_of_id[slot]
        return self._stacks.add_path([_ROOT_FRAME]) if stack == NO_STACK else stack

    def _slots(self, node_ids: Iterable[int]) -> Iterable[int]:
        if (rows := self._renumbered) is None:
            return node_ids
        return (rows.get(node_id, len(self.ids)) for node_id in node_ids)

    def _parents(self) -> array[int]:
        stack_of, size = self._stack_of_id, len(self._stack_of_id)
        parent_of = array("i", [_NO_PARENT]) * size
        children, parents = self._link_children, self._link_parents
        for child_id, parent_id, child, parent in zip(
            children, parents, self._slots(children), self._slots(parents), strict=True
        ):
            if child >= size or stack_of[child] == _ABSENT:
                self.missing_ids.add(child_id)
            elif parent >= size or stack_of[parent] == _ABSENT:
                if parent_id:  # some writers give the root the parent 0
                    self.missing_ids.add(parent_id)
            elif parent_of[child] in (_NO_PARENT, parent):
                parent_of[child] = parent
            else:
                raise InputError(_damaged(f"node {child_id} has two parents, or is in a cycle"))
        return parent_of

    def _add_stacks(
        self, node_id: int, slot: int, parent_of: array[int], frame_of: array[int]
    ) -> None:
        """Climb to an ancestor that has a stack, and make those on the way down."""
        stack_of, path = self._stack_of_id, []
        while slot != _NO_PARENT and stack_of[slot] == _UNVISITED:
            stack_of[slot] = _ON_PATH
            path.append(slot)
            slot = parent_of[slot]
        stack = NO_STACK if slot == _NO_PARENT else stack_of[slot]
        if stack == _ON_PATH:
            raise InputError(_damaged(f"the callers of node {node_id} form a cycle"))
        if slot == _NO_PARENT and self._stacks.frames[frame_of[path[-1]]] == _ROOT_FRAME:
            stack_of[path.pop()] = NO_STACK
        for slot in reversed(path):
            stack = stack_of[slot] = self._stacks.add_stack(stack, frame_of[slot])


def _damaged(cause: str) -> str:
    return f"the profile's call tree is damaged: {cause}; record or save it again"
