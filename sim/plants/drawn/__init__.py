"""A quick family of plants, each drawn from a seed, that break nextshot's assumptions."""

from nextshot.sim.plants.drawn.beam import BeamPhysics
from nextshot.sim.plants.drawn.knobs import KnobPhysics
from nextshot.sim.plants.hazard_plant import Physics


def drawn_physics(seed: int) -> Physics:
    """Every third has no heating profile, only controls that interact."""
    return KnobPhysics(seed) if seed % 3 == 2 else BeamPhysics(seed)
