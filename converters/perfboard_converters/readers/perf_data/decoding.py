"""The pass over a recording, from its header to columns of samples that have no names yet."""

from __future__ import annotations

from array import array
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.columns import sort_by_time
from perfboard_converters.core_kinds import join_core_kinds
from perfboard_converters.model import Samples
from perfboard_converters.off_cpu_totals import place_totals
from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import attributes as layout
from perfboard_converters.readers.perf_data import problems
from perfboard_converters.readers.perf_data.attributes import EventAttr
from perfboard_converters.readers.perf_data.call_chains import ChainDecoder
from perfboard_converters.readers.perf_data.header import Header, read_header
from perfboard_converters.readers.perf_data.kernel_logs import LogDecoder, is_only_log
from perfboard_converters.readers.perf_data.mappings import Dsos
from perfboard_converters.readers.perf_data.parts import open_parts
from perfboard_converters.readers.perf_data.payloads import PayloadDecoder, merge_payloads
from perfboard_converters.readers.perf_data.records import RecordScanner
from perfboard_converters.readers.perf_data.replay import Replay
from perfboard_converters.readers.perf_data.samples import SampleDecoder, UserStacks
from perfboard_converters.readers.perf_data.scheduling import woken_tids
from perfboard_converters.readers.perf_data.tasks import Tasks
from perfboard_converters.symbols.dso import RawLocations
from perfboard_converters.symbols.symbolizer import Symbolizer
from perfboard_core.events import OFF_CPU_TIME, SCHEDULER_SWITCHES, plain_name

if TYPE_CHECKING:
    from perfboard_converters.symbols.bundle_format import Bundle


class Decoded(NamedTuple):
    """What naming needs beside the profile."""

    header: Header
    symbolizer: Symbolizer
    locations: RawLocations
    logs: dict[str, Samples]  # by tracepoint
    threads_by_id: dict[int, int]  # for the scheduler's payloads; empty if they are tids


def decode(
    path: Path, options: ReadOptions, bundle: Bundle | None, profile: ProfileBuilder
) -> Decoded:
    """Fill the profile, but for its stacks, binaries and wakeups, which need names."""

    @cache
    def symbolizer() -> Symbolizer:
        saved = bundle.binaries if bundle else ()
        return Symbolizer(header.host(path), dsos.kernel, options.symfs, saved, options.debuginfod)

    @cache
    def stacks_from_bundle() -> UserStacks | None:
        from perfboard_converters.readers.perf_data.saved_stacks import SavedStacks

        return SavedStacks(bundle, bundle.unwound, dsos) if bundle and bundle.unwound else None

    @cache
    def stacks_from_perf() -> UserStacks:
        from perfboard_converters.readers.perf_data.perf_stacks import unwind_with_perf

        stacks = unwind_with_perf(path, header, options, profile)
        if not stacks.failed:
            profile.metadata["unwound_by"] = "perf script"
        return stacks

    def show_progress() -> None:
        if options.progress:
            position = sum(each.whole_until for each in scanners)
            options.progress("Reading", position, sum(each.end for each in scanners))

    def make_decoder(event: EventAttr) -> SampleDecoder:
        """Called at an event's first sample, by when even a piped header is whole."""
        kind = LogDecoder if is_only_log(event, header) else SampleDecoder
        decoder = kind(event, tasks, chains)
        if event.needs_unwinding:
            from perfboard_converters.readers.perf_data.stack_copies import CopyUnwinder, can_unwind

            arch = header.facts.get("arch", "")
            if bundle:
                decoder.user_stacks = stacks_from_bundle()
            if can_unwind(event, arch):
                decoder.unwinder = CopyUnwinder(event, arch, chains, symbolizer())
                profile.metadata["unwound_by"] = "perfboard"
            elif decoder.user_stacks:
                profile.metadata["unwound_by"] = "perf script"
            else:
                decoder.user_stacks = stacks_from_perf()
        if tracepoint := header.tracepoint_of(event):
            decoder.payloads = PayloadDecoder(event, tracepoint, decoder.samples)
        return decoder

    with path.open("rb") as stream:
        header = read_header(stream)
        dsos = Dsos(header)
        chains = ChainDecoder(dsos.kernel)
        tasks = Tasks(profile, dsos, chains)
        tasks.keeps_exited = any(event.name == OFF_CPU_TIME for event in header.events)
        replay = Replay(path, header, profile, tasks, make_decoder)
        with open_parts(path, header, profile.warn) as parts:
            scanners = [RecordScanner(stream, header), *parts]
            for scanner in scanners:
                scanner.on_block = show_progress
            replay.run(scanners[0], parts)
    chains.clear_caches()
    logs = _collect_samples(profile, header, replay)
    replay.switches.finish(header)
    threads_by_id = _read_kernel_logs(profile, logs, tasks)
    replay.switches.mark_losses(profile.switches)
    place_totals(profile)
    tasks.describe_threads(() if threads_by_id else woken_tids(logs, header))
    replay.counts["damaged"] += chains.damaged
    _describe(profile, header, replay, scanners)
    return Decoded(header, symbolizer(), chains.locations, logs, threads_by_id)


