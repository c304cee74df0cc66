"""The few `args` of slices that an analysis uses, under flat names."""

from typing import Annotated, Any

import msgspec

from perfboard_converters.readers.trace.event import Event, decode_args

DETAILED_NAMES = frozenset(
    {"FunctionCall", "EvaluateScript", "EventDispatch", "UpdateLayoutTree", "Layout", "(off-cpu)"}
)

_Count = Annotated[int, msgspec.Meta(ge=-1, le=2**32)] | None


class _Place(msgspec.Struct, rename="camel", gc=False):
    function_name: str | None = None
    url: str | None = None
    line_number: _Count = None  # from 1, unlike a profile's
    column_number: _Count = None
    script_name: str | None = None  # older Chrome's names for the URL and the line
    script_line: _Count = None
    type: str | None = None


class _BeginData(msgspec.Struct, rename="camel", gc=False):
    stack_trace: list[_Place] | None = None


class _Args(msgspec.Struct, rename="camel", gc=False):
    data: _Place | None = None
    begin_data: _BeginData | None = None
    element_count: _Count = None
    state: str | None = None  # why a thread was off the CPU, in our own traces


_ARGS = msgspec.json.Decoder(_Args, strict=False)


class DetailReader:
    """Gives equal details one dict, since a trace calls the same functions again and again."""

    def __init__(self) -> None:
        self._shared: dict[tuple[tuple[str, Any], ...], dict[str, Any]] = {}

    def read(self, event: Event) -> dict[str, Any]:
        args = decode_args(event, _ARGS) or _Args()
        stack = args.begin_data and args.begin_data.stack_trace
        place = stack[0] if stack else args.data or _Place()
        found = (
            ("function", place.function_name),
            ("url", place.url or place.script_name),
            ("line", place.line_number or place.script_line),
            ("column", place.column_number),
            ("type", place.type),
            ("elements", args.element_count),
            ("state", args.state),
        )
        details = self._shared.get(found)
        if details is None:
            details = self._shared[found] = {k: v for k, v in found if v is not None}
        return details
