"""Device files as TOML tables, with the built-in DIII-D for them to extend."""

import re
import tomllib
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from nextshot.data_pipeline.errors import Command, InputError
from nextshot.data_pipeline.files import encoding_of

BUILT_IN = "DIII-D"
LOCKING = "dusbradial"  # the signal that came with its endings
MOST_BYTES = 1_000_000
MOST_DOTS = 16
SETTING_KEYS, SIGNAL_KEYS = ("setting", "center", "width", "power"), ("signal", "profile", "total")
TO_EDIT = ("For one to edit, run ", Command("device"), ".")
HINTS = {
    r"^\s*```": "Remove the ``` lines",
    r"[\u2018-\u201e]": "Use straight quotes",
    r'"[^"]*\\[^"\\nt]': "Put names with backslashes in 'single quotes'",
    r"=\s*\d+,\d+\s*$": "Write numbers with a decimal point",
}


def built_in_text() -> str:
    """The built-in device's file, with its comments."""
    folder = resources.files("nextshot.data_pipeline.device") / "diii-d"
    parts = sorted(folder.iterdir(), key=lambda part: part.name)
    return "\n".join(part.read_text("utf-8") for part in parts if part.name.endswith(".toml"))


def read_device_table(path: Path | None) -> dict[str, Any]:
    """A device file's table, laid over the built-in one if it `extends` that."""
    if path is None or (str(path).upper() == BUILT_IN and not path.is_file()):
        return tomllib.loads(built_in_text())
    table = _parse(path)
    if "extends" not in table:
        return table
    if str(base := table.pop("extends")).upper() != BUILT_IN:
        raise InputError(f'{path} extends "{base}", but only "{BUILT_IN}" is built in.')
    built_in = read_device_table(None)
    _drop_foreign_scans(built_in["hardware"], table.get("hardware"))
    _require_own_hardware(path, built_in["hardware"], table.get("hardware"))
    _drop_foreign_endings(built_in, _merge(built_in, table))
    merged: dict[str, Any] = {"other_endings": {}} | _merge(built_in, table)
    if isinstance(own := table.get("waveforms", [None]), list) and own:
        kept = _kept_waveforms(built_in["waveforms"], own, merged.get("settings"))
        merged["waveforms"] = kept + table.get("waveforms", [])
    return merged


def with_endings(table: dict[str, Any]) -> dict[str, Any]:
    """A description from before there were endings, with DIII-D's if it has DIII-D's event."""
    if "other_endings" in table or not _has_built_in_event(table):
        return table
    built_in = read_device_table(None)
    _drop_foreign_endings(built_in, table)
    event = {"key": built_in["event"]["key"]} | table["event"]
    if isinstance(second := event.get("second_mode"), dict):
        event["second_mode"] = second | {"ending": built_in["event"]["second_mode"]["ending"]}
    signals = dict(table.get("signals", {}))
    signals.setdefault(LOCKING, built_in["signals"][LOCKING])
    return table | {"event": event, "other_endings": built_in["other_endings"], "signals": signals}


def _has_built_in_event(table: dict[str, Any]) -> bool:
    with suppress(LookupError, TypeError):
        is_like = "n1rms" in table["signals"] or table["name"] == BUILT_IN
        return is_like and table["event"]["name"] == "tearing mode"
    return False


def _drop_foreign_endings(built_in: dict[str, Any], site: dict[str, Any]) -> None:
    """A site inherits no endings if it has another event, and no surface without its profile."""
    event = built_in["event"]
    if not _has_built_in_event(site):
        built_in["other_endings"] = {}
        del event["key"], event["second_mode"]["ending"]
        del built_in["signals"][LOCKING], built_in["sources"]["mdsplus"][LOCKING]
    for ending in (event, *built_in["other_endings"].values()):
        with suppress(LookupError, TypeError):
            surface = ending.pop("surface")
            if site["signals"][surface["profile"]]["profile"]:
                ending["surface"] = surface


