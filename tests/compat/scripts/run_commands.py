"""Run each command line of a JSON list through the installed entry point, and print the results."""

import contextlib
import json
import os
import sys
import tempfile
from importlib.metadata import entry_points


@contextlib.contextmanager
def captured(name, result):
    stream = getattr(sys, name)
    with tempfile.TemporaryFile("w+", errors="replace") as file:
        original = os.dup(stream.fileno())
        os.dup2(file.fileno(), stream.fileno())
        try:
            yield
        finally:
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)
            file.seek(0)
            result[name] = file.read()


def run(main, words):
    result = {}
    sys.argv = ["perfboard", *words]
    with captured("stdout", result), captured("stderr", result):
        try:
            result["status"] = main() or 0
        except SystemExit as ending:
            result["status"] = ending.code or 0
    return result


(entry_point,) = entry_points(group="console_scripts", name="perfboard")
print(json.dumps([run(entry_point.load(), words) for words in json.load(sys.stdin)]))
