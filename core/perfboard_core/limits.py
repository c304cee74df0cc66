"""This process's limits on descriptors, memory and threads: living within them, and naming them."""

import contextlib
import errno
import sys
import threading

_MIB = 1024 * 1024
_THREAD_STACK_BYTES = _MIB
_MORE_DESCRIPTORS = "raise it with `ulimit -n`, or a service's LimitNOFILE"
_M_ARENA_MAX = -8  # of glibc's mallopt


def _soft_limit(name: str) -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    soft, _ = resource.getrlimit(getattr(resource, name))
    return None if soft == resource.RLIM_INFINITY else soft


def descriptor_limit() -> int | None:
    return _soft_limit("RLIMIT_NOFILE")


def allow_descriptors(wanted: int) -> int:
    """Raise the limit to this, or as near as is allowed. Returns how many of them may be open."""
    if (descriptor_limit() or wanted) >= wanted:
        return wanted
    import resource

    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return allowed


def too_few_descriptors(needed: int) -> str | None:
    """The cause and the fix, if the limit is lower and cannot be raised."""
    if (allowed := allow_descriptors(needed)) >= needed:
        return None
    return f"{needed} file descriptors are needed, and the limit is {allowed}: {_MORE_DESCRIPTORS}"


def share_one_heap() -> None:
    """glibc gives each thread a heap of its own, which keeps what the thread has freed."""
    with contextlib.suppress(ImportError, OSError, AttributeError):  # only glibc has arenas
        import ctypes

        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def fit_address_space() -> None:
    """Under `ulimit -v`, keep each thread from reserving 8 MiB of stack and 64 MiB of heap."""
    if sys.platform == "linux" and _soft_limit("RLIMIT_AS"):
        share_one_heap()
        threading.stack_size(_THREAD_STACK_BYTES)
        with contextlib.suppress(ImportError, OSError, AttributeError):  # not in every C library
            import ctypes

            libc = ctypes.CDLL(None)
            attributes = (ctypes.c_uint64 * 16)()  # a pthread_attr_t, for libraries' own threads
            libc.pthread_attr_init(attributes)
            libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(_THREAD_STACK_BYTES))
            libc.pthread_setattr_default_np(attributes)


def try_threads(count: int) -> None:
    """Raises RuntimeError unless so many can start, for a library that would abort instead."""
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            done = threading.Event()
            thread = threading.Thread(target=done.wait, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(done.set)


def memory_limits() -> str:
    """The limits that are set, such as "150 MiB of address space (`ulimit -v`)"."""
    kinds = {"RLIMIT_AS": "address space (`ulimit -v`)", "RLIMIT_DATA": "data (`ulimit -d`)"}
    limits = ((_soft_limit(name), what) for name, what in kinds.items())
    return " and ".join(f"{size / _MIB:.0f} MiB of {what}" for size, what in limits if size)


def exhausted(error: BaseException | None) -> tuple[str, str] | None:
    """The cause and the fix, if this error, or one that led to it, came of reaching a limit."""
    while error is not None:
        if found := _limit_reached(error):
            return found
        error = error.__context__
    return None


def _limit_reached(error: BaseException) -> tuple[str, str] | None:
    number = getattr(error, "errno", None)  # ZeroMQ's errors have one too
    if number == errno.EMFILE:
        cause = f"the limit of {descriptor_limit()} file descriptors was reached"
        return cause, _MORE_DESCRIPTORS
    if number == errno.ENFILE:
        return "the system has no file descriptors left", "raise fs.file-max with sysctl"
    if isinstance(error, RuntimeError) and "start new thread" in str(error):
        if memory := memory_limits():
            return f"no thread could be started within the limit of {memory}", "raise the limit"
        return "no thread could be started", "raise `ulimit -u`, or a service's TasksMax"
    is_unmapped = isinstance(error, ImportError) and "failed to map segment" in str(error)
    if isinstance(error, MemoryError) or number == errno.ENOMEM or is_unmapped:
        if memory := memory_limits():
            return f"memory ran out at the limit of {memory}", "raise the limit"
        return "memory ran out", "free some, or use a machine with more"
    return None
