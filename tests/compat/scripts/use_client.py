"""Call each method of docs/client.md on a board, and print what it gave."""

import json
import sys

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

import perfboard


def refusal(request, *arguments, **keywords):
    try:
        request(*arguments, **keywords)
    except perfboard.BoardError as error:
        return error.code
    return None


def as_json(value):
    assert isinstance(value, Message), value
    return MessageToDict(value, preserving_proto_field_name=True)


address, program, folder = sys.argv[1:]
to_its_end = {"eventAnalysis": {"duration": 0, "frequency": 1000}}
found = {}
with perfboard.Client(address, patience_s=60) as board:
    run = board.start(2, command=[program, "6", "3", "0"], settings=to_its_end)
    found["report"] = board.report(run, on_progress=lambda progress: progress.Phase)
    found["fetch"] = board.fetch(run, folder, progress=lambda stage, done, total: None)
    found["keep"] = board.keep(run) == run
    found["runs"] = board.runs()
    found["remove"] = board.remove(run) == run
    found["processes"] = board.processes()
    found["usage"] = next(board.usage(rate_hz=10))

    run = board.start(2, command="sleep 600", settings=to_its_end)
    found["status"] = board.status()
    codes = {"busy": refusal(board.start, 2, command="true")}
    found["cancel"] = [board.cancel(run) == run, board.report(run).Status, board.cancel()]

    found["watch"] = board.watch(
        ["span:never>1s"], command="sleep 600", before_s=1, after_s=0, count=0, frequency_hz=49
    )
    found["watch_state"] = board.watch_state()
    found["stop_watch"] = board.stop_watch()

    codes["invalid"] = refusal(board.start, 9)
    codes["not-found"] = refusal(board.report, "9999")
print(json.dumps({**found, "codes": codes}, default=as_json))
