"""What the stacks of the unwinding workloads must be, on any machine."""

from collections import Counter

from perfboard_converters.model import CUTS_BY_FRAME, FrameKind, StackCut

WHOLE_CASES = {  # of odd_frames.c: the program's own functions, outermost first
    "signal": "main run in_signal await_signal interrupted handler spin",
    "siginfo": "main run in_siginfo await_signal interrupted info_handler spin",
    "vdso": "main run in_vdso",
    "plt": "main run in_plt",
    "alloca": "main run in_alloca spin",
    "aligned": "main run in_aligned spin",
    "thread": "worker spin",
}
CUT_CASES = {"altstack": StackCut.OTHER_STACK, "deep": StackCut.TOO_DEEP}


def user_stacks(profile):
    """The number of samples of each path of frames, outermost first, without the kernel's."""
    samples = next(iter(profile.samples.values()))
    counts = Counter()
    for stack, count in Counter(samples.stack).items():
        path = profile.stacks.path(stack)
        counts[tuple(frame for frame in path if frame.kind is not FrameKind.KERNEL)] += count
    del counts[()]
    return counts


def cut_of(path):
    return CUTS_BY_FRAME.get(path[0])


def percent(stacks, is_counted):
    return 100 * sum(count for path, count in stacks.items() if is_counted(path)) / stacks.total()


def percent_whole(stacks):
    return percent(stacks, lambda path: not cut_of(path))


def percent_under(stacks, name):
    """Only whole stacks count."""
    return percent(stacks, lambda path: not cut_of(path) and name in [f.name for f in path])


def check_two_callers(stacks):
    large, small = percent_under(stacks, "large"), percent_under(stacks, "small")
    print(f"large {large:.1f}, small {small:.1f}, whole {percent_whole(stacks):.1f} %")
    assert stacks.total() > 500
    assert abs(large - 75) <= 3
    assert abs(small - 25) <= 3


def check_odd_frames(stacks, least_samples, whole_cases=WHOLE_CASES):
    """Of a run of every case. Each took the same time, so each must have its samples."""
    own = {name for path in WHOLE_CASES.values() for name in path.split()}
    own |= {"in_altstack", "in_deep", "in_thread"}
    whole, cuts = Counter(), Counter()
    for path, count in stacks.items():
        if cut := cut_of(path):
            cuts[cut] += count
        else:
            whole[" ".join(frame.name for frame in path if frame.name in own)] += count
    print(whole, cuts)
    assert [case for case in whole_cases if whole[WHOLE_CASES[case]] < least_samples] == []
    assert [case for case, cut in CUT_CASES.items() if cuts[cut] < least_samples] == []
    possible = [*WHOLE_CASES.values(), "main run in_thread", "main run in_deep"]
    possible.append("main run in_altstack await_signal interrupted")
    assert [path for path in whole if not any(each.startswith(path) for each in possible)] == []
    assert cuts.total() - sum(cuts[cut] for cut in CUT_CASES.values()) < 0.02 * stacks.total()
