"""A command that goes wrong says so in one line, and never exits as a regression does."""

import os
import resource
import subprocess
from functools import partial

import pytest

from tests.support import PERFBOARD, run_cli

IN_A_THREAD = """
import threading, click

@click.command()
def command():
    thread = threading.Thread(target=lambda: 1 / 0)
    thread.start()
    thread.join()
    return 1
"""


def limited(kind, size):
    return partial(resource.setrlimit, kind, (size, size))


@pytest.fixture
def run_broken(tmp_path):
    """Run `compare` with this code in place of a module."""

    def run(module, code, **variables):
        (tmp_path / "broken.py").write_text(code)
        (tmp_path / "sitecustomize.py").write_text(
            "import importlib.util, sys\n"
            "class Finder:\n"
            "    def find_spec(name, *_):\n"
            f"        if name == {module!r}:\n"
            f"            path = {str(tmp_path / 'broken.py')!r}\n"
            "            return importlib.util.spec_from_file_location(name, path)\n"
            "sys.meta_path.insert(0, Finder)\n"
        )
        return run_cli("compare", env={**os.environ, "PYTHONPATH": str(tmp_path), **variables})

    return run


@pytest.mark.parametrize(
    ("module", "code", "said"),
    [
        ("click", "raise ImportError('no\\nclick')", "unexpected ImportError (no click)"),
        ("perfboard_core.faults", "raise MemoryError", "memory may have run out"),
        ("perfboard.commands.compare", "raise MemoryError", "memory ran out"),
        ("perfboard.commands.compare", "raise BaseException('panic')", "panic"),
        ("perfboard.commands.compare", "raise EOFError('cut short')", "cut short"),
        ("perfboard.commands.compare", "raise SystemExit('gave up')", "gave up"),
        ("perfboard.commands.compare", "raise OSError(24, 'Too many')", "ulimit -n"),
        ("perfboard.commands.compare", IN_A_THREAD, "ZeroDivisionError"),
    ],
)
def test_an_unexpected_exception_is_one_line_and_status_2(run_broken, module, code, said):
    result = run_broken(module, code)
    lines = result.stderr.strip().splitlines()
    assert (result.returncode, len(lines), said in lines[0]) == (2, 1, True), result.stderr


def test_the_traceback_is_shown_on_request(run_broken):
    result = run_broken("perfboard.commands.compare", "{}['key']", PERFBOARD_TRACEBACK="1")
    assert (result.returncode, 'broken.py", line 1' in result.stderr) == (2, True)


def test_running_out_of_address_space_names_the_limit(tmp_path):
    hungry = tmp_path / "hungry.txt"
    with open(hungry, "w") as file:
        for n in range(4000):
            file.write(f"p 1 1.{n:06d}: 1 cycles:\n\t1 f{n}{'x' * 10_000} (/p)\n\n")
    limit = limited(resource.RLIMIT_AS, 80 << 20)
    result = run_cli("compare", hungry, hungry, preexec_fn=limit)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    assert "80 MiB of address space (`ulimit -v`)" in result.stderr


def test_output_that_cannot_be_written_is_no_regression():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, open("/dev/full", "w") as full:
        for output, status in ((closed, 141), (full, 2)):
            result = subprocess.run([*PERFBOARD, "--help"], stdout=output, stderr=subprocess.PIPE)
            assert (result.returncode, b"Traceback" in result.stderr) == (status, False)
