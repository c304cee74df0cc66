"""One pass over a recording, from its header to a profile."""

from __future__ import annotations

from array import array
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING

from perfboard_converters.columns import sort_by_time
from perfboard_converters.model import Profile, Samples, Switches
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import caveats
from perfboard_converters.readers.perf_data.attributes import Event
from perfboard_converters.readers.perf_data.header import read_header
from perfboard_converters.readers.perf_data.mappings import Binaries
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_converters.readers.perf_data.samples import SampleDecoder
from perfboard_converters.readers.perf_data.scheduling import WakeupLog, wakeup_event
from perfboard_converters.readers.perf_data.stacks import StackBuilder
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.symbols.binary import Origin
from perfboard_converters.symbols.symbolizer import Symbolizer

if TYPE_CHECKING:
    from perfboard_converters.readers.perf_data.unwinding import NotedStacks, PerfStacks, UserStacks
    from perfboard_converters.symbols.bundle_format import Bundle


class Reader:
    """Holds what is costly to find out, so that a second pass, for `--lines`, reuses it."""

    def __init__(self, path: Path, options: ReadOptions, bundle: Bundle | None) -> None:
        self.path = path
        self.options = options
        self.bundle = bundle
        saved = bundle.binaries if bundle else ()
        self.symbolizer = Symbolizer(options.symfs, saved, options.lines)
        self.perf_stacks: PerfStacks | None = None
        self.unwinding_failure = ""


class Reading:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.profile = Profile("perf.data")
        self.noted_stacks: NotedStacks | None = None
        self._user_stacks: UserStacks | None = None
        with reader.path.open("rb") as stream:
            self.header = header = read_header(stream)
            self._binaries = Binaries(header)
            reader.symbolizer.kernel.core = self._binaries.kernel
            self._builder = StackBuilder(
                self.profile.stacks, reader.symbolizer, self._binaries.kernel
            )
            tasks = self._tasks = Tasks(self.profile, self._binaries, self._builder)
            self._replay = Replay(reader.path, header, self.profile, tasks, self._make_decoder)
            self._scanner = RecordScanner(stream, header, self._show_progress)
            self._replay.run(self._scanner)
        self._builder.forget_chains()
        self._collect_samples()
        self._order_scheduling()
        tasks.describe_threads()
        self._describe()

    def _show_progress(self, position: int) -> None:
        if progress := self._reader.options.progress:
            progress("Reading", position, self.header.data_end)

    def _make_decoder(self, event: Event) -> SampleDecoder:
        """Called at an event's first sample, by when even a piped header is whole."""
        reader, facts = self._reader, self.header.facts
        reader.symbolizer.files.origin = Origin(
            facts.get("hostname", ""),
            facts.get("kernel", ""),
            facts.get("arch", ""),
            written_ns=reader.path.stat().st_mtime_ns,
        )
        decoder = SampleDecoder(event, self._tasks, self._builder)
        if event.needs_unwinding:
            decoder.user_stacks = self._user_stacks = self._user_stacks or self._unwind()
        if event is wakeup_event(self.header):
            pid_offset = self.header.pid_offsets[event.config]
            decoder.on_batch = WakeupLog(self.profile, decoder, pid_offset).add
        return decoder

    def _unwind(self) -> UserStacks:
        from perfboard_converters.readers.perf_data.unwinding import NotedStacks, SavedStacks

        bundle = self._reader.bundle
        source: UserStacks
        if bundle and bundle.unwound:
            source = SavedStacks(bundle, bundle.unwound, self._binaries)
        else:
            source = self._reader.perf_stacks or self._run_perf()
        self.profile.metadata["unwound_by"] = "perf script"
        if failure := self._reader.unwinding_failure:
            del self.profile.metadata["unwound_by"]
            self.profile.warn(
                f"Callers in user code are missing: perf must unwind them, but {failure}. "
                "Convert the file on the board, or record with frame pointers."
            )
        if self._reader.options.save_symbols:
            source = self.noted_stacks = NotedStacks(source)
        return source

    def _run_perf(self) -> PerfStacks:
        from perfboard_converters.readers.perf_data.perf_process import PerfFailedError, Recording
        from perfboard_converters.readers.perf_data.unwinding import PerfStacks

        reader, header, options = self._reader, self.header, self._reader.options
        reader.perf_stacks = stacks = PerfStacks(reader.symbolizer)
        if options.progress:
            options.progress("Unwinding with perf", 0, None)
        # Given a symfs, perf looks nowhere else, and the board itself has every binary.
        roots = () if reader.symbolizer.files.origin.may_be_here else options.symfs[:1]
        is_whole = not (header.unfinished or header.missing_bytes or header.notes_lost)
        recording = Recording(reader.path, None if is_whole or header.piped else header)
        try:
            stacks.run(options.perf, recording, [f"--symfs={root}" for root in roots])
        except PerfFailedError as error:
            reader.unwinding_failure = str(error)
        return stacks

    def _collect_samples(self) -> None:
        """Events of one name, as from each kind of core, become one."""
        for event in self.header.events:
            decoder = self._replay.decoders.get(event)
            if decoder is None or not decoder.samples:
                continue
            samples = decoder.samples
            samples.event = event.name
            merged = self.profile.samples.setdefault(samples.event, samples)
            if merged is not samples:
                merged.weight, samples.weight = (
                    array("q", merged.weight),
                    array("q", samples.weight),
                )
                for column, more in zip(_columns(merged), _columns(samples), strict=True):
                    column.extend(more)
            if merged is not samples or decoder.out_of_order:
                sort_by_time(*_columns(merged))

    def _order_scheduling(self) -> None:
        self._replay.switches.finish(self.header)
        wakeups = self.profile.wakeups
        sort_by_time(*(getattr(wakeups, column.name) for column in fields(wakeups)))

    def _describe(self) -> None:
        profile, header, replay = self.profile, self.header, self._replay
        tables: list[Samples | Switches] = [*profile.samples.values()]
        tables += [profile.switches] if profile.switches else []
        profile.start_ns = min((table.time_ns[0] for table in tables), default=0)
        profile.end_ns = max((table.time_ns[-1] for table in tables), default=0)
        profile.has_wall_clock = all(event.sample_type & layout.TIME for event in replay.decoders)
        counts = replay.counts
        lost = max(counts["lost"], counts["lost in all"]) + counts["lost by hardware"]
        profile.lost_samples = min(lost, (1 << 63) - 1)
        profile.throttle_count = counts["throttled"]
        profile.metadata.update(header.facts)
        profile.metadata.update(piped=header.piped, compressed=self._scanner.compressed)
        if header.cpu_count:
            profile.metadata["cpus"] = header.cpu_count
        if replay.is_snapshot:
            profile.metadata.update(replay.rings.to_metadata())
        if any(event.sample_type & layout.STACK_USER for event in replay.decoders):
            profile.metadata["call_graph"] = "dwarf"
        counts["damaged"] += self._builder.damaged_chains
        counts["damaged"] += sum(decoder.damaged for decoder in replay.decoders.values())
        for warning in (
            *caveats.about_the_file(header, self._scanner),
            *caveats.about_the_records(replay),
            *caveats.about_the_samples(profile, header),
        ):
            profile.warn(warning)


def _columns(samples: Samples) -> tuple[array[int], ...]:
    return samples.time_ns, samples.thread, samples.stack, samples.weight, samples.cpu
