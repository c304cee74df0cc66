"""Runs of interrupt handlers, from the tracepoints at their entries and exits."""

from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain, repeat

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import InterruptLabel, Samples
from perfboard_converters.readers.perf_data.kernel_logs import complete_log
from perfboard_converters.readers.perf_data.record_fields import MAX_TIME_NS
from perfboard_converters.tables import gather, rows_by_thread
from perfboard_core.events import HARD_INTERRUPTS, SOFT_INTERRUPTS, TIMER_INTERRUPTS

# The kernel keeps their numbers fixed, for the sake of tools.
_SOFT_NAMES = "HI TIMER NET_TX NET_RX BLOCK IRQ_POLL TASKLET SCHED HRTIMER RCU".split()  # noqa: SIM905
_NUMBER_FIELDS = {HARD_INTERRUPTS: "irq", TIMER_INTERRUPTS: "vector", SOFT_INTERRUPTS: "vec"}
_MOST_LABELS = 1 << 15


def read_interrupts(profile: ProfileBuilder, logs: dict[str, Samples]) -> None:
    """After the switches: no run is taken to last through one, or through lost records."""
    table, indexes = profile.interrupts, dict[InterruptLabel, int]()
    switch_times_ns: dict[int, array[int]] = {}
    for events, field in _NUMBER_FIELDS.items():
        entries, exits = (complete_log(logs, name, field) for name in events)
        if not (entries and exits):
            continue
        switch_times_ns = switch_times_ns or {
            cpu: gather(profile.switches.time_ns, rows)
            for cpu, rows in rows_by_thread(profile.switches.cpu).items()
        }
        numbers, names = entries.payload[field].column, entries.payload.get("name")
        by_key: dict[tuple[int, int], int] = {}
        for row, cpu, start_ns, end_ns in _pair(entries, exits, field, switch_times_ns):
            key = numbers[row], names.column[row] if names else 0  # a line may be shared
            if key not in by_key:
                label = _label(events, numbers[row], str(names[row]) if names else "")
                by_key[key] = indexes.setdefault(label, len(indexes)) % _MOST_LABELS
            table.label.append(by_key[key])
            table.time_ns.append(start_ns)
            table.duration_ns.append(end_ns - start_ns)
            table.cpu.append(cpu)
    table.labels = list(indexes)
    order = sorted(range(len(table)), key=table.time_ns.__getitem__)
    for column in (table.time_ns, table.duration_ns, table.label, table.cpu):
        column[:] = gather(column, order)


def _label(events: tuple[str, str], number: int, name: str) -> InterruptLabel:
    if events is SOFT_INTERRUPTS:
        known = 0 <= number < len(_SOFT_NAMES)
        return InterruptLabel(_SOFT_NAMES[number] if known else str(number), is_soft=True)
    return InterruptLabel(
        "local timer" if events is TIMER_INTERRUPTS else name or str(number), False
    )


def _pair(
    entries: Samples, exits: Samples, field: str, switch_times_ns: dict[int, "array[int]"]
) -> Iterator[tuple[int, int, int, int]]:
    """The entry's row, its CPU, and the times. Handlers of one kind do not nest on a CPU."""
    exit_rows = rows_by_thread(exits.cpu)
    entered, exited = entries.payload[field].column, exits.payload[field].column
    for cpu, rows in rows_by_thread(entries.cpu).items():
        own_exits: Sequence[int] = exit_rows.get(cpu, ())
        starts_ns, ends_ns = gather(entries.time_ns, rows), gather(exits.time_ns, own_exits)
        switches_ns = switch_times_ns.get(cpu, array("q")) + array("q", [MAX_TIME_NS])
        following = zip(
            rows,
            starts_ns,
            chain(starts_ns[1:], [MAX_TIME_NS]),
            map(bisect_left, repeat(ends_ns), starts_ns),
            map(switches_ns.__getitem__, map(bisect_left, repeat(switches_ns), starts_ns)),
            strict=True,
        )
        for row, start_ns, next_start_ns, at, switch_ns in following:
            is_ended = at < len(ends_ns) and ends_ns[at] <= next_start_ns
            if is_ended and entered[row] == exited[own_exits[at]]:
                # With PREEMPT_RT, a thread may take the CPU from a soft interrupt.
                yield row, cpu, start_ns, min(ends_ns[at], switch_ns)
