"""Whole boards' schedules, written by hand. Times are in milliseconds."""

from perfboard_converters.model import InterruptLabel, SwitchKind
from tests.analyzer.building import MS, Builder

BLOCKS, PREEMPTED = SwitchKind.BLOCKED, SwitchKind.PREEMPTED
SLEEP = "main;c:clock_nanosleep;k:do_nanosleep"
LOCK = "main;step;c:__lll_lock_wait;k:futex_wait"
UNLOCK = "work;c:__lll_lock_wake;k:futex_wake"


class Board(Builder):
    """`priorities` are real-time ones, as chrt takes them. Any other thread is normal."""

    def __init__(self, **priorities):
        super().__init__()
        self.priorities = priorities
        self._running = {}
        self._priority_at = {}

    def turn(self, at, thread, left=PREEMPTED, stack="", cpu=0):
        """`thread` gets the CPU from the one that had it, which blocks if a stack is given."""
        previous, self._running[cpu] = self._running.get(cpu, "swapper"), thread
        if stack:
            self.sample(at, stack, 1, previous, "context-switches")
        for name, kind in ((previous, BLOCKS if stack else left), (thread, SwitchKind.IN)):
            self.switch(at, name, kind, cpu)
            priority = self.priorities.get(name)
            self._priority_at[round(at * MS), self.thread(name)] = (
                99 - priority if priority else 120
            )
        return self

    def cycle(self, at, delay, thread="control", length=0.2, cpu=0):
        """A timer wakes it, it runs after the delay, and it sleeps again."""
        previous = self._running.get(cpu, "swapper")
        self.wake(at, None, "k:hrtimer_wakeup", thread).turn(at + delay, thread, cpu=cpu)
        return self.turn(at + delay + length, previous, stack=SLEEP, cpu=cpu)

    def interrupt(self, start, end, name, is_soft=False, cpu=0):
        """In order of their starts."""
        table, label = self.profile.interrupts, InterruptLabel(name, is_soft)
        table.labels += [label] * (label not in table.labels)
        table.label.append(table.labels.index(label))
        table.time_ns.append(round(start * MS))
        table.duration_ns.append(round((end - start) * MS))
        table.cpu.append(cpu)
        return self

    def migrate(self, at, thread, from_cpu):
        table = self.profile.migrations
        table.time_ns.append(round(at * MS))
        table.thread.append(self.thread(thread))
        table.from_cpu.append(from_cpu)
        return self

    def build(self, end=None):
        rows = sorted(self._switches, key=lambda row: row[0])
        self.profile.switches.priority.extend(self._priority_at[row[:2]] for row in rows)
        return super().build(end)


def steady(cycles=10, **priorities):
    """`control` is woken every 5 ms from 5 ms on, and gets an idle CPU 10 µs later."""
    board = Board(control=80, **priorities).turn(0, "control").turn(0.1, "swapper", stack=SLEEP)
    for cycle in range(1, cycles + 1):
        board.cycle(5 * cycle, 0.01)
    return board


def of_thread(result, name):
    (found,) = (each for each in result["scheduling"]["threads"] if each["thread"]["name"] == name)
    return found


def causes(delay):
    return [(each["name"], each["kind"], each["total_us"]) for each in delay["delayed_by"]]
