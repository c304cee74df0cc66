"""Our unwinder on Debian's own programs: its stacks and its cost, beside samply and bare perf.

Needs root, the packages of `scripts/system-packages.sh bench`, and samply on PATH or micromamba to
fetch it. It takes about four minutes and 1 GB in build/unwinding, on an otherwise idle machine.
"""

import json
import shutil
import statistics
import subprocess
import time
from collections import Counter, defaultdict
from pathlib import Path

from convert import find_samply
from live import Daemon, compile_program, cpu_s, running_daemon
from measure import BUILD, PERFBOARD, WITH_BYTECODE, measure, print_table

from perfboard_controller.perf.unwinding_cost import sample_cost_s
from perfboard_converters.load import load
from perfboard_converters.model import CUTS_BY_FRAME, NO_STACK, FrameKind
from perfboard_core.spec import DEFAULT_STACK_KIB

FOLDER = BUILD / "unwinding"
SHIPPED = Path(__file__).with_name("shipped")
STACK_BYTES = DEFAULT_STACK_KIB * 1024
ROUNDS = 9
NO_MAPPING = -1  # as an address in samply's frame table
LIVE_S = 20
PIPELINE = (
    "videotestsrc num-buffers=600 ! video/x-raw,width=1280,height=720 ! videoconvert ! videoscale "
    "! video/x-raw,width=640,height=480,format=I420 ! queue ! jpegenc ! fakesink"
)

Places = list[tuple[str, int]]  # each user frame's binary and offset, innermost first


def python_work(seconds: int) -> list[str]:
    return ["/usr/bin/python3", str(SHIPPED / "python_work.py"), str(seconds)]


def record(name: str, stack_bytes: int, frequency_hz: int, command: list[str]) -> Path:
    path = FOLDER / f"{name}.data"
    options = ["-q", "-N", "-e", "cpu-clock", "-F", str(frequency_hz), "-m", "8M"]
    options += ["--call-graph", f"dwarf,{stack_bytes}", "-o", str(path)]
    subprocess.run(["perf", "record", *options, *command], check=True, stdout=subprocess.DEVNULL)
    return path


def samply_import(samply: str, path: Path) -> list[object]:
    options = ["--save-only", "--unstable-presymbolicate", "-o", FOLDER / "samply.json"]
    return [samply, "import", *options, path]


def our_stacks(path: Path) -> dict[int, list[Places | None]]:
    """By thread, in time order. None is a stack that is not whole."""
    profile, found = load(path), defaultdict(list)
    samples, table = profile.samples["cpu-clock"], profile.locations
    for thread, stack, row in zip(samples.thread, samples.stack, samples.location, strict=True):
        frames, places = profile.stacks.path(stack)[::-1], []
        for frame in frames:
            if frame.kind is FrameKind.CODE:
                places.append((Path(frame.library).name, table.offset[row]))
            row = table.caller[row]
        assert row == NO_STACK
        is_whole = places and frames[-1] not in CUTS_BY_FRAME
        found[profile.threads[thread].tid].append(places if is_whole else None)
    return found


def samply_stacks() -> dict[int, list[Places]]:
    """The same. Its addresses count from the image's start, which here is the file's start too."""
    profile, found = json.loads((FOLDER / "samply.json").read_text()), defaultdict(list)
    for thread in profile["threads"]:
        frames, stacks = thread["frameTable"], thread["stackTable"]
        for stack in thread["samples"]["stack"]:
            places = []
            while stack is not None:
                frame, stack = stacks["frame"][stack], stacks["prefix"][stack]
                resource = thread["funcTable"]["resource"][frames["func"][frame]]
                library = thread["resourceTable"]["lib"][resource] if resource >= 0 else None
                name = "[jit]" if library is None else profile["libs"][library]["name"]
                if not name.startswith("[kernel"):
                    places.append((name, frames["address"][frame]))
            found[int(str(thread["tid"]).partition(".")[0])].append(places)
    return found


def compare_stacks(name: str, path: Path, samply: str) -> tuple[object, ...]:
    subprocess.run(list(map(str, samply_import(samply, path))), check=True, capture_output=True)
    ours, theirs, counts = our_stacks(path), samply_stacks(), Counter[str]()
    # A thread begins at one of a few places, which are known from the stacks that we finished.
    roots = {stack[-1] for stacks in ours.values() for stack in stacks if stack}
    roots = {(library, offset + slack) for library, offset in roots for slack in range(-1, 3)}
    for tid, stacks in ours.items():
        for own, other in zip(stacks, theirs[tid], strict=True):
            is_theirs_whole = bool(other) and other[-1] in roots
            # samply shows a word that is in no mapping as a frame, and goes on from there.
            in_code = [place for place in other[1:] if place[1] != NO_MAPPING]
            counts.update(all=1, ours=bool(own), theirs=is_theirs_whole)
            if own and is_theirs_whole:
                counts.update(both=1, equal=are_alike(own[1:], other[1:]))
                counts.update(agreed=are_alike(own[1:], in_code))
    shares = (f"{counts[key] / counts['all']:.1%}" for key in ("ours", "theirs"))
    compared = (f"{counts[key]:,}" for key in ("both", "equal", "agreed"))
    return name, f"{counts['all']:,}", *shares, *compared


