"""What the service's routes are given: the campaign, and word of a caller who has gone."""

from typing import Annotated

from anyio import from_thread
from fastapi import Depends, Query, Request

from nextshot.control.campaign import Campaign
from nextshot.data_pipeline.errors import NextshotError
from nextshot.data_pipeline.progress import Progress


async def _campaign(request: Request) -> Campaign:
    return request.app.state.campaign


Shared = Annotated[Campaign, Depends(_campaign)]


def _signed(
    campaign: Shared,
    who: Annotated[str, Query(max_length=80, description="The name in the logbook.")] = "service",
) -> Campaign:
    return campaign.as_user(who)


Signed = Annotated[Campaign, Depends(_signed)]


async def _while_connected(request: Request) -> Progress:
    def progress(stage: str, done: int, total: int) -> None:
        if from_thread.run(request.is_disconnected):
            raise NextshotError("The client has gone, so its work was dropped.")

    return progress


WhileConnected = Annotated[Progress, Depends(_while_connected)]
"""Ends slow work at its next step, once nobody waits for the answer."""
