"""Between-shot advice on avoiding tearing modes in the DIII-D tokamak.

Each name is imported on first use, because torch alone takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nextshot.control.campaign import Campaign
    from nextshot.control.entries import RecordedShot
    from nextshot.control.log import LogError
    from nextshot.control.optimizers.base import Optimizer, Request
    from nextshot.control.proposal import Proposal
    from nextshot.control.recording import ConflictError
    from nextshot.control.scenario import Scenario
    from nextshot.data_pipeline.archive import Archive
    from nextshot.data_pipeline.errors import InputError, NextshotError
    from nextshot.data_pipeline.ingest import ingest
    from nextshot.models.forecast import Forecast
    from nextshot.models.model import Model
    from nextshot.models.observation import Observation
    from nextshot.models.training import train

_HOMES = {
    "Archive": "data_pipeline.archive",
    "Campaign": "control.campaign",
    "ConflictError": "control.recording",
    "Forecast": "models.forecast",
    "InputError": "data_pipeline.errors",
    "LogError": "control.log",
    "Model": "models.model",
    "NextshotError": "data_pipeline.errors",
    "Observation": "models.observation",
    "Optimizer": "control.optimizers.base",
    "Proposal": "control.proposal",
    "RecordedShot": "control.entries",
    "Request": "control.optimizers.base",
    "Scenario": "control.scenario",
    "ingest": "data_pipeline.ingest",
    "train": "models.training",
}
__all__ = [
    "Archive",
    "Campaign",
    "ConflictError",
    "Forecast",
    "InputError",
    "LogError",
    "Model",
    "NextshotError",
    "Observation",
    "Optimizer",
    "Proposal",
    "RecordedShot",
    "Request",
    "Scenario",
    "ingest",
    "train",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("nextshot")
    if name not in _HOMES:
        raise AttributeError(f"module 'nextshot' has no attribute '{name}'")
    return getattr(import_module(f"nextshot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
