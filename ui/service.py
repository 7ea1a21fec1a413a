"""The HTTP service: a loaded campaign, for programs and for other hosts."""

import asyncio
import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Annotated, Any

from anyio import from_thread
from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer

from nextshot.control.campaign import Campaign
from nextshot.control.campaign.proposal import forecast_summary
from nextshot.control.export.files import FORMATS, as_zip
from nextshot.control.log.recording import ConflictError
from nextshot.control.report.logbook import LogbookRow
from nextshot.data_pipeline.errors import InputError, NextshotError
from nextshot.data_pipeline.progress import Progress
from nextshot.ui import messages
from nextshot.ui.guard import Guard
from nextshot.ui.slots import Slots
from nextshot.ui.upload_process import read_in_time

PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"model": messages.Problem, "description": description}
    for status, description in {
        400: "The body can't be read.",
        401: "The token is missing or wrong.",
        403: "The request came from another origin's page.",
        413: "The body is too large.",
        422: "Bad input. Nothing was stored.",
        503: "The log or the server is busy, or can't be used. Nothing was stored; try again.",
    }.items()
}
CONFLICT: dict[int | str, dict[str, Any]] = {
    409: {"model": messages.Conflict, "description": "The shot is already recorded, differently."}
}
# The guard checks the token. This only declares it in the schema.
routes = APIRouter(dependencies=[Depends(HTTPBearer(auto_error=False))], responses=PROBLEMS)
planners = Slots(2, "Other plans are still being rehearsed.")
updaters = Slots(1, "An update is under way.")
Rows = list[dict[str, Any]]


