"""The one seam through which work is spread over processes or a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from nextshot.data_pipeline.errors import InputError

Task = TypeVar("Task")
Result = TypeVar("Result")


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
        from joblib.externals.loky import get_reusable_executor

        processes = self.processes or cpu_count()
        if min(processes, len(tasks)) <= 1:
            return map(work, tasks)
        one_thread = {f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS")}
        pool = get_reusable_executor(processes, env=one_thread)
        return _in_order((pool.submit(work, task) for task in tasks), 2 * processes)


LOCAL = Workers()
SERIAL = Workers(processes=1)


def _on_cluster(
    address: str, work: Callable[[Task], Result], tasks: Sequence[Task]
) -> Iterator[Result]:
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--scheduler needs Dask. Install nextshot's `dask` extra.") from error
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check the address, or leave out --scheduler."
        ) from error
    with client:
        futures = (client.submit(work, task, pure=False) for task in tasks)
        yield from _in_order(futures, 2 * max(1, sum(client.nthreads().values())))


def _in_order(futures: Iterable[Any], window: int) -> Iterator[Any]:
    waiting: deque[Any] = deque()
    try:
        for future in futures:
            waiting.append(future)
            if len(waiting) > window:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()
