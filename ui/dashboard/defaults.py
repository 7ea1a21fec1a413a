"""What the input fields start from."""

from nextshot.control.campaign import Campaign


def usual_settings(campaign: Campaign) -> dict[str, float]:
    """The newest proposal, a past shot, or else mid-range."""
    device, reference = campaign.device, campaign.setup.scenario.reference_info
    spans = {name: spec.range for name, spec in device.settings.items()} | campaign.limits
    settings = {name: sum(span) / 2 for name, span in spans.items()}
    if reference:
        settings |= {name: float(f"{value:.3g}") for name, value in reference.settings.items()}
    for shot in campaign.shots:
        settings |= shot.settings
    for proposal in campaign.proposals[-1:]:
        settings |= proposal.settings
    return settings


def usual_context(campaign: Campaign) -> dict[str, float]:
    settings = usual_settings(campaign)
    return {name: settings[name] for name in campaign.device.context}


def coming_shot(campaign: Campaign) -> int:
    """The shot that the newest proposal is for, unless the day has gone past that.

    A withdrawal drops that number too, since it may have followed from a mistyped one.
    """
    for proposal in campaign.proposals[-1:]:
        if (
            proposal.shot != campaign.next_shot
            and all(record.shot < proposal.shot for record in campaign.shots)
            and all(row.kind != "withdrawal" for row in campaign.logbook()[proposal.id :])
        ):
            return proposal.shot
    return campaign.next_shot
