"""Converts one pass of a run, in a process of its own, whose memory then goes back to the board.

Arguments: the run's folder, the pass, perf's path, and `convert` or `symbols`. It prints JSON
lines: `progress` now and then, and last `facts` or `error`.
"""

import contextlib
import os
import signal
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from perfboard_analyzer.functions import CallTree, Fold, fold
from perfboard_controller.runs.folder import RunFolder
from perfboard_controller.runs.manifest import FunctionShare, Pass
from perfboard_controller.runs.verdict import PassFacts
from perfboard_converters.errors import PerfboardError
from perfboard_converters.export import write_pass_files
from perfboard_converters.load import load
from perfboard_converters.model import NO_STACK, FrameKind, Profile, StackTable
from perfboard_converters.options import Progress, ReadOptions
from perfboard_converters.select import main_samples
from perfboard_converters.symbols.bundle import save_bundle

NICENESS = 10
TOP_FUNCTIONS = 10
_SHALLOW_DEPTH = 2
_PROGRESS_INTERVAL_S = 0.5


def _tell(**message: Any) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.flush()


def _text(name: str) -> str:
    return name[:1000].encode(errors="backslashreplace").decode()


def _progress_reporter() -> Progress:
    next_s = time.monotonic() + _PROGRESS_INTERVAL_S

    def report(stage: str, done: int, total: int | None) -> None:
        nonlocal next_s
        if time.monotonic() >= next_s:
            next_s = time.monotonic() + _PROGRESS_INTERVAL_S
            _tell(progress=_text(f"{stage} {min(1, done / total):.0%}" if total else stage))

    return report


def _step_aside() -> None:
    """Be the first to yield the CPU and, if memory runs out, the first to be killed."""
    os.nice(NICENESS)
    for setting, value in (("oom_score_adj", 1000), ("autogroup", NICENESS)):
        with contextlib.suppress(OSError):
            Path("/proc/self", setting).write_text(str(value))


def _die_with_daemon() -> None:
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def gather_facts(profile: Profile, recording: Pass) -> PassFacts:
    facts = PassFacts(lost=profile.lost_samples, throttled=profile.throttle_count)
    others = [warning for warning in profile.warnings if warning not in profile.verdict_codes]
    facts.warnings = list(map(_text, others[:20]))
    tree = CallTree(profile.stacks)
    clock = main_samples(profile)
    for samples in sorted(profile.samples.values(), key=lambda samples: samples is not clock):
        active = tree.active(fold(samples.stack, samples.weight))
        total = active.total
        facts.top_functions[samples.event] = [
            FunctionShare(
                _text(top.frame.name), _text(top.frame.library), round(top.self_weight / total, 4)
            )
            for top in tree.functions(active)[:TOP_FUNCTIONS]
            if top.self_weight
        ]
        if samples is clock:
            facts.samples, facts.active_samples = len(samples), sum(active.samples.values())
            _judge_stacks(profile.stacks, active, facts)
    facts.held_from_ns = _held_from_ns(profile, recording)
    return facts


def _judge_stacks(stacks: StackTable, active: Fold, facts: PassFacts) -> None:
    unknown: Counter[str] = Counter()
    user_depths: list[int] = []
    for parent, frame in zip(stacks.parent, stacks.frame, strict=True):
        is_user = stacks.frames[frame].kind is FrameKind.CODE
        user_depths.append(is_user + (0 if parent == NO_STACK else user_depths[parent]))
    in_user_code = shallow = 0
    for stack, count in active.samples.items():
        leaf = stacks.leaf(stack)
        if not leaf.resolved:
            unknown[os.path.basename(leaf.library) or "unmapped code"] += count
        in_user_code += count * (user_depths[stack] > 0)
        shallow += count * (0 < user_depths[stack] <= _SHALLOW_DEPTH)
    facts.unknown_share = unknown.total() / max(1, facts.active_samples)
    facts.unknown_libraries = [_text(name) for name, _ in unknown.most_common(3)]
    facts.shallow_share = shallow / max(1, in_user_code)


def _held_from_ns(profile: Profile, recording: Pass) -> int | None:
    """When the ring that wrapped last begins. One that began with the recording never wrapped."""
    first_ns, sizes = (profile.metadata.get(key, {}) for key in ("cpu_first_ns", "cpu_bytes"))
    nearly_full = (recording.ring_bytes or 0) * 0.9
    wrapped = [int(ns) for cpu, ns in first_ns.items() if sizes.get(cpu, 0) >= nearly_full]
    return max(wrapped, default=None)


def convert_pass(folder: Path, name: str, options: ReadOptions, *, write: bool) -> PassFacts | None:
    recording = RunFolder.open(folder).manifest.find_pass(name)
    assert recording is not None
    if not write:
        save_bundle(folder / recording.data, options)
        return None
    profile = load(folder, replace(options, run_pass=name, save_symbols=True))
    write_pass_files(profile, folder, f"Trace-{name}")
    return gather_facts(profile, recording)


def main() -> None:
    folder, name, perf, task = sys.argv[1:]
    _step_aside()
    threading.Thread(target=_die_with_daemon, daemon=True).start()
    options = ReadOptions(perf=perf, progress=_progress_reporter())
    try:
        _tell(facts=convert_pass(Path(folder), name, options, write=task == "convert"))
    except (PerfboardError, OSError) as error:
        _tell(error=_text(str(error)))
        sys.exit(1)
    except MemoryError:
        _tell(error="the board ran out of memory")
        sys.exit(1)


if __name__ == "__main__":
    main()
