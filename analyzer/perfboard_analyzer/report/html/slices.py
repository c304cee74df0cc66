"""A trace's slices for the timeline: each with its own start, length and `args`, in rows."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

from perfboard_analyzer.report.html.args import PageArgs
from perfboard_analyzer.report.html.packing import Packing, column
from perfboard_analyzer.results.trace import RENDERER_MAIN, Trace
from perfboard_converters.model import Slices
from perfboard_converters.trace_model import ROUNDING_NS
from perfboard_core.text import printable


class _Slice(NamedTuple):
    start_ns: int
    duration_ns: int
    row: int  # in `Profile.slices`


def pack_slices(packing: Packing, args: PageArgs, trace: Trace | None) -> dict[str, Any]:
    profile, slices = packing.profile, packing.profile.slices
    every = map(_Slice, slices.start_ns, slices.duration_ns, range(len(slices)))
    kept = sorted(packing.longest(every, "slices"), key=lambda each: -each.duration_ns)
    names: dict[str, int] = {}
    args_by_row, name_by_row = {}, {}
    by_thread: dict[int, list[_Slice]] = defaultdict(list)
    for each in kept:  # the longest first, which so get the room for their args
        row = each.row
        by_thread[slices.thread[row]].append(each)
        name_by_row[row] = names.setdefault(_name(slices, row), len(names))
        args_by_row[row] = _args(slices, row, args)
    long_tasks = [*trace.long_tasks, *trace.other_long_tasks] if trace else []
    long = {(task.thread.pid, task.thread.tid, task.ts_ns, task.dur_ns) for task in long_tasks}
    others = {each.pid for each in trace.process_times if each.is_browsers} if trace else set()

    def pack_thread(index: int, own: list[_Slice]) -> dict[str, Any]:
        thread = profile.threads[index]
        rows = [
            packing.times(row)
            | {
                "name": [name_by_row[each.row] for each in row],
                "args": column([args_by_row[each.row] for each in row]),
                "long": [
                    place
                    for place, each in enumerate(row if long else ())
                    if (thread.pid, thread.tid, each.start_ns, each.duration_ns) in long
                ],
            }
            for row in _in_rows(own)
        ]
        has_tasks = thread.name == RENDERER_MAIN and thread.pid not in others
        return {"thread": packing.thread(index), "hasTasks": has_tasks, "rows": rows}

    threads = [pack_thread(index, own) for index, own in by_thread.items()]
    return {"names": list(map(printable, names)), "threads": threads}


def _args(slices: Slices, row: int, args: PageArgs) -> int:
    """Of a browser's own slices, the reader keeps only a few details."""
    text = slices.args_table[slices.args[row]] if slices.args else b""
    return args.add_json(text) if text else args.add(slices.details.get(row))


def _name(slices: Slices, row: int) -> str:
    name = slices.labels[slices.label[row]].name
    function = name == "FunctionCall" and slices.details.get(row, {}).get("function")
    return f"{name} {function}" if function else name


def _in_rows(longest_first: list[_Slice]) -> list[list[_Slice]]:
    """Each below those that are still open as it starts. No two in a row overlap."""
    rows: list[list[_Slice]] = []
    ends_ns: list[int] = []  # of the last in each row, as far down as one is open
    for each in sorted(longest_first, key=lambda each: each.start_ns):
        start_ns, end_ns = each.start_ns, each.start_ns + each.duration_ns
        while ends_ns and ends_ns[-1] <= start_ns + ROUNDING_NS:
            if ends_ns[-1] > start_ns:
                if end_ns <= ends_ns[-1]:
                    break
                last = rows[len(ends_ns) - 1][-1]  # a neighbour that only seems to overlap
                rows[len(ends_ns) - 1][-1] = last._replace(duration_ns=start_ns - last.start_ns)
            ends_ns.pop()
        if len(ends_ns) == len(rows):
            rows.append([])
        rows[len(ends_ns)].append(each)
        ends_ns.append(end_ns)
    return rows
