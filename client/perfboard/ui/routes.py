"""The page's requests. Whatever may wait for a board or a disk runs in a thread.

The page asks for the state twice a second, and names the parts that it has by their digests. So
the server keeps nothing for a tab, and a reload is the same as a first visit.
"""

import hashlib
import os
import string
from collections.abc import Awaitable, Callable
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, Response, StreamingResponse
from starlette.routing import Route

from perfboard.ui import views
from perfboard.ui.board import Board
from perfboard.ui.forms import Form, plan_of
from perfboard.ui.pages import Pages, Subject
from perfboard.ui.runs import Runs
from perfboard.ui.transfer import MAX_UPLOAD_BYTES, Uploads, zipped
from perfboard_core import faults
from perfboard_core.errors import InputError, PerfboardError
from perfboard_core.text import printable

MAX_REQUEST_BYTES = 1 << 20
_STATIC = {"app.js": "text/javascript", "app.css": "text/css"}
# The report states the rest of its policy itself, with the hash of its script.
_REPORT_POLICY = "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


class Ask(msgspec.Struct, forbid_unknown_fields=True):
    """The body of a request. Each takes the fields that it needs."""

    board: int = 0
    have: list[str] = []  # digests
    is_looking: bool = False  # at the board's processes
    form: Form = msgspec.field(default_factory=Form)
    run_id: str = ""
    key: str = ""
    is_kept: bool = True
    from_board: bool = False
    from_here: bool = False
    path: str = ""
    batch: str = ""
    subject: Subject = Subject(())
    again: bool = False


class Api:
    """Each public method answers a POST to /api/ and its name."""

    def __init__(self, runs: Runs, pages: Pages, uploads: Uploads) -> None:
        self._runs, self._pages, self._uploads = runs, pages, uploads

    def _board(self, ask: Ask) -> Board:
        if not 0 <= ask.board < len(self._runs.boards):
            raise InputError(f"there is no board {ask.board}")
        return self._runs.boards[ask.board]

    def state(self, ask: Ask) -> dict[str, Any]:
        parts: dict[str, object] = {
            "boards": [each.view() for each in self._runs.boards],
            "server": views.ServerView(MAX_UPLOAD_BYTES, self._runs.why_no_board),
            "runs": self._runs.views(),
        }
        if 0 <= ask.board < len(self._runs.boards):
            if ask.is_looking:
                self._board(ask).monitor.attend()
            parts |= self._board(ask).live_parts()
        encoded = {name: msgspec.json.encode(part) for name, part in parts.items()}
        digests = {name: _digest(name, part) for name, part in encoded.items()}
        new = {name: msgspec.Raw(encoded[name]) for name in parts if digests[name] not in ask.have}
        return {"digests": list(digests.values()), "parts": new}

    def plan(self, ask: Ask) -> dict[str, str]:
        """A form that is half filled in is no error."""
        try:
            plan = plan_of(ask.form, self._board(ask).setting)
        except PerfboardError as error:
            return {"command_line": "", "problem": views.describe_error(error)}
        return {"command_line": printable(plan.command_line), "problem": ""}

    def start(self, ask: Ask) -> None:
        self._board(ask).start(ask.form)

    def stop(self, ask: Ask) -> None:
        self._board(ask).stop_run(ask.run_id)

    def disarm(self, ask: Ask) -> None:
        with self._board(ask).client() as client:
            client.stop_watch()

    def snapshot(self, ask: Ask) -> None:
        with self._board(ask).client() as client:
            client.snapshot()

    def reconnect(self, ask: Ask) -> None:
        self._board(ask).monitor.refresh()

    def processes(self, ask: Ask) -> list[views.ProcessView]:
        with self._board(ask).client() as client:
            return list(map(views.process_view, client.processes().Processes))

    def events(self, ask: Ask) -> list[views.EventView]:
        board = self._board(ask)
        with board.client() as client:
            if board.monitor.state.is_outdated:
                known = (each for each in client.abilities().Events if each.Counted)
                rows = [(each.Name, "", "") for each in known]
            else:
                rows = [(e.Name, e.Group, e.Description) for e in client.events().Events]
        return [views.EventView(*map(printable, row)) for row in rows]

    def keep(self, ask: Ask) -> None:
        self._runs.keep(ask.key, ask.is_kept)

    def remove(self, ask: Ask) -> None:
        self._runs.remove(ask.key, from_board=ask.from_board, from_here=ask.from_here)

    def fetch(self, ask: Ask) -> None:
        self._runs.local(ask.key)

    def add(self, ask: Ask) -> str:
        """A path on this machine, or what was uploaded as a batch. Returns its key."""
        if ask.batch:
            return self._runs.library.add(self._uploads.path_of(ask.batch, ask.path), "uploaded")
        if not ask.path.strip():
            raise InputError("type the path of a file, or of a run's folder")
        return self._runs.library.add(Path(os.path.expanduser(ask.path.strip())), "given")

    def prepare(self, ask: Ask) -> views.Work:
        return self._pages.prepare(ask.subject, again=ask.again)


