"""Telling the idle task's waiting from the work that interrupts it."""

import re

from perfboard_converters.model import IDLE_FRAME, FrameKind, StackTable

_IDLING = re.compile(
    r"idle|halt|mwait|wfi|cpu_relax|cpu_startup_entry|local_irq_(en|re)|finish_task_switch"
)
_INTERRUPT = re.compile(
    r"softirq|(?<!ct_)(?<!rcu_)irq_exit|handle_\w*irq|do_IRQ|_interrupt|sysvec_|el1h?_(64_)?irq"
    r"|__irq_svc|handle_IPI|flush_smp_call_function"
)


def idle_or_work(table: StackTable, stack: int) -> int:
    """A stack of task 0: the one idle frame if the CPU was waiting, and else as it is."""
    frames = table.path(stack)
    if not frames or any(frame.kind is not FrameKind.KERNEL for frame in frames):
        return stack  # in a container, every task outside it has pid 0
    names = " ".join(frame.name for frame in frames if frame.resolved)
    if names and (_INTERRUPT.search(names) or not _IDLING.search(names)):
        return stack
    return table.add_path([IDLE_FRAME])
