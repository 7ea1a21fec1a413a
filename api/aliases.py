"""Released modules that have moved, and the import hook that keeps their old paths working."""

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from operator import attrgetter
from types import ModuleType
from typing import Any

MOVED = {
    "control.acquisition": "control.optimizers.acquisition",
    "control.advice": "control.campaign.proposing control.campaign.draft",
    "control.advisor": "control.optimizers.default",
    "control.belief": "models.slow.belief",
    "control.campaign": "control.campaign.campaign",
    "control.campaign.highest": "control.studies.highest",
    "control.campaign.inbox": "ui.dashboard.room",
    "control.campaign.ladder": "control.studies.planning",
    "control.campaign.proposing": "control.campaign.draft",
    "control.campaign.pursuit": "control.campaign.outlook control.campaign.bounds",
    "control.campaign.setup.aims": "control.log.amending",
    "control.changes": "control.log.staleness",
    "control.decisions": "control.log.decisions",
    "control.entries": "control.log.entries",
    "control.experiment.knowledge": "control.campaign.telling",
    "control.experiment.ladder": "control.studies.ladder",
    "control.experiment.ladder_page": "control.studies.ladder_page",
    "control.experiment.queue": "control.log.queue",
    "control.experiment.references": "control.studies.references",
    "control.experiment.rehearsal": "control.studies.rehearsal",
    "control.experiment.stopping": "control.studies.stopping",
    "control.experiment.update": "control.campaign.update",
    "control.experiment": "control.studies",
    "control.explanations": "control.optimizers.explanations",
    "control.export.pcs": "control.export.tables",
    "control.folder": "control.log.folder",
    "control.founding": "control.campaign.setup.create",
    "control.history": "models.slow.similar_shots",
    "control.insight": "control.campaign.queries",
    "control.ledger": "control.campaign.campaign",
    "control.log": "control.log.store",
    "control.log.entries": "control.log.entries",
    "control.log.recording": "control.log.labels control.log.ties",
    "control.logbook": "control.report.logbook",
    "control.plans.bundle": "control.export.bundle",
    "control.plans.export": "control.export.files",
    "control.plans.planning": "control.plans.reach",
    "control.plans.sheet": "control.export.sheet",
    "control.plans.steps": "control.plans.planning",
    "control.plans.targets": "control.export.tables",
    "control.plans.waveforms": "control.export.tables",
    "control.proposal": "control.campaign.proposal",
    "control.questions": "control.campaign.questions",
    "control.recording": "control.log.recording control.log.labels control.log.ties",
    "control.report": "control.report.html",
    "control.report.breakdown": "control.report.statistics",
    "control.report_figures": "control.report.figures",
    "control.scenario": "models.slow.scenario",
    "control.search": "control.optimizers.search models.space",
    "control.state": "control.log.state",
    "control.tally": "control.report.statistics",
    "data_pipeline.archive": "data_pipeline.archive.store",
    "data_pipeline.assembly": "data_pipeline.prepare.assembly",
    "data_pipeline.beams": "data_pipeline.prepare.beams",
    "data_pipeline.block_file": "data_pipeline.archive.block_file",
    "data_pipeline.device": "data_pipeline.device.description data_pipeline.device.endings",
    "data_pipeline.device_checks": "data_pipeline.device.checks",
    "data_pipeline.device_file": "data_pipeline.device.file",
    "data_pipeline.doctor": "data_pipeline.sources.mdsplus.doctor",
    "data_pipeline.flat_top": "data_pipeline.prepare.flat_top",
    "data_pipeline.hardware": "data_pipeline.device.hardware",
    "data_pipeline.heating": "data_pipeline.prepare.heating",
    "data_pipeline.ingest": "data_pipeline.ingest.pipeline",
    "data_pipeline.ingest_report": "data_pipeline.ingest.report",
    "data_pipeline.labelling": "data_pipeline.prepare.labelling",
    "data_pipeline.listing": "data_pipeline.archive.listing",
    "data_pipeline.origins": "data_pipeline.device.origins",
    "data_pipeline.preparation": "data_pipeline.prepare.preparation",
    "data_pipeline.prepare.timing": "data_pipeline.prepare.heating data_pipeline.traces",
    "data_pipeline.shot_lists": "data_pipeline.ingest.shot_lists",
    "data_pipeline.shot_plot": "data_pipeline.archive.shot_plot",
    "data_pipeline.sources.blocks": "data_pipeline.ingest.blocks",
    "data_pipeline.sources.columns": "data_pipeline.sources.tables.columns",
    "data_pipeline.sources.detect": "data_pipeline.ingest.detect",
    "data_pipeline.sources.grids": "data_pipeline.sources.tables.grids",
    "data_pipeline.sources.long_table": "data_pipeline.sources.tables.long_table",
    "data_pipeline.sources.mds_link": "data_pipeline.sources.mdsplus.link",
    "data_pipeline.sources.mdsplus": "data_pipeline.sources.mdsplus.server",
    "data_pipeline.sources.numbers": "data_pipeline.sources.tables.numbers",
    "data_pipeline.sources.shot_table": "data_pipeline.sources.tables.shot_table",
    "data_pipeline.sources.table": "data_pipeline.sources.tables.table",
    "models.actuators": "models.prior.waveforms",
    "models.blind": "models.fast.open_loop",
    "models.card": "models.training.card",
    "models.censored": "models.slow.gp.likelihood",
    "models.changes": "models.slow.changes",
    "models.compute": "models.fast.compute",
    "models.dynamics": "models.fast.network",
    "models.evaluation": "models.training.evaluation",
    "models.features": "models.fast.features",
    "models.goals.botorch_model": "models.slow.predictive.botorch_model",
    "models.goals.coming_shot": "models.slow.predictive.model",
    "models.goals.freed": "models.slow.scenario.freed",
    "models.goals.quantity": "models.slow.predictive.quantity",
    "models.goals": "models.slow.predictive",
    "models.hazard": "models.fast.hazard",
    "models.hazard_fit": "models.training.hazard",
    "models.member": "models.training.dynamics models.fast.model",
    "models.model": "models.fast.model",
    "models.prior": "models.prior.emulator models.space",
    "models.residual": "models.slow.gp.kernel",
    "models.rollouts": "models.prior.rollouts",
    "models.sequences": "models.training.dataset",
    "models.slow": "models.slow.gp.posterior",
    "models.slow.assumptions": "models.slow.config",
    "models.slow.kernel": "models.slow.gp.kernel",
    "models.slow.likelihood": "models.slow.gp.likelihood",
    "models.slow.posterior": "models.slow.gp.posterior",
    "models.slow.surface": "models.slow.mean",
    "models.slow.tracking.hints": "models.slow.tracking.told",
    "models.spread": "models.training.evaluation",
    "models.traces": "models.slow.tracking.trace_evidence",
    "models.training": "models.training.pipeline",
    "models.training.spread": "models.training.evaluation",
    "sim.comparison": "sim.replay",
    "sim.match": "sim.days",
    "sim.plants.tokamak.history": "sim.plants.tokamak.run_day sim.plants.registry",
    "sim.plants.tokamak.recipes": "sim.plants.tokamak.recipes",
    "sim.plots": "sim.report",
    "sim.tokamak": "sim.plants.tokamak",
    "sim.tokamak.firing": "sim.plants.tokamak.firing",
    "sim.tokamak.history": "sim.plants.tokamak.run_day sim.plants.archives sim.plants.registry",
    "sim.tokamak.islands": "sim.plants.tokamak.islands",
    "sim.tokamak.machine": "sim.plants.tokamak.machine",
    "sim.tokamak.plasma": "sim.plants.tokamak.plasma",
    "sim.tokamak.program": "sim.plants.tokamak.program",
    "sim.tokamak.recipes": "sim.plants.tokamak.recipes",
    "sim.tokamak.run_day": "sim.plants.tokamak.run_day",
    "sim.tokamak.sensors": "sim.plants.tokamak.sensors",
    "sim.tokamak.transport": "sim.plants.tokamak.transport",
    "sim.tokamak.truth": "sim.plants.tokamak.truth",
    "ui.callers": "ui.service",
    "ui.cli.errors": "ui.cli.options",
    "ui.cli.goals": "ui.cli.options",
    "ui.cli.plans": "ui.cli.experiment ui.cli.campaign",
    "ui.cli.shots": "ui.cli.data",
    "ui.dashboard.defaults": "control.campaign.campaign",
    "ui.experiment_routes": "ui.service ui.messages",
    "ui.uploads": "ui.upload_process",
}
"""Each old path, and the modules that now hold its names."""
RENAMED = {
    "control.entries.Answer": "LoggedProposal",
    "control.entries.Question": "LoggedRequest",
    "control.experiment.ladder.Outlook": "RehearsedDay",
    "control.experiment.rehearsal.Worlds": "Rehearsal",
    "control.ledger.Ledger": "Campaign",
    "control.log.entries.Answer": "LoggedProposal",
    "control.log.entries.Question": "LoggedRequest",
    "models.goals.coming_shot.ComingShot": "Predictive",
    "sim.plants.tokamak.recipes.Recipe": "Discharge",
    "sim.tokamak.recipes.Recipe": "Discharge",
    "ui.dashboard.defaults.coming_shot": "Campaign.next_shot.fget",
    "ui.dashboard.defaults.usual_context": "Campaign.default_context.fget",
    "ui.dashboard.defaults.usual_settings": "Campaign.default_settings.fget",
}
"""Old names by their old paths, and what they are called in those modules."""


class _Finder(MetaPathFinder, Loader):
    """Gives each old path a module that looks its names up in their new homes."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("nextshot.") or name.removeprefix("nextshot.") not in MOVED:
            return None
        spec = PathFinder.find_spec(name, path)
        if spec is None or spec.origin is None:
            return ModuleSpec(name, self, is_package=True)  # other old paths may lie below it
        spec.loader = _SourceLoader(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_look_up, module)


class _SourceLoader(SourceFileLoader):
    """For an old path that is still in use, as when a module has become a package."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _Finder().exec_module(module)


def _look_up(old: ModuleType, name: str) -> Any:
    is_submodule = PathFinder.find_spec(name, vars(old).get("__path__", [])) is not None
    if not (name.startswith("__") or is_submodule):
        path = old.__name__.removeprefix("nextshot.")
        new_name = RENAMED.get(f"{path}.{name}", name)
        for home in MOVED[path].split():
            if new_name.partition(".")[0] in vars(module := import_module(f"nextshot.{home}")):
                return attrgetter(new_name)(module)
    raise AttributeError(f"module '{old.__name__}' has no attribute '{name}'")


def install() -> None:
    sys.meta_path.insert(0, _Finder())
