"""The process that reads and analyzes for the page, so that the server stays small and quick.

It takes one `Task` a line, and answers each with lines of `Answer`, of which the last has no
`stage`. It keeps its analysis, for the source and disassembly that the report asks for later.
"""

import contextlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from perfboard.commands.results import complete_run
from perfboard.folder_lock import locked_folder
from perfboard.inputs import all_with_source_maps, with_source_maps
from perfboard.ui.tasks import Annotate, Answer, Complete, Input, Task, WritePage
from perfboard.ui.views import describe_error
from perfboard_analyzer.analysis import Analysis, AnalysisOptions, analyze
from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.kept_code import KeptCode
from perfboard_analyzer.report.html import Host, PageCode, write_comparison_html, write_html
from perfboard_converters.export import atomic_output
from perfboard_converters.load import load
from perfboard_converters.locations import without_locations
from perfboard_converters.options import ReadOptions, host_debuginfod
from perfboard_core import faults

_PROGRESS_EVERY_S = 0.1


class _Worker:
    def __init__(self, say: Callable[[Answer], None]) -> None:
        self._say = say
        self._next_progress_s = 0.0
        self._code: PageCode | None = None

    def do(self, task: Task) -> Answer:
        symfs = tuple(map(Path, task.symfs))
        options = ReadOptions(
            symfs,
            run_pass=task.run_pass or None,
            debuginfod=host_debuginfod(),
            progress=self._progress,
        )
        if isinstance(task, Complete):
            with locked_folder(folder := task.run.path):
                complete_run(folder, options, task.is_private)
        elif isinstance(task, WritePage):
            self._write_page(task, options)
        else:
            code = self._code or PageCode(self._analyze(task.source, task, options))
            self._code = code
            return Answer(result=code.json(task.function, task.library))
        return Answer()

    def _progress(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() >= self._next_progress_s:
            self._next_progress_s = time.monotonic() + _PROGRESS_EVERY_S
            self._say(Answer(stage, min(done / total, 1) if total else None))

    def _analyze(self, source: Input, task: WritePage | Annotate, options: ReadOptions) -> Analysis:
        code = KeptCode(options, source_folders=tuple(map(Path, task.source_folders)))
        profile = with_source_maps(load(source.path, code.read_options))
        self._say(Answer("analyzing"))
        return analyze(profile, AnalysisOptions(source.name, code=code))

    def _write_page(self, task: WritePage, options: ReadOptions) -> None:
        host = Host(task.bar_html, task.styles, task.annotation_url) if task.bar_html else None
        self._say(Answer("reading"))
        with atomic_output(Path(task.page)) as page:
            if task.after:
                loaded = (load(each.path, options) for each in (*task.before, *task.after))
                runs = all_with_source_maps([(without_locations(p), ()) for p in loaded], True)
                self._say(Answer("comparing"))
                count, labels = len(task.before), (_label(task.before), _label(task.after))
                comparison = compare(runs[:count], runs[count:], CompareOptions(labels=labels))
                write_comparison_html(comparison, page, host)
            else:
                analysis = self._analyze(task.before[0], task, options)
                self._say(Answer("drawing"))
                write_html(analysis, page, host)
                self._code = PageCode(analysis)


def _label(side: list[Input]) -> str:
    return side[0].name + (f" and {len(side) - 1} more" if len(side) > 1 else "")


def main() -> None:
    def say(answer: Answer) -> None:
        sys.stdout.buffer.write(msgspec.json.encode(answer) + b"\n")
        sys.stdout.buffer.flush()

    worker = _Worker(say)
    for line in sys.stdin.buffer:
        try:
            answer = worker.do(msgspec.json.decode(line, type=Task))
        except Exception as error:
            faults.print_traceback_if_asked(error)
            faults.release_frames(error)
            answer = Answer(error=describe_error(error))
        say(answer)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):  # the server has gone
        main()
