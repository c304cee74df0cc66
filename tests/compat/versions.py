"""A version of perfboard as a user has it: a command, a Python, and the files of its source.

Nothing in this folder imports perfboard. Each version runs in a process of its own, and is known
only by its public surfaces, so these tests hold however the code is arranged. The one exception
is `as_released/sitecustomize.py`.
"""

import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from tests.support import REPOSITORY

SCRIPTS = Path(__file__).parent / "scripts"
TIMEOUT_S = 240


def environment(**variables):
    """This process's, without what would point a version at other settings or other code."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PERFBOARD_", "PYTHONPATH", "NOTIFY_SOCKET"))
    }
    return {**kept, **{name: str(value) for name, value in variables.items()}}


@dataclass(frozen=True)
class Version:
    name: str
    python: Path
    source: Path
    site: Path | None = None  # a folder with a sitecustomize.py for its processes

    @property
    def command(self):
        return self.python.parent / "perfboard"

    def run(self, *arguments, status=0, **options):
        return self._execute([self.command, *arguments], status, **options)

    def run_python(self, *arguments, **options):
        return self._execute([self.python, *arguments], 0, **options)

    def script(self, name, *arguments, **options):
        """What a file of `scripts` prints, as JSON, when this version's Python runs it."""
        return json.loads(self.run_python(SCRIPTS / name, *arguments, **options).stdout)

    def outputs(self, command_lines, env=None):
        """Each command line's `stdout` and `status`. One process runs them all, which is faster."""
        command_lines = [list(map(str, words)) for words in command_lines]
        results = self.script("run_commands.py", input=json.dumps(command_lines), env=env)
        for words, result in zip(command_lines, results, strict=True):
            is_answer = result["status"] == 0 or (result["status"] == 1 and "--fail-over" in words)
            assert is_answer, f"{self.name}: {' '.join(words)}\n{result['stderr']}"
        return results

    def answers(self, command_lines):
        """The JSON that each command line prints with --json, and its exit status."""
        results = self.outputs([*words, "--json"] for words in command_lines)
        return [{**json.loads(each["stdout"]), "exit status": each["status"]} for each in results]

    def page(self, name):
        return (self.source / "docs" / name).read_text()

    def _execute(self, words, status, env=None, **options):
        words, env = list(map(str, words)), env or environment()
        result = subprocess.run(
            words,
            capture_output=True,
            text=True,
            timeout=TIMEOUT_S,
            env={**env, "PYTHONPATH": str(self.site)} if self.site else env,
            **options,
        )
        assert result.returncode == status, f"{self.name}: {' '.join(words)}\n{result.stderr}"
        return result


CURRENT = Version(
    "this checkout", Path(sys.executable), REPOSITORY, SCRIPTS.with_name("as_released")
)


def from_both(release, ask):
    """`ask(version)` of the release and of this checkout, side by side."""
    with ThreadPoolExecutor() as pool:
        return list(pool.map(ask, (release, CURRENT)))


def table_rows(page, heading):
    """For the table with this first heading, the names in backticks in each cell of each row."""
    table = re.search(rf"^\| {heading} \|.*\n\|-.*\n((?:\|.*\n)+)", page, re.MULTILINE)[1]
    return [
        [re.findall(r"`([^`]+)`", cell) for cell in row.split("|")[1:-1]]
        for row in table.splitlines()
    ]


def table_names(page, heading):
    """The names in the first column of that table."""
    return [name for row in table_rows(page, heading) for name in row[0]]
