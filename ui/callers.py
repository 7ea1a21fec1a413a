"""The campaign that the service's routes work on, as it is or signed by the caller."""

from typing import Annotated

from fastapi import Depends, Query, Request

from nextshot.control.campaign import Campaign


def _campaign(request: Request) -> Campaign:
    return request.app.state.campaign


Shared = Annotated[Campaign, Depends(_campaign)]


def _signed(
    campaign: Shared,
    who: Annotated[str, Query(max_length=80, description="The name in the logbook.")] = "service",
) -> Campaign:
    return campaign.as_user(who)


Signed = Annotated[Campaign, Depends(_signed)]
