"""Numbers in words, the same on the command line, the dashboard and the report."""

from collections.abc import Iterable, Mapping

from nextshot.data_pipeline.device import Device
from nextshot.models.forecast import Forecast


def quantity(value: float, unit: str) -> str:
    number = f"{value:.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return number if unit in ("", "1") else f"{number} {unit}"


def settings_text(device: Device, settings: Mapping[str, float]) -> str:
    return ", ".join(
        f"{name} = {quantity(settings[name], setting.unit)}"
        for name, setting in device.settings.items()
        if name in settings
    )


def span_text(span: tuple[float, float], unit: str) -> str:
    return f"{quantity(span[0], '')} to {quantity(span[1], unit)}"


def chance_text(chance: float) -> str:
    """A percentage that rounding never turns into a certainty."""
    if chance < 0.005:
        return "under 1%"
    return "over 99%" if chance >= 0.995 else f"{chance:.0%}"


def forecast_text(device: Device, forecast: Forecast) -> str:
    low, high = map(chance_text, forecast.p_range)
    interval = low if low == high else f"{low} to {high}"
    text = (
        f"Chance of staying stable to {quantity(forecast.horizon, 's')}: "
        f"{chance_text(forecast.p_stable)} (80% interval {interval})."
    )
    if forecast.median_onset is not None:
        text += f" Median time of the {device.event.name}: {quantity(forecast.median_onset, 's')}."
    return text


def shots_text(shots: Iterable[int]) -> str:
    """Shot numbers with runs shortened, as in "shots 1-3, 7"."""
    runs: list[list[int]] = []
    for shot in sorted(shots):
        if runs and shot == runs[-1][1] + 1:
            runs[-1][1] = shot
        else:
            runs.append([shot, shot])
    listed = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
    return f"shot {listed}" if listed.isdigit() else f"shots {listed}"
