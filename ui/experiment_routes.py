"""The service's routes for an experiment as a whole. `service.py` mounts them."""

from dataclasses import asdict
from typing import Any

from fastapi import APIRouter
from fastapi.responses import HTMLResponse
from pydantic import Field

from nextshot.control.log.entries import Role
from nextshot.ui.callers import Shared, Signed, WhileConnected
from nextshot.ui.messages import Asked, Context, Decide, Settings
from nextshot.ui.slots import Slots

routes = APIRouter()
planners = Slots(2, "Other plans are still being rehearsed.")
updaters = Slots(1, "An update is under way.")
SERIES = "One setting's values, as in {}, or a list of them by its name."
Series = str | dict[str, list[float]]


class Plan(Asked):
    ladder: Series | None = Field(None, description=SERIES.format("beta_n=2.8:3.4:0.2"))
    context: Context = Context({})
    shots: int | None = Field(None, description="In a day.")
    without: list[list[str]] | None = Field(None, description="Sets of gyrotrons that are out.")
    day: str | None = Field(None, description="The run day, as in 2025-03-14.")


class Addition(Decide):
    again: bool = Field(False, description="Add them even if your last addition was the same.")


class Enqueue(Addition):
    role: Role
    settings: Settings = Settings({})
    count: int = 1


class Scan(Addition):
    scan: Series = Field(description=SERIES.format("ech_center=0.4:0.5:0.05"))
    settings: Settings = Settings({})


class Tell(Decide):
    changed: bool = Field(False, description="The machine has just been worked on.")
    offset: Settings = Field(Settings({}), description="How much higher than set each comes out.")
    q2: float | None = Field(None, description="The measured radius of q=2, in rho.")
    since: int | None = Field(None, description="The first shot; by default, the coming one.")
    unchanged: bool = Field(False, description="Nothing has been done to it since the last shot.")


class Advise(Asked):
    context: Context = Context({})


class References(Asked):
    like: dict[str, float] = Field(description='The wanted scenario, as in {"ip": 1.0}.')


class Update(Asked):
    force: bool = Field(False, description="Take the new model even if it forecasts worse.")


Rows = list[dict[str, Any]]


@routes.post("/plan")
def plan(asked: Plan, campaign: Shared, progress: WhileConnected) -> dict[str, Any]:
    """Rehearse a day on each rung of a ladder. Nothing is logged."""
    with planners.taken():
        return campaign.plan(**asked.model_dump(), progress=progress).summary()


@routes.post("/references")
def references(asked: References, campaign: Shared) -> Rows:
    """Rank the archive's shots as references for a wanted scenario."""
    return [asdict(candidate) for candidate in campaign.references(asked.like)]


@routes.get("/queue")
def queue(campaign: Shared) -> Rows:
    """The shots that POST /propose gives first, in order."""
    return campaign.status()["queue"]


@routes.post("/queue")
def enqueue(asked: Enqueue, campaign: Signed) -> Rows:
    """Add shots to the queue."""
    campaign.enqueue(**asked.model_dump())
    return campaign.status()["queue"]


@routes.post("/scan")
def scan(asked: Scan, campaign: Signed) -> Rows:
    """Queue a shot for each value of one setting."""
    campaign.scan(**asked.model_dump())
    return campaign.status()["queue"]


@routes.post("/queue/{id}/remove")
def dequeue(id: int, campaign: Signed) -> Rows:
    campaign.dequeue(id)
    return campaign.status()["queue"]


@routes.post("/tell")
def tell(asked: Tell, campaign: Signed) -> Rows:
    """Say what is known of the machine. The reply lists all that stands."""
    campaign.tell(**asked.model_dump())
    return campaign.status()["told"]


@routes.post("/told/{id}/retract")
def retract(id: int, campaign: Signed) -> Rows:
    campaign.retract(id)
    return campaign.status()["told"]


@routes.post("/advice")
def advice(asked: Advise, campaign: Shared) -> dict[str, Any]:
    """Whether to go on, move on or stop. Nothing is logged."""
    return asdict(campaign.advice(**asked.model_dump())) | {"simulated": campaign.simulated}


@routes.get("/shots/{shot}/explanation")
def explain(shot: int, campaign: Shared) -> dict[str, Any]:
    """What happened in a recorded shot, and whether a setting is to blame."""
    return campaign.explain(shot).summary()


@routes.post("/update")
def update(asked: Update, campaign: Signed, progress: WhileConnected) -> dict[str, Any]:
    """Fine-tune on the campaign's shots. A newer archive or model is given on the server."""
    with updaters.taken():
        done = campaign.update(force=asked.force, progress=progress)
    return done.summary() | {"simulated": campaign.simulated}


@routes.get("/report", response_class=HTMLResponse)
def report(campaign: Shared) -> str:
    """The write-up, as one self-contained page."""
    return campaign.report()
