"""Delays from wake-up to running, and the other events that made a thread late."""

from collections.abc import Iterator
from typing import NamedTuple

from perfboard_analyzer.names import thread_name
from perfboard_analyzer.report import culprits, links
from perfboard_analyzer.report.cells import bars, top_table
from perfboard_analyzer.report.document import Cell, Link, Note, Number, Section, finding, linked
from perfboard_analyzer.report.numbers import count, duration, moment, plural, share
from perfboard_analyzer.report.reasons import describe_block, is_same_place
from perfboard_analyzer.results.base import ThreadInfo
from perfboard_analyzer.results.culprits import Culprit
from perfboard_analyzer.results.scheduling import Delay, LongWait, Scheduling, ThreadDelays
from perfboard_analyzer.results.waits import Reason, SlowSpan

NOTABLE_NS = 1_000_000
FELT_NS = 16_000_000  # a frame at 60 Hz: a delay that matters even if nobody asked about it
_NOTABLE_SHARE = 0.1  # of the recording, that a thread spent waiting for a CPU
_MOST_FINDINGS = 3


class Event(NamedTuple):
    delays: ThreadDelays
    wait: Delay | LongWait
    is_preemption: bool = False

    @property
    def culprits(self) -> list[Culprit]:
        return self.wait.delayed_by if isinstance(self.wait, Delay) else []

    @property
    def link(self) -> Link:
        link = links.around(self.wait.start_ns, self.wait.duration_ns, self.delays.thread)
        return link._replace(is_off_cpu=True)

    @property
    def is_notable(self) -> bool:
        return self.wait.duration_ns >= NOTABLE_NS

    @property
    def rank(self) -> tuple[bool, int]:
        return bool(self.delays.priority) and self.is_notable, self.wait.duration_ns


class _Told(NamedTuple):
    """A stretch of time that a finding explains, for the threads that it speaks of."""

    start_ns: int
    end_ns: int
    threads: set[ThreadInfo | None]
    reasons: list[Reason]

    @classmethod
    def of(
        cls, what: Delay | LongWait | SlowSpan, thread: ThreadInfo | None, reasons: list[Reason]
    ) -> "_Told":
        threads = {thread}
        for reason in reasons:
            wait, activity = reason.wait, reason.waker_activity
            while wait and wait.waker and activity:
                threads.add(wait.waker.thread)
                wait, activity = activity.wait, activity.next
        return cls(what.start_ns, what.start_ns + what.duration_ns, threads, reasons)

    def covers(self, event: Event) -> bool:
        start_ns, length_ns = event.wait.start_ns, event.wait.duration_ns
        overlap_ns = min(self.end_ns, start_ns + length_ns) - max(self.start_ns, start_ns)
        is_told = event.delays.thread in self.threads and 2 * overlap_ns > length_ns
        return is_told or (isinstance(event.wait, LongWait) and self._has_the_like_of(event.wait))

    def _has_the_like_of(self, wait: LongWait) -> bool:
        """A wait in the same place that is no longer adds nothing, unless it is an inversion."""
        if wait.reason.inversion or wait.duration_ns > self.end_ns - self.start_ns:
            return False
        return any(is_same_place(wait.reason.wait, reason.wait) for reason in self.reasons)


def worst_events(
    scheduling: Scheduling, told_spans: list[SlowSpan], told_event: Event | None
) -> list[Event]:
    """Those worth a finding, the worst first, without what another finding explains."""
    events = [event for delays in scheduling.threads for event in _worst_of_each_kind(delays)]
    told = [_Told.of(slow, slow.thread, slow.reasons) for slow in told_spans]
    told += [_Told.of(told_event.wait, told_event.delays.thread, [])] if told_event else []
    least_ns = NOTABLE_NS if scheduling.has_priorities else FELT_NS
    chosen: list[Event] = []
    for place, event in enumerate(sorted(events, key=lambda each: each.rank, reverse=True)):
        is_the_answer = scheduling.has_priorities and place == 0 and not told  # even if all is well
        if event.wait.duration_ns < least_ns and not is_the_answer:
            continue
        if not any(each.covers(event) for each in told):
            chosen.append(event)
            reasons = [event.wait.reason] if isinstance(event.wait, LongWait) else []
            told.append(_Told.of(event.wait, event.delays.thread, reasons))
        if len(chosen) == _MOST_FINDINGS:
            break
    return chosen


def _worst_of_each_kind(delays: ThreadDelays) -> Iterator[Event]:
    yield from (Event(delays, each) for each in delays.worst[:1])
    yield from (Event(delays, each, is_preemption=True) for each in delays.worst_preemptions[:1])
    if delays.longest_wait:
        yield Event(delays, delays.longest_wait)


def describe_event(event: Event) -> str:
    length = duration(event.wait.duration_ns).text
    return finding(_sentences(event), length, event.link, is_problem=event.is_notable)


