"""Shots as flat rows, for tables and JSON."""

from collections.abc import Mapping
from typing import Any

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.shot import ShotInfo

FIRST = ("onset", "stable_until", "outcome")
NESTED = {"settings", "scenario", "provenance", "stated", "label", "origins", "planned"}


def flat_row(device: Device, fields: Mapping[str, Any]) -> dict[str, Any]:
    """The shot, each setting, the outcome and then the other fields, with None for no value."""
    row = {"shot": fields["shot"], **{n: fields["settings"].get(n) for n in device.settings}}
    for name in (*FIRST, *(name for name in fields if name not in NESTED)):
        value = fields[name]
        row.setdefault(name, ("; ".join(value) or None) if isinstance(value, list) else value)
    return row


def archive_row(device: Device, info: ShotInfo) -> dict[str, Any]:
    return flat_row(device, info.model_dump(mode="json") | {"outcome": info.outcome})
