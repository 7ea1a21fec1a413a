"""The campaign's goal, limits and scenario, which may change in the middle of a day."""

from collections.abc import Mapping
from typing import Any

import streamlit as st

from nextshot.control import checks
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress
from nextshot.data_pipeline.schema import Span
from nextshot.ui.dashboard import goal, parts, words
from nextshot.ui.dashboard.visit import Visit


def draw(visit: Visit) -> None:
    parts.title("Setup", "each change is logged, and calls for a new proposal")
    visit.announce(("change",), "The fields that you have not touched show it.")
    with st.container(border=True):
        goal.setup_fields(visit)
    left, right = st.columns([7, 4], gap="large")
    with left, st.container(border=True):
        _limits(visit)
    with right, st.container(border=True):
        _scenario(visit)


def limit_fields(
    device: Device, limits: Mapping[str, Span], steps: Mapping[str, float], key: str
) -> tuple[dict[str, Span], dict[str, float]]:
    """A row of fields for each setting. An end that is left empty is the device's own."""
    new_limits, new_steps = {}, {}

    def ask(name: str, prefix: str, value: float | None, hint: str) -> float | None:
        return parts.setting_input(device, name, value, key + prefix, prefix, placeholder=hint)

    def ask_end(name: str, prefix: str, side: int) -> float:
        own = device.settings[name].range[side]
        end = limits[name][side] if name in limits else own
        hint = f"Device: {words.number(device, name, own)}"
        typed = ask(name, prefix, None if end == own else end, hint)
        return own if typed is None else typed

    for name, spec in device.settings.items():
        first, second, third = st.columns(3)
        with first:
            low = ask_end(name, "Lowest ", 0)
        with second:
            high = ask_end(name, "Highest ", 1)
        if (low, high) != spec.range:
            new_limits[name] = (low, high)
        if name in device.controls:
            with third:
                if (step := ask(name, "Largest step in ", steps.get(name), "Any")) is not None:
                    new_steps[name] = step
    return new_limits, new_steps


def _limits(visit: Visit) -> None:
    campaign, setup, device = visit.campaign, visit.campaign.setup, visit.campaign.device
    parts.heading("Limits", "no plan goes outside them")
    limits, steps = limit_fields(device, setup.limits, setup.max_step, "limits")
    parts.quiet("Proposals keep to the largest steps. Your own settings may exceed one, and warn.")
    columns = st.columns([1, 2])
    with columns[0]:
        shots = parts.number_input("Shots a day", setup.shots_per_day, "limits-shots", step=1)
    with columns[1]:
        hint = "This computer's, or as in America/Los_Angeles"
        zone = parts.text_input(
            "Time zone", setup.time_zone or "", "zone", placeholder=hint
        ).strip()

    def save() -> None:
        checks.steps(device, steps)  # refuse these before the limits are logged
        checks.shot_count("shots_per_day", shots)
        time_zone = zone and checks.time_zone(zone)
        campaign.set_limits({name: limits.get(name) for name in device.settings})
        campaign.configure(
            max_step={name: steps.get(name) for name in device.controls},
            shots_per_day=shots,
            time_zone=time_zone,
        )
        visit.news = "The limits are saved."

    seen = {"the limits": (setup.limits, setup.max_step, setup.shots_per_day, setup.time_zone)}
    if visit.button("Save the limits", seen, type="primary"):
        visit.do("Saving…", save)


def _scenario(visit: Visit) -> None:
    campaign, device, now = visit.campaign, visit.campaign.device, visit.campaign.setup.scenario
    key = "scenario"
    launch = f", {now.launch} launch" if device.heating else ""
    parts.heading("Scenario", f"{now.similar_shots} similar shots{launch}")
    typed: dict[str, Any] = {
        "reference": parts.number_input("Reference shot", now.reference, f"{key}-shot", step=1),
        "horizon": parts.time_input(
            device, "A shot must stay stable to", now.horizon, f"{key}-end"
        ),
    }
    if device.heating and now.heating_window:
        typed["heating_window"] = tuple(
            parts.time_input(device, label, time, f"{key}-{label}")
            for label, time in zip(("ECH on at", "ECH off at"), now.heating_window, strict=True)
        )
    changes = {name: value for name, value in typed.items() if value != getattr(now, name)}
    if device.other_endings:
        counted = list(campaign.setup.counted(device))
        endings = st.pills(
            "Endings that spoil a shot",
            device.endings,
            selection_mode="multi",
            format_func=lambda name: words.sentence(device.endings[name].name),
            key=parts.following(f"{key}-endings", counted),
        )
        if set(endings) != set(counted) or not (changes or now.recipe.endings):
            changes["endings"] = endings
    parts.notice("\n".join(campaign.warnings), "warning")

    def rebuild(progress: Progress) -> None:
        if not changes:
            raise InputError("Nothing has changed. Edit a field above first.")
        campaign.configure(**changes, progress=progress)

    if visit.button("Rebuild the scenario", {"the scenario": now.name}):
        visit.do_slowly("Rebuilding the scenario…", "The scenario is rebuilt.", rebuild)
