import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from perfboard_analyzer.compare import CompareOptions, compare
from perfboard_analyzer.compare.change import Estimate, judge
from perfboard_analyzer.compare.distributions import (
    poisson_limits,
    quantile_ranks,
    student_factor,
    surprising_lead,
)
from perfboard_analyzer.results.comparison import Outcome
from tests.compare.made_up import sampled, with_spans

GATE = CompareOptions(fail_over_percent=10)
SHARES = {"decode": 0.4, "filter": 0.2, "rare": 0.03} | {f"f{i}": 0.37 / 100 for i in range(100)}


@pytest.mark.parametrize(
    ("degrees", "risk", "expected"),
    [(1, 0.05, 12.706), (2, 0.01, 9.925), (4, 0.05, 2.776), (8, 0.001, 5.041), (30, 0.05, 2.042)],
)
def test_student_factor_matches_the_printed_tables(degrees, risk, expected):
    assert student_factor(degrees, risk) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("count", "exact"), [(0, (0, 3.689)), (10, (4.795, 18.39)), (100, (81.36, 121.63))]
)
def test_poisson_limits_are_near_the_exact_ones(count, exact):
    assert poisson_limits(count, 0.05) == pytest.approx(exact, rel=0.01)


def test_quantile_ranks():
    assert quantile_ranks(100, 0.5, 0.05) == (40, 61)
    assert quantile_ranks(5, 0.5, 0.05) == (0, 6)
    assert quantile_ranks(367, 0.99, 0.05)[1] == 368
    assert quantile_ranks(368, 0.99, 0.05)[1] == 368


def test_surprising_lead():
    assert surprising_lead(1000, 1000, 0.05) == 6  # 1 in 64
    assert surprising_lead(3, 3, 0.05) is None  # all three on top is 1 in 20


counts = st.lists(st.integers(0, 10**6), min_size=1, max_size=5)


@given(counts, counts, st.sampled_from([0.05, 1e-4, 1e-12]))
def test_an_interval_holds_the_change_and_mirrors_when_the_sides_swap(before, after, risk):
    def estimate(runs):
        low, high = poisson_limits(sum(runs), risk)
        return Estimate(sum(runs) / len(runs), low / len(runs), high / len(runs), runs)

    change = judge(estimate(before), estimate(after), risk)
    swapped = judge(estimate(after), estimate(before), risk)
    assert change.low_percent <= change.percent <= change.high_percent
    assert 1 + change.low_percent / 100 == pytest.approx(1 / (1 + swapped.high_percent / 100))
    assert (change.outcome is Outcome.SLOWER) == (swapped.outcome is Outcome.FASTER)


def simulated_run(chance, samples, decode_factor=1.0, spread=0.0):
    speed = chance.gauss(1, spread)
    means = {name: share * samples * speed for name, share in SHARES.items()}
    means["decode"] *= decode_factor
    return sampled(
        {name: max(0, round(chance.gauss(mean, math.sqrt(mean)))) for name, mean in means.items()}
    )


def test_sampling_noise_is_not_a_change_even_among_many_functions(seeded_random):
    chance = seeded_random(1)
    results = [
        compare([simulated_run(chance, 1500)], [simulated_run(chance, 1500)], GATE)
        for _ in range(100)
    ]
    assert sum(bool(result.regressions) for result in results) <= 1
    called = [
        any(each.self_weight.outcome is not Outcome.NOISE for each in result.sampled.functions)
        for result in results
    ]
    assert sum(called) <= 5


def test_a_function_made_slower_is_named(seeded_random):
    chance = seeded_random(2)
    results = [
        compare([simulated_run(chance, 5000)], [simulated_run(chance, 5000, 1.3)], GATE)
        for _ in range(20)
    ]
    names = [[r.name for r in result.regressions if r.kind == "function"] for result in results]
    assert names.count(["decode"]) >= 19


def test_the_spread_between_runs_keeps_an_unsteady_machine_from_raising_alarms(seeded_random):
    chance = seeded_random(3)
    lone = several = 0
    for _ in range(25):
        before, after = ([simulated_run(chance, 2000, spread=0.2) for _ in range(3)] for _ in "ab")
        lone += compare(before[:1], after[:1]).sampled.total.outcome is not Outcome.NOISE
        several += compare(before, after).sampled.total.outcome is not Outcome.NOISE
    assert lone > 10
    assert several <= 1


def test_spans_from_one_distribution_seldom_differ(seeded_random):
    chance = seeded_random(4)
    options = CompareOptions(fail_over_percent=0, deadlines_ns={"frame": 33_000_000})

    def run():
        return with_spans([10 * chance.lognormvariate(0, 0.6) for _ in range(600)])

    # About 1 % do. With 100 trials, one seed in forty would exceed 3 %.
    assert sum(bool(compare([run()], [run()], options).regressions) for _ in range(400)) <= 12
