"""Questions about a campaign that log nothing: its status, maps, and the inverse question."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from nextshot.control import checks
from nextshot.control.campaign import questions
from nextshot.control.campaign.proposing import Proposer, step_limits
from nextshot.control.log.entries import Answer
from nextshot.control.log.folder import Folder
from nextshot.control.log.staleness import staleness
from nextshot.control.log.state import State
from nextshot.data_pipeline.errors import InputError

BACK_OFF_STEPS = 12
BACK_OFF = 0.01
"""The first step down, as a share of the range. Each is half as long again as the last."""


def status(folder: Folder, state: State) -> dict[str, Any]:
    setup, scenario, proposal = state.setup, state.setup.scenario, None
    if (number := state.on_the_table) is not None:
        answer = state.answers[number]
        proposal = {
            "id": number,
            "shot": answer.question.shot,
            "settings": dict(answer.plan.settings),
            "p_stable": answer.forecast.p_stable,
            "decision": state.verdict(number),
            "stale": staleness(folder.device, state, answer.basis),
        }
    return {
        "device": folder.device.name,
        "simulated": state.simulated,
        "reference": scenario.reference,
        **scenario.model_dump(
            mode="json",
            include={"horizon", "heating_window", "launch", "similar_shots", "warnings"},
        ),
        "kernel": scenario.kernel,
        **setup.model_dump(
            mode="json",
            include={"limits", "max_step", "shots_per_day", "seed", "model", "optimizer"},
        ),
        "hardware": setup.hardware.describe(),
        "next_shot": state.next_shot,
        "shots_left": state.shots_left(state.run_day),
        "shots": [record.summary() for record in state.shots],
        "proposal": proposal,
    }


def stability_map(
    proposer: Proposer, state: State, settings: Mapping[str, float], axes: list[str], points: int
) -> xr.Dataset:
    device, points = proposer.device, checks.whole("points", points, 2, 200)
    specs = {
        name: device.settings[checks.known(device, name, device.settings, "setting")]
        for name in axes
    }
    if len(specs) < len(axes):
        raise InputError(f"Both axes are {axes[0]}. Choose two different settings.")
    grids = {name: np.linspace(*spec.range, points) for name, spec in specs.items()}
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


def highest(
    proposer: Proposer, state: State, name: str | None, chance: float, others: Mapping[str, float]
) -> Answer | None:
    """The advisor's answer, lowered until the settings that can be delivered keep that chance."""
    device, chance = proposer.device, checks.share("chance", chance)
    if not device.context:
        raise InputError(f"{device.name} has no context setting whose highest value to ask for.")
    name = checks.known(device, name or device.context[0], device.context, "context setting")
    low, high = device.settings[name].range
    floor, ceiling = np.clip(state.setup.limits.get(name, (low, high)), low, high).tolist()
    question = questions.for_optimizer(device, state, {**others, name: floor}, shots_left=1)
    limits, _ = step_limits(device, state)
    with proposer.advisor(state) as advisor:
        best = advisor.highest_context(name, chance, proposer.request(state, question, limits))
    if best is None:
        return None
    value = min(best[name], ceiling)
    for step in range(BACK_OFF_STEPS):
        context = question.settings | {name: max(value, floor)}
        answer = proposer.answer(state, question.model_copy(update={"settings": context}))
        if answer.forecast.p_stable >= chance:
            return answer
        if value <= floor:
            break
        value -= BACK_OFF * 1.5**step * (high - low)
    return None
