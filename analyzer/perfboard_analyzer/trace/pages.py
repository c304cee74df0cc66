"""Which page each renderer process held, and which renderers are the browser's own."""

from collections import defaultdict

from perfboard_converters.model import Profile
from perfboard_converters.trace_model import Page

_BROWSER_SCHEMES = ("chrome", "devtools:", "edge:", "brave:", "opera:", "vivaldi:")
_BROWSER_PROCESSES = ("WebUI", "Extension")
_BLANK = "about:blank"


class Pages:
    def __init__(self, profile: Profile) -> None:
        self._by_pid: dict[int, list[Page]] = defaultdict(list)
        for page in profile.trace.pages:
            self._by_pid[page.pid].append(page)
        self.inspected_pids = {page.pid for page in profile.trace.pages if page.is_inspected}
        named = {t.pid for t in profile.threads if t.process_name.startswith(_BROWSER_PROCESSES)}
        loaded = {pid: url for pid in self._by_pid if (url := self.url(pid) or _BLANK) != _BLANK}
        by_url = {pid for pid, url in loaded.items() if url.startswith(_BROWSER_SCHEMES)}
        self.browser_pids = by_url | (named - loaded.keys())
        # The browser's own page is the subject where it was the one recorded, or the only one.
        if not loaded.keys() - by_url:
            self.browser_pids -= (self.inspected_pids & by_url) or (
                set() if self.inspected_pids else by_url
            )

    def url(self, pid: int, time_ns: int | None = None) -> str | None:
        """Of the process's main frame, or failing that any frame: at that time, or at the end."""
        pages = self._by_pid.get(pid, [])
        pages = [page for page in pages if page.url != _BLANK] or pages
        pages = [page for page in pages if page.is_main_frame] or pages
        earlier = [page for page in pages if time_ns is None or page.time_ns <= time_ns]
        return next((page.url for page in earlier[-1:] or pages), None)

    def navigations_ns(self, pid: int) -> list[int]:
        return [page.time_ns for page in self._by_pid.get(pid, []) if page.is_main_frame]
