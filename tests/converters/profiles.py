"""Making profiles and recordings, and reading the written files with nothing of perfboard's."""

import io
import json
import subprocess
from collections import Counter, defaultdict

from perfboard_converters import export
from perfboard_converters.builder import ProfileBuilder
from perfboard_converters.model import TIME_UNIT, Frame, Samples, SwitchKind

MS = 1_000_000
FILLERS = ("(idle)", "(program)")


def record(perf, output, *command, options=("--switch-events",)):
    """Record as the daemon does, and return what the command printed."""
    common = ["-q", "-N", "-k", "mono", "-g", "--user-callchains", "-e", "cpu-clock/freq=1000/u"]
    arguments = [perf, "record", *common, *options, "-o", output, "--", *map(str, command)]
    return subprocess.run(arguments, check=True, capture_output=True, text=True).stdout


def make_profile(*args, **options):
    return start_profile(*args, **options).build()


def start_profile(rows, switches=(), event="cpu-clock", unit=TIME_UNIT):
    """From samples `(ms, tid, "a;b"[, weight])` and switches `(ms, tid, kind)`, in process 10."""
    builder = ProfileBuilder("perf.data")
    add_samples(builder, event, unit, rows)
    for time_ms, tid, kind in sorted(switches, key=lambda switch: switch[0]):
        builder.switches.time_ns.append(round(time_ms * MS))
        builder.switches.thread.append(add_thread(builder, tid))
        builder.switches.kind.append(SwitchKind[kind])
        builder.switches.cpu.append(0)
    times = [*builder.samples[event].time_ns, *builder.switches.time_ns]
    builder.start_ns, builder.end_ns = min(times, default=0), max(times, default=0)
    return builder


def add_thread(builder, tid):
    index = builder.add_thread(10, tid)
    builder.threads[index].name, builder.threads[index].process_name = f"t{tid}", "app"
    return index


def add_stack(builder, path):
    return builder.stacks.add_path(Frame(name, "/opt/app") for name in path.split(";"))


def add_samples(builder, event, unit, rows):
    samples = builder.samples[event] = Samples(event, unit)
    for time_ms, tid, path, *weight in sorted(rows, key=lambda row: row[0]):
        thread, stack = add_thread(builder, tid), add_stack(builder, path)
        default = MS if unit == TIME_UNIT else 1
        samples.append(round(time_ms * MS), thread, stack, weight[0] if weight else default)


def written(profile, to, **options):
    stream = io.BytesIO()
    export.write(profile, stream, to, **options)
    return stream.getvalue()


def totals(profile, event=None):
    """Samples and weight by thread id and frames, without the samples that only fill time."""
    counts, weights = Counter(), Counter()
    samples = profile.samples.get(event or next(iter(profile.samples), ""), Samples("", ""))
    for thread, stack, weight in zip(samples.thread, samples.stack, samples.weight, strict=True):
        path = tuple(profile.stacks.path(stack))
        if path[-1].name not in FILLERS:
            counts[profile.threads[thread].tid, path] += 1
            weights[profile.threads[thread].tid, path] += weight
    return counts, weights


def slices_of(text):
    """A trace's `X` events, each with its `path` and `samples`. Fails unless they nest in order."""
    document, slices, opened = json.loads(text), [], defaultdict(list)
    threads = document["metadata"]["perfboard"].get("threads", [])
    counts = {thread["tid"]: iter(thread.get("slice_samples", [])) for thread in threads}
    for event in document["traceEvents"]:
        if event["ph"] != "X":
            continue
        assert type(event["ts"]) is type(event["dur"]) is int and event["ts"] > 0
        assert 0 <= event.get("tdur", 0) <= event["dur"]
        callers = opened[event["pid"], event["tid"]]
        assert not callers or callers[-1]["ts"] <= event["ts"]
        while callers and callers[-1]["ts"] + callers[-1]["dur"] <= event["ts"]:
            callers.pop()
        event["samples"] = next(counts.get(event["tid"], iter([])), 0)
        event["path"] = f"{callers[-1]['path']};{event['name']}" if callers else event["name"]
        if callers:
            assert event["ts"] + event["dur"] <= callers[-1]["ts"] + callers[-1]["dur"]
        callers.append(event)
        slices.append(event)
    return slices


def cpuprofile_samples(text):
    """Each sample's function names, time and length, from only the format's own keys."""
    document = json.loads(text)
    nodes = {node["id"]: node for node in document["nodes"]}
    paths = {document["nodes"][0]["id"]: ()}
    for node in document["nodes"]:
        for child in node["children"]:
            paths[child] = (*paths[node["id"]], nodes[child]["callFrame"]["functionName"])
    assert min(document["timeDeltas"]) >= 0
    times = [document["startTime"]]
    for delta in document["timeDeltas"]:
        times.append(times[-1] + delta)
    ends = [*times[2:], document["endTime"]]
    assert ends[-1] >= times[-1]
    rows = zip(document["samples"], times[1:], ends, strict=True)
    return [(paths[node], time, end - time) for node, time, end in rows]


def make_run(folder, data, **changes):
    """A run's folder around a recording of any format, as the pass `process`."""
    folder.mkdir(exist_ok=True)
    (folder / "perf-process.data").write_bytes(data)
    recording = {"name": "process", "data": "perf-process.data", "start_ns": 0, "end_ns": 2**60}
    recording |= changes.pop("recording", {})
    manifest = {"format": 1, "id": "0001", "status": "finished", "main_pass": "process"}
    manifest |= {"passes": [recording], "board": {"hostname": "cam1"}, "files": [], **changes}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder
