"""Questions about a campaign that log nothing: its status, its maps and its trips."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nextshot.control import checks
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.log import cautions, usual
from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.control.wording import settings_text
from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import trip_time

if TYPE_CHECKING:
    import xarray as xr

MAP_POINTS = 36  # along each axis of the report's map
SCENARIO_FIELDS = {"horizon", "heating_window", "launch", "similar_shots"}
SETUP_FIELDS = {"limits", "max_step", "shots_per_day", "seed", "model", "optimizer", "time_zone"}
AIM_FIELDS = {"goal", "requirements", "caps", "free"}


def status(folder: Folder, state: State) -> dict[str, Any]:
    setup, scenario, proposal = state.setup, state.setup.scenario, None
    if (number := state.on_the_table) is not None:
        logged = state.proposals[number]
        proposal = {
            "id": number,
            "shot": state.number_for(number),
            "settings": dict(logged.plan.settings),
            "p_stable": logged.forecast.p_stable,
            "decision": state.verdict(number),
            "stale": staleness(folder.device, state, logged),
        }
    return {
        "device": folder.device.name,
        "simulated": state.simulated,
        "reference": scenario.reference,
        **scenario.model_dump(mode="json", include=SCENARIO_FIELDS),
        "endings": list(setup.counted(folder.device)),
        "warnings": cautions.warnings(folder.device, state),
        "outdated_exports": cautions.outdated_exports(folder.device, state),
        "kernel": scenario.kernel,
        **setup.model_dump(mode="json", include=SETUP_FIELDS | AIM_FIELDS),
        "hardware": setup.hardware.describe(),
        "run_day": state.run_day,
        "queue": [{"entry": n, **q.model_dump(exclude={"kind"})} for n, q in state.queue.items()],
        "told": [{"entry": n, **t.model_dump(exclude={"kind"})} for n, t in state.told.items()],
        "next_shot": state.next_shot,
        "shots_left": state.shots_left(state.run_day),
        "shots": [record.summary() for record in state.shots],
        "proposal": proposal,
    }


def stability_map(
    proposer: Proposer, state: State, settings: Mapping[str, float], axes: list[str], points: int
) -> "xr.Dataset":
    import xarray as xr

    device, points = proposer.device, checks.whole("points", points, 2, 200)
    specs = {
        name: device.settings[checks.known(device, name, device.settings, "setting")]
        for name in axes
    }
    if len(specs) < len(axes):
        raise InputError(f"Both axes are {axes[0]}. Choose two different settings.")
    spaced: dict[str, Any] = {"linear": np.linspace, "log": np.geomspace}
    grids = {name: spaced[spec.scale](*spec.range, points) for name, spec in specs.items()}
    held = checks.settings(device, settings)
    checks.require(device, device.settings, held.keys() | grids.keys())
    mesh = dict(zip(axes, np.meshgrid(*grids.values(), indexing="ij"), strict=True))
    columns = np.broadcast_arrays(*(mesh[n] if n in mesh else held[n] for n in device.settings))
    table = np.stack(columns, axis=-1).reshape(-1, len(columns))
    with proposer.advisor(state) as advisor:
        chances = {
            name: advisor.p_stable(table, state.next_shot, state.run_day, prior_only=prior_only)
            for name, prior_only in (("prior", True), ("posterior", False))
        }
    return xr.Dataset(
        {name: (axes, np.reshape(values, columns[0].shape)) for name, values in chances.items()},
        {name: (name, grid, {"units": specs[name].unit}) for name, grid in grids.items()},
    )


def usual_map(proposer: Proposer, state: State) -> "xr.DataArray":
    """The chance against the first control and another setting, the rest being as usual."""
    device = proposer.device
    settings = usual.whole(device, state.setup, usual.usual_settings(device, state))
    x = device.controls[0]
    others = [*device.context, *device.controls[1:]]
    axes = [*others[:1], x]
    chances = stability_map(proposer, state, settings, axes, MAP_POINTS)["posterior"]
    held = {name: value for name, value in settings.items() if name not in axes}
    return chances.assign_attrs(held=settings_text(device, held))


def trips(folder: Folder, state: State) -> dict[int, float]:
    """By shot, the time of a trip of the heating that came before the outcome was settled."""
    window, found = state.setup.scenario.heating_window, {}
    for info in folder.under(state.setup.scenario.recipe).archive.infos:
        time = trip_time(folder.device, info, window)
        if time is not None and time < (info.survived or 0) and info.shot not in state.settled:
            found[info.shot] = time
    return found | {shot.shot: shot.trip for shot in state.shots if shot.trip and shot.tripped}
