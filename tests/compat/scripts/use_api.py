"""Use all that docs/api.md describes on one input, and print what it gave."""

import json
import sys
from pathlib import Path

import perfboard


def attributes(value, *names):
    return {name: getattr(value, name) for name in names}


def describe_frame(frame):
    return attributes(frame, "name", "library", "file", "line")


def describe_samples(profile, samples):
    """Indexes are followed, since their numbering is not promised."""
    threads = [profile.threads[index] for index in samples.thread]
    return {
        "unit": samples.unit,
        "count": len(samples),
        "time_ns": list(samples.time_ns),
        "weight": list(samples.weight),
        "thread": [attributes(each, "pid", "tid", "name", "process_name") for each in threads],
        "stack": [
            {
                "path": list(map(describe_frame, frames)),
                "leaf": describe_frame(profile.stacks.leaf(stack)) if frames else None,
            }
            for stack in samples.stack
            for frames in [profile.stacks.path(stack)]
        ],
    }


source, output = sys.argv[1:]
profile = perfboard.load(source, symfs=[], lines=True, progress=lambda stage, done, total: None)
early = perfboard.Selection(threads=["*"], end_ns=(profile.end_ns - profile.start_ns) // 2)
deadlines_ns = {"frame": 33_000_000}
comparison = perfboard.compare(profile, [source], deadlines_ns=deadlines_ns, fail_over_percent=10)
warnings = perfboard.convert(profile, output, to="folded", selection=early)
result = {
    **attributes(profile, "start_ns", "end_ns", "lost_samples"),
    "is_profile": isinstance(profile, perfboard.Profile),
    "warnings": [*profile.warnings, *warnings],
    "samples": {name: describe_samples(profile, each) for name, each in profile.samples.items()},
    "threads": sorted(thread.tid for thread in profile.threads),
    "spans": [attributes(span, "name", "start_ns", "duration_ns") for span in profile.spans],
    "marks": [attributes(mark, "name", "time_ns") for mark in profile.marks],
    "analyze": perfboard.analyze(profile, selection=early, deadlines_ns=deadlines_ns).to_json(),
    "compare": comparison.to_json(),
    "regressions": len(comparison.regressions),
    "convert": sorted(Path(output).read_text().splitlines()),
}
print(json.dumps(result))
