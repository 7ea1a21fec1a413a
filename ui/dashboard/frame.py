"""The guarded application, and what surrounds every page: navigation, the name, and the log."""

from functools import partial
from importlib import resources
from urllib.parse import quote, unquote

import streamlit as st
from starlette.middleware import Middleware
from streamlit.runtime.scriptrunner import get_script_run_ctx
from streamlit.web.bootstrap import load_config_options

from nextshot.data_pipeline.errors import NextshotError
from nextshot.ui.dashboard import (
    charts,
    logbook,
    model,
    next_shot,
    plan,
    queue,
    record,
    setup,
    start,
    what_if,
    why,
)
from nextshot.ui.dashboard.parts import badge, note_fields_shown, notice
from nextshot.ui.dashboard.room import Room
from nextshot.ui.dashboard.visit import NAMELESS, Visit
from nextshot.ui.dashboard.words import refusal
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
PAGES = {
    "next": ("Next shot", next_shot.draw),
    "record": ("Record", record.draw),
    "why": ("Why", why.draw),
    "what-if": ("What if", what_if.draw),
    "queue": ("Queue", queue.draw),
    "plan": ("Plan", plan.draw),
    "logbook": ("Logbook", logbook.draw),
    "setup": ("Setup", setup.draw),
    "model": ("Model", model.draw),
}
REFRESH_S = 2
NAME_COOKIE = "nextshot_name"
LONGEST_NAME = 40
SVG = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} 32" fill="#0b62a4">{}</svg>'
MARK = (
    '<circle cx="16" cy="16" r="13" fill="none" stroke="#0b62a4" stroke-width="3"/>'
    '<circle cx="19" cy="16" r="5"/>'
)
NAME = '<text x="38" y="24" font-size="23" font-family="sans-serif" textLength="94">nextshot</text>'
# A server with a new token refuses the page's WebSocket, which would only say "Connecting".
ASK_TO_SIGN_IN = """window.nextshotSignIn ??= setInterval(async () => {
  const reply = await fetch("/_stcore/host-config").catch(() => null);
  if (reply?.status === 401) location.reload();
}, 3000);"""
ICON, LOGO = SVG.format(32, MARK), SVG.format(146, MARK + NAME)


def create_dashboard(room: Room, token: str | None = None) -> st.App:
    """Streamlit allows one of these in a process."""
    load_config_options(OPTIONS)

    def script() -> None:
        draw(room)

    guard = Middleware(
        Guard,
        token=token,
        health=("/_stcore/health",),
        uploads="/_stcore/upload_file/",
        sign_in=True,
    )
    return st.App(script, middleware=[guard])


def draw(room: Room) -> None:
    st.set_page_config("nextshot", ICON, layout="wide")
    st.logo(LOGO)
    st.html(resources.files("nextshot.ui.dashboard").joinpath("style.html").read_text("utf-8"))
    if "visit" not in st.session_state:
        name = unquote(st.context.cookies.get(NAME_COOKIE, ""))[:LONGEST_NAME]
        st.session_state.visit = Visit(room, name)
    visit: Visit = st.session_state.visit
    try:
        _draw_page(visit)
    except (NextshotError, OSError) as error:
        notice(refusal(error), "error")


def _draw_page(visit: Visit) -> None:
    shown = PAGES if visit.room.campaign else {"start": ("Start a campaign", start.draw)}
    pages = {
        path: st.Page(partial(page, visit), title=title, url_path=path)
        for path, (title, page) in shown.items()
    }
    page = st.navigation(list(pages.values()), position="top")
    path = next(path for path in pages if pages[path] is page)
    if visit.goto in pages and visit.goto != path:
        st.switch_page(pages[visit.goto])  # `goto` stays, since a refresh can overtake the switch
    visit.goto = None
    visit.turn_to(path)
    pulse = _pulse(visit.room)
    visit.follow_job()
    with st.container(key="corner", horizontal=True, vertical_alignment="center", width="content"):
        if visit.room.campaign and visit.campaign.simulated:
            st.html(badge("Simulated: not a real machine", "warning"), width="content")
        _ask_name(visit)
        _follow(visit, pulse, _asked_page())
    status = st.container(key="busy-status")
    outdated = visit.campaign.outdated_exports if visit.room.campaign else {}
    notice(outdated.get(visit.name, ""), "warning")
    visit.answered = False
    with st.container():
        page.run()
    note_fields_shown()
    visit.drop_click()
    with status:
        notice(f"{visit.job.what} {visit.job.stage}" if visit.job else "")
        notice("" if visit.answered else visit.refusal or "", "error")
    if visit.news:
        st.toast(visit.news)
        visit.news = None


def _ask_name(visit: Visit) -> None:
    visit.who = st.text_input(
        "Your name, for the logbook",
        visit.who,
        max_chars=LONGEST_NAME,
        key="who",
        placeholder=f"Your name ({NAMELESS})",
        icon=":material/person:",
        label_visibility="collapsed",
        width=210,
    )
    cookie = f"{NAME_COOKIE}={quote(visit.who, safe='')}; path=/; samesite=lax"
    with st.container(key="hidden"):
        script = f"<script>document.cookie = '{cookie}'; {ASK_TO_SIGN_IN}</script>"
        st.html(script, unsafe_allow_javascript=True)
        if visit.download:
            st.html(visit.download, unsafe_allow_javascript=True)


def _pulse(room: Room) -> object:
    """Changes whenever a page would look different."""
    inbox, revision = room.inbox, room.campaign and room.campaign.revision
    arrivals = [held.id for held in inbox.waiting.values()]
    work = room.job and (room.job.stage, room.job.finished.is_set())
    return revision, arrivals, inbox.watching, str(inbox.last_refusal), work


def _asked_page() -> str | None:
    """The page that the browser was on when it asked for this run."""
    context = get_script_run_ctx()
    return context.page_script_hash if context else None


@st.fragment(run_every=REFRESH_S)
def _follow(visit: Visit, drawn: object, page: str | None) -> None:
    """Redraw when another browser, the command line or the service has written."""
    if _asked_page() != page:  # sent before a switch of page, this refresh has blanked the new one
        visit.goto = visit.page
        st.rerun()
    try:
        changed = _pulse(visit.room) != drawn
    except NextshotError:
        changed = True
    if changed:
        st.rerun()