def _digest(name: str, encoded: bytes) -> str:
    return name + hashlib.blake2s(encoded, digest_size=8).hexdigest()


def _json(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def _asset(name: str) -> str:
    return files(__package__).joinpath(f"static/{name}").read_text(encoding="utf-8")


def _stated_size(request: Request) -> int:
    """The HTTP server holds the body to it."""
    size = request.headers.get("content-length", "")
    if not size.isdecimal() or "transfer-encoding" in request.headers:
        raise InputError("a request must state its length")
    return int(size)


def _subject(request: Request) -> Subject:
    query = request.query_params
    before, after = (tuple(filter(None, query.get(s, "").split(","))) for s in ("before", "after"))
    return Subject(before, after, query.get("pass", ""), "offline" in query)


def _answering_errors(
    handler: Callable[[Request], Awaitable[Response]],
) -> Callable[[Request], Awaitable[Response]]:
    async def handle(request: Request) -> Response:
        try:
            return await handler(request)
        except ClientDisconnect:
            return Response(status_code=400)
        except msgspec.DecodeError as error:
            return _json({"error": printable(f"the request is not valid: {error}")}, 400)
        except Exception as error:
            faults.print_traceback_if_asked(error)
            is_expected = isinstance(error, PerfboardError | OSError)
            return _json({"error": views.describe_error(error)}, 400 if is_expected else 500)

    return handle


def make_app(runs: Runs, pages: Pages, uploads: Uploads, token: str) -> Starlette:
    api = Api(runs, pages, uploads)

    async def shell(request: Request) -> Response:
        return HTMLResponse(string.Template(_asset("index.html")).substitute(token=token))

    async def static(request: Request) -> Response:
        name = request.url.path.lstrip("/")
        return Response(_asset(name), media_type=_STATIC[name])

    async def call(request: Request) -> Response:
        if _stated_size(request) > MAX_REQUEST_BYTES:
            raise InputError(f"the request is over the limit of {MAX_REQUEST_BYTES >> 20} MiB")
        ask = msgspec.json.decode(await request.body(), type=Ask)
        method = getattr(api, request.url.path.removeprefix("/api/"))
        return _json(await run_in_threadpool(method, ask))

    async def report(request: Request) -> Response:
        """Until it is ready, the app stands in for it, shows the progress, and then reloads."""
        subject = _subject(request)
        if not (page := await run_in_threadpool(pages.ready, subject)):
            return await shell(request)
        headers = {"Content-Security-Policy": _REPORT_POLICY}
        name = "comparison.html" if subject.after else "report.html"
        return FileResponse(page, headers=headers, filename=name if subject.is_offline else None)

    async def annotation(request: Request) -> Response:
        names = "before", "pass", "function", "library"
        asked = (request.query_params.get(name, "") for name in names)
        return _json(msgspec.Raw(await run_in_threadpool(pages.annotation, *asked)))

    async def download(request: Request) -> Response:
        entry = await run_in_threadpool(runs.local, request.query_params.get("key", ""))
        if not entry.path.is_dir():
            return FileResponse(
                entry.path, filename=entry.view.name, media_type="application/octet-stream"
            )
        disposition = f"attachment; filename*=utf-8''{quote(entry.view.name)}.zip"
        headers = {"Content-Disposition": disposition}
        return StreamingResponse(zipped(entry.path), 200, headers, "application/zip")

    async def upload(request: Request) -> Response:
        batch, name = (request.query_params.get(each, "") for each in ("batch", "name"))
        await uploads.receive(batch, name, _stated_size(request), request.stream())
        return _json(None)

    handlers = {
        ("GET", "/"): shell,
        **{("GET", f"/{name}"): static for name in _STATIC},
        ("GET", "/report"): report,
        ("GET", "/download"): download,
        ("GET", "/api/annotation"): annotation,
        ("PUT", "/api/upload"): upload,
        **{("POST", f"/api/{name}"): call for name in vars(Api) if not name.startswith("_")},
    }
    routes = [
        Route(path, _answering_errors(handler), methods=[method])
        for (method, path), handler in handlers.items()
    ]
    return Starlette(routes=routes)
