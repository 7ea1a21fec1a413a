"""What the virtual DIII-D's scenarios and changed machines offer, from the plant alone."""

from nextshot.sim.plants.tokamak import truth
from nextshot.sim.plants.tokamak.machine import Machine
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.recipes import HARD, LIMITS, RECIPES, Recipe
from nextshot.sim.plants.tokamak.run_day import CHANGES
from nextshot.sim.tables import Table

COLUMNS = ["habit", "best", "best centre", "best width", "best power (MW)"]


def offer(recipe: Recipe, machine: Machine) -> tuple[dict[str, float], float, list[str]]:
    """The best settings, the score of habit, and a row of `COLUMNS`."""
    settings, best = truth.best(recipe, machine, recipe.beta_n)
    habit = truth.habit(recipe, machine, recipe.beta_n)
    return settings, habit, [f"{habit:.0%}", f"{best:.0%}", *(f"{settings[n]:.3g}" for n in LIMITS)]


def main() -> None:
    offers = {name: offer(recipe, Machine()) for name, recipe in RECIPES.items()}
    rows = [[name, *row] for name, (_, _, row) in offers.items()]
    title = "Simulated chance of a stable shot, at the usual beta_n and with an average wall"
    print(Table(title, ["scenario", *COLUMNS], rows).markdown())

    optimum, habit, _ = offers[HARD.name]
    lead = truth.true_chance(HARD, Machine(), [Program.of(optimum)]).item() - habit
    rows = []
    for name, machine in CHANGES.items():
        old = truth.true_chance(HARD, machine, [Program.of(optimum)]).item()
        _, habit, row = offer(HARD, machine)
        rows.append([name, f"{old:.0%}", f"{1 - (old - habit) / lead:.0%}", *row])
    header = ["change", "old best settings", "their lead lost", *COLUMNS]
    print(f"\n{Table('The hard scenario on changed machines', header, rows).markdown()}")


if __name__ == "__main__":
    main()
