"""Telling a program's own events from those of the engine that runs it, by their category."""

import enum
import functools

_USER_TIMING = frozenset({"blink.user_timing", "node.perf.usertiming"})
_CONSOLE = frozenset({"blink.console", "node.console"})
# One such category makes the whole trace an engine's, so no program may choose it by chance.
_ENGINE = ("v8", "toplevel", "cppgc")
_ENGINE_PREFIXES = (
    *("devtools.", "disabled-by-default-", "blink.", "blink_"),
    *("v8.", "toplevel.", "cppgc."),
)
_CHROMIUM_WORDS = frozenset(
    """accessibility android_webview audio base benchmark blink browser browsing_data cachestorage
    cc chromeos compositor content devtools download etw evdev event exo extensions fonts gin gpu
    graphics identity ime indexeddb input interactions io ipc java latency latencyinfo leveldb
    loading log media memory mojom navigation net netlog network node omnibox ozone passwords
    performance_scenarios power rail renderer renderer_host resources safe_browsing scheduler
    sequence_manager serviceworker shutdown skia sql startup sync task test_gpu thread_pool ui
    views viz wakeup webaudio webcore webrtc webui""".split()  # noqa: SIM905
)


class Author(enum.Enum):
    USER_TIMING = enum.auto()
    CONSOLE = enum.auto()  # `console.time`
    ENGINE = enum.auto()
    EITHER = enum.auto()  # a word such as `gpu`, which is the engine's only in an engine's trace
    PROGRAM = enum.auto()


@functools.lru_cache(maxsize=4096)
def author_of(category: str | None) -> Author:
    parts = (category or "").split(",")
    if not _USER_TIMING.isdisjoint(parts) and "rail" not in parts:  # the browser's own milestones
        return Author.USER_TIMING
    if not _CONSOLE.isdisjoint(parts):
        return Author.CONSOLE
    is_nodes = parts[0] == "node" and parts[-1].startswith("node.")  # as in `node,node.fs`
    if is_nodes or any(part.startswith(_ENGINE_PREFIXES) or part in _ENGINE for part in parts):
        return Author.ENGINE
    words = (part.replace(" ", ".").partition(".")[0].lower() for part in parts)
    return Author.PROGRAM if _CHROMIUM_WORDS.isdisjoint(words) else Author.EITHER


def is_own(category: str | None, in_engines_trace: bool) -> bool:
    author = author_of(category)
    return author is Author.PROGRAM or (author is Author.EITHER and not in_engines_trace)
