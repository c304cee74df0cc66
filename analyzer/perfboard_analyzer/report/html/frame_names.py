"""What a page calls its functions, in its graphs and in the links to them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from perfboard_analyzer.names import full_name, function_name, location
from perfboard_converters.model import Frame
from perfboard_core.text import printable


class FrameName(NamedTuple):
    name: str
    place: str
    full_name: str

    def packed(self, kind: str) -> list[str]:
        """As `PackedFrame` in web/src/common/call_tree.ts."""
        return [self.name, self.place, kind, *([self.full_name] * (self.full_name != self.name))]


def frame_names(frames: Sequence[Frame]) -> list[FrameName]:
    """A minified script has many functions of one name on a line, so those get their column."""
    uses = Counter((frame.name, location(frame)) for frame in frames if frame.column)

    def place(frame: Frame) -> str:
        is_shared = frame.column and uses[frame.name, location(frame)] > 1
        return f"{location(frame)}:{frame.column}" if is_shared else location(frame)

    return [
        FrameName(*map(printable, (function_name(each), place(each), full_name(each))))
        for each in frames
    ]
