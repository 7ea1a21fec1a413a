"""Where torch computes: on which processor, and on how many of its cores."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch
from torch import Tensor

from nextshot.data_pipeline.errors import InputError, Parameter

Chunk = TypeVar("Chunk")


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
    try:
        with ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,)) as pool:
            return list(pool.map(torch.inference_mode()(work), chunks))
    finally:
        torch.set_num_threads(threads)  # threads that start later take the last count set
