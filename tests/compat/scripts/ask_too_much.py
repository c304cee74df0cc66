"""Send settings that no board knows, for a run and for a watch, and print what the caller got."""

import json
import sys

import perfboard


def outcome(ask):
    try:
        return list(ask().Warnings)
    except perfboard.BoardError as error:
        return [str(error)]


def run(settings):
    return board.report(board.start(2, command="true", settings={**settings, "conversion": "skip"}))


def watch(settings):
    state = board.watch(command="sleep 600", settings=settings)
    board.stop_watch()
    return state


address, cases = sys.argv[1], json.loads(sys.argv[2])
with perfboard.Client(address) as board:
    told = {
        ask.__name__: [outcome(lambda ask=ask, case=case: ask(case)) for case in cases]
        for ask in (run, watch)
    }
print(json.dumps(told))
