"""The goal's search, on machines whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import toy
from botorch.acquisition import PosteriorMean, UpperConfidenceBound, qSimpleRegret
from botorch.optim import optimize_acqf

from nextshot import Observation, Request
from nextshot.control.goals.goal import Goal
from nextshot.control.optimizers.default import Advisor
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.device.freeing import freed
from nextshot.models.prior.emulator import BINS
from nextshot.models.slow.predictive.botorch_model import SlowModel
from nextshot.models.slow.predictive.quantity import Quantity
from nextshot.models.slow.scenario.correction import expected_hyperparameters

GRID = np.stack(np.meshgrid(np.linspace(0, 1, 101), np.linspace(0.4, 0.6, 21)), -1).reshape(-1, 2)


@pytest.fixture(scope="module")
def advisor():
    return Advisor(toy.scenario(), campaign_device=freed(toy.DEVICE, ["load"]))


def chances_at(advisor, points):
    return advisor.p_stable(np.array(points), 1, "today")


def asking(chance, names=("load", "aim")):
    goal = Goal(name="load", direction="maximize", chance=chance)
    return Request(1, {}, dict.fromkeys(names, (0.0, 1.0)), "today", goal=goal)


def test_the_trade_off_matches_a_search_of_a_whole_grid(advisor):
    chances = chances_at(advisor, GRID)
    options = advisor.frontier(asking(0.7)).trade_off()
    assert len(options) >= 5
    for option in options:
        assert option.p_stable >= option.chance
        assert option.value.mean == pytest.approx(GRID[chances >= option.chance, 0].max(), abs=0.03)


def test_each_end_of_a_range_does_about_as_well_and_further_out_does_not(advisor):
    frontier = advisor.frontier(asking(0.7))
    best = frontier.best(0.7)
    low, high = frontier.ranges(best)["aim"]
    aims = [low - 0.02, low, high, high + 0.02]
    chances = chances_at(advisor, [[float(best[0]), aim] for aim in aims])
    assert (chances >= 0.65).tolist() == [False, True, True, False]


def test_out_of_reach_the_safest_is_offered(advisor):
    settings = advisor.ask(asking(0.99))
    chance = advisor.forecast(settings, 1, "today").p_stable
    assert 0.99 > chance >= advisor.p_stable(GRID, 1, "today").max() - 0.003


def test_with_many_controls_the_search_still_finds_a_narrow_optimum():
    names = ["load", *"abcdefg"]
    spec = {"role": "control", "unit": "1", "range": [0, 1]}
    device = Device.model_validate(
        toy.DEVICE.model_dump() | {"settings": dict.fromkeys(names, spec)}
    )
    best = torch.linspace(0.2, 0.8, 7)

    def prior(points):
        log_onsets = 3 * points[..., 0] - 3.5 + 8 * (points[..., 1:] - best).square().sum(-1)
        return (log_onsets - np.log(BINS))[..., None].expand(*log_onsets.shape, BINS).float()

    scenario = replace(
        toy.scenario(prior), device=device, hyperparameters=expected_hyperparameters(8, 1.0)
    )
    advisor, loads = Advisor(scenario), np.linspace(0, 1, 201)
    ideal = chances_at(advisor, np.column_stack([loads, np.tile(best, (201, 1))]))
    assert advisor.ask(asking(0.7, names))["load"] >= loads[ideal >= 0.7].max() - 0.03


@pytest.mark.filterwarnings("ignore")
def test_botorch_scores_the_slow_model_and_optimizes_it_under_a_constraint(advisor):
    model, points = SlowModel(advisor.predictive(1, "today")), torch.from_numpy(GRID[::200])
    means = PosteriorMean(model)(points[:, None])
    assert means.tolist() == pytest.approx(
        [
            advisor.forecast(dict(zip(("load", "aim"), p, strict=True)), 1, "today").p_stable
            for p in points.tolist()
        ],
        abs=1e-4,
    )
    assert (UpperConfidenceBound(model, 1.0)(points[:, None]) > means).all()
    assert qSimpleRegret(model)(points[None]) >= means.max() - 0.05
    at_least = [(torch.tensor([0]), torch.tensor([1.0]).double(), 0.4)]
    bounds = torch.tensor([[0.0, 0.0], [1.0, 1.0]]).double()
    starts = torch.tensor([[[0.8, 0.42]]]).double()
    found, _ = optimize_acqf(
        PosteriorMean(model),
        bounds,
        1,
        1,
        inequality_constraints=at_least,
        batch_initial_conditions=starts,
    )
    assert found[0].tolist() == pytest.approx([0.4, 0.5], abs=0.02)


def test_a_quantity_is_learned_with_honest_intervals_and_follows_the_campaigns_own_shots():
    random = np.random.default_rng(0)

    def shots(numbers, offset=0.0):
        for number in numbers:
            load, aim = random.random(2)
            value = 1 + 2 * load + np.sin(3 * aim) + offset + 0.05 * random.normal()
            yield Observation(
                number,
                {"load": load, "aim": aim},
                1.0,
                False,
                f"day {number // 20}",
                measured={"y": value},
            )

    def errors(quantity, later):
        points = torch.tensor([list(seen.settings.values()) for seen in later]).double()
        mean, spread = quantity.forecast(
            points, torch.tensor([[0.0, 1.0]] * len(later)).double(), "day 5"
        )
        return np.array([seen.measured["y"] for seen in later]) - mean.numpy(), spread.numpy()

    scenario, archived = toy.scenario(None), list(shots(range(80)))
    assert not Quantity(scenario, "y", [], []).known
    missed, spread = errors(Quantity(scenario, "y", archived, []), list(shots(range(200))))
    assert missed.std() < 0.08
    assert (np.abs(missed) < 1.28 * spread).mean() > 0.75
    moved = Quantity(scenario, "y", archived, list(shots([100, 101], offset=1.5)))
    missed, spread = errors(moved, list(shots(range(200), offset=1.5)))
    assert abs(missed.mean()) < 0.1
    assert (np.abs(missed) < 1.28 * spread).mean() > 0.7 and spread.mean() < 0.15


def test_a_quantity_scatters_as_much_in_a_long_shot_though_the_archived_ones_tore_early():
    random, scatter = np.random.default_rng(0), 0.3
    archived = [
        Observation(
            number,
            dict(zip(("load", "aim"), random.random(2), strict=True)),
            random.uniform(0.03, 0.15) if number % 20 else 1.0,
            number % 20 > 0,
            f"day {number // 20}",
            measured={"y": random.normal(5, scatter)},
        )
        for number in range(120)
    ]
    middle, window = torch.tensor([[[0.5, 0.5]], [[0.0, 1.0]]]).double()
    _, spread = Quantity(toy.scenario(None), "y", archived, []).forecast(middle, window, "day 5")
    # The campaign's own level is unknown as yet; its own shots settle that.
    own = [replace(archived[0], shot=n, day="day 5", measured={"y": 5.0}) for n in range(120, 126)]
    _, later = Quantity(toy.scenario(None), "y", archived, own).forecast(middle, window, "day 5")
    assert 0.85 * scatter < float(later) < min(1.2 * scatter, float(spread))
