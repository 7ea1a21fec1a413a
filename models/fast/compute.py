"""Where torch computes: on which processor, and on how many of its cores."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import Tensor

from nextshot.data_pipeline.errors import InputError, Parameter

Chunk = TypeVar("Chunk")
_COUNTING = threading.Lock()


def check_accelerator(name: str) -> str:
    """Return `name` if torch can compute there."""
    try:
        torch.device(name)
    except RuntimeError as error:
        raise InputError(
            f"There is no accelerator '{name}'. Use ",
            Parameter("accelerator", "cpu"),
            ", or cuda for an NVIDIA GPU.",
        ) from error
    try:
        torch.ones(1, device=name).sum().item()
    except (RuntimeError, AssertionError, NotImplementedError, ImportError) as error:
        raise InputError(
            f"The accelerator '{name}' can't be used here ({str(error).splitlines()[0]}). Use ",
            Parameter("accelerator", "cpu"),
            ", or install a torch build for your GPU.",
        ) from error
    return name


@contextmanager
def one_core() -> Iterator[None]:
    """Keep this thread's torch to one core, since the order of a sum depends on their number.

    Torch gives a thread that starts later the last count set by any. So another thread puts that
    back at once, which leaves this one's as it is.
    """
    with _COUNTING:
        if (cores := torch.get_num_threads()) > 1:
            torch.set_num_threads(1)
            with ThreadPoolExecutor(1) as other:
                other.submit(torch.set_num_threads, cores)
    try:
        yield
    finally:
        if cores > 1:
            torch.set_num_threads(cores)


def map_chunks(
    work: Callable[[Chunk], Tensor], chunks: Sequence[Chunk], where: torch.device
) -> list[Tensor]:
    """Each chunk's result, in order.

    Cores that share every small operation spend much of their time waiting for each other. So if
    there are chunks enough, each core takes whole ones.
    """
    threads = torch.get_num_threads()
    if where.type != "cpu" or not 1 < threads <= len(chunks):
        return [work(chunk) for chunk in chunks]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(one_core()(torch.inference_mode()(work)), chunks))
