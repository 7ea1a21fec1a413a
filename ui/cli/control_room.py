"""The two servers: the operator's dashboard and the HTTP service."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import nextshot
from nextshot.data_pipeline.errors import InputError
from nextshot.ui.cli import options
from nextshot.ui.cli.common import show_progress

app = typer.Typer()

HostOption = Annotated[
    str, Option(help="The address to listen on. Any but loopback needs NEXTSHOT_TOKEN.")
]
PortOption = Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")]
SourceOption = Annotated[
    str | None,
    Option(
        envvar="NEXTSHOT_SOURCE",
        help="Where new shots are fetched from: an mdsplus:// URL, a file or a folder.",
    ),
]


@app.command()
def dashboard(
    folder: options.Folder,
    port: PortOption = 8501,
    host: HostOption = "127.0.0.1",
    source: SourceOption = None,
    archive: Annotated[
        list[Path] | None,
        Option(exists=True, help="One to start from, or to update to. Repeatable."),
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(exists=True, help="One to start with, or to update to. Repeatable."),
    ] = None,
    replay: Annotated[
        list[Path] | None,
        Option(exists=True, help="A replay's report, or its folder, to show. Repeatable."),
    ] = None,
    practice: Annotated[
        bool, Option("--practice", help="Make the folder a day on the virtual tokamak.")
    ] = False,
) -> None:
    """Open the operator's dashboard, and print its address."""
    from nextshot.ui import guard

    token = guard.read_token()
    with guard.reserve(host, port, token) as listener:
        from nextshot.ui.dashboard.frame import create_dashboard
        from nextshot.ui.dashboard.room import Room

        room = Room(folder, source, archive or [], model or [], replay or [])
        if practice:
            with show_progress() as progress:
                room.start_practice(progress)
        elif not (room.campaign or room.can_start):
            raise InputError(
                f"{folder} is not a campaign. To start one in a new folder, add --archive; for a "
                "day on the virtual tokamak, add --practice."
            )
        if room.campaign:
            room.campaign.load()
        guard.run(create_dashboard(room, token), listener)


@app.command()
def serve(
    folder: options.Folder,
    port: PortOption = 8000,
    host: HostOption = "127.0.0.1",
    source: SourceOption = None,
) -> None:
    """Serve a campaign over HTTP, and print its address. The schema is at /openapi.json."""
    from nextshot.ui import guard

    token = guard.read_token()
    with guard.reserve(host, port, token) as listener:
        from nextshot.ui.service import create_service

        campaign = nextshot.Campaign.open(folder)
        campaign.load()
        guard.run(create_service(campaign, token=token, source=source), listener)
