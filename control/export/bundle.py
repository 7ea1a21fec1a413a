"""All that an export says about one proposal."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from nextshot.control.plans.plan import Plan
from nextshot.data_pipeline.device import Device
from nextshot.models.forecast import Forecast

if TYPE_CHECKING:
    import xarray as xr

FORMAT = 2


@dataclass(frozen=True)
class Bundle:
    """A plan with its waveforms, forecast and origin.

    Attributes:
        proposal: JSON-able; which proposal this is.
        provenance: JSON-able and flat; which model and data it came from.
        simulated: The data behind it is simulated.
        stale: Why the proposal no longer holds, if it doesn't.
        warnings: The proposal's own, beside those of its plan and trajectories.
        plasma: What the heating will meet, in words.
        beam_offset: How much further out than aimed the beam is thought to land, in rho.
    """

    device: Device
    plan: Plan
    trajectories: "xr.Dataset"
    forecast: Forecast
    shot: int
    proposal: Mapping[str, Any]
    provenance: Mapping[str, Any]
    simulated: bool
    stale: str | None = None
    warnings: Sequence[str] = ()
    plasma: Mapping[str, str] = field(default_factory=dict)
    reasons: Sequence[str] = ()
    surfaces: Mapping[str, float] = field(default_factory=dict)
    beam_offset: float = 0.0

    @property
    def pretences(self) -> list[str]:
        """What makes this a plan for practice only."""
        return ["simulated data"] * self.simulated + [
            "illustrative hardware"
        ] * self.plan.illustrative

    @property
    def all_warnings(self) -> list[str]:
        predicted = self.trajectories.attrs.get("warnings", "").splitlines()
        return list(dict.fromkeys([*self.warnings, *self.plan.warnings, *predicted]))

    def summary(self) -> dict[str, Any]:
        """What the sidecar, the JSON export and the netCDF export all record. JSON-able."""
        plan, forecast = self.plan, self.forecast
        return {
            "format": FORMAT,
            "nextshot": version("nextshot"),
            "device": self.device.name,
            "shot": self.shot,
            "simulated": self.simulated,
            "illustrative_hardware": plan.illustrative,
            "settings": plan.settings,
            "launch": plan.launch,
            "heating_window": list(plan.heating_window),
            "hardware_faults": plan.state.describe(),
            "volume": plan.heating.volume_source if plan.heating else None,
            "forecast": {
                "p_stable": forecast.p_stable,
                "p_range": list(forecast.p_range),
                "median_onset": forecast.median_onset,
                "horizon": forecast.horizon,
                "endings": dict(forecast.endings),
            },
            "warnings": self.all_warnings,
            "proposal": dict(self.proposal),
            "provenance": dict(self.provenance),
        }
