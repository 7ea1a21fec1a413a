import numpy as np
import pytest
import torch

from nextshot.data_pipeline.deposition import cell_volumes, gaussian_deposition
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.shot import enclosed_volume
from nextshot.models.fast.features import Codec, Features
from nextshot.models.fast.network import Step
from nextshot.models.training.dataset import Batch
from nextshot.models.training.hazard import sample_rows

DEVICE = load_device()
VOLUME, STEPS = enclosed_volume(DEVICE), 40
# A profile that passes 2 at rho = 0.5 + 0.1 × state, and a decoy that rho alone would mimic.
FEATURES = Features(
    DEVICE,
    states={
        "q": Codec(2 + 3 * (DEVICE.rho - 0.5), np.full((1, 33), -0.3)),
        "te": Codec(3 * (1 - DEVICE.rho), np.full((1, 33), 0.3)),
    },
    actuators={},
    power_scale=1.0,
    typical_steps={},
)


def drive_for(centers):
    power = gaussian_deposition(centers, 0.04, 1.0, VOLUME) * cell_volumes(VOLUME)
    return torch.tensor(np.pad(power, ((0, 0), (FEATURES.drive_size - 33, 0)))).float()


def constant_dynamics(measured, drive):
    return [Step(None, None, measured[None, :, 0])] * drive.shape[1]


@pytest.mark.slow
def test_finds_the_place_that_matters_and_follows_it_beyond_the_training_shots():
    random = np.random.default_rng(0)
    states, centers = random.uniform(-1, 1, (500, 2)), random.uniform(0.25, 0.75, 500)
    on_target = np.exp(-0.5 * ((centers - 0.5 - 0.1 * states[:, 0]) / 0.06) ** 2)
    lasted = random.geometric(0.08 * np.exp(-3 * on_target))
    sequences = (torch.tensor(states).float(), drive_for(centers))
    batch = Batch(
        *(rows[:, None].expand(-1, STEPS, -1) for rows in sequences),
        np.minimum(lasted, STEPS),
        lasted <= STEPS,
        np.arange(500),
    )
    hazard = sample_rows(constant_dynamics, [batch], 1, random).fit(FEATURES, 200)
    aims = np.linspace(0.2, 0.8, 61)
    for state, best in ((0.0, 0.5), (-2.0, 0.3), (2.0, 0.7)):
        rates = hazard(torch.tensor([[state, 0.0]] * len(aims)), drive_for(aims), False)[0]
        assert abs(aims[rates.argmin()] - best) < 0.035
