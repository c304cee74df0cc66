"""The names of the files in a run's folder. docs/files.md says what each holds."""

import re
from pathlib import Path

MANIFEST = "manifest.json"
USAGE = "usage.json"
MARKERS = "markers.jsonl"
OUTPUT = "output.log"
FRAMES = "frames.jsonl"  # becomes part of usage.json
REPORT_PAGE = "report.html"  # added by the host to its copy
PARTIAL = ".part"  # the suffix of a file that is still growing
RECORDING_PREFIX = "perf-"
FIRST_PASS, SECOND_PASS, SNAPSHOT_PASS = "first", "second", "snapshot"  # parts of files' names

_RUN_FILE = re.compile(
    r"(manifest|usage)\.json|markers\.jsonl|output\.log"
    r"|(Trace|perf)-[\w.,=+@-]{1,200}\.(json|cpuprofile|data|zip)",
    re.ASCII,
)


def is_run_file(name: str) -> bool:
    """Whether a board may have a file of this name in a run."""
    return bool(_RUN_FILE.fullmatch(name))


def recording_name(pass_name: str) -> str:
    return f"{RECORDING_PREFIX}{pass_name}.data"


def trace_name(pass_name: str, suffix: str = ".json") -> str:
    """One of the files that a pass is converted to."""
    return f"Trace-{pass_name}{suffix}"


def symbol_bundle_path(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}.symbols.zip")


def process_list_path(recording: Path) -> Path:
    return recording.with_name(f"{recording.stem}.processes.json")
