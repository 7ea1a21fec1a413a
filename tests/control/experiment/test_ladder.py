import json

import numpy as np
import pytest
import torch
import toy
from campaigns import CONTEXT, DEVICE, NEXT, new_campaign
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from nextshot import InputError
from nextshot.control.optimizers.default import Advisor
from nextshot.control.studies.ladder import read_series
from nextshot.control.studies.rehearsal import STAGES, Rehearsal


def rehearsal(chances):
    """From each (world, point) chance of a stable shot, with a steady hazard."""
    lasted = torch.tensor(chances) ** (torch.arange(1, STAGES + 1) / STAGES)[:, None, None]
    points = torch.arange(lasted.shape[-1]).double()[:, None]
    return Rehearsal(["aim"], points, lasted, lasted)


def test_a_known_machine_gives_binomial_days():
    expected = binom.sf(np.arange(-1, 8), 8, 0.6)
    assert rehearsal([[0.6, 0.3]]).rehearse(8, {}, 0) == pytest.approx(expected, abs=0.03)


def test_a_rehearsed_day_learns_which_world_it_is_in_unless_the_step_forbids():
    either = rehearsal([[1.0, 1e-9], [1e-9, 1.0]])
    assert either.rehearse(8, {}, 0)[7:] == pytest.approx([1.0, 0.5], abs=0.01)
    assert either.rehearse(8, {"aim": 0.5}, 0)[1:] == pytest.approx([0.5] * 8, abs=0.01)
    assert (either.best_now, either.best_possible) == pytest.approx((0.5, 1.0))


def test_a_day_of_one_shot_has_the_forecasts_chance():
    advisor, request = Advisor(toy.scenario()), toy.request()
    first = advisor.ask(request)
    chance = advisor.forecast(first, request.shot, request.day).p_stable
    drawn = Rehearsal.draw(advisor, request, first)  # with nothing to match it to
    assert drawn.rehearse(1, {}, 0)[1] == pytest.approx(chance, abs=0.03)
    assert drawn.best_possible > drawn.best_now >= chance - 0.01


def test_a_rehearsal_heats_only_between_freed_times(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.configure(free=["ech_on", "ech_off"])
    campaign.set_limits({"ech_on": (3.39, 3.4), "ech_off": (3.6, 3.61)})
    (rung,) = campaign.plan("beta_n=3", shots=2).rungs
    assert rung.at_least[2] < rung.p_stable < rung.at_least[1] < 2.2 * rung.p_stable


def test_a_plan_logs_nothing_and_foretells_the_proposals(tmp_path):
    campaign = new_campaign(tmp_path)
    ladder = campaign.plan("beta_n=2.8:3.0:0.2", without=["G9, g8"])
    assert campaign.revision == 1
    assert [rung.settings["beta_n"] for rung in ladder.rungs] == [2.8, 3.0]
    rung = ladder.rungs[1]
    assert len(rung.at_least) == 9 and rung.at_least[0] == 1
    assert np.all(np.diff(rung.at_least) <= 0)
    assert json.loads(json.dumps(ladder.summary()))["rungs"][1]["p_stable"] == rung.p_stable
    assert list(ladder.to_frame()["gyrotrons_out"]) == ["", "G9 G8"] * 2
    assert "G9, G8" in ladder.page() and len(ladder.plot().axes) == 2

    proposal = campaign.accept(campaign.propose(CONTEXT))
    assert (proposal.settings, proposal.forecast.p_stable) == (rung.settings, rung.p_stable)
    campaign.record(NEXT, onset=rung.if_it_tears.onset)
    assert campaign.propose(CONTEXT).settings == rung.if_it_tears.settings
    campaign.withdraw(NEXT, "only a rehearsal")
    for name in ("G9", "G8"):
        campaign.set_gyrotron(name, out=True)
    assert campaign.propose(CONTEXT).settings == rung.outages[0].outlook.settings


def test_a_control_can_climb_and_an_outage_that_cant_be_run_says_why(tmp_path):
    campaign = new_campaign(tmp_path)
    every = [list(DEVICE.hardware.gyrotrons)]
    (rung,) = campaign.plan({"ech_power": [1.5]}, shots=3, without=every).rungs
    assert rung.settings["ech_power"] == pytest.approx(1.5, abs=0.02)
    assert rung.outages[0].outlook is None and "at most 0 MW" in rung.outages[0].refusal
    campaign.set_limits({"beta_n": (2, 3)})
    with pytest.raises(InputError, match=r"rung at 3\.2, outside the limit"):
        campaign.plan("beta_n=3,3.2")


@given(st.integers(100, 300), st.integers(1, 5), st.integers(0, 20), st.booleans())
def test_a_series_has_both_its_ends(first, step, steps, falling):
    values = [(first + k * step) / 100 for k in range(steps + 1)][:: -1 if falling else 1]
    text = f"beta_n = {values[0]}:{values[-1]}:{step / 100}"
    assert read_series(DEVICE, "ladder", text) == ("beta_n", values)


@pytest.mark.parametrize(
    "series",
    [
        *(f"beta_n={text}" for text in ("", "2:3", "2:3:0", "2:inf:1", "nan", "1:4:1e-12", "300")),
        *("beta=2:3:1", {}, {"beta_n": []}, {"beta_n": 3}, {"beta_n": [3], "ech_power": [1]}),
    ],
)
def test_a_bad_series_is_refused(series):
    with pytest.raises(InputError):
        read_series(DEVICE, "ladder", series)