def create_service(
    campaign: Campaign, *, token: str | None = None, source: str | None = None
) -> FastAPI:
    """The application. `source` is the only place from which clients can have shots fetched."""
    app = FastAPI(
        title="nextshot",
        version=version("nextshot"),
        description="Between-shot advice. A retry is logged only once.",
        docs_url=None,  # both viewers load their scripts from another host
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.campaign, app.state.source = campaign, source
    app.add_api_route("/health", health, responses={503: PROBLEMS[503]})
    app.include_router(routes)
    app.add_middleware(
        Guard, token=token, health=("/health",), uploads="/upload", writing=("/export",)
    )
    for error in (NextshotError, OSError, RequestValidationError):
        app.add_exception_handler(error, _explain)
    app.add_exception_handler(404, _no_route)
    describe = app.openapi

    def openapi() -> dict[str, Any]:
        """With the settings as they are now, since a goal or a freed actuator changes them."""
        device, schemas = campaign.device, describe()["components"]["schemas"]
        schemas["Settings"] = messages.describe_settings(device, list(device.settings))
        schemas["Context"] = messages.describe_settings(device, device.context)
        return describe()

    app.openapi = openapi  # type: ignore[method-assign]
    return app


def _explain(request: Request, error: Exception) -> Response:
    problem: dict[str, Any] = {"detail": str(error)}
    if isinstance(error, NextshotError):
        problem.update(detail=error.worded(messages.word), field=error.field, remedy=error.remedy)
    status = 422 if isinstance(error, InputError | RequestValidationError) else 503
    if isinstance(error, RequestValidationError):
        problem["detail"] = "; ".join(map(_flaw, error.errors()[:10]))
    elif isinstance(error, ConflictError):
        status = 409
        problem |= {"recorded": error.recorded.summary(), "offered": error.offered.summary()}
    # As ASCII, because a message may quote text that is not valid Unicode.
    return Response(json.dumps(problem), status, media_type="application/json")


def _flaw(error: dict[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON, at character {error['loc'][-1]}: {error['ctx']['error']}"
    if tuple(error["loc"]) == ("body",):
        return "The body must be a JSON object, sent with Content-Type: application/json"
    return f"{'.'.join(map(str, error['loc']))}: {error['msg']}"


def _no_route(request: Request, error: Exception) -> Response:
    return JSONResponse({"detail": "There is no such route. /openapi.json lists them all."}, 404)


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


async def health(campaign: Shared) -> dict[str, str]:
    """Answers without the token, for as long as the log can be read."""
    await asyncio.to_thread(lambda: campaign.revision)  # not in the threads that routes can fill
    return {"status": "ok"}


@routes.get("/status")
def status(campaign: Shared) -> dict[str, Any]:
    """How the campaign stands, as `nextshot status --json` prints it."""
    return campaign.status()


@routes.post("/propose", response_model=messages.Proposal)
def propose(asked: messages.Propose, campaign: Signed) -> Any:
    """Propose the next shot."""
    return campaign.propose(**asked.model_dump()).summary()


@routes.post("/goal")
def goal(asked: messages.Aims, campaign: Signed) -> dict[str, Any]:
    """Set the goal, the requirements or what is free, and return the status."""
    campaign.configure(**asked.model_dump())
    return campaign.status()


@routes.post("/predict", response_model=messages.Forecast)
def predict(asked: messages.Predict, campaign: Shared) -> Any:
    """Forecast a shot with exactly these settings. Nothing is logged."""
    forecast = campaign.predict(**asked.model_dump())
    return forecast_summary(forecast) | {"simulated": campaign.simulated}


@routes.post("/edit", response_model=messages.Proposal)
def edit(asked: messages.Edit, campaign: Signed) -> Any:
    """Accept your own settings. Those left out come from the coming shot's proposal."""
    return campaign.edit(**asked.model_dump()).summary()


@routes.post("/repeat", response_model=messages.Proposal)
def repeat(asked: messages.Repeat, campaign: Signed) -> Any:
    """Accept a past shot's settings once more."""
    return campaign.repeat(**asked.model_dump()).summary()


@routes.get("/proposals/{id}", response_model=messages.Proposal)
def proposal(id: int, campaign: Shared) -> Any:
    return campaign.get_proposal(id).summary()


@routes.post("/proposals/{id}/accept", response_model=messages.Proposal)
def accept(id: int, campaign: Signed, asked: messages.Decide | None = None) -> Any:
    return campaign.accept(id, why=asked.why if asked else "").summary()


@routes.post("/proposals/{id}/reject", response_model=messages.Proposal)
def reject(id: int, campaign: Signed, asked: messages.Decide | None = None) -> Any:
    return campaign.reject(id, why=asked.why if asked else "").summary()


@routes.get(
    "/proposals/{id}/export",
    response_class=Response,
    responses={200: {"content": {"application/zip": {}}}},
)
def export(
    id: int,
    campaign: Signed,
    format: Annotated[str, Query(json_schema_extra={"enum": [*FORMATS]})] = "pcs",
    practice: bool = False,
    preview: bool = False,
) -> Response:
    """A zip of the export and its sidecar. Unless it is a preview, that accepts the proposal."""
    before = campaign.accepted
    files = campaign.export_files(format, practice=practice, proposal=id, preview=preview)
    reply = Response(as_zip(files), media_type="application/zip")
    if before and before != campaign.accepted:
        reply.headers["warning"] = f'299 - "Proposal {id} now replaces proposal {before.id}."'
    return reply


@routes.post("/record", response_model=messages.RecordedShot, responses=CONFLICT)
def record(asked: messages.Record, campaign: Signed, request: Request) -> Any:
    """Record how a shot went."""
    source = request.app.state.source if asked.fetch else None
    if asked.fetch and source is None:
        raise InputError("fetch needs a server that was started with --source. Upload a file.")
    return campaign.record(**asked.model_dump(exclude={"fetch"}), source=source).summary()


async def _content(request: Request) -> bytes:
    return await request.body()


@routes.post(
    "/upload",
    response_model=messages.RecordedShot,
    responses=CONFLICT,
    openapi_extra={
        "requestBody": {
            "required": True,
            "content": {
                "application/octet-stream": {"schema": {"type": "string", "format": "binary"}}
            },
        }
    },
)
def upload(
    shot: int,
    content: Annotated[bytes, Depends(_content)],
    campaign: Signed,
    correct: bool = False,
    proposal: Annotated[int | None, Query(description="The one that it ran, or 0.")] = None,
) -> Any:
    """Record a shot from a file, which is the body."""
    fetched = read_in_time(campaign, "upload", content, shot)
    return campaign.record(shot, source=fetched, proposal=proposal, correct=correct).summary()


@routes.get("/hardware", response_model=list[messages.Gyrotron])
def hardware(campaign: Shared) -> Any:
    return campaign.hardware_state.table(campaign.device)


@routes.post("/hardware", response_model=list[messages.Gyrotron])
def change_hardware(asked: messages.GyrotronChange, campaign: Signed) -> Any:
    """Change one gyrotron's state, which makes earlier proposals stale."""
    return campaign.set_gyrotron(**asked.model_dump()).table(campaign.device)


@routes.get("/history", response_model=list[messages.RecordedShot])
def history(campaign: Shared) -> Any:
    """The recorded shots, as last corrected."""
    return [shot.summary() for shot in campaign.shots]


@routes.get("/logbook")
def logbook(campaign: Shared) -> list[LogbookRow]:
    """Every entry, oldest first."""
    return campaign.logbook()


@routes.post("/notes", status_code=204)
def note(asked: messages.Note, campaign: Signed) -> None:
    campaign.note(**asked.model_dump())


@routes.post("/plan")
def plan(asked: messages.Plan, campaign: Shared, progress: WhileConnected) -> dict[str, Any]:
    """Rehearse a day on each rung of a ladder. Nothing is logged."""
    with planners.taken():
        return campaign.plan(**asked.model_dump(), progress=progress).summary()


@routes.post("/references")
def references(asked: messages.References, campaign: Shared) -> Rows:
    """Rank the archive's shots as references for a wanted scenario."""
    return [asdict(candidate) for candidate in campaign.references(asked.like)]


@routes.get("/queue")
def queue(campaign: Shared) -> Rows:
    """The shots that POST /propose gives first, in order."""
    return campaign.status()["queue"]


@routes.post("/queue")
def enqueue(asked: messages.Enqueue, campaign: Signed) -> Rows:
    """Add shots to the queue."""
    campaign.enqueue(**asked.model_dump())
    return campaign.status()["queue"]


@routes.post("/scan")
def scan(asked: messages.Scan, campaign: Signed) -> Rows:
    """Queue a shot for each value of one setting."""
    campaign.scan(**asked.model_dump())
    return campaign.status()["queue"]


@routes.post("/queue/{id}/remove")
def dequeue(id: int, campaign: Signed) -> Rows:
    campaign.dequeue(id)
    return campaign.status()["queue"]


@routes.post("/tell")
def tell(asked: messages.Tell, campaign: Signed) -> Rows:
    """Say what is known of the machine. The reply lists all that stands."""
    campaign.tell(**asked.model_dump())
    return campaign.status()["told"]


@routes.post("/told/{id}/retract")
def retract(id: int, campaign: Signed) -> Rows:
    campaign.retract(id)
    return campaign.status()["told"]


@routes.post("/advice")
def advice(asked: messages.Advise, campaign: Shared) -> dict[str, Any]:
    """Whether to go on, move on or stop. Nothing is logged."""
    return asdict(campaign.advice(**asked.model_dump())) | {"simulated": campaign.simulated}


@routes.get("/shots/{shot}/explanation")
def explain(shot: int, campaign: Shared) -> dict[str, Any]:
    """What happened in a recorded shot, and whether a setting is to blame."""
    return campaign.explain(shot).summary()


@routes.post("/update")
def update(asked: messages.Update, campaign: Signed, progress: WhileConnected) -> dict[str, Any]:
    """Fine-tune on the campaign's shots. A newer archive or model is given on the server."""
    with updaters.taken():
        done = campaign.update(force=asked.force, progress=progress)
    return done.summary() | {"simulated": campaign.simulated}


@routes.get("/report", response_class=HTMLResponse)
def report(campaign: Shared) -> str:
    """The write-up, as one self-contained page."""
    return campaign.report()
