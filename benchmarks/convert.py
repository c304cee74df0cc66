"""The cost of `perfboard convert`, beside `perf script` and samply, on fresh recordings.

Needs perf with permission to record the whole system, g++, make, and samply on PATH or micromamba
to fetch it. It takes about five minutes and 1.5 GB in build/convert, on an otherwise idle machine.
"""

import shutil
import subprocess
from pathlib import Path

from measure import BUILD, PERFBOARD, REPOSITORY, WITH_BYTECODE, Cost, measure, print_table

from perfboard_converters.options import ReadOptions
from perfboard_converters.readers.perf_data import read_perf_data

FOLDER = BUILD / "convert"
MIXED = REPOSITORY / "tests" / "workloads" / "mixed.cpp"
RUNS = 3
MIXED_SECONDS = 12  # about 480,000 samples on two cores
RECORD = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-g", "-k", "mono"]

# Large C++ compilations, many small C ones, and the shell commands between them.
MAKEFILE = f"""
all: $(addprefix cxx,1 2 3 4) $(addprefix c,$(shell seq 100))
cxx%:
\tg++ -O1 -g -pthread {MIXED} -o $@.out && strip $@.out && rm $@.out
c%:
\tgcc -O2 -g {MIXED.with_name("duty.c")} -o $@.out && size $@.out | sort && rm $@.out
"""


def record(name: str, *arguments: object) -> Path:
    path = FOLDER / f"{name}.data"
    command = [*RECORD, "-o", path, *map(str, arguments)]
    subprocess.run(command, check=True, cwd=FOLDER, stdout=subprocess.DEVNULL)
    return path


def record_mixed(name: str, seconds: int) -> Path:
    program = FOLDER / "mixed"
    if not program.exists():
        flags = ["-O1", "-g", "-fno-omit-frame-pointer", "-pthread"]
        subprocess.run(["g++", *flags, MIXED, "-o", program], check=True)
    return record(name, "-F", 20000, program, seconds)


def record_build() -> Path:
    (FOLDER / "Makefile").write_text(MAKEFILE)
    return record("build", "-F", 8000, "-a", "make", "-s", "-j2")


def find_samply() -> str | None:
    fetched = BUILD / "samply" / "bin" / "samply"
    if not (shutil.which("samply") or fetched.exists()) and shutil.which("micromamba"):
        create = ["micromamba", "create", "-qy", "-p", BUILD / "samply", "-c", "conda-forge"]
        subprocess.run([*create, "samply"], stdout=subprocess.DEVNULL)
    return shutil.which("samply") or shutil.which(fetched)


def sample_count(path: Path) -> int:
    return sum(map(len, read_perf_data(path, ReadOptions()).samples.values()))


def convert(path: Path, suffix: str, runs: int = RUNS) -> Cost:
    output = FOLDER / f"output{suffix}"
    command = [*PERFBOARD, "convert", path, "-o", output]
    cost = measure(command, runs, stderr=subprocess.DEVNULL, env=WITH_BYTECODE)
    output.unlink()
    return cost


def compare_with_peers(title: str, path: Path, samply: str | None) -> None:
    quiet = {"stderr": subprocess.DEVNULL}
    perf = measure(["perf", "script", "--no-inline", "-i", path], RUNS, **quiet)
    rows = [
        ("perfboard, to .cpuprofile", "1.0 ×, 100 MiB", convert(path, ".cpuprofile")),
        ("perfboard, to a trace", "2.0 ×, 100 MiB", convert(path, ".json")),
        ("`perf script --no-inline`", "", perf),
    ]
    if samply:
        importing = [samply, "import", "--save-only", "--unstable-presymbolicate", path]
        rows.append(("samply", "", measure([*importing, "-o", FOLDER / "s.json"], RUNS, **quiet)))
    print(f"{title}: {sample_count(path):,} samples, {path.stat().st_size / 1e6:.0f} MB\n")
    print_table(
        ("", "Must reach", "CPU s", "× perf script", "Peak MiB"),
        [
            (name, target, f"{c.cpu_s:.2f}", f"{c.cpu_s / perf.cpu_s:.2f}", f"{c.peak_mib:.0f}")
            for name, target, c in rows
        ],
    )


def show_scaling(small: Path, large: Path) -> None:
    few, many = sample_count(small), sample_count(large)
    rows = []
    for name, suffix in (("to .cpuprofile", ".cpuprofile"), ("to a trace", ".json")):
        low, high = convert(small, suffix), convert(large, suffix, runs=1)
        growth = high.cpu_s / low.cpu_s * 10 / (many / few)
        bytes_each = (high.peak_mib - low.peak_mib) * 2**20 / (many - few)
        rows.append((name, "11 ×, 50 bytes", f"{growth:.1f} ×", f"{bytes_each:.0f}"))
    print(f"From {few:,} to {many:,} samples\n")
    print_table(("", "Must reach", "CPU for ten times the samples", "Bytes for each more"), rows)


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    samply = find_samply()
    if samply is None:
        print("samply is not installed, and is left out.\n")
    mixed = record_mixed("mixed", MIXED_SECONDS)
    compare_with_peers("mixed.cpp", mixed, samply)
    compare_with_peers("A build, system-wide", record_build(), samply)
    show_scaling(mixed, record_mixed("mixed-long", 10 * MIXED_SECONDS))
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
