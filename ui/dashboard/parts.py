"""Pieces of pages. Text goes through here and never through Markdown, so it stays text."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import streamlit as st
from markupsafe import Markup
from streamlit.delta_generator import DeltaGenerator

from nextshot.control.wording import decimals
from nextshot.data_pipeline.device import Device
from nextshot.ui.dashboard import words

Tone = Literal["info", "good", "warning", "error"]
LONG_CELL = 18


def title(text: str, aside: str = "") -> None:
    st.html(Markup('<div class="title"><h1>{}</h1><span>{}</span></div>').format(text, aside))


def heading(text: str, aside: str = "") -> None:
    st.html(Markup('<div class="title"><h2>{}</h2><span>{}</span></div>').format(text, aside))


def row() -> DeltaGenerator:
    """Fields side by side, on one baseline."""
    return st.container(horizontal=True, vertical_alignment="bottom")


def heading_row(text: str, aside: str = "") -> DeltaGenerator:
    """A heading with room for controls at its right, which is as tall without them."""
    line = st.container(horizontal=True, vertical_alignment="center", height=40, border=False)
    with line:
        heading(text, aside)
    return line


def quiet(text: str) -> None:
    st.html(Markup('<p class="quiet">{}</p>').format(text))


def notice(text: str, tone: Tone = "info") -> None:
    """With no text it holds the place, since a field that is moved loses what is being typed."""
    if not text:
        st.empty()
        return
    role = "alert" if tone == "error" else "status"
    st.html(Markup('<div class="notice {}" role="{}">{}</div>').format(tone, role, text))


def badge(text: str, tone: Tone) -> Markup:
    return Markup('<span class="badge {}">{}</span>').format(tone, text)


def points(lines: Iterable[str]) -> None:
    st.html(Markup('<ul class="points">{}</ul>').format(_each("<li>{}</li>", lines)))


def tile(name: str, value: str, unit: str, below: str, *, main: bool = False) -> Markup:
    template = (
        '<div class="tile {}"><span>{}</span><b>{} <small>{}</small></b><span>{}</span></div>'
    )
    return Markup(template).format("main" if main else "", name, value, unit, below)


def tiles(items: Iterable[Markup], *, faded: bool = False, slim: bool = False) -> None:
    style = " ".join(name for name, wanted in (("faded", faded), ("slim", slim)) if wanted)
    st.html(Markup('<div class="tiles {}">{}</div>').format(style, Markup().join(items)))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    body = _each("<tr>{}</tr>", (Markup().join(map(_cell, cells)) for cells in rows))
    template = '<table class="plain"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>'
    st.html(Markup(template).format(_each("<th>{}</th>", header), body))


def _cell(value: object) -> Markup:
    text = "–" if value is None else str(value)
    return Markup('<td class="{}">{}</td>').format("long" if len(text) > LONG_CELL else "", text)


def _each(template: str, items: Iterable[str]) -> Markup:
    return Markup().join(Markup(template).format(item) for item in items)


def download(label: str, make: Callable[[], str], name: str, mime: str) -> None:
    st.download_button(label, make, name, mime, on_click="ignore", icon=":material/download:")


def following(key: str, stored: object) -> str:
    """The key of a field that shows `stored`, and follows it until something else is typed."""
    state, last = st.session_state, f"{key}-stored"
    if key not in state or state[key] == state.get(last) != stored:
        state[key] = stored
    elif key not in state.get("fields-shown", ()):
        state[key] = state[key]
    state[last] = stored
    state.setdefault("fields-drawn", set()).add(key)
    return key


def resend_fields() -> None:
    """Send each field's value to the browser until a drawing is complete.

    Streamlit sends it once. A field that comes back before any drawing has finished without it, as
    on a slow server, would otherwise come back empty or off, and that would count as typed.
    """
    st.session_state["fields-shown"] = set()


def note_fields_shown() -> None:
    st.session_state["fields-shown"] = st.session_state.pop("fields-drawn", set())


def number_input(label: str, stored: float | None, key: str, **options: Any) -> Any:
    """A `following` number. With a `placeholder` it may be empty; without, empty is `stored`."""
    optional = "placeholder" in options
    if not optional and stored is not None:
        options["placeholder"] = options.get("format", "%d") % stored
    typed = st.number_input(label, value=None, key=following(key, stored), **options)
    return typed if optional or typed is not None else stored


def text_input(label: str, stored: str, key: str, **options: Any) -> str:
    return st.text_input(label, key=following(key, stored), **options)


def choice(label: str, among: Iterable[str], stored: str, key: str, **options: Any) -> Any:
    """A `following` row of buttons, of which one is always pressed."""
    key = following(key, stored)
    return st.segmented_control(label, list(among), required=True, key=key, **options)


def switch(label: str, among: Iterable[Any], **options: Any) -> Any:
    """A row of buttons that turn a part of the page. It starts at the first, and shows no label."""
    among = list(among)
    options |= {"required": True, "label_visibility": "collapsed"}
    return st.segmented_control(label, among, default=among[0], **options)


def setting_input(
    device: Device, setting: str, stored: float | None, key: str, prefix: str = "", **options: Any
) -> Any:
    """It has no bounds, since the campaign refuses bad values."""
    places = decimals(device, setting)
    options |= {"step": 5 * 10.0**-places if places else 10.0, "format": f"%.{places}f"}
    return number_input(words.label(device, setting, prefix), stored, f"{key}-{setting}", **options)


def time_input(device: Device, label: str, stored: float | None, key: str, **options: Any) -> Any:
    places = len(f"{device.time.step:.9f}".rstrip("0").partition(".")[2])
    options |= {"step": device.time.step, "format": f"%.{places}f"}
    return number_input(f"{label} (s)", stored, key, **options)
