"""Time and memory, as the benchmarks take them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

import numpy as np
import psutil


def seconds(work: Callable[[], object], rounds: int) -> np.ndarray:
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return np.array(times)


@contextmanager
def resident_bytes(pid: int | None = None) -> Iterator[list[int]]:
    """Ten readings a second of a process, by default this one, with all its workers."""
    readings, finished, root = [0], Event(), psutil.Process(pid)

    def watch() -> None:
        while not finished.wait(0.1):
            with suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                readings.append(sum(process.memory_info().rss for process in family))

    Thread(target=watch).start()
    try:
        yield readings
    finally:
        finished.set()
