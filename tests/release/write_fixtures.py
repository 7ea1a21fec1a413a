"""Pin a release: run this once at its commit, on a folder that holds only a site.toml.

    PYTHONPATH=tests/support python tests/release/write_fixtures.py tests/release/COMMIT

Every shot is simulated. What it writes is never edited afterwards.
"""

import contextlib
import json
import os
import pkgutil
import shutil
import sys
import tempfile
from pathlib import Path

import surface
from release import contents

import nextshot
from nextshot import Archive, Campaign, Model, ingest, train
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.sim.plants.tokamak.history import simulate
from nextshot.sim.practice import fire_practice_shot

CONTEXT, DAY = {"beta_n": 3.0}, "2025-03-04"


def thinned(site, shot):
    """A virtual shot on the site's grids, which keep the fixtures small."""
    info = shot.info
    signals = {n: v[::5, ::2] if v.ndim == 2 else v[::5] for n, v in shot.signals.items()}
    about = {"stated": info.stated, "provenance": info.provenance, "simulated": True}
    return prepare_shot(site, info.shot, signals, volume=shot.volume[::2], **about)


def run_campaign():
    archive = Archive.open("archive")
    first, second = [i.shot for i in archive.infos if i.stable_until and i.shot < 199_020][:2]
    Campaign.create(
        "campaign", "archive", "model", first, limits={"ech_center": (0.25, 0.65)}, seed=3
    )
    campaign = Campaign.open("campaign").as_user("operator")
    # The virtual tokamak fires on the built-in grids, so a twin campaign on those stands in.
    twin = Campaign.create("twin", "virtual", reference=first)

    def fire():
        proposal = campaign.accept(campaign.propose(CONTEXT, day=DAY))
        twin.record(proposal.shot - 1, not_fired="to set the number")
        shot = fire_practice_shot(twin, twin.edit(proposal.settings))
        campaign.record(proposal.shot, source=thinned(campaign.device, shot), day=DAY)

    fire()
    fire()
    typed = campaign.accept(campaign.propose(CONTEXT, exploration="cautious", day=DAY)).shot
    campaign.record(typed, onset=2.84, day=DAY)
    campaign.record(typed, {"ech_power": 1.9}, onset=2.48, correct=True)
    campaign.note("The β limit looks lower today; =1+1 stays text.", typed)
    campaign.set_gyrotron("G4", out=True)
    campaign.reject(campaign.propose(CONTEXT, day=DAY), why="too far out")
    edited = campaign.edit(surface.SETTINGS | {"ech_power": 1.5}, why="G9 is marginal").shot
    campaign.record(edited, stable_until=5.5, trip=4.0, day=DAY)
    campaign.record(edited + 100, surface.SETTINGS, onset=3.0, day=DAY)
    campaign.withdraw(edited + 100, "a typo")
    campaign.record(edited + 1, fault="beam source", day=DAY)
    campaign.configure(reference=second, max_step={"ech_center": 0.1}, time_zone="US/Pacific")
    campaign.retract(max(campaign.tell(changed=True, why="a vent")))
    campaign.tell(offset={"ech_power": -0.1}, why="a new calibration")
    campaign.tell(q2=0.5)
    campaign.enqueue("control", why="a baseline")
    fire()
    fire()
    campaign.update(force=True)
    campaign.propose(CONTEXT, knots=[2.0, 5.0], day=DAY)
    campaign.export("export/target.pcs.txt", practice=True)
    run_goal(first)


def run_goal(reference):
    """A goal with a freed actuator and a requirement, a newer archive, and shots still queued."""
    aims = {
        "maximize": "beta_n",
        "chance": 0.5,
        "free": ["torque"],
        "require": ["ech_power <= 2.2"],
    }
    campaign = Campaign.create("goal", "archive", "model", reference, **aims)
    campaign.record(campaign.accept(campaign.propose(day=DAY)).shot, onset=3.1, day=DAY)
    shutil.copytree("archive", "newer")
    Path("more.csv").write_text(
        "shot,beta_n,ech_center,ech_width,ech_power,onset\n199100,3,0.4,0.06,2,2.5\n"
    )
    ingest("newer", ["more.csv"])
    campaign.update("newer", force=True)
    campaign.propose(day=DAY)
    campaign.scan("ech_center=0.4:0.5:0.05", why="across q=2")
    campaign.dequeue(max(campaign.enqueue("reference")))
    campaign.enqueue("control")


def list_surface(fixtures, scratch):
    campaign = Campaign.open(fixtures / "campaign")
    layers = ("data_pipeline", "models", "control", "sim", "ui")
    modules = [
        module.name
        for layer in layers
        for module in pkgutil.walk_packages([layer], f"nextshot.{layer}.")
        if not module.name.startswith("nextshot.ui.dashboard.") and "__" not in module.name
    ]
    return {
        *(f"import {module}" for module in modules),
        *(f"import {getattr(nextshot, name).__module__} {name}" for name in nextshot.__all__),
        *surface.python_surface(campaign),
        *surface.flags(),
        *surface.routes(campaign),
        *surface.json_keys(fixtures, scratch, surface.COMMANDS + surface.SINCE_GOALS),
        *surface.card_keys(Model.load(fixtures / "model")),
    }


def main(fixtures):
    os.environ["NEXTSHOT_USER"] = "leader"
    with tempfile.TemporaryDirectory(prefix="release-") as scratch:
        with contextlib.chdir(scratch):
            site, virtual = load_device(fixtures / "site.toml"), simulate("virtual", 36, seed=5)
            Archive.create("archive", site).add(thinned(site, shot) for shot in virtual.read())
            train("archive", "model", preset="tiny")
            run_campaign()
            for part in ("archive", "model", "campaign", "goal", "export"):
                shutil.copytree(part, fixtures / part, ignore=shutil.ignore_patterns(".*"))
        lines = list_surface(fixtures, Path(scratch, "surface"))
    (fixtures / "surface.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
    (fixtures / "contents.json").write_text(json.dumps(contents(fixtures)) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
