"""Why a thread was blocked, in sentences: on what, who ended the wait, and what they were doing."""

from perfboard_analyzer.names import thread_name
from perfboard_analyzer.report import culprits, waits
from perfboard_analyzer.report.cells import call_chain
from perfboard_analyzer.report.numbers import duration, plural, size
from perfboard_analyzer.results.waits import Cause, DiskActivity, Reason, SpanWait, WakerActivity

_HELD = {
    Cause.LOCK: "held the lock",
    Cause.KERNEL_LOCK: "held the lock",
    Cause.LIKELY_LOCK: "probably held the lock",
}


def describe_block(reason: Reason, wait: SpanWait, subject: str, length: str) -> str:
    text = _blocked(reason, wait, f"{subject} was blocked {length}") + _ending(reason, wait)
    if reason.inversion:
        is_own_lock = wait.cause in (Cause.LOCK, Cause.LIKELY_LOCK)
        text += culprits.inversion_sentence(reason.inversion, is_own_lock)
    return text + (_disk_sentence(reason.disk) if reason.disk else "")


def _blocked(reason: Reason, wait: SpanWait, text: str) -> str:
    if not wait.stack.frames:
        if reason.needs_stacks:
            return f"{text}; record with --off-cpu to see where."
        return f"{text}, in a wait whose stack is not in the recording."
    return f"{text}{'' if wait.cause is Cause.UNKNOWN else ','}{waits.describe_wait(wait)}."


def _ending(reason: Reason, wait: SpanWait) -> str:
    """Who ended the longest wait."""
    waker, activity = wait.waker, reason.waker_activity
    if reason.disk and not (activity and (activity.hot_path or activity.runnable_ns)):
        return ""  # whoever it was only passed on the disk's answer
    if waker and waker.thread:
        return _chain_of_wakers(wait, activity)
    if waker and waker.stack.frames and wait.cause is not Cause.SLEEP:
        is_timer = any("timer" in frame.name for frame in waker.stack.frames)
        return f" The wait was ended by {'a timer' if is_timer else 'an interrupt'}."
    if reason.needs_wakeups:
        return " Naming the thread that ended the wait needs the sched_waking tracepoint."
    return ""


def _chain_of_wakers(wait: SpanWait, activity: WakerActivity | None, which: str = "the") -> str:
    if not (wait.waker and wait.waker.thread):
        return ""
    held, chain = _HELD.get(wait.cause), waits.waker_chain(wait.waker)
    action = (f"{held}, and released it" if held else "ended the wait").replace("the", which)
    text = f" {thread_name(wait.waker.thread)} {action}{f' in {chain}' if chain else ''}."
    if activity is None:
        return text
    text += _meanwhile(activity)
    alike = 0  # a queue for one lock would repeat these sentences for each of its threads
    while activity.next and _only_passed_on(activity.next, activity.wait):
        activity, alike = activity.next, alike + 1
    if alike:
        text += f" Before it, {plural(alike, 'more thread')} waited there in turn."
    if activity.wait and activity.next:
        return text + _chain_of_wakers(activity.wait, activity.next, "that")
    is_cut = activity.wait and activity.wait.waker and activity.wait.waker.thread
    return f"{text} The chain was followed no further." if is_cut else text


def is_same_place(wait: SpanWait | None, other: SpanWait | None) -> bool:
    if not (wait and other):
        return False
    return wait.cause is other.cause and list(wait.stack.frames) == list(other.stack.frames)


def _only_passed_on(waker: WakerActivity, ended: SpanWait | None) -> bool:
    return is_same_place(waker.wait, ended) and not (waker.hot_path or waker.runnable_ns)


def _meanwhile(waker: WakerActivity) -> str:
    parts, instead = [], ""
    if waker.hot_path:
        chain = call_chain(waker.hot_path.stack.frames, waits.CHAIN_DEPTH, in_prose=True)
        parts.append(f"ran {chain} for {duration(waker.running_ns).text}")
    if waker.wait:
        where = waits.describe_wait(waker.wait)
        parts.append(f"was itself blocked for {duration(waker.wait.total_ns).text}{where}")
    if waker.runnable_ns:
        parts.append(f"waited {duration(waker.runnable_ns).text} for a CPU")
        if waker.delayed_by:
            instead = culprits.instead_sentence(waker.delayed_by)
        elif waits.are_known(waker.ran_instead, waker.runnable_ns):
            instead = waits.instead_sentence(waker.ran_instead, waker.runnable_ns)
    return f" Meanwhile it {', and '.join(parts)}.{instead}" if parts else ""


def _disk_sentence(disk: DiskActivity) -> str:
    amounts = (("read", disk.read_bytes), ("wrote", disk.written_bytes))
    did = " and ".join(f"{verb} {size(amount).text}" for verb, amount in amounts if amount)
    return (
        f" In that time the board's disks {did} in {plural(disk.requests, 'request')}, of which "
        f"the longest took {duration(disk.longest_ns).text}."
    )