def _kept_waveforms(built_in: list[dict[str, str]], own: list[Any], settings: Any) -> list[Any]:
    """Those whose settings remain, and for which the site has no waveform of its own."""

    def names(waveform: Any, keys: tuple[str, ...]) -> set[str]:
        return {
            str(waveform[key]) for key in keys if isinstance(waveform, dict) and key in waveform
        }

    taken = {name for waveform in own for name in names(waveform, SETTING_KEYS)}
    driven = {name for waveform in own for name in names(waveform, SIGNAL_KEYS)}
    left = settings.keys() - taken if isinstance(settings, dict) else set()
    return [
        waveform
        for waveform in built_in
        if names(waveform, SETTING_KEYS) <= left and driven.isdisjoint(names(waveform, SIGNAL_KEYS))
    ]


def _drop_foreign_scans(example: dict[str, Any], site: Any) -> None:
    """A scan belongs to the rows that it was traced with, so a site's own rows inherit none."""
    for name, table in example["tables"].items():
        with suppress(LookupError, TypeError, AttributeError):
            own = site["tables"][name]
            if own.keys() & {"angle", "center", "width"} and own.get("by_field") is not False:
                del table["by_field"]


def _require_own_hardware(path: Path, example: dict[str, Any], site: Any) -> None:
    """Example figures must not pass for a site's own, since those unlock real targets."""
    if not isinstance(site, dict) or site.get("illustrative", True) is True:
        return
    if kept := [key for key in _inherited(example, site) if not key.startswith("signals")]:
        raise InputError(
            f"{path} says that its hardware is not illustrative, but inherits example figures: "
            f"{', '.join(kept)}. Give your own for each, or remove those that you don't have, "
            "as in hardware.gyrotrons.G4 = false."
        )


def _inherited(base: dict[str, Any], site: dict[str, Any]) -> Iterator[str]:
    """The dotted keys of `base` that `site` neither replaces nor removes."""
    for key, value in base.items():
        if key not in site:
            yield key
        elif isinstance(value, dict) and isinstance(site[key], dict):
            yield from (f"{key}.{inner}" for inner in _inherited(value, site[key]))


def _parse(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise InputError(f"There is no device file {path}. ", *TO_EDIT)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is over {MOST_BYTES / 1e6:g} MB, so it is not a device file.")
    content = path.read_bytes()
    if (encoding := encoding_of(content)) is None or not content.strip():
        raise InputError(f"{path} is empty or not text. ", *TO_EDIT)
    text = content.decode(encoding, errors="replace").rstrip("\x1a\0").lstrip("\ufeff")
    text = re.sub(r"\r++\n?", "\n", unicodedata.normalize("NFC", text)).replace("\u00a0", " ")
    # tomllib's time and memory grow with the square of a dotted key's length.
    bare = re.sub(r""""(?:[^"\\\n]|\\.)*+"?|'[^'\n]*+'?|#.*""", "", text)
    if any(part.count(".") > MOST_DOTS for part in re.split("[,\n]", bare)):
        raise InputError(f"{path} has a key with over {MOST_DOTS} dots, as no device file has.")
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1][:200] if place else ""
        hint = next((hint for sign, hint in HINTS.items() if re.search(sign, line)), "Correct it")
        raise InputError(
            f"{path} is not valid TOML: {str(error).split('; use')[0]}. {hint}."
        ) from error


def _merge(base: dict[str, Any], site: dict[str, Any], depth: int = -1) -> dict[str, Any]:
    """Tables merge by key, down to `depth`, and `false` removes an entry."""
    merged = dict(base)
    for key, value in site.items():
        old = base.get(key)
        if value is False and old is not None and not isinstance(old, bool):
            del merged[key]
        elif isinstance(old, dict) and isinstance(value, dict) and depth != 0:
            # A node is replaced whole, so that a new name never inherits the old one's unit.
            merged[key] = _merge(old, value, 1 if key == "sources" else depth - 1)
        else:
            merged[key] = value
    return merged
