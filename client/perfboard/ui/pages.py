"""Reports and comparisons, made in the background and kept as files until the server ends."""

import html
import os
import re
import secrets
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from perfboard.ui.library import Entry
from perfboard.ui.runs import Runs, input_of
from perfboard.ui.tasks import Annotate, WritePage
from perfboard.ui.views import Work, describe_error
from perfboard_core import faults
from perfboard_core.errors import InputError
from perfboard_core.text import printable

MAX_RUNS_A_SIDE = 100
_KEPT_PAGES = 16
_BAR = (
    '<strong>perfboard</strong><a href="{home}">Live</a><a href="{home}#runs">Runs</a>'
    '<i class="app-divider"></i>{passes}<a class="app-save" href="{save}">Save as HTML</a>'
)
_BAR_STYLES = (
    ".app-divider { height: 20px; border-left: 1px solid var(--line); } .app-save { order: 1; }"
    "nav > button { order: 2; } .app-passes { display: flex; align-items: center; }"
    ".app-passes > span { margin: 0 4px; } .app-passes [aria-current] { color: var(--text); "
    "background: var(--hover); }"
)


class Subject(msgspec.Struct, frozen=True):
    """Runs by their keys. With no `after`, it is the report of the one `before`."""

    before: tuple[str, ...]
    after: tuple[str, ...] = ()
    run_pass: str = ""  # by default the main one
    is_offline: bool = False  # the one file that is downloaded

    def check(self) -> None:
        if not self.before or (len(self.before) > 1 and not self.after):
            raise InputError("choose one run to open, or at least one for each side to compare")
        for side in (self.before, self.after):
            if len(set(side)) < len(side) or len(side) > MAX_RUNS_A_SIDE:
                raise InputError(f"a side takes up to {MAX_RUNS_A_SIDE} runs, each of them once")


@dataclass
class _Page:
    path: Path
    work: Work = field(default_factory=Work)
    versions: object = None  # of the inputs that it was made from


class Pages:
    def __init__(self, runs: Runs, folder: Path, token: str) -> None:
        self._runs = runs
        self._folder = folder
        self._token = token
        self._pages: dict[Subject, _Page] = {}
        self._lock = threading.Lock()
        self._annotating = threading.Lock()  # so that each finds the same worker

    def ready(self, subject: Subject) -> Path | None:
        page = self._pages.get(subject)
        is_ready = page and page.work.state == "ready" and page.versions == self._versions(subject)
        return page.path if page and is_ready else None

    def prepare(self, subject: Subject, *, again: bool) -> Work:
        """Start on it if need be, and say how far it is. One that failed waits for `again`."""
        subject.check()
        with self._lock:
            page = self._pages.get(subject)
            is_stale = page and page.work.state == "ready" and not self.ready(subject)
            if not page or is_stale or (again and page.work.state == "failed"):
                self._forget(subject)
                for old in list(self._pages)[:-_KEPT_PAGES]:
                    if self._pages[old].work.state != "working":
                        self._forget(old)
                page = self._pages[subject] = _Page(self._folder / f"{secrets.token_hex(8)}.html")
                threading.Thread(target=self._make, args=(subject, page), daemon=True).start()
        fetches = map(self._runs.work_on, (*subject.before, *subject.after))
        going_on = (each for each in fetches if each and each.state == "working")
        return next(going_on, page.work) if page.work.state == "working" else page.work

    def annotation(self, key: str, run_pass: str, function: str, library: str) -> bytes:
        entry, paths = self._runs.local(key), self._runs.search_paths
        task = Annotate(input_of(entry), function, library, run_pass=run_pass, **paths)
        with self._annotating:
            return self._runs.workers.run(task, Work(), (key, run_pass, entry.version))

    def _forget(self, subject: Subject) -> None:
        if page := self._pages.pop(subject, None):
            page.path.unlink(missing_ok=True)

    def _versions(self, subject: Subject) -> list[object]:
        entries = self._runs.library.entries(0)
        return [key in entries and entries[key].version for key in subject.before + subject.after]

    def _make(self, subject: Subject, page: _Page) -> None:
        try:
            before, after = (
                list(map(self._runs.local, s)) for s in (subject.before, subject.after)
            )
            page.versions = self._versions(subject)
            sides = list(map(input_of, before)), list(map(input_of, after))
            task = WritePage(*sides, str(page.path), **self._runs.search_paths)
            task.run_pass, kept_as = subject.run_pass, None
            if not subject.is_offline:
                task.bar_html, task.styles = self._bar(subject, before + after), _BAR_STYLES
                if not after:
                    task.annotation_url = self._url("/api/annotation", subject)
                    kept_as = subject.before[0], subject.run_pass, before[0].version
            self._runs.workers.run(task, page.work, kept_as)
            page.work = Work("ready", "")
        except Exception as error:
            faults.print_traceback_if_asked(error)
            # Where an upload lies is of no interest.
            scratch = re.escape(f"{self._folder.resolve()}{os.sep}") + r"\w+[/\\]"
            page.work = Work("failed", re.sub(scratch, "", describe_error(error)))

    def _url(self, path: str, subject: Subject) -> str:
        query = {
            "before": ",".join(subject.before),
            "after": ",".join(subject.after),
            "pass": subject.run_pass,
            "offline": "1" if subject.is_offline else "",
            "token": self._token,
        }
        return f"{path}?{urlencode({name: value for name, value in query.items() if value})}"

    def _bar(self, subject: Subject, entries: Sequence[Entry]) -> str:
        home = html.escape(self._url("/", Subject(())))
        save = html.escape(self._url("/report", replace(subject, is_offline=True)))
        return _BAR.format(home=home, save=save, passes=self._pass_links(subject, entries))

    def _pass_links(self, subject: Subject, entries: Sequence[Entry]) -> str:
        """A report is of one pass, and a run's events may all be in another."""
        names = [name for name in entries[0].passes if all(name in e.passes for e in entries)]
        if len(names) < 2:
            return ""
        links = []
        for name in names:
            is_main = all(name == each.passes[0] for each in entries)
            other = replace(subject, run_pass="" if is_main else name)
            current = ' aria-current="page"' if subject.run_pass in (name, other.run_pass) else ""
            address, text = html.escape(self._url("/report", other)), html.escape(printable(name))
            links.append(f'<a href="{address}"{current}>{text}</a>')
        label = "<span>Pass:</span>"
        return f'<span class="app-passes">{label}{"".join(links)}</span><i class="app-divider"></i>'
