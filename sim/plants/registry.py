"""Plants by name, and their archives."""

from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.archive.store import BLOCK_SHOTS
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.files import atomic_path
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.data_pipeline.shot import Facts, Shot
from nextshot.models.slow.similar_shots import typical_shot
from nextshot.sim.plant import PlantFactory
from nextshot.sim.plants import hazard_plant
from nextshot.sim.plants.archives import SHORTEST_DAY
from nextshot.sim.plants.drawn import beam, drawn_physics, knobs
from nextshot.sim.plants.operators import Operators
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.plant import VirtualPlant
from nextshot.sim.plants.tokamak.run_day import archived_orders
from nextshot.sim.plants.tokamak.transport import DEVICE
from nextshot.sim.plants.torax.physics import ToraxPhysics

VIRTUAL = "virtual"
PHYSICS: dict[str, Callable[[int], hazard_plant.Physics]] = {
    "drawn": drawn_physics,
    "contrary": beam.ContraryPhysics,
    "rough": knobs.RoughPhysics,
    "two-modes": beam.TwoModePhysics,
    "disruptive": beam.DisruptivePhysics,
    "remembering": beam.RememberingPhysics,
    "torax": ToraxPhysics,
}
PLANTS = (VIRTUAL, *PHYSICS)


def simulate(
    folder: str | Path,
    shots: int = 1000,
    *,
    plant: str = VIRTUAL,
    seed: int = 0,
    operators: str = "random",
    wrong_labels: float = 0.0,
    progress: Progress = silent,
) -> Archive:
    """Write a new archive of a built-in plant, whole or not at all.

    An archive of one shot holds a reference: the typical one of a first day's shots.

    Args:
        seed: It also draws the plant itself, unless that is the virtual one.
        operators: random, habitual or reactive; see `Operators`.
        wrong_labels: The share of shots whose outcome is stated the wrong way round.
    """
    folder, crew = Path(folder), Operators(operators, seed)
    if plant not in PLANTS:
        raise InputError(f"There is no plant '{plant}'. Choose from {', '.join(PLANTS)}.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not empty. Name a new folder for the simulated archive.")
    if not 0 <= wrong_labels <= 1:
        raise InputError(f"The share of wrong labels must be from 0 to 1, not {wrong_labels}.")
    device, fire_next = _history(plant, shots, seed, crew)
    random = np.random.default_rng((10, seed))
    with atomic_path(folder.resolve()) as scratch:
        archive = Archive.create(scratch, device)
        for done in range(0, shots, BLOCK_SHOTS):
            progress("Simulating shots", done, shots)
            fired = fire_next(min(BLOCK_SHOTS, shots - done) if shots > 1 else SHORTEST_DAY)
            if shots == 1:
                reference = typical_shot(device, [shot.info for shot in fired])
                fired = [shot for shot in fired if shot.info.shot == reference]
            fired = [
                _mislabelled(device, shot, random) if random.random() < wrong_labels else shot
                for shot in fired
            ]
            signed = crew.provenance
            archive.add(shot.with_info(provenance=shot.info.provenance | signed) for shot in fired)
    progress("Simulating shots", shots, shots)
    return Archive.open(folder)


def _history(
    plant: str, shots: int, seed: int, crew: Operators
) -> tuple[Device, Callable[[int], list[Shot]]]:
    """The plant's device, and a function that fires so many further shots of its archive."""
    if plant == VIRTUAL:
        orders = archived_orders(shots, seed, crew)
        return DEVICE, lambda count: fire(list(islice(orders, count)))
    physics = PHYSICS[plant](seed)
    fired = hazard_plant.archived_shots(physics, shots, crew)
    return physics.device, lambda count: list(islice(fired, count))


def _mislabelled(device: Device, shot: Shot, random: np.random.Generator) -> Shot:
    """The same traces, stated to be stable if they tore, and to have torn if they didn't."""
    info = shot.info
    wrong = Facts(stable_until=info.end)
    if info.onset is None:
        wrong = Facts(onset=round(random.uniform(info.start or 0, info.end or 0), 3))
    return prepare_shot(
        device,
        info.shot,
        shot.signals,
        stated=info.stated.updated(wrong),
        volume=shot.volume,
        provenance=info.provenance,
        simulated=True,
    )


def find_plant(archive: Archive, name: str | None = None) -> PlantFactory:
    """Your own, as `package.module:factory`, or else the built-in one that made the archive."""
    if name is not None and ":" in name:
        try:
            return resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(
                f"Can't load '{name}' ({error}). Is its folder on PYTHONPATH?"
            ) from error
    origin = next((i.provenance for i in archive.infos if "recipe" in i.provenance), None)
    if origin is None:
        raise InputError(
            f"{archive.folder} is not from a built-in plant. Make an archive with "
            "`nextshot simulate`, or name a plant of your own as package.module:factory."
        )
    maker = origin.get("plant", VIRTUAL)
    if name not in (None, maker):
        raise InputError(
            f"{archive.folder} is from the plant '{maker}', not '{name}'. Name that one, or one "
            "of your own as package.module:factory."
        )
    if maker == VIRTUAL:
        return VirtualPlant
    return partial(hazard_plant.HazardPlant, PHYSICS[maker](int(origin["seed"])))
