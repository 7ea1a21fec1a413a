"""What surrounds every page: navigation, the operator's name, and keeping up with the log."""

from functools import partial
from importlib import resources
from urllib.parse import quote, unquote

import streamlit as st

from nextshot.data_pipeline.errors import NextshotError
from nextshot.ui.dashboard import logbook, model, next_shot, record, setup, start, what_if, why
from nextshot.ui.dashboard.parts import badge, notice
from nextshot.ui.dashboard.room import Room
from nextshot.ui.dashboard.visit import NAMELESS, Visit
from nextshot.ui.dashboard.words import refusal

PAGES = {
    "next": ("Next shot", next_shot.draw),
    "record": ("Record", record.draw),
    "why": ("Why", why.draw),
    "what-if": ("What if", what_if.draw),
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
ICON, LOGO = SVG.format(32, MARK), SVG.format(146, MARK + NAME)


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
    if visit.goto:
        path, visit.goto = visit.goto, None
        st.switch_page(pages[path])
    with st.container(key="corner", horizontal=True, vertical_alignment="center", width="content"):
        if visit.room.campaign and visit.campaign.simulated:
            st.html(badge("Simulated: not a real machine", "warning"), width="content")
        _ask_name(visit)
        _follow(visit.room, _pulse(visit.room))
    with st.container():
        page.run()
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
        st.html(f"<script>document.cookie = '{cookie}'</script>", unsafe_allow_javascript=True)


def _pulse(room: Room) -> object:
    """Changes whenever a page would look different."""
    inbox, revision = room.inbox, room.campaign and room.campaign.revision
    arrivals = [held.id for held in inbox.waiting.values()]
    return revision, arrivals, inbox.watching, str(inbox.last_refusal)


@st.fragment(run_every=REFRESH_S)
def _follow(room: Room, drawn: object) -> None:
    """Redraw when another browser, the command line or the service has written."""
    try:
        changed = _pulse(room) != drawn
    except NextshotError:
        changed = True
    if changed:
        st.rerun()