def are_alike(own: Places, other: Places) -> bool:
    """We give a call as two bytes before its return address, and samply as one."""
    return len(own) == len(other) and all(
        mine[0] == its[0] and (abs(mine[1] - its[1]) <= 2 or mine[0].startswith("["))
        for mine, its in zip(own, other, strict=True)
    )


def show_stacks(samply: str) -> None:
    programs = {
        "sqlite3": ["sqlite3", ":memory:", f".read {SHIPPED / 'sqlite_work.sql'}"],
        "python3": python_work(4),
        "GStreamer": ["gst-launch-1.0", "-q", *PIPELINE.split()],
    }
    rows = [
        compare_stacks(name, record(name, STACK_BYTES, 1000, command), samply)
        for name, command in programs.items()
    ]
    columns = ("Samples", "perfboard", "samply", "Both", "Equal", "Equal in mapped code")
    print_table(("Stacks that reach the root", *columns), rows)


def show_conversion(samply: str) -> None:
    path = record("large", 16384, 4000, python_work(6))
    convert = [*PERFBOARD, "convert", path, "-o", FOLDER / "large.cpuprofile"]
    quiet = {"stderr": subprocess.DEVNULL, "env": WITH_BYTECODE}
    pairs = [
        (measure(convert, **quiet), measure(samply_import(samply, path), **quiet))
        for _ in range(ROUNDS)
    ]
    ours_s, theirs_s = (statistics.median(pair[side].cpu_s for pair in pairs) for side in (0, 1))
    ours_mib, theirs_mib = (max(pair[side].peak_mib for pair in pairs) for side in (0, 1))
    print_table(
        (f"{path.stat().st_size / 1e6:.0f} MB to .cpuprofile", "Must reach", "Measured", "samply"),
        [
            ("CPU", "2.5 ×", f"{ours_s:.2f} s, {ours_s / theirs_s:.1f} ×", f"{theirs_s:.2f} s"),
            ("Peak memory", "100 MiB", f"{ours_mib:.0f} MiB", f"{theirs_mib:.0f} MiB"),
        ],
    )


def live_cost(daemon: Daemon) -> list[tuple[str, ...]]:
    settings = {"eventAnalysis": {"frequency": 1000, "duration": 0}, "containSoftwareEvents": True}
    with daemon.client() as client:
        run_id = client.start(2, command=python_work(LIVE_S + 5), settings=settings)
        time.sleep(4)
        helpers = {"daemon": daemon.process}
        for child in daemon.process.children():
            name = "perf" if child.name() == "perf" else child.cmdline()[2].rpartition(".")[2]
            helpers[name] = child
        before_s = {name: cpu_s(process) for name, process in helpers.items()}
        time.sleep(LIVE_S)
        shares = {name: (cpu_s(each) - before_s[name]) / LIVE_S for name, each in helpers.items()}
        resident_mib = helpers["unwinder"].memory_info().rss / 2**20
        data = Path(client.report(run_id).Folder, "perf-process.data")
    profile = load(data)
    samples = profile.samples["cpu-clock"]
    depth = statistics.fmean(len(profile.stacks.path(stack)) for stack in samples.stack)
    parts = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
    estimate = f"the daemon's estimate: {1000 * sample_cost_s(STACK_BYTES):.1%}"
    stored = f"{data.stat().st_size / len(samples):.0f} bytes, at {depth:.0f} frames"
    return [
        ("CPU, of one core", "4 %", f"{sum(shares.values()):.1%} ({parts})", estimate),
        ("The unwinder's memory", "", f"{resident_mib:.0f} MiB", ""),
        ("Stored for each sample", "500 bytes", stored, f"raw: {STACK_BYTES:,}"),
        ("Samples lost", "", f"{profile.lost_samples} of {len(samples):,}", ""),
    ]


def slowdown(daemon: Daemon) -> tuple[str, ...]:
    program = compile_program("benchmarks/counting.c")
    settings = {"eventAnalysis": {"frequency": 1000, "duration": 0}, "containSoftwareEvents": True}
    bare = ["perf", "record", "-qN", "-e", "cpu-clock", "-F", "1000", "-o", "/dev/null"]
    bare += ["--call-graph", f"dwarf,{STACK_BYTES}", program]
    alone_s, perf_s, ours_s = [], [], []
    with daemon.client() as client:
        for _ in range(2 * ROUNDS):
            folder = Path(client.report(client.start(2, command=program, settings=settings)).Folder)
            ours_s.append(float((folder / "output.log").read_text()))
            alone_s.append(float(subprocess.check_output([program])))
            perf_s.append(float(subprocess.check_output(bare)))
    ours, theirs = (statistics.median(s) / statistics.median(alone_s) - 1 for s in (ours_s, perf_s))
    return "The target's slowdown", "1 point over perf", f"{ours:.1%}", f"bare perf: {theirs:.1%}"


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    if samply := find_samply():
        show_stacks(samply)
        show_conversion(samply)
    else:
        print("samply is not installed, so what needs it is left out.\n")
    with running_daemon() as daemon:
        rows = [*live_cost(daemon), slowdown(daemon)]
    print_table(("Unwinding one busy thread at 1000 Hz", "Must reach", "Measured", "Peer"), rows)
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
