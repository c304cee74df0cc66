"""Pushing a profile to Pyroscope's `/ingest`, with a bounded number of tries."""

import base64
import http.client
import logging
import math
import os
import random
import re
import time
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from perfboard.fleet.board import Board, log
from perfboard.fleet.settings import PyroscopeSettings
from perfboard_core.errors import InputError

SECRET_VARIABLE = "PERFBOARD_PYROSCOPE_SECRET"

_TIMEOUT_S = 20
_PAUSES_S = (2, 4, 8, 16, 32)  # before each further try; half of each is random
_LONGEST_PAUSE_S = 60  # whatever the server asks for
_MAX_AGE_S = 55 * 60  # Pyroscope takes nothing older than an hour
_MAX_REASON_BYTES = 4096
_MAX_REASON_LENGTH = 300


class _Failure(NamedTuple):
    outcome: str
    reason: str
    most_tries: int
    asked_pause_s: float = 0


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the credentials elsewhere, and turn the request into a GET."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Pyroscope:
    def __init__(self, settings: PyroscopeSettings) -> None:
        self._settings = settings
        self._url = _ingest_url(settings.url)
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._given_secret = os.environ.pop(SECRET_VARIABLE, "")  # so that no child gets it
        if self._given_secret and settings.secret_file:
            raise InputError(f"both {SECRET_VARIABLE} and pyroscope.secret_file are set: drop one")
        has_secret = bool(self._secret())
        if settings.user and not has_secret:
            raise InputError(
                f"pyroscope.user needs a password: set {SECRET_VARIABLE} or pyroscope.secret_file"
            )
        if has_secret and urlsplit(self._url).scheme == "http":
            log.warning("Pyroscope's credentials are not encrypted on their way: use https://")

    def _secret(self) -> str:
        """The file is read each time, so that it can be renewed. No error shows any of it."""
        secret, source = self._given_secret.strip(), SECRET_VARIABLE
        if path := self._settings.secret_file:
            try:
                secret, source = Path(path).read_text("utf-8-sig", "replace").strip(), path
            except OSError as error:
                raise InputError(f"cannot read the secret in {path}: {error.strerror}") from None
            if not secret:
                raise InputError(f"{path} is empty: put Pyroscope's token or password in it")
        if not secret.isprintable() or not (secret.isascii() or self._settings.user):
            raise InputError(f"{source} must hold one line, with only the token or the password")
        return secret

    def push(self, board: Board, body: bytes, started_at: float) -> bool:
        """Whether it was accepted in the end. Every try is counted, and every failure logged."""
        labels = ",".join(f"{name}={value}" for name, value in board.labels.items())
        query = {
            "name": f"{self._settings.service_name}{{{labels}}}",
            "from": math.floor(started_at),
            "until": math.ceil(started_at + self._settings.duration_s),
            "format": "pprof",
            "spyName": "perfboard",
        }
        for tries, pause_s in enumerate((*_PAUSES_S, 0), 1):
            if time.time() - started_at > _MAX_AGE_S:
                board.say(logging.WARNING, "a profile is dropped, as it is too old for Pyroscope")
                break
            failure = self._post(f"{self._url}?{urlencode(query)}", body)
            board.pushes[failure.outcome if failure else "accepted"] += 1
            if failure is None:
                return True
            if tries >= failure.most_tries:
                board.say(logging.WARNING, f"{failure.reason}; the profile is dropped")
                break
            wait_s = max(pause_s * random.uniform(0.5, 1), failure.asked_pause_s)
            board.say(logging.WARNING, f"{failure.reason}; trying again in {wait_s:.0f} s")
            time.sleep(wait_s)
        return False

    def _post(self, url: str, body: bytes) -> _Failure | None:
        headers = {"Content-Type": "application/octet-stream"}
        secret, user = self._secret(), self._settings.user
        token = base64.b64encode(f"{user}:{secret}".encode()).decode() if user else secret
        if token:
            headers["Authorization"] = f"{'Basic' if user else 'Bearer'} {token}"
        if self._settings.tenant:
            headers["X-Scope-OrgID"] = self._settings.tenant
        try:
            failure = self._send(urllib.request.Request(url, body, headers))
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            reason = f"Pyroscope cannot be reached ({cause})"
            failure = _Failure("unreachable", reason, len(_PAUSES_S) + 1)
        if failure is None:
            return None
        reason = failure.reason
        for hidden in filter(None, (token, secret)):  # a proxy may repeat what it was sent
            reason = reason.replace(hidden, "(secret)")
        return failure._replace(reason=" ".join(reason[:_MAX_REASON_LENGTH].split()))

    def _send(self, request: urllib.request.Request) -> _Failure | None:
        try:
            self._opener.open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as refusal:
            with refusal:
                status, asked = refusal.code, refusal.headers.get("Retry-After", "")
                # What a server says of wrong credentials may be those, in any encoding.
                said = refusal.read(0 if status in (401, 403, 407) else _MAX_REASON_BYTES)
            advice = "check the credentials and the tenant" if status in (401, 403) else ""
            reason = said.decode(errors="replace") or advice or "check the URL"
            may_pass = status in (408, 429) or status >= 500
            return _Failure(
                "refused",
                f"Pyroscope answered {status} ({reason.strip()})",
                len(_PAUSES_S) + 1 if may_pass else 2,
                min(int(asked), _LONGEST_PAUSE_S) if re.fullmatch("[0-9]{1,9}", asked) else 0,
            )
        return None


def _ingest_url(given: str) -> str:
    """No error repeats the URL, which may hold a password."""
    if "@" in given:
        raise InputError(
            "Pyroscope's URL holds credentials, which other users could see: set pyroscope.user, "
            f"and {SECRET_VARIABLE} or pyroscope.secret_file"
        )
    try:
        parts = urlsplit(given)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch("[!-~]+", given) or re.search("[?#]", given):
        raise InputError("Pyroscope's URL is wrong: write it as http://HOST:4040 or https://HOST")
    return given.rstrip("/").removesuffix("/ingest") + "/ingest"
