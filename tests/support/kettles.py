"""A device with one state and short shots, on which a model trains in a second or two."""

import numpy as np

from nextshot import Archive, train
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.shot import Shot, ShotInfo

DEVICE = Device.model_validate(
    {
        "name": "Kettle",
        "time": {"step": 0.1, "end": 3.0},
        "event": {"name": "boil"},
        "signals": {
            "heat": {"role": "actuator", "unit": "W"},
            "warmth": {"role": "state", "unit": "K"},
            "bubbles": {"role": "label", "unit": "1"},
        },
    }
)


def kettle(number):
    """Warmth relaxes towards the heat, and the hazard rises with warmth."""
    random = np.random.default_rng(number)
    heat = random.uniform(1, 3)
    warmth = heat * (1 - np.exp(-2 * DEVICE.times))
    boiled = np.flatnonzero(random.random(len(warmth)) < 0.0006 * np.exp(2.2 * warmth))
    onset = float(DEVICE.times[boiled[0]]) + 0.05 if len(boiled) and boiled[0] < 30 else None
    info = ShotInfo(shot=number, onset=onset, stable_until=None if onset else 3.0, start=0, end=3)
    noisy = warmth + random.normal(0, 0.03, len(warmth))
    return Shot(info, {"heat": np.full(len(warmth), heat), "warmth": noisy})


def trained(folder, shots, workers=SERIAL, **options):
    archive = Archive.create(folder / "archive", DEVICE)
    archive.add(shots)
    return train(archive, folder / "model", preset="tiny", workers=workers, **options)
