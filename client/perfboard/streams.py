"""The requests that have many answers: usage frames, a followed run, and an analysis in chunks."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator, Mapping
from typing import Any

from perfboard.errors import BoardError
from perfboard.link import REPLY_TIMEOUT_S, Link, body_of
from perfboard_core.errors import InputError
from perfboard_proto import perfboard_pb2 as wire

RunNews = wire.ProgressR | wire.LiveProfileR | wire.CommandOutputR | wire.ReportToFrontR

_STOP_CHECK_S = 0.2
_SILENT_USAGE_S = 15
_KEPT_USAGE_FRAMES = 8
_NEWS_BY_TYPE: dict[int, type[RunNews]] = {
    wire.Progress: wire.ProgressR,
    wire.LiveProfile: wire.LiveProfileR,
    wire.CommandOutput: wire.CommandOutputR,
    wire.ReportToFront: wire.ReportToFrontR,
}


def _await_next(link: Link, request_id: int, timeout_s: float) -> wire.Envelope:
    if (message := link.next_of_stream(request_id, timeout_s)) is None:
        raise link.no_answer(timeout_s)
    return message


def usage_frames(link: Link, rate_hz: int) -> Iterator[dict[str, Any]]:
    request_id = 0

    def next_frame() -> wire.SystemUsageR:
        nonlocal request_id
        if not link.has_stream(request_id):
            asked = wire.StartUsageTransferS(Frequency=rate_hz)
            request_id = link.open_stream(wire.StartUsageTransfer, asked, _KEPT_USAGE_FRAMES)
        return body_of(_await_next(link, request_id, _SILENT_USAGE_S), wire.SystemUsageR)

    try:
        while (message := link.persistently(next_frame)).IsRunning:
            yield json.loads(message.JsonResult)
        if refusal := json.loads(message.JsonResult).get("error"):
            raise BoardError(refusal, "invalid")
    finally:
        link.close_stream(request_id, wire.StopUsageTransfer)


def follow_run(
    link: Link, run: str, output_offset: int, stop: threading.Event
) -> Iterator[RunNews]:
    asked = wire.FollowRunS(Run=run, OutputOffset=output_offset)
    request_id = 0

    def next_message() -> wire.Envelope | None:
        nonlocal request_id
        while not stop.is_set():
            if not link.has_stream(request_id):
                request_id = link.open_stream(wire.FollowRun, asked)
            if (message := link.next_of_stream(request_id, _STOP_CHECK_S)) is not None:
                return message
        return None

    try:
        while (message := link.persistently(next_message)) is not None:
            if message.Type == wire.Ack:  # "latest" may be another run by the time it resumes
                asked.Run = body_of(message, wire.AckR).RunId
            elif kind := _NEWS_BY_TYPE.get(message.Type):
                news = body_of(message, kind)
                if isinstance(news, wire.CommandOutputR):
                    asked.OutputOffset = news.Offset + len(news.Data)
                if isinstance(news, wire.ReportToFrontR):
                    link.close_stream(request_id)
                    yield news
                    return
                yield news
    except BoardError:
        link.close_stream(request_id)
        raise
    finally:
        link.close_stream(request_id, wire.UnfollowRun)


def _option_key(keyword: str) -> str:
    first, *rest = ("pass" if keyword == "run_pass" else keyword).split("_")
    return first + "".join(map(str.capitalize, rest))


def analysis_bytes(link: Link, run: str, form: str, filters: Mapping[str, Any]) -> bytes:
    """After a dropped link, the board makes it anew."""
    try:
        options = json.dumps({_option_key(name): value for name, value in filters.items()})
    except TypeError as error:
        raise InputError(f"a filter must be text, a number, a list or a dict: {error}") from None
    asked = wire.AnalyzeRunS(Run=run, Format=form, Options=options)

    def attempt() -> bytes:
        request_id, whole = link.open_stream(wire.AnalyzeRun, asked), bytearray()
        try:
            while True:
                message = _await_next(link, request_id, REPLY_TIMEOUT_S)
                if message.Type == wire.Ack:
                    asked.Run = body_of(message, wire.AckR).RunId
                elif message.Type == wire.AnalysisChunk:
                    chunk = body_of(message, wire.FileChunkR)
                    whole += chunk.Data
                    if len(whole) >= chunk.Size:
                        return bytes(whole)
        finally:
            link.close_stream(request_id)

    return link.persistently(attempt)
