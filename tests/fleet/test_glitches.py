"""The words by which late spans are grouped."""

import pytest

from perfboard.fleet.glitches import _running
from perfboard_analyzer.results.base import Function, Stack
from perfboard_analyzer.results.waits import HotPath
from perfboard_converters.model import Frame

OWN = [Frame("main", "/opt/app"), Frame("app+0xa1b4f", "/opt/app", resolved=False)]
LIBC = "/usr/lib/aarch64-linux-gnu/libc.so.6"
LIBZ = "/usr/lib/aarch64-linux-gnu/libz.so.1.2.13"


@pytest.mark.parametrize(
    ("frames", "callee", "text"),
    [
        (OWN, None, "running in app+0xa1b4f"),
        (OWN, Function("deflate", LIBZ), "running in deflate ← app+0xa1b4f"),
        (OWN, Function("__memcpy_a53", LIBC), "running in app+0xa1b4f"),
        ([Frame("deflate", LIBZ)], None, "running in deflate"),
    ],
)
def test_running_names_the_library_function_unless_it_is_the_c_librarys(frames, callee, text):
    assert _running(HotPath(Stack(frames), callee, has_most=True, span_samples=9)) == text
