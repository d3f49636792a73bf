"""Best-of-n time and peak memory, of a query in a backend and of a peer in a process of its own."""

import ctypes
import multiprocessing
import re
import threading
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from support import Database

# Repeating stops once a workload has taken this long; a quick one repeats for at least the second,
# because a virtual machine's speed wanders for seconds at a time.
MOST_SECONDS = 10
LEAST_SECONDS = 3
SAMPLE_SECONDS = 0.001


@dataclass
class Timing:
    seconds: float
    peak_mb: float
    """Memory beyond what the process held at the start, so without a peer's input."""
    value: Any = None
    """The query's rows, or what the peer's function returned."""
    finished: bool = True
    """False when a peer was stopped; `seconds` is then a lower bound."""
    cpu_seconds: float = 0
    """The backend's processor time on the first run, which other load barely changes."""


def memory_mb(pid: int | str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    value = work()
    return time.perf_counter() - start, value


def best_time(seconds: Callable[[], float], first: float, repeats: int) -> float:
    times = [first]
    while sum(times) < MOST_SECONDS and (len(times) < repeats or sum(times) < LEAST_SECONDS):
        times.append(seconds())
    return min(times)


def measure_query(db: Database, query: str, repeats: int) -> Timing:
    """Samples private memory on the first run: the kernel's own peak counts shared buffers."""
    pid = db.info.backend_pid
    samples = [memory_mb(pid, "RssAnon")]
    done = threading.Event()

    def sample() -> None:
        while not done.wait(SAMPLE_SECONDS):
            samples.append(memory_mb(pid, "RssAnon"))

    sampler = threading.Thread(target=sample)
    sampler.start()
    cpu_before = cpu_seconds(pid)
    try:
        first, cursor = timed(lambda: db.execute(query))
    finally:
        done.set()
        sampler.join()
    cpu = cpu_seconds(pid) - cpu_before
    rows = cursor.fetchall() if cursor.description else None
    seconds = best_time(lambda: timed(lambda: db.execute(query))[0], first, repeats)
    return Timing(seconds, max(samples) - samples[0], rows, cpu_seconds=cpu)


def measure_peer(work: Callable[[], Any], repeats: int, timeout: float) -> Timing:
    """Forks, so that the peer's peak memory is its own and a slow peer can be stopped."""

    def child(pipe: Connection) -> None:
        warnings.simplefilter("ignore")
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = memory_mb("self", "VmRSS")
        first, value = timed(work)
        peak = memory_mb("self", "VmHWM") - before
        pipe.send(None)
        pipe.send(Timing(best_time(lambda: timed(work)[0], first, repeats), peak, value))

    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=child, args=(sender,))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            return Timing(timeout, 0, finished=False)
        receiver.recv()
        return receiver.recv()
    finally:
        process.kill()
        process.join()
