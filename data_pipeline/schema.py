"""The base of everything that is validated on its way in."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

Span = tuple[float, float]
"""From low to high, or from on to off."""

PLAIN_WORDS = {"extra_forbidden": "no such key; check its spelling", "missing": "must be given"}


class Strict(BaseModel):
    """Frozen, with no unknown keys and no NaN or infinity."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def added_later() -> Any:
    """An optional field that is written only if set, so that older records keep their digests."""
    return Field(default=None, exclude_if=lambda value: value is None)


def explain(error: ValidationError) -> str:
    """Pydantic's complaints on one line, each after the key that it is about."""
    complaints = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        words = PLAIN_WORDS.get(problem["type"], problem["msg"].removeprefix("Value error, "))
        complaints.append(f"{key}: {words}" if key else words)
    return "; ".join(complaints)
