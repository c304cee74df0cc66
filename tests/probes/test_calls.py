"""Pairing hits, and the limit on their rate."""

from hypothesis import given
from hypothesis import strategies as st

from perfboard_controller.probes.calls import Calls, Hit, Role
from perfboard_controller.probes.rate import JointLimit, RateLimit
from perfboard_core.markers import OpenSpans, pair_marker, parse_marker


def hit(time_ns, depth=0, tid=1, return_address=0x10):
    return Hit(time_ns, 1, tid, (1, -16 * depth), return_address)


def extents(lines):
    opened = OpenSpans()
    ends = map(parse_marker, lines.encode().splitlines())
    return [(begin.time_ns, end.end_ns) for end in ends if (begin := pair_marker(opened, end))]


@given(st.lists(st.integers(-3, 4)), st.booleans())
def test_only_calls_that_return_are_spans_however_many_frames_are_thrown_away(steps, is_go):
    calls, stack, lines, returned, thrown_count = Calls('a"\\b', is_go=is_go), [], "", [], 0
    for time_ns, step in enumerate(steps):
        if step > 1:
            stack.append(time_ns)
            lines += calls.add(Role.ENTRY, hit(time_ns, len(stack)))
        elif step < 0:
            thrown_count += len(stack[step:])
            del stack[step:]
        elif stack:
            lines += calls.add(Role.EXIT, hit(time_ns, len(stack), tid=1 + is_go))
            returned.append((stack.pop(), time_ns))
    calls.abandon_exited({1}, living_tids=set())

    assert extents(lines) == returned
    assert (calls.abandoned_count, calls.open_count) == (thrown_count + len(stack), 0)


def test_a_handler_that_rejoins_after_the_call_does_not_end_it():
    calls = Calls("f", is_go=False)
    calls.add(Role.ENTRY, hit(1))

    assert not calls.add(Role.ARRIVAL, hit(2, return_address=0x20))
    assert extents(calls.add(Role.ARRIVAL, hit(3, return_address=0x7F << 48 | 0x10))) == [(1, 3)]


def test_another_functions_return_to_a_shared_caller_ends_no_call():
    calls = Calls("f", is_go=False)
    unfollowed = [Role.ENTRY, Role.SHARED_ARRIVAL]  # the caller's probes came in between
    thrown = [Role.SHARED_CALL, Role.ENTRY]
    of_another = [Role.SHARED_CALL, Role.SHARED_ARRIVAL]
    roles = [*unfollowed, *thrown, *of_another, Role.SHARED_CALL, Role.ENTRY, Role.SHARED_ARRIVAL]

    lines = "".join(calls.add(role, hit(time_ns)) for time_ns, role in enumerate(roles))

    assert (extents(lines), calls.abandoned_count) == ([(7, 8)], 2)


def test_no_call_is_paired_across_lost_hits():
    calls = Calls("f", is_go=False)
    calls.add(Role.ENTRY, hit(1))
    calls.forget_open()

    assert not calls.add(Role.EXIT, hit(2))
    assert calls.unbegun_count == 1


def test_a_burst_passes_and_a_rate_that_lasts_does_not():
    steady, burst, hot = (RateLimit(1000, 0) for _ in range(3))
    for count in range(1, 5000):
        steady.add(count * 1_000_000)
        burst.add(count // 900 * 10**9 + count)
        hot.add(10**9 + count * 100_000)

    assert steady.excess is burst.excess is None
    assert round(hot.excess.hits_per_s, -2) == 10_000
    assert round(hot.excess.after_s, 2) == 1.11


def test_functions_under_their_own_limits_are_dropped_until_the_rest_fit_together():
    joint = JointLimit(1000)
    rates = {per_s: RateLimit(1000, 0) for per_s in (10, 700, 800, 900, 950)}
    hits = [(count * 10**9 // per_s, per_s) for per_s in rates for count in range(1, 20 * per_s)]

    for time_ns, per_s in sorted(hits):
        joint.add(rates[per_s], time_ns)

    assert [per_s for per_s, rate in rates.items() if rate.excess] == [900, 950]
    hits_per_s, limit_per_s, after_s, is_joint = rates[950].excess
    assert (round(hits_per_s, -1), limit_per_s, is_joint) == (3360, 2000, True)
    assert round(after_s, 1) == 1.5
