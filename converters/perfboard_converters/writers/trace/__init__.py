"""Writing Chrome's trace_event format, as slices or as samples. The two are never mixed."""

from collections.abc import Iterable
from itertools import chain
from typing import BinaryIO

from perfboard_converters.json_values import LIMITS
from perfboard_converters.model import Profile
from perfboard_converters.provenance import Provenance, describe
from perfboard_converters.timeline.waiting import switch_samples
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.json_text import dumps, write_list
from perfboard_converters.writers.trace.annotations import Annotations
from perfboard_converters.writers.trace.budget import (
    WRITE_SAMPLES,
    fit_budget,
    fit_cpu_lanes,
    foreseen_fold_us,
)
from perfboard_converters.writers.trace.chunks import profile_events
from perfboard_converters.writers.trace.complete_events import SliceFormat
from perfboard_converters.writers.trace.cpu_lanes import CpuLanes
from perfboard_converters.writers.trace.nesting import traced_timeline
from perfboard_converters.writers.trace.slicing import sampled_timeline

_LEAD_NS = 2000  # DevTools takes a `ts` of 0 for no time at all
_OWN_OVERHEAD_BYTES = 1500  # brackets, and the warning that folding adds


def write_trace(job: Job, stream: BinaryIO) -> None:
    """A trace's own slices where it has some, unless an event was chosen; else the samples'."""
    profile, origin_ns = job.profile, _origin_ns(job.profile)
    if profile.slices and profile.selected_event is None:
        provenance = describe(profile, job.samples, "copied-slices")
        timeline, cut_count = traced_timeline(profile, origin_ns)
        _warn_of_copy(job, cut_count)
    else:
        provenance = describe(profile, job.samples, "slices")
        if profile.switches and (leaving := switch_samples(profile)):
            provenance.off_cpu_stacks, provenance.off_cpu_sampled = True, not leaving.is_complete
        fold_below_us = foreseen_fold_us(job, origin_ns)
        timeline = sampled_timeline(
            profile, job.samples, origin_ns, fold_below_us=fold_below_us, progress=job.progress
        )
    if profile.metadata.get("trace", {}).get("has_cpu_lanes"):
        job.warn("CPU lanes", "the CPUs' lanes were not copied", "convert the recording itself")
    provenance.origin_ns = origin_ns
    annotations = Annotations(profile, [track.thread for track in timeline.tracks], provenance)
    slice_format = SliceFormat(profile, timeline, provenance)
    other_bytes = sum(len(event) + 1 for event in annotations.events())
    other_bytes += sum(map(len, job.encode(provenance))) + _OWN_OVERHEAD_BYTES
    cpu_lanes = CpuLanes(profile, origin_ns, annotations.unused_id)
    other_bytes += fit_cpu_lanes(cpu_lanes, timeline, slice_format, job, other_bytes)
    provenance.cpu_lanes_from_us = cpu_lanes.least_us or None
    fit_budget(timeline, slice_format, job, other_bytes)
    if timeline.folded_below_us:
        provenance.folded_below_us = timeline.folded_below_us
        slice_format = SliceFormat(profile, timeline, provenance)
    if provenance.form == "slices":
        provenance.threads = list(slice_format.thread_entries())
    events = annotations.events(), cpu_lanes.names(), slice_format.events(job), cpu_lanes.events()
    _write(job, stream, chain(*events), provenance)


def write_trace_samples(job: Job, stream: BinaryIO) -> None:
    provenance = describe(job.profile, job.samples, "samples")
    provenance.origin_ns = _origin_ns(job.profile)
    annotations = Annotations(job.profile, dict.fromkeys(job.samples.thread), provenance)
    _write(job, stream, chain(annotations.events(), profile_events(job, provenance)), provenance)


def _origin_ns(profile: Profile) -> int:
    starts_ns = chain(
        [profile.start_ns, min(profile.slices.start_ns, default=profile.start_ns)],
        *(samples.time_ns[:1] for samples in profile.samples.values()),
        *(counter.time_ns[:1] for counter in profile.counters),
        profile.switches.time_ns[:1],
        (span.start_ns for span in profile.spans),
        (mark.time_ns for mark in profile.marks),
        (each.time_ns for each in profile.trace.unended),
    )
    return min(starts_ns) // 1000 * 1000 - _LEAD_NS


def _warn_of_copy(job: Job, cut_count: int) -> None:
    profile, keep_it = job.profile, "keep the original trace"
    if profile.trace.is_engines:
        job.warn(
            "copied trace",
            "of the browser's or Node's own events, only slices, user timing and counters were "
            "copied, and few of their arguments",
            *(("for its CPU profile write a .cpuprofile", WRITE_SAMPLES) if job.samples else ()),
            keep_it,
        )
    else:
        if job.samples:
            message = "the trace's slices were copied, and its samples were not"
            job.warn("copied trace", message, "for those write a .cpuprofile", WRITE_SAMPLES)
        if count := profile.metadata.get("trace", {}).get("unread_events"):
            message = f"flow, object and other such events were not copied: {count:,}"
            job.warn("other events", message, keep_it)
        if omitted := profile.trace.omitted_members:
            message = f"metadata {LIMITS} was not copied: {', '.join(omitted[:5])}"
            job.warn("large metadata", message, keep_it)
    if cut_count:
        job.warn(
            "cut slices",
            f"slices that outlast the one that they start in were cut to fit: {cut_count:,}",
            "see the original trace for their full lengths",
        )


def _write(job: Job, stream: BinaryIO, events: Iterable[bytes], provenance: Provenance) -> None:
    stream.write(b'{"traceEvents":')
    write_list(stream, events)
    # DevTools' metadata refers to events and times that the copy does not have.
    members = {} if job.profile.trace.is_engines else dict(job.profile.trace.members)
    facts = members.pop("metadata", {})
    stream.writelines(b",%b:%b" % (dumps(key), dumps(value)) for key, value in members.items())
    stream.write(b',"metadata":{')
    for key, value in facts.items() if isinstance(facts, dict) else [("value", facts)]:
        stream.write(b"%b:%b," % (dumps(key), dumps(value)))
    stream.writelines(chain([b'"perfboard":'], job.encode(provenance), [b"}}"]))
