"""Make each request that the first release does not know, and print the errors."""

import json
import sys

import perfboard

errors = {}
with perfboard.Client(sys.argv[1]) as board:
    for name in ("follow", "analysis", "html_report", "load", "events", "ping"):
        try:
            answer = getattr(board, name)()
            next(answer) if name == "follow" else None
        except perfboard.BoardError as error:
            errors[name] = [error.code, str(error)]
    board.status()
print(json.dumps(errors))
