"""Small GP-only campaigns, which are quick to make."""

import shutil
from datetime import date

import numpy as np

from nextshot import Archive, Campaign
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts

DEVICE = load_device()
CONTEXT = {"beta_n": 3.0}
SETTINGS = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.06, "ech_power": 2.0}
REFERENCE, OTHER_REFERENCE, NEXT = 1000, 1030, 1040
START, END = 1.5, 5.5


def signals(settings=SETTINGS, *, onset=None, ip=1.0, trip=None, without=()):
    """A flat shot, with a 30 G mode from `onset` and half its ECH from `trip`."""
    times = DEVICE.times
    heated = (times >= 1.2) & (times <= END)
    levels = {
        "beta_n_target": settings["beta_n"],
        "ip": ip,
        "bt": -1.9,
        "density": 4.0,
        "ech_center": settings["ech_center"],
        "ech_width": settings["ech_width"],
        "ech_power": settings["ech_power"] * heated * np.where(times < (trip or 99), 1, 0.5),
        "n1rms": np.where(times < (onset or 99) - 1e-9, 1.0, 30.0),
    }
    flat = {name: level * np.ones(len(times)) for name, level in levels.items()}
    flat["q"] = np.tile(1 + 4 * DEVICE.rho**2, (len(times), 1))
    return {name: values for name, values in flat.items() if name not in without}


def traced(number, settings=SETTINGS, *, day=None, **how):
    stated = Facts(start=START, end=END, launch="co", day=day)
    return prepare_shot(DEVICE, number, signals(settings, **how), stated=stated)


def small_archive(folder):
    """Shots 1000-1029 at 1 MA and 1030-1039 at 1.4 MA; stable if aimed within 0.08 of 0.45."""
    random, shots = np.random.default_rng(0), []
    for number in range(REFERENCE, NEXT):
        settings = SETTINGS
        if number not in (REFERENCE, OTHER_REFERENCE):
            drawn = random.uniform([2.8, 0.27, 0.04, 1.0], [3.2, 0.65, 0.1, 3.0]).round(3)
            settings = dict(zip(SETTINGS, drawn.tolist(), strict=True))
        onset = random.uniform(2, 4) if abs(settings["ech_center"] - 0.45) > 0.08 else None
        ip = 1.0 if number < OTHER_REFERENCE else 1.4
        shots.append(traced(number, settings, onset=onset, ip=ip, day="2020-01-01"))
    archive = Archive.create(folder, DEVICE)
    archive.add(shots)
    return archive


def shared_archive(tmp_path):
    """One archive for all tests, which must not write to it."""
    folder = tmp_path.parent / "small-archive"
    return Archive.open(folder) if folder.exists() else small_archive(folder)


def copy_of(make, tmp_path, name="campaign"):
    """A test's own copy of the campaign that `make(folder)` gave the first test to ask today."""
    template = tmp_path.parent / f"{make.__module__}.{make.__name__}-{date.today()}"
    if not template.exists():
        make(tmp_path / ".made")
        (tmp_path / ".made").rename(template)
    # It appears whole, as a real one does, since a dashboard opens it as soon as it has a log.
    return Campaign.open(shutil.copytree(template, tmp_path / ".copy").rename(tmp_path / name))


def new_campaign(tmp_path, name="campaign"):
    def small(folder):
        Campaign.create(folder, shared_archive(tmp_path), reference=REFERENCE)

    return copy_of(small, tmp_path, name)


def proposed_campaign(tmp_path, name="campaign"):
    """A new campaign after `propose(CONTEXT)`, which costs far more than a copy."""

    def proposed(folder):
        new_campaign(tmp_path, folder.name).propose(CONTEXT)

    return copy_of(proposed, tmp_path, name)
