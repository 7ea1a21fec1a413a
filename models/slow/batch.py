"""Dataclasses of tensors that are indexed and joined as one."""

from collections.abc import Sequence
from typing import Any, Self

import torch


class Batch:
    """Every field is a tensor or a batch, and they share their first axis."""

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(*(values[rows] for values in vars(self).values()))

    def __len__(self) -> int:
        return len(next(iter(vars(self).values())))

    @classmethod
    def joined(cls, parts: Sequence[Self], axis: int = 0) -> Self:
        def join(field: Any) -> Any:
            return (field[0].joined if isinstance(field[0], Batch) else torch.cat)(field, axis)

        return cls(*map(join, zip(*(vars(part).values() for part in parts), strict=True)))
