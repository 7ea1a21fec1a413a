"""The operator's own settings: their forecast, and accepting them in place of the proposal."""

from typing import Any

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.wording import chance_text
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.dashboard import charts, parts, views, words
from nextshot.ui.dashboard.visit import Visit, busy


def draw(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    starts = _starting_points(campaign)
    with st.container(horizontal=True, vertical_alignment="bottom"):
        parts.title("What if", "nothing is logged until you accept")
        start = st.segmented_control(
            "Start from", list(starts), default=next(iter(starts)), required=True
        )
    settings: dict[str, Any] = {}
    with st.container(horizontal=True, vertical_alignment="bottom"):
        for name, value in starts[start].items():
            with st.container(width=170):
                settings[name] = parts.setting_input(device, name, value, f"what-if-{start}")
        why = st.text_input("Why these? For the logbook.", placeholder="Optional")
        accept = st.button("Accept these settings", type="primary")
    if accept:
        with visit.doing("Accepting…"):
            campaign.edit(settings, why=why)
            visit.goto = "next"
    with st.container():
        if not accept:
            _forecast(campaign, settings)
    if device.context:
        _highest(campaign)


def _starting_points(campaign: Campaign) -> dict[str, dict[str, float]]:
    defaults, proposal = campaign.default_settings, campaign.proposal
    rejected = "Rejected proposal" if campaign.proposals else None
    starts = {"Proposal" if proposal else rejected or "Default settings": defaults}
    for number, other in enumerate(proposal.alternatives if proposal else [], 1):
        starts[f"Alternative {number} ({chance_text(other.p_stable)})"] = defaults | other.controls
    if fired := [shot for shot in campaign.shots if shot.fired]:
        starts["Last shot"] = defaults | fired[-1].settings
    return starts


def _forecast(campaign: Campaign, settings: dict[str, float]) -> None:
    device, standing = campaign.device, campaign.proposal
    try:
        with busy("Forecasting…"):
            trial = campaign.what_if(settings)
    except InputError as refusal:
        return parts.notice(words.refusal(refusal), "error")
    parts.tiles(views.proposal_tiles(trial, campaign.shots))
    forecasts = {"These settings": trial.forecast}
    if standing and not standing.stale:
        forecasts[f"Proposal ({chance_text(standing.forecast.p_stable)})"] = standing.forecast
    columns = st.columns(2 if trial.plan.heating else 1, gap="large")
    with columns[0]:
        parts.heading("Survival curve")
        charts.show(charts.survival(device, forecasts), "survival")
    if trial.plan.heating:
        with columns[1]:
            parts.heading("ECH deposition", "the forecast is for what can be delivered")
            charts.show(charts.deposition(trial), "deposition")
    with st.container(gap="xsmall"):
        for warning in views.warnings(trial):
            parts.notice(warning, "warning")


def _highest(campaign: Campaign) -> None:
    device, name = campaign.device, campaign.device.context[0]
    with st.expander(f"How high can {words.name(device, name)} go?"):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            chance = st.number_input("Least chance of staying stable (%)", 1, 99, 80, 5, width=260)
            if not st.button("Find it"):
                return
        others = {key: value for key, value in campaign.default_context.items() if key != name}
        with busy("Searching…"):
            found = campaign.highest(name, chance / 100, others)
        if found is None:
            parts.notice(f"No shot within the limits has a chance of {chance}%.", "warning")
        else:
            parts.tiles(views.proposal_tiles(found, campaign.shots))