def _read_kernel_logs(
    profile: ProfileBuilder, logs: dict[str, Samples], tasks: Tasks
) -> dict[int, int]:
    if SCHEDULER_SWITCHES not in logs:
        return {}
    from perfboard_converters.readers.perf_data.disk_requests import read_disk_requests
    from perfboard_converters.readers.perf_data.interrupts import read_interrupts
    from perfboard_converters.readers.perf_data.switch_tracepoint import read_switches

    if threads_by_id := read_switches(profile, logs, tasks):
        read_interrupts(profile, logs)
        read_disk_requests(profile, logs)
    return threads_by_id


def _collect_samples(profile: ProfileBuilder, header: Header, replay: Replay) -> dict[str, Samples]:
    """Events of one name become one, and so do those of each kind of core.

    Returns the tracepoints, with those that are only logs, and so no samples of the profile.
    """
    recorded, pmus, logs = [], [], {}
    for event in header.events:
        decoder = replay.decoders.get(event)
        if decoder is None or not decoder.samples:
            continue
        decoder.samples.event = event.name
        if decoder.out_of_order:
            _sort(decoder.samples)
        if isinstance(decoder, LogDecoder):
            logs[event.name] = decoder.samples
            profile.log_counts[event.name] = len(decoder.samples)
            continue
        recorded.append(decoder.samples)
        pmus.append(header.pmu_names.get(event.pmu_type, ""))
    for samples in join_core_kinds(recorded, pmus):
        merged = profile.samples.setdefault(samples.event, samples)
        if merged is not samples:
            for column, more in zip(_columns(merged), _columns(samples), strict=True):
                column.extend(more)
            merged.payload = merge_payloads(merged.payload, samples.payload)
            merged.is_complete &= samples.is_complete
            merged.user_only &= samples.user_only
            _sort(merged)
    return {plain_name(name): each for name, each in profile.samples.items() if each.payload} | logs


def _sort(samples: Samples) -> None:
    sort_by_time(*_columns(samples), *(each.column for each in samples.payload.values()))


def _columns(samples: Samples) -> tuple[array[int], ...]:
    return samples.time_ns, samples.thread, samples.location, samples.weight, samples.cpu


def _describe(
    profile: ProfileBuilder, header: Header, replay: Replay, scanners: list[RecordScanner]
) -> None:
    profile.has_wall_clock &= all(event.sample_type & layout.TIME for event in replay.decoders)
    profile.epoch_offset_ns = header.epoch_offset_ns if profile.has_wall_clock else None
    counts = replay.counts
    lost = max(counts["lost"], counts["lost in all"]) + counts["lost by hardware"]
    profile.lost_samples = min(lost, (1 << 63) - 1)
    profile.throttle_count = counts["throttled"]
    profile.metadata.update(header.facts)
    profile.metadata.update(
        piped=header.piped, compressed=any(each.compressed for each in scanners)
    )
    if header.cpu_count:
        profile.metadata["cpus"] = header.cpu_count
    if header.memory_bytes:
        profile.metadata["memory_bytes"] = header.memory_bytes
    if replay.is_snapshot:
        profile.metadata.update(replay.rings.to_metadata())
    if any(event.call_graph == "dwarf" for event in replay.decoders):
        profile.metadata["call_graph"] = "dwarf"
    counts["damaged"] += sum(decoder.damaged for decoder in replay.decoders.values())
    profile.diagnostics += problems.of_the_file(header, scanners)
    profile.diagnostics += problems.of_the_records(replay)
    profile.diagnostics += problems.of_the_samples(profile, header)
