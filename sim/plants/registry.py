"""Plants by name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.progress import Progress, silent
from nextshot.sim.plant import PlantFactory
from nextshot.sim.plants import hazard_plant
from nextshot.sim.plants.drawn import drawn_physics
from nextshot.sim.plants.drawn.contrary import ContraryPhysics
from nextshot.sim.plants.drawn.endings import DisruptivePhysics, RememberingPhysics, TwoModePhysics
from nextshot.sim.plants.drawn.rough import RoughPhysics
from nextshot.sim.plants.operators import Operators
from nextshot.sim.plants.tokamak import history
from nextshot.sim.plants.tokamak.plant import VirtualPlant
from nextshot.sim.plants.torax.physics import ToraxPhysics

VIRTUAL = "virtual"
PHYSICS: dict[str, Callable[[int], hazard_plant.Physics]] = {
    "drawn": drawn_physics,
    "contrary": ContraryPhysics,
    "rough": RoughPhysics,
    "two-modes": TwoModePhysics,
    "disruptive": DisruptivePhysics,
    "remembering": RememberingPhysics,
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
    """Write a new archive of a built-in plant. One of a single shot holds a reference alone.

    Args:
        seed: It also draws the plant itself, unless that is the virtual one.
        operators: random, habitual or reactive; see `Operators`.
        wrong_labels: The share of shots whose outcome is stated the wrong way round.
    """
    crew = Operators(operators, seed)
    if plant == VIRTUAL:
        return history.simulate(
            folder, shots, seed=seed, progress=progress, operators=crew, wrong_labels=wrong_labels
        )
    if plant not in PHYSICS:
        raise InputError(f"There is no plant '{plant}'. Choose from {', '.join(PLANTS)}.")
    return hazard_plant.simulate(folder, PHYSICS[plant](seed), shots, progress, crew, wrong_labels)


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