def _sentences(event: Event) -> str:
    delays, wait = event.delays, event.wait
    name, at = culprits.ranked_name(delays), moment(wait.start_ns).text
    length = duration(wait.duration_ns).text
    if isinstance(wait, LongWait):
        assert wait.reason.wait
        return describe_block(wait.reason, wait.reason.wait, name, f"for {length} at {at}")
    cpu = "a CPU" if wait.cpu is None else f"CPU {wait.cpu}"
    waited = f"waited {length} for {cpu}"
    if wait.is_unfinished:
        waited = f"had {waited} when the recording ended"
    text = f"{name} was {'preempted' if event.is_preemption else 'woken'} at {at}, and {waited}."
    text += describe_causes(event)
    if not event.is_preemption and delays.wakeups > 1:
        text += (
            f" That is the worst of {plural(delays.wakeups, 'wake-up')}, whose median delay is "
            f"{duration(delays.median_ns or 0).text}."
        )
    return text


def describe_causes(event: Event) -> str:
    text = culprits.instead_sentence(event.culprits)
    return text + culprits.why_it_could(event.delays, event.culprits) * event.is_notable


def listed_delays(scheduling: Scheduling) -> list[Event]:
    """The worst first."""
    events = [Event(each, delay) for each in scheduling.threads for delay in each.worst]
    events += [Event(t, delay, True) for t in scheduling.threads for delay in t.worst_preemptions]
    return sorted(events, key=lambda event: event.rank, reverse=True)


def sum_findings(scheduling: Scheduling, length_ns: int) -> Iterator[str]:
    """Many short waits for a CPU can cost more than the worst one."""
    most = max(scheduling.threads, key=lambda each: each.total_ns + each.preempted_ns)
    total_ns = most.total_ns + most.preempted_ns
    length_ns = max(length_ns, total_ns)  # waits at the ends of a range count whole
    worst_ns = max((d.duration_ns for d in (*most.worst, *most.worst_preemptions)), default=0)
    if scheduling.has_priorities and total_ns > max(_NOTABLE_SHARE * length_ns, 2 * worst_ns):
        text = (
            f"In sum, {culprits.ranked_name(most)} waited longest for a CPU: "
            f"{duration(total_ns).text} ({share(total_ns, length_ns).text} of the time), after "
            f"{plural(most.wakeups, 'wake-up')} and {plural(most.preemptions, 'preemption')}."
        )
        yield finding(text, duration(total_ns).text, Link(thread=most.thread, is_off_cpu=True))


def sections(scheduling: Scheduling, rows: int) -> Iterator[Section]:
    threads = scheduling.threads
    columns = ["Wake-ups", "Median", "99th pct", "Worst", "Preempted", "Thread", "Priority"]
    width = max(len(each.histogram) for each in threads[:rows])
    table = top_table([*columns, "Histogram"], threads, rows, lambda t: _thread_cells(t, width))
    section = Section("Delay from wake-up to running", [table])
    if width:
        preempted = " Preempted is the longest wait for a CPU that was taken from the thread."
        section.blocks.append(
            Note(
                "Note: each bar of a histogram doubles the delay, from under 1 µs to under "
                f"{duration(1000 << (width - 1)).text}. Heights are logarithmic."
                f"{preempted * any(each.preemptions for each in threads[:rows])}"
            )
        )
    if unmeasured := sum(each.unmeasured for each in threads):
        section.blocks.append(
            Note(
                f"Note: these figures leave out {plural(unmeasured, 'wait')}, whose wake-up or "
                "end is not in the recording."
            )
        )
    yield section
    columns = ["At", "Waited", "CPU", "Thread", "After", "In its place ran"]
    if worst := listed_delays(scheduling)[:rows]:
        yield Section("Longest waits for a CPU", [top_table(columns, worst, rows, _delay_cells)])


def _thread_cells(delays: ThreadDelays, width: int) -> list[Cell]:
    figures = (delays.median_ns, delays.p99_ns)
    preempted = delays.worst_preemptions
    counts = [bucket.count for bucket in delays.histogram]
    tallest = max(counts, default=0).bit_length()
    heights = [(each.bit_length() - 1) / max(tallest - 1, 1) if each else None for each in counts]
    return [
        count(delays.wakeups),
        *("" if each_ns is None else duration(each_ns) for each_ns in figures),
        _worst_cell(delays, delays.worst_ns, delays.worst),
        _worst_cell(delays, preempted[0].duration_ns if preempted else None, preempted),
        links.thread_cell(delays.thread, is_off_cpu=True),
        culprits.priority_text(delays).replace(" priority", "") or "normal" * bool(delays.policy),
        bars([*heights, *[None] * (width - len(heights))]),
    ]


def _worst_cell(delays: ThreadDelays, worst_ns: int | None, listed: list[Delay]) -> Cell:
    link = Event(delays, listed[0]).link if listed else None
    return "" if worst_ns is None else linked(duration(worst_ns), link)


def _delay_cells(event: Event) -> list[Cell]:
    delays, delay, is_preemption = event
    assert isinstance(delay, Delay)
    return [
        links.moment_cell(delay.start_ns, event.link),
        duration(delay.duration_ns),
        "" if delay.cpu is None else Number(delay.cpu, str(delay.cpu)),
        thread_name(delays.thread),
        "preemption" if is_preemption else "wake-up",
        culprits.culprits_cell(delay.delayed_by),
    ]
