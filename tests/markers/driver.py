"""Makes the call that each line of input asks for, and answers with a line, as driver.c does."""

import os
import sys
import threading

import perfboard_markers as markers


def many_spans():
    for _ in range(500):
        with markers.span("threaded"):
            pass


def obey(command, name):
    if command == "span":
        with markers.span(name):
            pass
    elif command == "instant":
        markers.instant(name)
    elif command == "counter":
        markers.counter("level", float(name))
    elif command == "pair":
        markers.async_begin(name, 2**64 - 1)
        if os.fork() == 0:
            markers.async_end(name, 2**64 - 1)
            os._exit(0)
        os.wait()
    elif command == "threads":
        threads = [threading.Thread(target=many_spans) for _ in range(4)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    elif command == "reuse":
        own = os.open(name, os.O_WRONLY)
        for fd in range(3, 100):
            os.dup2(own, fd)


for line in sys.stdin:
    command, argument = line.split()
    obey(command, bytes.fromhex(argument.strip("x.")).decode(errors="replace"))
    print(int(markers.is_recording()), flush=True)
