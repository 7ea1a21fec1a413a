"""The operator's own settings: their forecast, and accepting them in place of the proposal."""

from typing import Any

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.log.usual import good_shots
from nextshot.control.wording import chance_text, ending_chances
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.dashboard import charts, parts, views, words
from nextshot.ui.dashboard.visit import PLANS, Visit, busy


def draw(visit: Visit) -> None:
    campaign, device = visit.campaign, visit.campaign.device
    starts = _starting_points(campaign)
    with parts.row():
        parts.title("What if", "nothing is logged until you accept")
        first = next(iter(starts))
        chosen = parts.choice("Start from", starts, first, "what-if")
    start = chosen if chosen and chosen in starts else first
    visit.announce(PLANS, "The fields that you have not touched follow the newest proposal.")
    settings: dict[str, Any] = {}
    with parts.row():
        for name, value in starts[start].items():
            settings[name] = parts.setting_input(device, name, value, f"what-if-{start}", width=170)
        why = st.text_input(
            "Why these? For the logbook.", key="what-if-why", placeholder="Optional"
        )
        plans = [(proposal.id, proposal.decision) for proposal in campaign.proposals[-1:]]
        seen = {"the proposal": plans, "the shot": campaign.next_shot, "the setup": campaign.setup}
        accept = visit.button("Accept these settings", seen, type="primary")

    def edit() -> None:
        campaign.edit(settings, why=why)
        visit.goto = "next"

    if accept:
        visit.do("Accepting…", edit)
    with st.container():
        if not accept:
            _forecast(campaign, settings)
    if device.context:
        _highest(visit)


def _starting_points(campaign: Campaign) -> dict[str, dict[str, float]]:
    defaults, proposal = campaign.default_settings, campaign.proposal
    starts = {"Proposal" if campaign.proposals else "Default settings": defaults}
    for number, other in enumerate(proposal.alternatives if proposal else [], 1):
        starts[f"Alternative {number}"] = defaults | other.controls
    if good := good_shots(campaign.device, campaign.shots):
        starts["Last shot"] = defaults | good[-1].settings
    return starts


def _forecast(campaign: Campaign, settings: dict[str, float]) -> None:
    device, standing = campaign.device, campaign.proposal
    try:
        with busy("Forecasting…"):
            trial = campaign.what_if(settings)
    except InputError as refusal:
        return parts.notice(words.refusal(refusal), "error")
    parts.tiles(views.proposal_tiles(trial, campaign.shots))
    views.freed_strip(trial)
    forecasts = {"These settings": trial.forecast}
    if standing and not standing.stale:
        forecasts[f"Proposal ({chance_text(standing.forecast.p_stable)})"] = standing.forecast
    columns = st.columns(2 if trial.plan.heating else 1, gap="large")
    with columns[0]:
        parts.heading("Survival curve", ending_chances(device, trial.forecast))
        charts.show(charts.survival(forecasts), "survival")
    if trial.plan.heating:
        with columns[1]:
            parts.heading("ECH deposition", "the forecast is for what can be delivered")
            charts.show(charts.deposition(trial), "deposition")
    with st.container(gap="xsmall"):
        for warning in views.warnings(trial):
            parts.notice(warning, "warning")


def _highest(visit: Visit) -> None:
    campaign = visit.campaign
    device, name = campaign.device, campaign.device.context[0]
    with st.expander(f"How high can {words.name(device, name)} go?"):
        with parts.row():
            percent = st.number_input("Least chance of staying stable (%)", 1, 99, 80, 5, width=260)
            asked = visit.button("Find it", {})

        def search() -> None:
            others = {key: value for key, value in campaign.default_context.items() if key != name}
            visit.highest = campaign.revision, campaign.search_highest(name, percent / 100, others)

        if asked:
            visit.do("Searching…", search)
        if visit.highest and visit.highest[1].chance == percent / 100:
            revision, found = visit.highest
            old = " The log has changed since this search." if revision != campaign.revision else ""
            parts.notice(found.describe() + old, "info" if found.proposal else "warning")
            if found.proposal:
                parts.tiles(views.proposal_tiles(found.proposal, campaign.shots))
