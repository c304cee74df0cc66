"""A trace's events, handed run by run to the reader of each kind."""

from dataclasses import replace
from typing import Any

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.provenance import CPU_LANE_CATEGORY
from perfboard_converters.readers.cpuprofile.times import to_ns
from perfboard_converters.readers.json_cursor import Cursor
from perfboard_converters.readers.trace.browser import BROWSER_NAMES, BrowserReader
from perfboard_converters.readers.trace.categories import Author, author_of, is_own
from perfboard_converters.readers.trace.counters import CounterReader
from perfboard_converters.readers.trace.details import DETAILED_NAMES
from perfboard_converters.readers.trace.event import (
    ANY_ARGS,
    Event,
    Id,
    ThreadIndexes,
    decode_args,
)
from perfboard_converters.readers.trace.members import MemberReader
from perfboard_converters.readers.trace.named_times import (
    ASYNC_PHASES,
    MARK_PHASES,
    NamedTimeReader,
)
from perfboard_converters.readers.trace.profiles import PROFILE_NAMES, ProfileReader
from perfboard_converters.readers.trace.slices import SliceReader, is_summary
from perfboard_converters.readers.trace.stack_samples import StackSampleReader
from perfboard_core.diagnostics import skipped
from perfboard_core.errors import InputError

# Chrome writes a slice that took under a microsecond as an instant. These are the counted ones.
_COUNTED_INSTANTS = DETAILED_NAMES | {"PrePaint", "Paint"}
_WANTED_NAMES = _COUNTED_INSTANTS | PROFILE_NAMES | BROWSER_NAMES
_ORDINARY_NAMES = ("Profile", "TimeStamp")  # of the engine's, but a program may well use them too
_WANTED_PHASES = frozenset("BECP")
_NAMED_PHASES = MARK_PHASES | ASYNC_PHASES
_ENGINE_THREADS = ("CrBrowserMain", "CrRendererMain", "JavaScriptMainThread")
_NODE_TIMER = "time::"
_GIVE_UP_AFTER = 1000  # entries, if none of them is an event
_FOREIGN_SAMPLES = skipped(
    "`P` events other than V8's profiles were not read as samples",
    "record the category disabled-by-default-v8.cpu_profiler for JavaScript's samples",
)


