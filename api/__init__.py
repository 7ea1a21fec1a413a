"""Between-shot advice on avoiding tearing modes in the DIII-D tokamak.

Each name is imported on first use, because torch alone takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextshot import aliases

if TYPE_CHECKING:
    from nextshot.control.campaign import Campaign
    from nextshot.control.campaign.proposal import Proposal
    from nextshot.control.log.entries import RecordedShot
    from nextshot.control.log.recording import ConflictError
    from nextshot.control.log.store import LogError
    from nextshot.control.optimizers.base import Optimizer, Request
    from nextshot.control.optimizers.own import PosteriorOptimizer
    from nextshot.control.studies.check.result import check
    from nextshot.control.studies.ladder import Ladder
    from nextshot.control.studies.references import rank_references
    from nextshot.data_pipeline.archive import Archive
    from nextshot.data_pipeline.draft.writing import draft_device
    from nextshot.data_pipeline.errors import InputError, NextshotError
    from nextshot.data_pipeline.ingest.pipeline import ingest, undo_labels
    from nextshot.models.fast.model import Model
    from nextshot.models.forecast import Forecast
    from nextshot.models.observation import Observation
    from nextshot.models.slow.scenario import Scenario
    from nextshot.models.training.pipeline import train
    from nextshot.sim.comparison import replay
    from nextshot.sim.runs import Replay

aliases.install()

_HOMES = {
    "Archive": "data_pipeline.archive.store",
    "Campaign": "control.campaign.campaign",
    "ConflictError": "control.log.recording",
    "Forecast": "models.forecast",
    "InputError": "data_pipeline.errors",
    "Ladder": "control.studies.ladder",
    "LogError": "control.log.store",
    "Model": "models.fast.model",
    "NextshotError": "data_pipeline.errors",
    "Observation": "models.observation",
    "Optimizer": "control.optimizers.base",
    "PosteriorOptimizer": "control.optimizers.own",
    "Proposal": "control.campaign.proposal",
    "RecordedShot": "control.log.entries",
    "Replay": "sim.runs",
    "Request": "control.optimizers.base",
    "Scenario": "models.slow.scenario",
    "draft_device": "data_pipeline.draft.writing",
    "check": "control.studies.check.result",
    "ingest": "data_pipeline.ingest.pipeline",
    "rank_references": "control.studies.references",
    "replay": "sim.comparison",
    "train": "models.training.pipeline",
    "undo_labels": "data_pipeline.ingest.pipeline",
}
__all__ = [
    "Archive",
    "Campaign",
    "ConflictError",
    "Forecast",
    "InputError",
    "Ladder",
    "LogError",
    "Model",
    "NextshotError",
    "Observation",
    "Optimizer",
    "PosteriorOptimizer",
    "Proposal",
    "RecordedShot",
    "Replay",
    "Request",
    "Scenario",
    "check",
    "draft_device",
    "ingest",
    "rank_references",
    "replay",
    "train",
    "undo_labels",
]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("nextshot")
    if name not in _HOMES:
        raise AttributeError(f"module 'nextshot' has no attribute '{name}'")
    return getattr(import_module(f"nextshot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
