from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from perfboard_analyzer.analysis import AnalysisOptions, analyze
from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.report.html.histograms import compared_histograms, histograms
from tests.analyzer.building import Builder
from tests.compare.made_up import MS, with_spans
from tests.html.scenes import frame_loop
from tests.support import EXAMPLES


def test_a_spans_histogram_leads_to_the_longest_of_each_bar():
    analysis = analyze(frame_loop(), AnalysisOptions(deadlines_ns={"frame": 51 * MS}))
    (histogram,) = histograms(analysis)
    assert histogram.summary.startswith("10 spans · median 20.0 ms · 99th pct 80.0 ms · worst 80.0")
    usual, late = (bar for bar in histogram.bars if bar.amount)
    assert (usual.from_ns, usual.amount, usual.is_slow) == (20 * MS, 9, False)
    assert (late.from_ns, late.amount, late.is_slow) == (80 * MS, 1, True)
    assert late.link.range_ns == (492 * MS, 588 * MS)
    assert histogram.deadline_share == 0.5


def test_a_comparison_draws_both_sides_of_a_span_on_one_scale():
    before = [with_spans([10] * 100), with_spans([12] * 100)]
    after = with_spans([5], "save", with_spans([10] * 80 + [60] * 20))
    comparison = compare(before, [after], CompareOptions(deadlines_ns={"frame": 33 * MS}))
    old, new = compared_histograms(*comparison.pooled_spans["frame"])
    assert [bar.from_ns for bar in old.bars] == [bar.from_ns for bar in new.bars]
    assert [
        [(bar.from_ns // MS, bar.amount, bar.is_slow) for bar in side.bars if bar.amount]
        for side in (old, new)
    ] == [[(10, 100, False), (12, 100, False)], [(10, 80, False), (60, 20, True)]]
    assert new.height(new.bars[0]) < old.height(old.bars[0]) == 1
    (alone,) = compared_histograms(*comparison.pooled_spans["save"])
    assert alone.title == "Span save, after"
    missed = next(each for each in comparison.document().findings if "misses" in each)
    assert missed.figure == "20.0 % late"


def test_a_threads_histogram_has_the_counts_of_the_json():
    builder = Builder().run(0, 200, "main")
    for start_ms, delay_ms in zip(range(0, 120, 20), [0.01] * 5 + [9], strict=True):
        builder.wait(start_ms, start_ms + 5 + delay_ms, "main;nap").wake(start_ms + 5, "other", "f")
    analysis = analyze(builder.build())
    (histogram,) = histograms(analysis)
    (thread,) = analysis.to_json()["scheduling"]["threads"]
    assert [bar.amount for bar in histogram.bars] == [each["count"] for each in thread["histogram"]]
    worst = histogram.bars[-1]
    assert (worst.amount, worst.is_slow, worst.link.range_ns) == (
        1,
        True,
        (104_100_000, 114_900_000),
    )


lengths_ns = st.integers(0, 100) | st.integers(0, 10**12) | st.integers(16 * MS, 17 * MS)


@settings(max_examples=EXAMPLES, deadline=None)
@given(st.lists(lengths_ns, min_size=5, max_size=12))
def test_every_span_is_in_the_one_bar_that_holds_its_length(lengths_ns):
    (histogram,) = histograms(analyze(with_spans([each / MS for each in lengths_ns])))
    bars = histogram.bars
    assert len(bars) <= 41 and bars[0].amount and bars[-1].amount
    assert all(left.below_ns == right.from_ns for left, right in pairwise(bars))
    assert sum(bar.amount for bar in bars) == len(lengths_ns)
    for bar in bars:
        assert bar.amount == sum(bar.from_ns <= each < bar.below_ns for each in lengths_ns)
