"""The one seam through which work is spread over processes or a Dask cluster."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from nextshot.data_pipeline.errors import InputError, NextshotError

Task = TypeVar("Task")
Result = TypeVar("Result")

PATIENCE = 5.0  # s without a result, before asking whether any worker is left
_TURN = threading.Lock()


@dataclass(frozen=True)
class Workers:
    """Where tasks run. Results never depend on the choice.

    Attributes:
        processes: Local processes; one a core if None, and this process alone if 1.
        scheduler: A Dask scheduler's address, used instead of local processes. Its workers
            need nextshot installed and the caller's files at the same paths.
    """

    processes: int | None = None
    scheduler: str | None = None

    def map(self, work: Callable[[Task], Result], tasks: Sequence[Task]) -> Iterator[Result]:
        """Yield each task's result in order, with only a few waiting in memory."""
        if self.scheduler is not None:
            return _on_cluster(self.scheduler, work, tasks)
        from joblib import cpu_count

        processes = self.processes or cpu_count()
        if min(processes, len(tasks)) <= 1:
            return map(work, tasks)
        return _on_processes(processes, work, tasks)


LOCAL = Workers()
SERIAL = Workers(processes=1)


def _on_processes(
    processes: int, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    from joblib.externals.loky import get_reusable_executor

    one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
    pool = get_reusable_executor(processes, env=one_thread)
    try:
        yield from _in_order((pool.submit(work, task) for task in tasks), lambda: processes)
    except BrokenExecutor as error:
        raise NextshotError(
            "A worker process died, perhaps for want of memory. Run the command again, with fewer "
            "--processes."
        ) from error


def _on_cluster(
    address: str, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    try:
        from distributed import Client, KilledWorker
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install nextshot's `dask` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, or leave out --scheduler."
        ) from error
    with client:
        futures = (client.submit(_in_turn, work, task, pure=False) for task in tasks)
        try:
            yield from _in_order(futures, lambda: len(client.nthreads()))
        except KilledWorker as error:
            raise NextshotError(
                f"Every worker of {address} that took one task died. Give them more memory, and "
                "run the command again."
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, CancelledError):
                raise  # a task's own
            raise NextshotError(
                f"The Dask scheduler at {address} was lost. Start it, and run the command again."
            ) from error


def _in_turn(work: Callable[[Task], Result], task: Task) -> Result:
    """Tasks seed a generator that their whole process shares, so its threads must take turns."""
    with _TURN:
        return work(task)


def _in_order(futures: Iterable[Any], workers: Callable[[], int]) -> Iterator[Any]:
    """Keep two tasks under way for each worker, of which more may join at any time."""
    waiting: deque[Any] = deque()
    try:
        for future in futures:
            waiting.append(future)
            if len(waiting) > 2 * workers():
                yield _result(waiting.popleft(), workers)
        while waiting:
            yield _result(waiting.popleft(), workers)
    finally:
        for future in waiting:
            future.cancel()


def _result(future: Any, workers: Callable[[], int]) -> Any:
    """Wait as long as it takes, since a cluster's workers may be queued, but say so."""
    while not future.done():
        with suppress(TimeoutError):
            return future.result(PATIENCE)
        if not workers():
            logging.getLogger(__name__).warning("The cluster has no workers. Waiting for one.")
            break
    return future.result()
