"""Finding the board's processes, to attach to them or to list them."""

import os
from collections.abc import Iterable

from perfboard_controller.errors import Code, Failure, quoted
from perfboard_controller.processes import procfs
from perfboard_controller.processes.procfs import ProcessStat
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES, wire_text


def find_targets(pids: Iterable[int], names: Iterable[str]) -> list[ProcessStat]:
    found = [_by_pid(pid) for pid in pids]
    for name in names:
        found += _by_name(name)
    for process in found:
        if not _may_profile(process.pid):
            raise Failure(
                Code.NOT_PERMITTED,
                f"process {process.pid} ({quoted(process.name)}) belongs to another user: "
                "run perfboard as that user or as root",
            )
    return list({process.pid: process for process in found}.values())


def _by_pid(pid: int) -> ProcessStat:
    process = procfs.read_stat(pid)
    if process is None or process.has_exited:
        raise Failure(
            Code.NOT_FOUND, f"there is no process with PID {pid}: it may have exited; check with ps"
        )
    leader = procfs.status_field(pid, "Tgid")
    if leader and int(leader[0]) != pid:
        raise Failure(Code.INVALID, f"{pid} is a thread: give its process's PID, {leader[0]}")
    return process


def _by_name(name: str) -> list[ProcessStat]:
    def matches(process: ProcessStat) -> bool:
        # The kernel cuts names at 15 bytes, so look at the command line too.
        program = procfs.read_text(f"/proc/{process.pid}/cmdline").partition("\0")[0]
        return name in (process.name, program, os.path.basename(program))

    others = procfs.read_all(sorted(procfs.list_pids() - {os.getpid()}))
    found = [process for process in others if not process.has_exited and matches(process)]
    if not found:
        raise Failure(
            Code.NOT_FOUND, f"no process is named {quoted(name)}: names match whole; check with ps"
        )
    return found


def _may_profile(pid: int) -> bool:
    try:
        os.readlink(f"/proc/{pid}/exe")  # guarded by the same check as perf_event_open
    except PermissionError:
        return os.geteuid() == 0
    except OSError:
        pass  # a kernel thread has no program
    return True


def describe_process(pid: int) -> wire.ProcessInfo | None:
    """None if it has gone."""
    import psutil

    wanted = ["ppid", "name", "username", "cmdline", "cpu_times", "memory_info"]
    try:
        facts = psutil.Process(pid).as_dict(wanted)
    except psutil.NoSuchProcess:
        return None
    times, memory = facts["cpu_times"], facts["memory_info"]
    return wire.ProcessInfo(
        Pid=pid,
        ParentPid=facts["ppid"],
        Name=wire_text(facts["name"] or "", 100),
        User=wire_text(facts["username"] or "", 100),
        CommandLine=wire_text(" ".join(facts["cmdline"] or ()), 300),
        CpuSeconds=times.user + times.system if times else None,
        ResidentBytes=memory.rss if memory else None,
    )


def list_processes() -> wire.ProcessesR:
    listing = wire.ProcessesR()
    size_bytes = 0
    for entry in filter(None, map(describe_process, sorted(procfs.list_pids()))):
        size_bytes += entry.ByteSize()
        if size_bytes <= MAX_CHUNK_BYTES:
            listing.Processes.append(entry)
        else:
            listing.Omitted += 1
    return listing
