import numpy as np
import pytest

from nextshot.data_pipeline.errors import InputError
from nextshot.models.observation import departures
from nextshot.sim.plants.archives import shots_by_recipe
from nextshot.sim.plants.registry import simulate
from nextshot.sim.plants.tokamak.recipes import RARE


@pytest.fixture(scope="module")
def shots(virtual_archive):
    return list(virtual_archive.read())


def test_every_shot_is_labelled_and_marked_as_simulated(shots, virtual_archive):
    for shot in shots:
        info = shot.info
        assert (info.simulated, info.launch, info.flags) == (True, "co", ())
        assert (info.start, info.end) == (1.5, 5.5)
        lacking = virtual_archive.device.signals.keys() - shot.signals.keys()
        assert lacking - {"rotation"} == {"dusbradial"}  # its modes never lock
    assert 0.12 < np.mean(["rotation" not in shot.signals for shot in shots]) < 0.28


def test_a_mode_is_loud_and_lowers_the_pressure(shots):
    for shot in shots:
        mode, beta_n = shot.signals["n1rms"], shot.signals["beta_n"]
        if shot.info.onset is None:
            assert mode.max() < 5
        elif shot.info.onset < 4.5:
            onset = round(shot.info.onset / 0.02)
            assert mode[: onset - 10].max() < 5 and mode[onset + 15 : 275].min() > 12
            assert beta_n[onset + 30 : 275].mean() < 0.95 * shot.info.settings["beta_n"]


@pytest.mark.parametrize(
    ("name", "low", "high"),
    [
        ("beta_n", 0.5, 4),
        ("li", 0.5, 1.5),
        ("q0", 0.8, 3),
        ("q95", 3, 7),
        ("wmhd", 0.1, 2),
        ("vloop", 0, 1),
        ("density", 2, 8),
        ("pinj", 0, 14),
        ("te", 2, 10),
        ("ne", 3, 7.5),
        ("pressure", 50, 180),
    ],
)
def test_signals_are_of_diii_d_size_in_flat_top(shots, name, low, high):
    values = np.array([shot.signals[name][150].flat[0] for shot in shots])
    assert low < np.quantile(values, 0.02) and np.quantile(values, 0.98) < high


def test_scenarios_are_told_apart_and_the_rare_ones_run_once(virtual_archive):
    groups = shots_by_recipe(virtual_archive)
    assert max(groups, key=lambda name: len(groups[name])) == "hard"
    assert [len(groups[recipe.name]) for recipe in RARE] == [1] * len(RARE)
    for name, (first, *_) in groups.items():
        alike = [
            i for i in virtual_archive.infos if not departures(virtual_archive.device, first, i)
        ]
        assert alike == groups[name]


def test_the_seed_decides_the_archive(tmp_path):
    one, same, other = (
        simulate(tmp_path / name, 6, seed=seed).infos
        for name, seed in (("one", 1), ("same", 1), ("other", 2))
    )
    assert one == same != other


def test_an_occupied_folder_is_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="new folder"):
        simulate(tmp_path, 5)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
