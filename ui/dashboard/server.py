"""The dashboard as a guarded ASGI application."""

import streamlit as st
from starlette.middleware import Middleware
from streamlit.web.bootstrap import load_config_options

from nextshot.ui.dashboard import charts, frame
from nextshot.ui.dashboard.room import Room
from nextshot.ui.guard import LARGEST_UPLOAD, MEGABYTE, Guard

OPTIONS = {
    "browser.gatherUsageStats": False,
    "client.showErrorDetails": "none",
    "client.toolbarMode": "minimal",
    # A second click then waits for the first one's work, rather than running beside it.
    "runner.fastReruns": False,
    # With the models in memory, a full collection after every click is a visible pause.
    "runner.postScriptGC": False,
    "server.fileWatcherType": "none",
    "server.headless": True,
    "server.maxUploadSize": LARGEST_UPLOAD // MEGABYTE,
    "theme.base": "light",
    "theme.baseFontSize": 16,
    "theme.borderColor": charts.RULE,
    "theme.primaryColor": charts.BLUE,
    "theme.secondaryBackgroundColor": "#f1f4f7",
    "theme.textColor": charts.INK,
}


def create_dashboard(room: Room, token: str | None = None) -> st.App:
    """Streamlit allows one of these in a process."""
    load_config_options(OPTIONS)

    def draw() -> None:
        frame.draw(room)

    guard = Middleware(
        Guard,
        token=token,
        health=("/_stcore/health",),
        uploads="/_stcore/upload_file/",
        sign_in=True,
    )
    return st.App(draw, middleware=[guard])
