"""`perfboard convert` and the API, as a user meets them."""

import gzip
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from perfboard import api
from perfboard_converters import export
from perfboard_converters.select import Selection, main_samples
from perfboard_core.errors import InputError
from tests.converters.profiles import cpuprofile_samples, record, slices_of
from tests.support import ARM64, PERFBOARD, REPOSITORY, corpus_cases, require, run_cli

TEXT = ARM64 / "tiny.perf-script.txt"
HAND_WRITTEN = [
    {"name": "child", "ph": "X", "ts": 10, "dur": 30, "pid": 1, "tid": 1},
    {"name": "parent", "ph": "X", "ts": 0, "dur": 100, "pid": 1, "tid": 1},
]


def test_pipes_and_formats(tmp_path):
    result = run_cli("convert", "-", "-o", "-", "--to", "folded", input=TEXT.read_text())
    assert (result.returncode, result.stderr) == (0, "")
    weights = [int(line.rsplit(" ", 1)[1]) for line in result.stdout.splitlines()]
    assert sum(weights) == sum(api.load(TEXT).samples["cycles"].weight)

    result = run_cli("convert", TEXT, "-o", tmp_path / "t.json", "--to", "trace-samples")
    assert result.stdout == f"{tmp_path / 't.json'}\n"
    assert "ProfileChunk" in (tmp_path / "t.json").read_text()


