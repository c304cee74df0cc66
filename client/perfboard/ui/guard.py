"""Who may use the page. It can launch commands on a board, so every request is checked.

The token is in each request's query. A cookie would not do: browsers send it to every port of a
host, and so to other users' servers.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders, QueryParams
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ADDRESS = "127.0.0.1"
_OWN_NAMES = (ADDRESS, "localhost")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_NO_TOKEN = (
    "This address has no valid token. Open the whole address that `perfboard ui` printed. "
    "It makes a new one each time that it starts."
)


class Access:
    """The secrets of one server."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.token = secrets.token_urlsafe(32)
        self._ticket = ""

    @property
    def url(self) -> str:
        return f"http://{ADDRESS}:{self.port}/?token={self.token}"

    def single_use_url(self) -> str:
        """For a browser's command line, which other users of the machine can read."""
        self._ticket = secrets.token_urlsafe(32)
        return f"http://{ADDRESS}:{self.port}/?token={self._ticket}"

    def intercept(self, scope: Scope) -> Response | None:
        """The answer to a request that may not go on."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        # A browser leaves out port 80.
        hosts = [f"{name}:{self.port}".removesuffix(":80") for name in _OWN_NAMES]
        if host not in hosts:
            return _refusal(f"This server answers only as {' or '.join(hosts)}.")
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return _refusal("This server answers only its own page.")
        given = QueryParams(scope["query_string"]).get("token", "").encode()
        if secrets.compare_digest(given, self.token.encode()):
            return None
        if self._ticket and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = ""
            return RedirectResponse(self.url, 303)
        return _refusal(_NO_TOKEN)


def _refusal(text: str) -> Response:
    return PlainTextResponse(text + "\n", 403)


def guarded(app: ASGIApp, access: Access) -> ASGIApp:
    async def check(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await (access.intercept(scope) or app)(scope, receive, send_with_headers)

    return check
