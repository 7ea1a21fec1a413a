"""Why the proposal is what it is."""

import streamlit as st

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import Proposal
from nextshot.control.wording import ending_chances, signal_label
from nextshot.data_pipeline.device.freeing import TIMING
from nextshot.models.observation import Observation
from nextshot.ui.dashboard import charts, parts, words
from nextshot.ui.dashboard.visit import Visit, busy


def draw(visit: Visit) -> None:
    campaign, proposal = visit.campaign, visit.campaign.proposal
    if proposal is None:
        parts.title("Why")
        return parts.notice("There is no proposal to explain. Ask for one under Next shot.")
    _maps(campaign, proposal)
    left, right = st.columns(2, gap="large")
    with left:
        if proposal.reasons:
            parts.heading("Why these settings")
            parts.quiet(" ".join(proposal.reasons))
        parts.heading("What seems to have changed")
        hypotheses = campaign.hypotheses()
        parts.points(hypotheses or ["Nothing stands out from what earlier shots led to expect."])
    with right:
        _nearest(campaign, proposal)
    left, right = st.columns(2, gap="large")
    with left:
        median = proposal.forecast.median_onset
        parts.heading_row("Survival curve", f"median onset {words.time(median)}" if median else "")
        charts.show(charts.survival({"Proposal": proposal.forecast}), "survival")
        parts.quiet(words.sentence(ending_chances(campaign.device, proposal.forecast)))
    with right:
        _predicted(proposal)


def _maps(campaign: Campaign, proposal: Proposal) -> None:
    device = campaign.device
    names, y = [*device.controls, *device.context], None

    def choose(label: str, options: list[str], index: int) -> str:
        return st.selectbox(label, options, index, lambda name: words.name(device, name), width=200)

    with parts.row():
        parts.title("Why", f"the chance that shot {proposal.shot} stays stable")
        x = choose("Across", names, 0)
        if others := [name for name in names if name != x]:
            power = device.heating.power if device.heating else None
            y = choose("Up", others, others.index(power) if power in others else 0)
    if proposal.stale:
        parts.notice(
            "The proposal is out of date. The maps already know what came since.", "warning"
        )
    with busy("Mapping the chances…"):
        chances = campaign.stability_map(proposal.settings, x, y, points=30)
        archived, own = campaign.observations()
    titles = {"prior": "The dynamics model alone"} if campaign.model_folder else {}
    titles["posterior"] = f"After {len(archived)} archived shots and {len(own)} of this campaign"
    best = max(float(chances[name].max()) for name in titles)
    columns = st.columns(len(titles), gap="large")
    for column, (name, title) in zip(columns, titles.items(), strict=True):
        with column:
            parts.heading(title)
            figure = charts.stability_map(device, chances[name], best, proposal, archived, own)
            charts.shade_outside(figure, device, campaign.limits, x, y)
            charts.show(figure, name, 360)
    held = ", ".join(
        f"{words.name(device, name)} {words.amount(device, name, value)}"
        for name, value in proposal.settings.items()
        if name not in (x, y)
    )
    parts.quiet(
        "Small marks are the archive's shots, and large ones this campaign's. "
        + ("Grey is outside the limits. " if campaign.limits.keys() & {x, y} else "")
        + "Traces show ECH's times only within flat-top. " * bool({x, y} & {*TIMING})
        + (f"The maps hold {held}; past shots had other values." if held else "")
    )


def _nearest(campaign: Campaign, proposal: Proposal) -> None:
    device, trips = campaign.device, campaign.trips()

    def result(shot: Observation) -> str:
        if shot.shot in trips:
            return f"Unknown after a gyrotron trip at {words.time(trips[shot.shot])}"
        name = words.sentence(device.endings[shot.ending or device.event_key].name)
        return (f"{name} at " if shot.event else "Stable until ") + words.time(shot.time)

    def setting(shot: Observation, name: str) -> str:
        known = dict(zip(TIMING, shot.heating_window or (), strict=False)) | dict(shot.settings)
        return words.number(device, name, known[name]) if name in known else "unknown"

    parts.heading("The nearest past shots")
    parts.table(
        ["Shot", *(words.label(device, name) for name in device.settings), "Result"],
        (
            [shot.shot, *(setting(shot, name) for name in device.settings), result(shot)]
            for shot in campaign.nearest(proposal.settings)
        ),
    )


def _predicted(proposal: Proposal) -> None:
    device, traces = proposal.device, proposal.predicted
    if traces is None:
        parts.heading_row("Predicted traces")
        return parts.quiet("This campaign has no dynamics model, so it predicts no traces.")
    with parts.heading_row("Predicted traces", "if it stays stable"):
        signal = st.selectbox(
            "Signal",
            [str(name) for name, band in traces.items() if "rho" not in band.dims],
            format_func=lambda name: signal_label(device, name),
            label_visibility="collapsed",
            width=240,
        )
    if signal:
        figure = charts.predicted(device, signal, traces[signal], proposal.reference_shot)
        charts.show(figure, "predicted")
