"""A profile in the shape that Pyroscope takes, within its default limits.

Pyroscope makes a series of each set of labels that a sample has, and allows 5,000 series. So
samples have no labels, and a process's name is the outermost frame of its stacks. It dates a
profile by the time inside it, and not by the request's.
"""

import gzip
import io
from array import array
from collections import Counter

from perfboard_converters.model import (
    TIME_UNIT,
    Frame,
    FrameKind,
    Profile,
    Samples,
    StackTable,
    Thread,
)
from perfboard_converters.select import main_samples
from perfboard_converters.thread_names import split_by_name
from perfboard_converters.writers import pprof_pb2 as pb
from perfboard_converters.writers.job import Job
from perfboard_converters.writers.pprof import write_pprof

MAX_STACKS = 16_000
# Uncompressed. A profile may have 4 MiB, but the rate limit lets only 2 MiB pass at once.
MAX_BYTES = 2_000_000

_Row = tuple[tuple[str, int], int]  # a sample's process and stack, and its weight
_OTHER = Frame("(other)")


def encode_for_pyroscope(profile: Profile, started_at: float) -> tuple[bytes, float]:
    """Gzipped pprof, and the share of its time whose stacks had to be merged into one."""
    rows = _busy_rows(profile)
    weights: Counter[tuple[str, int]] = Counter()
    for place, weight in rows:
        weights[place] += weight
    count = len(weights) if len(weights) <= MAX_STACKS else MAX_STACKS - 1
    while True:
        kept = dict(weights.most_common(count))
        message = _encode(profile, rows, kept)
        message.time_nanos = round(started_at * 1e9)
        if len(body := message.SerializeToString()) <= MAX_BYTES:
            merged = weights.total() - sum(kept.values())
            return gzip.compress(body, mtime=0), merged / max(weights.total(), 1)
        count = min(count - 1, int(0.9 * count * MAX_BYTES / len(body)))


def _busy_rows(profile: Profile) -> list[_Row]:
    threads, samples = split_by_name(profile.threads, main_samples(profile) or Samples("", ""))
    names = [each.process_name or each.name or "(unknown process)" for each in threads]
    return [
        ((names[thread], stack), weight)
        for thread, stack, weight in zip(samples.thread, samples.stack, samples.weight, strict=True)
        if profile.stacks.leaf(stack).kind is not FrameKind.IDLE
    ]


def _encode(profile: Profile, rows: list[_Row], kept: dict[tuple[str, int], int]) -> pb.Profile:
    table = StackTable()
    other = table.add_path([_OTHER])
    stacks = {
        (process, stack): table.add_path([Frame(process), *profile.stacks.path(stack)])
        for process, stack in kept
    }
    samples = Samples(
        "cpu",  # Pyroscope refuses the hyphen in cpu-clock
        TIME_UNIT,
        time_ns=array("q", [0] * len(rows)),
        thread=array("i", [0] * len(rows)),
        stack=array("i", (stacks.get(place, other) for place, _ in rows)),
        weight=array("q", (weight for _, weight in rows)),
    )
    plain = Profile(
        profile.source_format,
        table,
        threads=[Thread(0, 0)],
        start_ns=profile.start_ns,
        end_ns=profile.end_ns,
    )
    write_pprof(Job(plain, samples), packed := io.BytesIO())
    message = pb.Profile.FromString(gzip.decompress(packed.getvalue()))
    for sample in message.sample:
        sample.ClearField("label")
    return message
