"""Building small inputs, and reading them."""

import io
import json
from collections import Counter
from pathlib import Path

from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.json_stream import read_json
from perfboard_converters.readers.source import valid_utf8

DATA = Path(__file__).parent.parent / "data"


def read(value, **dump_options):
    text = value if isinstance(value, bytes) else json.dumps(value, **dump_options).encode()
    return read_json(valid_utf8(io.BytesIO(text)), ReadOptions())


def event(ph, name, ts, dur=None, **more):
    timing = {"ts": ts} if dur is None else {"ts": ts, "dur": dur}
    return {"ph": ph, "name": name, "pid": 1, "tid": 1, **timing, **more}


def thread_name(name, **ids):
    return event("M", "thread_name", 0, args={"name": name}, **ids)


def node(node_id, name, url="", line=-1, **links):
    frame = {"functionName": name, "url": url, "lineNumber": line, "columnNumber": -1}
    return {"id": node_id, "callFrame": frame, **links}


def profile_events(nodes, samples, deltas, start_us=0, **ids):
    data = {"cpuProfile": {"nodes": nodes, "samples": samples}, "timeDeltas": deltas}
    return [
        event("P", "Profile", start_us, id="0x1", args={"data": {"startTime": start_us}}, **ids),
        event("P", "ProfileChunk", start_us + 1, id="0x1", args={"data": data}, **ids | {"tid": 9}),
    ]


def sample_rows(profile):
    """Each sample's microsecond, stack and weight."""
    (samples,) = profile.samples.values()
    return [
        (time_ns / 1000, ";".join(f.name for f in profile.stacks.path(stack)), weight / 1000)
        for time_ns, stack, weight in zip(
            samples.time_ns, samples.stack, samples.weight, strict=True
        )
    ]


def time_by_stack(profile):
    totals = Counter()
    for _, stack, weight_us in sample_rows(profile):
        totals[stack] += weight_us
    return totals


def slice_rows(profile):
    slices = profile.slices
    return sorted(
        (slices.labels[label].name, start_ns / 1000, duration_ns / 1000)
        for label, start_ns, duration_ns in zip(
            slices.label, slices.start_ns, slices.duration_ns, strict=True
        )
    )
