"""How a device file says where each source keeps each quantity."""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator

from nextshot.data_pipeline.schema import Strict


class Origin(Strict):
    """Where a source keeps one quantity: a column, a dataset or an MDSplus expression."""

    name: str
    unit: str | None = None
    """The unit in the source, if it isn't the device's."""
    scale: float = 1.0
    tree: str | None = None
    time: str | None = None
    """An MDSplus expression for the time base in ms, if it isn't the node's last dimension."""
    grid: Literal["rho", "psi"] = "rho"
    missing: float | None = None
    """The number that the source writes where it has no value."""
    if_followed: bool | None = None
    """A target that is programmed even while its feedback is off."""
    stable: tuple[str, ...] | None = None
    """In a table's `onset` or `ending`, the words for a stable shot. "" is a blank cell."""
    default: float | None = None
    """In s, the `onset` of an event, or the `stable_until` of a stable shot, that has no time."""

    def scaled(self, stored: np.ndarray) -> np.ndarray:
        """A copy of the source's numbers in `unit`, with NaN where they are missing."""
        values = np.multiply(stored, self.scale, dtype=float)
        return values if self.missing is None else np.where(stored == self.missing, np.nan, values)


def _as_origins(entry: Any) -> Any:
    entries = entry if isinstance(entry, list | tuple) else [entry]
    return [{"name": one} if isinstance(one, str) else one for one in entries]


Origins = Annotated[tuple[Origin, ...], BeforeValidator(_as_origins)]
"""Alternatives, of which the first that has data is used."""
Layout = Literal["table", "disruption_py", "data_fetching", "mdsplus", "imas"]

PROFILE_HELPERS = {
    "rho_of_psi": "1",
    "enclosed_volume": "m^3",
    "deposition_shape": "1",
    "driven_current": "1",
}
HELPERS = {
    **PROFILE_HELPERS,
    **dict.fromkeys(("time", "time_until", "time_until_disruption"), "s"),
    **dict.fromkeys(("onset", "stable_until", "start", "end", "duration"), "s"),
    **dict.fromkeys(("t_start", "t_end"), "s"),
    **dict.fromkeys(("shot", "day", "launch", "fault", "event", "censored"), "1"),
    **dict.fromkeys(("ending", "tokamak"), "1"),
    **dict.fromkeys(("category", "phase", "fit_error", "volume_psi", "psi_axis", "psi_edge"), "1"),
    **dict.fromkeys(("gyrotrons", "gyrotron_name", "gyrotron_on"), "1"),
    **dict.fromkeys(("poloidal_angle", "toroidal_angle"), "degrees"),
    "gyrotron_power": "W",
    "volume": "m^3",
}
"""What a source may hold besides signals and settings, with its unit."""
