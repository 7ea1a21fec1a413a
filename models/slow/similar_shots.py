"""What the archive says about a reference shot's scenario."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.shot import Launch, Shot, ShotInfo
from nextshot.models.observation import departures, scenario_distances

ANCHORS = 32
RAMP_UP = 0.2  # the share of a shot that is left unheated if its flat-top's start is unknown


def similar_shots(
    device: Device, infos: Sequence[ShotInfo], reference: ShotInfo | None
) -> list[ShotInfo]:
    return [info for info in infos if not departures(device, reference, info)]


def pooled_launch(
    device: Device, similar: Sequence[ShotInfo], reference: ShotInfo | None
) -> Launch:
    """The one to learn from. Where a reference has none: today's, or else the commonest."""
    launches = Counter[Launch](info.launch for info in similar if info.launch != "unknown")
    if reference is None and len(launches) > 1:
        raise InputError(
            "The archive mixes launch directions, which must not be pooled. Name a reference "
            "shot that has today's."
        )
    today = device.hardware and device.hardware.launch
    return max(launches, key=lambda n: (n == today, launches[n])) if launches else "unknown"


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
    """When the risk starts, and the time that a shot should reach; in s.

    Past onsets bound neither, since a later shot may tear earlier or later than any so far. Where
    nothing else tells, they are the ends of the clock.
    """
    starts = [info.start for info in similar if info.start is not None]
    if reference is not None and reference.start is not None:
        starts = [reference.start]
    start = float(np.median(starts)) if starts else device.time.start
    return start, known_horizon(device, similar, reference) or device.time.end


def known_horizon(
    device: Device, similar: Sequence[ShotInfo], reference: ShotInfo | None
) -> float | None:
    """In s, the device's horizon or else how long its shots last, if any shot shows that."""
    if device.time.horizon is not None:
        return device.time.horizon
    # A shot that tore or was cut short may have a shorter flat-top than was planned.
    own = None if reference is None else reference.end or reference.stable_until
    if reference is not None and reference.stable_until is not None:
        return own
    ends = [info.stable_until for info in similar if info.stable_until is not None]
    ends = ends or [info.end for info in similar if info.end is not None]
    return max(float(np.median(ends)), own or 0.0) if ends else own


def usual_heating_window(
    device: Device, reference: Shot | None, start: float, end: float
) -> tuple[float, float] | None:
    """On when the reference's heating came on, if that was before its onset; off at the end."""
    if device.heating is None:
        return None
    if device.flat_top and start <= device.time.start and not (reference and reference.signals):
        start += RAMP_UP * (end - start)
    if reference is not None and device.heating.total in reference.signals:
        before = device.times < min(reference.info.survived or end, end)
        power = np.nan_to_num(reference.signals[device.heating.total]) * before
        if power.max() > 0:
            start = float(device.times[np.argmax(power > power.max() / 4)])
    return round(start, 9), round(end, 9)
