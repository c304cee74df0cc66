"""Reading what probing left in a run."""

import json
import re
from collections import defaultdict
from pathlib import Path

SCENES = "recursion tail jump cold loop family"  # of probed.c, with the calls that return in them
CALL_COUNTS = {"descend": 6, "relay": 3, "leap": 5, "rarely": 4, "count_down": 2, "tick": 20}


def spans_of(folder):
    """The `X` events, by name."""
    spans, path = defaultdict(list), Path(folder, "markers.jsonl")
    for line in path.read_text().splitlines() if path.exists() else ():
        event = json.loads(line)
        spans[event["name"]].append(event)
    return spans


def probe_messages(findings):
    return {each.Code: each.Message for each in findings if each.Code.startswith("probe-")}


def definitions_by(pid):
    listing = Path("/sys/kernel/tracing/uprobe_events").read_text()
    return re.findall(rf"p:perfboard_\d+_{pid}_.*", listing)
