"""What the archive says about a reference shot's scenario."""

from collections.abc import Sequence

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.observation import departures, scenario_distances

ANCHORS = 32


def similar_shots(
    device: Device, infos: Sequence[ShotInfo], reference: ShotInfo | None
) -> list[ShotInfo]:
    return [info for info in infos if not departures(device, reference, info)]


def nearest_in_scenario(
    device: Device, infos: Sequence[ShotInfo], reference: ShotInfo
) -> list[int]:
    """The shots most like the reference in scenario; where that can't tell, the latest."""

    def remoteness(info: ShotInfo) -> tuple[float, int]:
        return sum(d**2 for d in scenario_distances(device, reference, info).values()), -info.shot

    return [info.shot for info in sorted(infos, key=remoteness)[:ANCHORS]]


def typical_shot(device: Device, infos: Sequence[ShotInfo]) -> int:
    """A recent, long-lived shot near the middle of the commonest scenario."""
    usable = [info for info in infos if info.survived is not None and info.start is not None]
    if not usable:
        raise InputError("No shot has both traces and an outcome, so none can be the reference.")
    usable = usable[-300:]
    scenario = max((similar_shots(device, usable, info) for info in reversed(usable)), key=len)
    lasted = np.median([info.survived for info in scenario if info.survived is not None])
    scenario = [info for info in scenario if (info.survived or 0) >= lasted]
    described = [info.scenario | info.settings for info in scenario]
    names = sorted({name for values in described for name in values})
    table = np.array([[values.get(name, np.nan) for name in names] for values in described])
    oddness = np.abs(table - np.nanmedian(table, 0)) / (np.nanstd(table, 0) + 1e-12)
    return scenario[int(np.nan_to_num(oddness, nan=3).sum(1).argmin())].shot


def usual_span(
    device: Device, similar: Sequence[ShotInfo], reference: ShotInfo | None
) -> tuple[float, float]:
    """When the risk starts, and the time that a shot should reach; in s."""
    onsets = [info.onset for info in similar if info.onset is not None]
    starts = [info.start for info in similar if info.start is not None]
    if reference is not None and reference.start is not None:
        start = reference.start
    elif starts:
        start = float(np.median(starts))
    else:
        start = device.time.start + 0.9 * (min(onsets, default=0.0) - device.time.start) * bool(
            onsets
        )
    if device.time.horizon is not None:
        return start, device.time.horizon
    # A shot that tore or was cut short may have a shorter flat-top than was planned.
    own = None if reference is None else reference.end or reference.stable_until
    if reference is not None and own is not None and reference.stable_until is not None:
        return start, own
    ends = [info.stable_until for info in similar if info.stable_until is not None]
    ends = ends or [info.end for info in similar if info.end is not None]
    usual = float(np.median(ends)) if ends else max(onsets, default=device.time.end)
    return start, max(usual, own or usual)


def usual_heating_window(
    device: Device, reference: Shot | None, start: float, end: float
) -> tuple[float, float] | None:
    """On when the reference's heating came on, if that was before its onset; off at the end."""
    if device.heating is None:
        return None
    if reference is not None and device.heating.total in reference.signals:
        before = device.times < min(reference.info.survived or end, end)
        power = np.nan_to_num(reference.signals[device.heating.total]) * before
        if power.max() > 0:
            start = float(device.times[np.argmax(power > power.max() / 4)])
    return round(start, 9), round(end, 9)
