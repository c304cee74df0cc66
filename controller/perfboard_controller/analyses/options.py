"""The filters of an analysis, as a client sends them. Each is a flag of `perfboard analyze`."""

from typing import Annotated

import msgspec

from perfboard_controller.errors import Code, Failure, quoted

MAX_OPTIONS_BYTES = 16 * 1024
_FILE_OPTIONS = ("symfs", "sourceMap", "sourceDir", "html")

Duration = str | Annotated[float, msgspec.Meta(ge=0, le=1e9)]  # as in "33ms", or seconds
Ids = int | str | list[int | str]
Names = str | list[str]


class Options(
    msgspec.Struct, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True
):
    process: Ids = []
    thread: Ids = []
    event: str | None = None
    category: Names = []
    start: Duration | None = None
    end: Duration | None = None
    run_pass: str | None = msgspec.field(default=None, name="pass")
    lines: bool = False
    function: Names = []
    region: Names = []
    bucket: Duration | None = None
    between: list[tuple[str, str]] = []
    deadline: dict[str, str] = {}  # with its unit: 33 for 33 ms must not pass as seconds
    long_task: Duration | None = None
    long_call: Duration | None = None
    slow_input: Duration | None = None
    forced_layouts: Annotated[int, msgspec.Meta(ge=1)] | None = None


class AnalysisTask(msgspec.Struct, kw_only=True):
    """The worker's one argument. It prints `WorkerLine`s, and writes its result to `output`."""

    folder: bytes
    output: bytes
    perf: bytes
    is_html: bool
    options: Options
    yields_cpu: bool


def parse_options(text: str) -> Options:
    if len(text.encode()) > MAX_OPTIONS_BYTES:
        raise Failure(Code.INVALID, f"Options is over {MAX_OPTIONS_BYTES >> 10} KiB: ask for less")
    try:
        given = msgspec.json.decode(text.strip() or "{}", type=dict[str, object])
        given = {key: value for key, value in given.items() if value is not None}
        for key in given.keys() - set(Options.__struct_encode_fields__):
            raise _unknown(key)
        return msgspec.convert(given, Options)
    except (msgspec.DecodeError, RecursionError) as error:
        raise Failure(
            Code.INVALID, f"Options cannot be used ({error})", "give a JSON object of filters"
        ) from None


def _unknown(key: str) -> Failure:
    if key in _FILE_OPTIONS:
        return Failure(
            Code.NOT_PERMITTED,
            f"the option {quoted(key)} names files on the board, which a client may not do",
            "fetch the run, and analyze it on the host",
        )
    known = ", ".join(Options.__struct_encode_fields__)
    return Failure(Code.INVALID, f"there is no option {quoted(key)}", f"use one of {known}")
