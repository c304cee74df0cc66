"""A real recording, beside what perf itself reports of it."""

import gzip
import json
import re
import subprocess
from collections import Counter

import pytest

from perfboard import convert, load
from perfboard_converters.writers import pprof_pb2
from perfboard_core.errors import InputError
from tests.annotate.programs import annotated
from tests.converters.profiles import make_run
from tests.perf_data.recordings import record
from tests.support import ARM64, WORKLOADS, run_cli

SOURCE = WORKLOADS / "hot_line.c"
HOT = next(n for n, text in enumerate(SOURCE.read_text().splitlines(), 1) if "/* HOT */" in text)


def lines_by_perf(perf, data):
    options = ["--no-children", "-g", "none", "-n", "--stdio", "--sort", "srcline", "-S", "correct"]
    options += ["--dsos", "hot_line"]
    command = [perf, "report", "-i", data, *options]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"(?m)^ +[\d.]+% +(\d+) +hot_line\.c:(\d+)", report)
    return {int(line): int(count) for count, line in rows}


def test_every_output_has_perfs_samples_on_each_line(perf, build, tmp_path):
    program = build("hot_line.c", "-O2")
    data = record(perf, tmp_path / "perf.data", "-e", "cpu-clock:u", "-g", program, 8)
    run, expected = make_run(tmp_path / "run", data.read_bytes()), lines_by_perf(perf, data)

    result = annotated(run, "correct")
    first = result["lines"][0]
    assert (first["file"], first["line"]) == (str(SOURCE), HOT)
    assert {
        each["line"]: each["samples"] for each in result["lines"] if each["samples"]
    } == expected
    for table in ("lines", "instructions"):
        assert sum(each["self_us"] for each in result[table]) == pytest.approx(result["self_us"])

    report = run_cli("annotate", run, "correct").stdout
    assert re.search(rf"Hottest lines\n.*\n.* hot_line\.c:{HOT} .*/\* HOT \*/\n", report)
    assert re.search(r"(?m)^.* (idivl|sdiv) ", report)

    profile = load(run, lines=True)
    convert(profile, tmp_path / "p.cpuprofile")
    ticks = Counter()
    for node in json.loads((tmp_path / "p.cpuprofile").read_text())["nodes"]:
        if node["callFrame"]["functionName"] == "correct":
            ticks.update({each["line"]: each["ticks"] for each in node.get("positionTicks", ())})
    assert ticks == expected

    convert(profile, tmp_path / "p.pb.gz")
    message = pprof_pb2.Profile.FromString(gzip.decompress((tmp_path / "p.pb.gz").read_bytes()))
    names = {each.id: message.string_table[each.name] for each in message.function}
    leaves, counts = {each.id: each.line[0] for each in message.location}, Counter()
    for sample in message.sample:
        if names[(leaf := leaves[sample.location_id[0]]).function_id] == b"correct":
            counts[leaf.line] += sample.value[0]
    assert counts == expected


def test_cycles_of_an_arm64_board_without_debug_information():
    result = annotated(ARM64 / "tiny.perf.data", "leaf_a", ARM64 / "symfs")
    assert (result["unit"], result["samples"], result["lines"]) == ("count", 176, [])
    hottest = max(result["instructions"], key=lambda each: each["self_weight"])
    assert (hottest["offset"], hottest["text"]) == (0x774, "add x1, x0, x1")
    assert any("build with -g" in warning for warning in result["warnings"])


def test_an_input_without_addresses():
    with pytest.raises(InputError, match="no addresses"):
        annotated(ARM64 / "tiny.perf-script.txt", "leaf_a")