class TraceReader:
    def __init__(self) -> None:
        builder = self._builder = ProfileBuilder("trace")
        threads = self._threads = ThreadIndexes(builder)
        self._browser = BrowserReader(builder, threads)
        self._slices = SliceReader(builder, threads, self._browser.add)
        self._profiles = ProfileReader(builder, threads)
        self._stack_samples = StackSampleReader(builder, threads)
        self._named = NamedTimeReader(builder, threads)
        self._counters = CounterReader(builder, threads)
        self.members = MemberReader(builder)
        self._process_names: dict[int, str] = {}
        self._process_labels: dict[int, str] = {}
        self._pids: set[Id] = set()
        self._extent_ns: tuple[int, int] | None = None
        self.has_events = False
        self._is_engines = False
        self._has_cpu_lanes = False
        self._event_count = 0
        self._unread_count = 0
        self._skipped_count = 0
        self._first_fault = ""

    @property
    def has_samples(self) -> bool:
        return self._stack_samples.has_samples

    def read_member(self, key: str, cursor: Cursor) -> bool:
        """Read this key's value, if it holds events or samples."""
        if key != "traceEvents":
            return self._stack_samples.read_member(key, cursor)
        self.has_events = True
        if cursor.peek() not in (b"[", b""):
            raise InputError("`traceEvents` is not a list, so this is no trace")
        self.read_events(cursor)
        return True

    def read_events(self, cursor: Cursor) -> None:
        for events, rejected in cursor.object_runs(Event, b'"ph"'):
            self._event_count += len(events) + len(rejected)
            if rejected:
                self._skip(len(rejected), rejected[0])
            self._add(events)
            if self._skipped_count == self._event_count >= _GIVE_UP_AFTER:
                break
        if self._skipped_count == self._event_count > 0:
            raise InputError(
                f"this JSON list holds no trace events ({self._first_fault}); an event looks "
                'like {"name": "work", "ph": "X", "ts": 0, "dur": 10}, in microseconds'
            )

    def _skip(self, count: int, fault: str) -> None:
        self._skipped_count += count
        self._first_fault = self._first_fault or fault

    def _add(self, events: list[Any]) -> None:
        """Most events are passed over or taken in bulk, since a Python call for each is slow."""
        authors = {category: author_of(category) for category in {e.cat for e in events}}
        if CPU_LANE_CATEGORY in authors:
            self._has_cpu_lanes = True
            events = [event for event in events if event.cat != CPU_LANE_CATEGORY]
        self._is_engines |= Author.ENGINE in authors.values()
        timing = {c for c, a in authors.items() if a in (Author.USER_TIMING, Author.CONSOLE)}
        if timing:
            events = self._take_timing(events, timing)
        complete, others, untimed = [], [], []
        for event in events:
            if event.ph == "X" and event.ts is not None:
                complete.append(event)
            elif event.ph != "M" and event.ts is not None:
                others.append(event)
            else:
                untimed.append(event)
        self._add_untimed(untimed)
        own = {c for c in authors if c != "__metadata" and is_own(c, self._is_engines)}
        if others:
            self._add_others(others, complete, own)
        if own and (summaries := [e for e in complete if e.ts == 0 and is_summary(e)]):
            self._slices.add_summaries(summaries)
            complete = [event for event in complete if not is_summary(event)]
        if complete:
            self._cover(*self._slices.add_complete(complete, own))

    def _take_timing(self, events: list[Any], categories: set[str | None]) -> list[Any]:
        """Returns the rest."""
        rest = []
        for event in events:
            if event.cat in categories and event.ts is not None and self._add_timing(event):
                self._cover(to_ns(event.ts), to_ns(event.ts) + to_ns(max(event.dur or 0, 0)))
            else:
                rest.append(event)
        return rest

    def _add_timing(self, event: Any) -> bool:
        if author_of(event.cat) is Author.USER_TIMING and event.ph not in ("C", "M"):
            self._named.add(event, event.ts, None)
            if event.name == "navigationStart":
                self._browser.add(event, event.ts)
        elif event.ph in _NAMED_PHASES and not (event.name or "").startswith("ConsoleMessage::"):
            event.name = (event.name or "").removeprefix(_NODE_TIMER)
            self._named.add(event, event.ts, event.cat)
        else:
            return False
        return True

    def _add_others(self, events: list[Any], complete: list[Event], own: set[str | None]) -> None:
        self._pids |= {e.pid for e in events}
        times_us = [e.ts for e in events]
        self._cover(to_ns(min(times_us)), to_ns(max(times_us)))
        if not own:
            events = [e for e in events if e.ph in _WANTED_PHASES or e.name in _WANTED_NAMES]
        for event in events:
            self._add_other(event, complete, event.cat in own)

    def _cover(self, start_ns: int, end_ns: int) -> None:
        first_ns, last_ns = self._extent_ns or (start_ns, end_ns)
        self._extent_ns = min(first_ns, start_ns), max(last_ns, end_ns)

    def _add_other(self, event: Any, complete: list[Event], is_own: bool) -> None:
        if is_own and event.ph in _NAMED_PHASES and event.name in _ORDINARY_NAMES:
            self._named.add(event, event.ts, event.cat or "")
            return
        if event.name in BROWSER_NAMES and event.ph != "E":
            self._browser.add(event, event.ts)
        if event.ph in ("B", "E"):
            self._slices.add_edge(event, is_own)
        elif event.ph == "C":
            self._counters.add(event, event.ts)
        elif event.name in PROFILE_NAMES and (event.ph == "P" or b'"data"' in bytes(event.args)):
            self._profiles.add(event, event.ts)
        elif event.ph == "P":
            self._builder.warn(_FOREIGN_SAMPLES)
        elif is_own and event.ph in _NAMED_PHASES:
            self._named.add(event, event.ts, event.cat or "")
        elif event.ph in ("I", "i") and event.name in _COUNTED_INSTANTS:
            event.dur = 0
            complete.append(event)
        elif is_own:
            self._unread_count += 1

    def _add_untimed(self, events: list[Event]) -> None:
        for event in events:
            self._pids.add(event.pid)
            if event.ph != "M":
                self._skip(1, "no `ts`")
                continue
            args = decode_args(event, ANY_ARGS) or {}
            name = str(args.get("name") or args.get("labels") or "")
            if event.name == "thread_name":
                self._builder.threads[self._threads[event.pid, event.tid]].name = name
                self._is_engines |= name in _ENGINE_THREADS
            elif event.name == "process_name":
                self._process_names[self._threads.number(event.pid)] = name
            elif event.name == "process_labels":
                self._process_labels[self._threads.number(event.pid)] = name

    def _is_own(self, category: str) -> bool:
        return is_own(category, self._is_engines)

    def finish(self, form: str) -> ProfileBuilder:
        builder = self._builder
        builder.trace = replace(builder.trace, is_engines=self._is_engines)
        self._slices.finish(self._is_own)
        self._named.finish(lambda c: self._is_own(c) or author_of(c) is Author.CONSOLE)
        readers = self._profiles, self._stack_samples, self._counters, self._browser, self.members
        for reader in readers:
            reader.finish()
        for thread in builder.threads:
            thread.process_name = self._process_names.get(thread.pid, thread.process_name)
        for samples in builder.samples.values():
            self._cover(samples.time_ns[0], samples.time_ns[-1])
        for end_ns in self._stack_samples.ends_ns:
            self._cover(end_ns, end_ns)
        builder.start_ns, builder.end_ns = self._extent_ns or (0, 0)
        pids = {*map(self._threads.number, self._pids), *(t.pid for t in builder.threads)}
        if self._skipped_count:
            message = (
                f"entries that are not usable events were skipped: {self._skipped_count:,} "
                f"(the first: {self._first_fault})"
            )
            remedy = "give every event a `ph`, and a `ts` in microseconds"
            builder.warn(skipped(message, remedy, subject="unusable events"))
        builder.metadata["trace"] = {
            "events": self._event_count,
            "unread_events": self._unread_count,  # of the program's own: flows, objects and such
            "form": form,
            "processes": len(pids),
            "process_labels": {str(pid): label for pid, label in self._process_labels.items()},
        }
        if self._has_cpu_lanes:
            builder.metadata["trace"]["has_cpu_lanes"] = True
        return builder
