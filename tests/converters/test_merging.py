import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from perfboard_converters import merging
from perfboard_converters.model import Samples

TIMES = st.integers(-3, 3) | st.integers(2**30 - 3, 2**30 + 3) | st.integers(-(2**63), 2**63 - 1)
ROWS = st.lists(st.tuples(TIMES, st.integers(0, 2**31 - 1), st.integers(0, 2**63 - 1)))


def blocks(thread, rows, size):
    for first in range(0, len(rows), size):
        block = Samples("", "")
        for time_ns, stack, weight in rows[first : first + size]:
            block.append(time_ns, thread, stack, weight)
        yield block


@example([[(0, 0, 0)] * 3, [(0, 0, 0)]], 1, 1)
@given(st.lists(ROWS, max_size=5), st.integers(1, 9), st.integers(1, 9))
def test_a_merge_is_a_stable_sort_by_time(threads, block_rows, window_rows):
    threads = [sorted(rows, key=lambda row: row[0]) for rows in threads]
    streams = [blocks(thread, rows, block_rows) for thread, rows in enumerate(threads)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(merging, "WINDOW_ROWS", window_rows)
        patch.setattr(merging, "MIN_STREAM_ROWS", 1)
        merged = merging.merge_samples(
            [map(merging.pack_rows, s) for s in streams], Samples("", "")
        )
    expected = [(*row, thread) for thread, rows in enumerate(threads) for row in rows]
    found = zip(merged.time_ns, merged.stack, merged.weight, merged.thread, strict=True)
    assert list(found) == sorted(expected, key=lambda row: row[0])
