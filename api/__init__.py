"""Between-shot advice on avoiding tearing modes in the DIII-D tokamak.

Each name is imported on first use, because torch alone takes seconds.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from nextshot import aliases

if TYPE_CHECKING:
    from nextshot.control.campaign import Campaign as Campaign
    from nextshot.control.campaign.proposal import Proposal as Proposal
    from nextshot.control.log.entries import RecordedShot as RecordedShot
    from nextshot.control.log.recording import ConflictError as ConflictError
    from nextshot.control.log.store import LogError as LogError
    from nextshot.control.optimizers.base import Optimizer as Optimizer
    from nextshot.control.optimizers.base import Request as Request
    from nextshot.control.optimizers.own import PosteriorOptimizer as PosteriorOptimizer
    from nextshot.control.studies.check.result import check as check
    from nextshot.control.studies.ladder import Ladder as Ladder
    from nextshot.control.studies.references import rank_references as rank_references
    from nextshot.data_pipeline.archive import Archive as Archive
    from nextshot.data_pipeline.draft.writing import draft_device as draft_device
    from nextshot.data_pipeline.errors import InputError as InputError
    from nextshot.data_pipeline.errors import NextshotError as NextshotError
    from nextshot.data_pipeline.ingest.pipeline import ingest as ingest
    from nextshot.data_pipeline.ingest.pipeline import undo_labels as undo_labels
    from nextshot.models.fast.model import Model as Model
    from nextshot.models.forecast import Forecast as Forecast
    from nextshot.models.observation import Observation as Observation
    from nextshot.models.slow.scenario import Scenario as Scenario
    from nextshot.models.training.pipeline import train as train
    from nextshot.sim.replay import replay as replay
    from nextshot.sim.runs import Replay as Replay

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
    "replay": "sim.replay",
    "train": "models.training.pipeline",
    "undo_labels": "data_pipeline.ingest.pipeline",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("nextshot")
    if name not in _HOMES:
        raise AttributeError(f"module 'nextshot' has no attribute '{name}'")
    return getattr(import_module(f"nextshot.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
