"""Which processes and threads are using the CPUs now: the difference of two readings of /proc."""

import asyncio
import time
from typing import NamedTuple

from perfboard_controller.errors import Code, Failure
from perfboard_controller.processes import procfs
from perfboard_controller.processes.lookup import describe_process
from perfboard_controller.processes.procfs import ProcessStat
from perfboard_proto import perfboard_pb2 as wire
from perfboard_proto.envelope import MAX_CHUNK_BYTES, wire_text

MAX_LIMIT = 1000
_LEAST_INTERVAL_S = 0.5  # the kernel counts in ticks of 10 ms
_MOST_INTERVAL_S = 5  # an older reading says too little about the present

_Tasks = dict[int, ProcessStat]  # by pid or tid


class _Reading(NamedTuple):
    time_s: float
    processes: _Tasks
    threads: dict[int, _Tasks]  # by pid


def _read() -> _Reading:
    started_s = time.monotonic()
    processes, threads = {}, {}
    for pid in procfs.list_pids():
        if (process := procfs.read_stat(pid)) and not process.has_exited:
            processes[pid] = process
            own = procfs.read_threads(pid) if process.threads > 1 else [process]
            threads[pid] = {thread.pid: thread for thread in own}
    return _Reading((started_s + time.monotonic()) / 2, processes, threads)


def _busiest(before: _Tasks, now: _Tasks, interval_s: float) -> list[tuple[float, ProcessStat]]:
    """Each with its share of a core. Equals come by their time since they started."""

    def share(task: ProcessStat) -> float:
        earlier = before.get(task.pid)
        is_same = earlier is not None and earlier.start_ticks == task.start_ticks
        ticks = task.own_ticks - (earlier.own_ticks if earlier and is_same else 0)
        return max(ticks, 0) / procfs.TICKS_PER_S / interval_s

    shares = [(share(task), task) for task in now.values()]
    return sorted(shares, key=lambda each: (-each[0], -each[1].own_ticks, each[1].pid))


def _compare(before: _Reading, now: _Reading, limit: int) -> wire.LoadR:
    interval_s = now.time_s - before.time_s
    load, size_bytes = wire.LoadR(IntervalSeconds=interval_s), 0
    for share, process in _busiest(before.processes, now.processes, interval_s)[:limit]:
        facts = describe_process(process.pid) or wire.ProcessInfo(  # it has exited since
            Pid=process.pid, ParentPid=process.parent_pid, Name=wire_text(process.name)
        )
        entry = wire.ProcessLoad(
            Process=facts, CpuShare=min(share, process.threads), ThreadCount=process.threads
        )
        earlier = before.threads.get(process.pid, {})
        for own, thread in _busiest(earlier, now.threads[process.pid], interval_s)[:limit]:
            # A thread that is left alone is read as its process, with its siblings' past time.
            own = min(own, share, 1)
            entry.Threads.add(Tid=thread.pid, Name=wire_text(thread.name), CpuShare=own)
        if (size_bytes := size_bytes + entry.ByteSize()) > MAX_CHUNK_BYTES:
            break
        load.Processes.append(entry)
    load.Omitted = len(now.processes) - len(load.Processes)
    return load


class LoadMeter:
    """Clients share its readings, so one that asks regularly is answered without waiting."""

    def __init__(self) -> None:
        self._readings: list[_Reading] = []  # the last two
        self._lock = asyncio.Lock()
        self._expiry: asyncio.TimerHandle | None = None

    async def measure(self, limit: int) -> wire.LoadR:
        if not 1 <= limit <= MAX_LIMIT:
            raise Failure(Code.INVALID, f"Limit is {limit}: give 1 to {MAX_LIMIT}")
        async with self._lock:
            if self._expiry:
                self._expiry.cancel()
            readings = self._readings
            if not readings:
                readings.append(await asyncio.to_thread(_read))
            if len(readings) == 1:
                await asyncio.sleep(_LEAST_INTERVAL_S)
            if len(readings) == 1 or time.monotonic() - readings[-1].time_s >= _LEAST_INTERVAL_S:
                readings[:] = readings[-1], await asyncio.to_thread(_read)
            before, now = readings
            self._expiry = asyncio.get_running_loop().call_later(_MOST_INTERVAL_S, readings.clear)
            return await asyncio.to_thread(_compare, before, now, limit)
