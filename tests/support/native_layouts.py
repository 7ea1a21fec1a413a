"""Shots written as DIII-D's users have them: in each layout's own names and units."""

import h5py
import numpy as np
import pandas as pd
import xarray as xr

from nextshot.data_pipeline.device import load_device

DEVICE = load_device()
OWN_HARDWARE = DEVICE.model_copy(
    update={"hardware": DEVICE.hardware.model_copy(update={"illustrative": False})}
)
"""As if a site had traced the shipped angle table itself."""
FINE_RHO = np.linspace(0, 1, 201)
EFIT_SCALARS = {"beta_n": "betan", "li": "li", "q0": "q0", "q95": "q95", "kappa": "kappa"}
EFIT_SCALARS |= {"tritop": "tritop", "tribot": "tribot", "aminor": "aminor"}
ZIPFIT = {"te": "etempfit", "ti": "itempfit", "ne": "edensfit", "rotation": "trotfit"}
DATA_FETCHING = {
    "ip": ("ip", 1e6),
    "ip_target": ("ipsiptargt", 2.0),
    "bt": ("bt", 1),
    "vloop": ("vloop", 1),
    "density": ("dssdenest", 1),
    "pinj": ("pinj", 1e3),
    "tinj": ("tinj", 1),
    "gas": ("gasA", 1),
    "n1rms": ("n1rms", 1),
    "n2rms": ("n2rms", 1),
    "ech_power": ("ech_pwr_total", 1e6),
    "wmhd": ("wmhd_EFIT01", 1e6),
    "beta_n_target": ("beta_n_target", 1),
    **{name: (f"{native}_EFIT01", 1) for name, native in EFIT_SCALARS.items()},
    **{name: (f"zipfit_{native}_rho", 1) for name, native in ZIPFIT.items()},
}
DISRUPTION_PY = {
    **{name: (name, 1) for name in ("beta_n", "li", "q0", "q95", "kappa", "aminor")},
    "wmhd": ("wmhd", 1e6),
    "vloop": ("v_loop", 1),
    "ip": ("ip", 1e6),
    "ip_target": ("ip_prog", 1e6),
    "density": ("n_e", 1e19),
    "pinj": ("p_nbi", 1e6),
    "ech_power": ("p_ech", 1e6),
    "n1rms": ("n1rms", 1e-4),
}


def rho_of_psi(points):
    """A made-up equilibrium: rho at evenly spaced psi."""
    return np.linspace(0, 1, points) ** 0.6


def on_psi(profile, points):
    wanted, rho = rho_of_psi(points), DEVICE.rho
    return np.array([np.interp(wanted, rho, row) for row in profile])


def ray_traced(shot):
    """(time, 201) deposition in W/m³: the Gaussian of the shot's settings, following its power."""
    settings = shot.info.settings
    reduced = (FINE_RHO - settings.get("ech_center", 0.5)) / settings.get("ech_width", 0.1)
    return 3e5 * shot.signals["ech_power"][:, None] * np.exp(-(reduced**2) / 2)


def with_gaps(shot, seed, share=0.03):
    """The shot with a share of each signal's samples missing, and rotation in one shot of five."""
    random, signals = np.random.default_rng([seed, shot.info.shot]), {}
    for name, values in shot.signals.items():
        if name != "rotation" or shot.info.shot % 5:
            signals[name] = values.copy()
            signals[name][random.random(len(values)) < share] = np.nan
    return type(shot)(shot.info, signals, shot.volume)


def _trailing_mean(values, times_ms):
    """Means over the 50 ms before each time, of the signal joined by straight lines."""
    fine = np.arange(-50, 1e3 * DEVICE.times[-1], 2.0)
    joined = np.array([np.interp(fine, 1e3 * DEVICE.times, row) for row in np.eye(len(values))])
    inside = (fine[:, None] >= times_ms - 50) & (fine[:, None] < times_ms)
    return (joined @ inside / inside.sum(axis=0)).T


def write_data_fetching(path, shots, step_ms=20, without=()):
    times = np.arange(0, 6000, step_ms, dtype=float)
    weights = _trailing_mean(DEVICE.times, times)

    def smooth(values):
        cover = weights @ np.isfinite(values)
        return weights @ np.nan_to_num(values) / np.where(cover > 0.3, cover, np.nan)

    with h5py.File(path, "w") as file:
        file["times"], file["spatial_coordinates"] = times, DEVICE.rho
        for shot in shots:
            signals, info = shot.signals, shot.info
            data = {
                native: smooth(signals[name]) * scale
                for name, (native, scale) in DATA_FETCHING.items()
                if name in signals
            }
            data["pres_EFIT01"] = smooth(on_psi(signals["pressure"], 33)) * 1e3
            data["qpsi_EFIT01"] = smooth(on_psi(signals["q"], 33))
            data["rhovn"] = np.tile(rho_of_psi(65), (len(times), 1))
            data["EC.QRFE"], data["aot_prof_rho"] = smooth(ray_traced(shot)).T, FINE_RHO
            data["t_ip_flat_sql"] = 1e3 * info.start
            data["ip_flat_duration_sql"] = 1e3 * (info.end - info.start)
            data["ech_names"] = np.array([b"LEIA", b"R2D2"])
            data["ech_pwr"] = np.tile(data["ech_pwr_total"] / 2, (2, 1))
            data["ech_polang"] = np.full((2, len(times)), 110.0)
            data["ech_aziang"] = np.full((2, len(times)), 200.0)
            group = file.create_group(str(info.shot))
            for name, values in data.items():
                if name not in without:
                    group[name] = values
    return path


def long_frame(shots, columns=None):
    """A row a shot and time. `columns` gives each signal's name and scale, if not the device's."""
    scalars = {name: (name, 1) for name, signal in DEVICE.signals.items() if not signal.profile}
    frames = []
    for shot in shots:
        data = {
            native: shot.signals[name].astype(float) * scale
            for name, (native, scale) in (columns or scalars).items()
            if name in shot.signals
        }
        frames.append(pd.DataFrame({"shot": shot.info.shot, "time": DEVICE.times.round(6), **data}))
    return pd.concat(frames, ignore_index=True)


def write_disruption_py(path, shots):
    """As CSV or as netCDF, by the path's suffix."""
    frame = long_frame(shots, DISRUPTION_PY)
    spans = {shot.info.shot: (shot.info.start, shot.info.end) for shot in shots}
    start, end = np.array([spans[number] for number in frame["shot"]]).T
    frame["time_domain"] = 1.0 + (frame["time"] >= start) + (frame["time"] > end)
    frame = frame.astype({name: "float32" for name in frame if name != "shot"})
    frame = frame[["shot", "time", *sorted(frame.columns[2:])]].rename_axis("idx")
    if path.suffix == ".csv":
        frame.to_csv(path)
    else:
        dataset = xr.Dataset.from_dataframe(frame).drop_vars("idx").set_coords(["shot", "time"])
        dataset.to_netcdf(path, engine="h5netcdf")
    return path


def write_shot_table(path, shots, outcomes=True):
    """Settings and outcomes, a row a shot, as CSV or xlsx by the path's suffix."""
    names = ("onset", "stable_until") if outcomes else ()
    frame = pd.DataFrame(
        {"shot": info.shot, **info.settings, **{name: getattr(info, name) for name in names}}
        for info in (shot.info for shot in shots)
    )
    (frame.to_excel if path.suffix == ".xlsx" else frame.to_csv)(path, index=False)
    return path
