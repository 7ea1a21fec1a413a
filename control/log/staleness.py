"""Changes to a campaign, in words, and which of them make a proposal stale."""

from nextshot.control.log.entries import LoggedProposal, News, Setup
from nextshot.control.log.state import State
from nextshot.control.optimizers.base import DEFAULT_OPTIMIZER
from nextshot.control.wording import (
    amount,
    endings_text,
    label,
    quantity,
    range_text,
    shots_text,
    span_text,
)
from nextshot.data_pipeline.device import Device


def setup_changes(device: Device, old: Setup, new: Setup) -> list[str]:
    """A phrase for each difference."""
    before, after = setup_facts(device, old), setup_facts(device, new)
    return [
        f"{name}: {after.get(name, 'none')} (was {before.get(name, 'none')})"
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def setup_facts(device: Device, setup: Setup) -> dict[str, str]:
    """Everything that can be changed during a campaign, by name."""
    scenario, recipe = setup.scenario, setup.scenario.recipe
    faults = ", ".join(setup.hardware.describe())
    known = {
        "reference shot": "none" if scenario.reference is None else str(scenario.reference),
        "horizon": quantity(scenario.horizon, "s"),
        "kernel": scenario.kernel,
        "shots per day": str(setup.shots_per_day),
        "optimizer": None if setup.optimizer == DEFAULT_OPTIMIZER else setup.optimizer,
        "time zone": setup.time_zone,
        "prior": recipe.prior,
        "updated archive": recipe.archive and recipe.archive[:12],
        "updated model": recipe.model and recipe.model[:12],
        "goal": setup.goal.describe(device) if setup.goal else None,
        "freed": ", ".join(label(device, name) for name in setup.free),
        "requirements": "; ".join(setup.required),
        "spoiled by": endings_text(device, setup.counted(device)) if device.other_endings else None,
        "heating window": scenario.heating_window and span_text(scenario.heating_window, "s"),
        "gyrotrons": (faults or "all available") if device.hardware else None,
    }
    facts = {name: fact for name, fact in known.items() if fact}
    for name, span in setup.limits.items():
        facts[f"limit on {label(device, name)}"] = range_text(device, name, span)
    for name, size in setup.max_step.items():
        facts[f"largest step of {label(device, name)}"] = amount(device, name, size)
    return facts


def staleness(device: Device, state: State, proposal: LoggedProposal) -> list[str]:
    """Why a proposal no longer holds; empty if it does."""
    if not any(isinstance(entry.body, News) for entry in state.entries[proposal.basis :]):
        return []
    then = state.as_of(proposal.basis)
    old = then.setup.model_copy(update={"shots_per_day": state.setup.shots_per_day})
    reasons = setup_changes(device, old, state.setup)
    if old != state.setup and not reasons:
        reasons = ["the setup has changed"]
    if then.told != state.told:
        reasons.append("what is known of the machine has changed")
    if proposal.question.queued in state.retracted:
        reasons.append("its shot was taken out of the queue")
    before, now = ({s.shot: s for s in side.shots if s.fired} for side in (then, state))
    if added := now.keys() - before.keys():
        reasons.append(f"recorded since: {shots_text(added)}")
    if amended := [shot for shot, record in before.items() if now.get(shot) != record]:
        reasons.append(f"amended since: {shots_text(amended)}")
    return reasons