def test_gzipped_perf_data_with_a_misleading_name(tmp_path):
    (tmp_path / "a.json").write_bytes(gzip.compress((ARM64 / "tiny.perf.data").read_bytes()))
    api.convert(api.load(tmp_path / "a.json", symfs=ARM64 / "symfs"), tmp_path / "a.cpuprofile")
    leaves = [
        path[-1] for path, _, _ in cpuprofile_samples((tmp_path / "a.cpuprofile").read_text())
    ]
    assert (leaves.count("leaf_a"), leaves.count("leaf_b")) == (176, 52)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["in.json", "-o", "in.json"], "is the input"),
        (["in.json", "-o", "link.json"], "is the input"),
        (["-", "-o", "in.json"], "is the input"),
        (["in.json", "-o", "old.json", "--thread", "9"], "no thread matches '9'"),
        (["in.json", "-o", "new.svg"], "cannot tell a format"),
        (["in.json", "-o", "absent/new.json"], "cannot write absent/new.json"),
        (["in.json"], "name the file to write"),
        (["absent", "-o", "new.json"], "cannot read absent"),
        (["old.json", "-o", "new.json"], "not a format that perfboard reads"),
        (["empty", "-o", "new.json"], "it is empty"),
    ],
)
def test_a_failure_says_why_and_changes_nothing(tmp_path, arguments, message):
    (tmp_path / "in.json").write_text(json.dumps(HAND_WRITTEN))
    (tmp_path / "link.json").symlink_to("in.json")
    (tmp_path / "old.json").write_text("an earlier result")
    (tmp_path / "empty").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with open(tmp_path / "in.json") as stdin:
        result = run_cli("convert", *arguments, cwd=tmp_path, stdin=stdin)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "f").write_text("old")
    with pytest.raises(KeyboardInterrupt), export.atomic_output(tmp_path / "f") as stream:
        stream.write(b"new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_named_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with export.atomic_output(pipe) as stream:
            stream.write(b"data")
        assert (reader.read(), pipe.is_fifo()) == (b"data", True)


def test_an_open_files_other_name_is_written_through(tmp_path):
    with open(tmp_path / "log", "w") as log:
        print("earlier", file=log, flush=True)
        with export.atomic_output(Path(f"/dev/fd/{log.fileno()}")) as stream:
            stream.write(b"data")
    assert (tmp_path / "log").read_text() == "earlier\ndata"


def test_a_terminated_conversion_leaves_nothing(tmp_path):
    command = [*PERFBOARD, "convert", "-", "-o", tmp_path / "out.json"]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(TEXT.read_bytes() * 4)  # more than a pipe holds, so it is reading
        assert list(tmp_path.iterdir())
        process.terminate()
    assert (process.returncode, list(tmp_path.iterdir())) == (143, [])


def test_an_empty_recording_is_a_result_that_says_why(perf, tmp_path):
    command = [perf, "record", "-q", "-N", "-e", "cpu-clock:u", "-F", "1"]
    subprocess.run([*command, "-o", tmp_path / "perf.data", "true"], check=True)
    for to in export.FORMATS:
        warnings = api.convert(tmp_path / "perf.data", tmp_path / to, to=to)
        assert any("no samples" in warning for warning in warnings)
    assert {path for path, _, _ in cpuprofile_samples((tmp_path / "cpuprofile").read_text())} == {
        ("(idle)",)
    }
    for to in ("trace", "trace-samples", "cpuprofile"):
        again = api.load(tmp_path / to)
        assert main_samples(again) is None
        assert any("no samples" in warning for warning in again.warnings)


def test_slices_stand_for_samples_where_a_trace_has_none(tmp_path):
    (tmp_path / "in").write_text(json.dumps(HAND_WRITTEN))
    (warning,) = api.convert(tmp_path / "in", tmp_path / "out.folded")
    assert "no samples" in warning
    assert (tmp_path / "out.folded").read_text() == "1;parent 70000\n1;parent;child 30000\n"


def test_a_trace_is_narrowed_to_a_trace(tmp_path):
    late = {"name": "late", "ph": "X", "ts": 30, "dur": 40, "pid": 1, "tid": 1}
    (tmp_path / "in").write_text(json.dumps([*HAND_WRITTEN, late]))
    warnings = api.convert(tmp_path / "in", tmp_path / "o.json", selection=Selection(end_ns=80_000))
    assert [(e["path"], e["dur"]) for e in slices_of((tmp_path / "o.json").read_text())] == [
        ("parent", 80),
        ("parent;child", 30),
        ("parent;child;late", 10),
    ]
    assert "cut to fit: 1" in warnings[-1]


@pytest.mark.parametrize(
    ("path", "expected"),
    [case for kind in ("trace", "cpuprofile", "perfscript") for case in corpus_cases(kind)],
)
def test_public_files_convert_with_their_weight(tmp_path, path, expected):
    profile = api.load(path)
    api.convert(profile, tmp_path / "o.json", max_trace_bytes=2_000_000)
    assert slices_of((tmp_path / "o.json").read_text())
    api.convert(profile, tmp_path / "o.cpuprofile")
    rows = cpuprofile_samples((tmp_path / "o.cpuprofile").read_text())
    if samples := main_samples(profile):
        pairs = zip(samples.stack, samples.weight, strict=True)
        active = [w for stack, w in pairs if profile.stacks.leaf(stack).name != "(idle)"]
        lengths = [length for names, _, length in rows if names[-1] != "(idle)"]
        assert len(lengths) == len(active)
        scale = 1000 if samples.unit == "ns" else 1
        assert sum(lengths) == pytest.approx(sum(active) / scale, rel=1e-3)


def test_pprof_gives_the_same_totals(tmp_path):
    found = [shutil.which("pprof"), *Path("/usr/lib").glob("go-*/pkg/tool/*/pprof")]
    pprof = next(filter(None, found), None)
    require(pprof, "pprof is not installed: it is in Debian's golang-go")
    profile = api.load(TEXT)
    api.convert(profile, tmp_path / "p.pb.gz")
    samples = profile.samples["cycles"]
    pairs = zip(samples.stack, samples.weight, strict=True)
    cycles = sum(weight for stack, weight in pairs if profile.stacks.leaf(stack).name == "leaf_a")
    for index, leaf_a, total in [
        ("samples", 176, len(samples)),
        ("cycles", cycles, sum(samples.weight)),
    ]:
        command = [pprof, "-top", f"-sample_index={index}", tmp_path / "p.pb.gz"]
        result = subprocess.run(command, capture_output=True, text=True, check=True)
        assert result.stderr == ""
        assert f" of {total} total" in result.stdout
        assert re.search(rf"^ *{leaf_a} .* leaf_a$", result.stdout, re.MULTILINE)


def test_slow_work_shows_progress_on_a_terminal_and_clears_it():
    script = """
import time
from perfboard.commands.terminal import StatusLine
with StatusLine() as line:
    time.sleep(0.6)
    line.progress("Reading", 1, 4)
"""
    terminal, stderr = pty.openpty()
    subprocess.run([sys.executable, "-c", script], stderr=stderr, check=True)
    assert os.read(terminal, 100) == b"\rReading: 25%\x1b[K\r\x1b[K"
    os.close(terminal), os.close(stderr)


def test_the_api_refuses_what_it_cannot_use(tmp_path):
    with pytest.raises(InputError, match="not a format; there are: trace"):
        api.convert(TEXT, tmp_path / "x", to="svg")
    with pytest.raises(InputError, match="not a folder"):
        api.load(TEXT, symfs=tmp_path / "absent")


def test_the_examples_of_the_api_page_run(perf, build, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    record(perf, "perf.data", build("duty.c"), 2)
    for name in ("before.data", "after.data"):
        shutil.copy("perf.data", name)
    Path("sysroot").mkdir()
    page = (REPOSITORY / "docs/api.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), {})
    printed = capsys.readouterr().out
    assert "hottest: heavy" in printed and "regressions: []" in printed
    assert "cannot read missing.data" in printed
    assert Path("app.cpuprofile").exists()
