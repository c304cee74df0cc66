"""The page's call tree, which holds only the stacks that the page shows."""

from collections.abc import Callable
from typing import Any

from perfboard_analyzer.off_cpu.schedule import State
from perfboard_analyzer.report.html.frame_names import FrameName, frame_names
from perfboard_analyzer.report.waits import STATE_NAMES
from perfboard_converters.model import NO_STACK, Frame, FrameKind, StackTable

WAIT_FRAMES = [Frame(f"({name})", kind=FrameKind.OFF_CPU) for name in STATE_NAMES]

_ROOT_FRAME = Frame("all", resolved=False)
_LOOKS = {_ROOT_FRAME: "root", WAIT_FRAMES[State.RUNNABLE]: "preempted"}


class PageTree:
    """Node 0 is a root above all stacks, which also stands for NO_STACK."""

    def __init__(self) -> None:
        self.table = StackTable()
        self.table.add_path([_ROOT_FRAME])

    def importer(self, source: StackTable) -> Callable[[int], int]:
        """A function that gives the node for a stack of `source`, adding it if it is new."""
        nodes = {NO_STACK: 0}

        def node_of(stack: int) -> int:
            missing = []
            while stack not in nodes:
                missing.append(stack)
                stack = source.parent[stack]
            node = nodes[stack]
            for stack in reversed(missing):
                node = nodes[stack] = self.child(node, source.leaf(stack))
            return node

        return node_of

    def child(self, node: int, frame: Frame) -> int:
        return self.table.add_stack(node, self.table.add_frame(frame))

    def pack(self) -> dict[str, Any]:
        frames = self.table.frames
        return {
            "frames": list(map(FrameName.packed, frame_names(frames), map(_look, frames))),
            "parent": self.table.parent.tolist(),
            "frame": self.table.frame.tolist(),
        }


def _look(frame: Frame) -> str:
    return _LOOKS.get(frame, frame.kind.value)
