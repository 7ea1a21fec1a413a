"""What the benchmarks on measured shots share: forecasts shot by shot, and their table."""

import numpy as np

from nextshot import Archive
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.observation import observe


def forecast_in_turn(advisor: Advisor, archive: Archive, shots: list[ShotInfo]) -> np.ndarray:
    """(shot, 3) the 10%, 50% and 90% times in ms, each stated before that shot is told."""
    rows = []
    for info in shots:
        forecast = advisor.forecast(info.settings, info.shot)
        # Beyond the end of the curve, its end is the best that can be said.
        rows.append([forecast.onset_quantile(q) or forecast.times[-1] for q in (0.1, 0.5, 0.9)])
        advisor.tell(observe(archive.device, info))
    return 1e3 * np.array(rows)


def with_error(values: np.ndarray, sign: str = "") -> str:
    return f"{values.mean():{sign}.2f} ± {values.std(ddof=1) / len(values) ** 0.5:.2f}"


def print_errors(forecasts: dict[str, np.ndarray], truth: np.ndarray, rival: str) -> None:
    """Forecasts are (shot, 3) in ms, with NaN where there is no interval; ± is a standard error."""
    errors = {name: np.abs(rows[:, 1] - truth) for name, rows in forecasts.items()}
    print(f"| Forecast | Mean absolute error (ms) | Less {rival} | Inside the 80% interval |")
    print("|-|-|-|-|")
    for name, (low, _, high) in ((name, rows.T) for name, rows in forecasts.items()):
        inside = "" if np.isnan(low).any() else f"{((low <= truth) & (truth <= high)).mean():.0%}"
        paired = "" if name == rival else with_error(errors[name] - errors[rival], "+")
        print(f"| {name} | {with_error(errors[name])} | {paired} | {inside} |")
