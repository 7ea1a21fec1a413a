"""Freed actuators, on the virtual tokamak and an archive and model that know nothing of them."""

import io
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from campaigns import CONTEXT, SETTINGS, new_campaign

from nextshot import Archive, Campaign, InputError, ingest
from nextshot.control.campaign.bounds import STEP_OUT
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.device.freeing import freeable, freed
from nextshot.data_pipeline.prepare.preparation import with_every_setting
from nextshot.models.slow.scenario.freed import setting_warnings
from nextshot.sim.plants.tokamak.firing import fire
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.run_day import run_day
from nextshot.sim.practice import fire_practice_shot

DEVICE, DAY = load_device(), run_day("familiar")
OTHER = {"torque": 6.0, "density": 3.3, "triangularity": 0.65, "beta_n_ramp": 2.0}
TIMES = {"ech_on": 2.0, "ech_off": 5.0}


def test_the_plant_runs_each_actuator_as_set_and_each_bears_on_stability():
    program = Program.of(SETTINGS | OTHER, window=tuple(TIMES.values()))
    shot = with_every_setting(freed(DEVICE, freeable(DEVICE)), *fire([DAY.order(0, 1, program)]))
    asked = OTHER | TIMES | CONTEXT
    assert {name: shot.info.settings[name] for name in asked} == pytest.approx(asked, rel=0.07)
    weak = SETTINGS | {"ech_power": 0.5}
    usual, *others = DAY.score(
        [Program.of(weak | more) for more in [{}, *({n: v} for n, v in OTHER.items())]]
    )
    assert all(chance > usual + 0.01 for chance in others)


def test_a_campaign_frees_actuators_midway_and_carries_on(tmp_path, virtual_archive, tiny_model):
    campaign = Campaign.create(tmp_path / "c", virtual_archive, tiny_model)
    first = campaign.accept(campaign.propose(CONTEXT))
    campaign.record(first.shot, source=fire_practice_shot(campaign, first))
    second = campaign.accept(campaign.propose(CONTEXT))
    setup = campaign.configure(free=["tinj", *OTHER, *TIMES], maximize="wmhd", chance=0.3)
    assert campaign.shots[0].origins["torque"] == "traces"
    assert "torque" in campaign.record(second.shot, onset=3.0).assumed
    assert len(campaign.observations()[1]) == 2
    assert any("never varied torque" in warning for warning in setup.scenario.warnings)

    proposal = campaign.propose(CONTEXT, exploration="exploring")
    past = [seen.settings["torque"] for shots in campaign.observations() for seen in shots]
    assert min(past) - 8.5 * STEP_OUT <= proposal.settings["torque"] <= max(past) + 8.5 * STEP_OUT
    low, high = proposal.outlook.value.interval
    assert 0.5 < low < high < 1.6
    assert campaign.botorch_model(["wmhd"]).num_outputs == 2

    edited = campaign.edit(SETTINGS | OTHER | TIMES)
    files = campaign.export_files("csv", practice=True)
    table = pd.read_csv(
        io.BytesIO(next(v for k, v in files.items() if k.endswith(".csv"))), index_col="time"
    )
    flat, reference = table.loc[2.5:4.9].median(), campaign.reference_shot
    assert flat[["tinj", "density", "tritop"]].tolist() == pytest.approx([6.0, 3.3, 0.65], rel=0.03)
    gas = np.nanmedian(reference.signals["gas"][80:120]) / reference.info.settings["density"]
    assert flat["gas"] == pytest.approx(3.3 * gas, rel=0.08)
    assert table.loc[1.4, "beta_n_target"] == pytest.approx(3.0 * (0.3 + 0.7 / 2), rel=0.02)
    assert table.index[table["ech_power"] > 0][[0, -1]].tolist() == [2.0, 5.0]

    record = campaign.record(edited.shot, source=fire_practice_shot(campaign, edited))
    assert (record.departures, record.trip) == ((), None)
    assert campaign.recompute(first).matches(first)
    assert "beam torque" in campaign.report()
    ingest(tmp_path / "archive", [campaign.folder])
    assert Archive.open(tmp_path / "archive").infos[-1].settings.keys() == DEVICE.settings.keys()


def test_heating_counts_only_between_its_freed_times(tmp_path):
    campaign = new_campaign(tmp_path)
    whole, cold = (campaign.predict(SETTINGS | {"ech_power": p}).survival for p in (2.0, 0.0))
    campaign.configure(free=list(TIMES))
    late = campaign.predict(SETTINGS | {"ech_on": 3.0, "ech_off": 5.5})
    assert abs(late.survival.interp(time=2.9) - cold.interp(time=2.9)) < 0.005
    assert float(cold[-1]) < late.p_stable < float(whole[-1]) - 0.05
    mapped = campaign.stability_map(SETTINGS | {"ech_off": 5.5}, "ech_on")["posterior"]
    assert float(mapped.interp(ech_on=3.0)) == pytest.approx(late.p_stable, abs=0.01)

    campaign.configure(maximize="ech_on", chance=0.6)
    proposal = campaign.propose(CONTEXT)
    assert proposal.plan.heating_window[0] == proposal.settings["ech_on"] > 1.5
    assert 0.6 <= proposal.forecast.p_stable < 0.72


def site(tmp_path, text):
    (path := tmp_path / "site.toml").write_text(f'extends = "DIII-D"\n{text}')
    return load_device(path)


SPIN = '[settings.spin]\nrole = "control"\nunit = "N m"\nrange = [1, 7]\n'
SCALED = '[[waveforms]]\nkind = "scaled"\nsetting = "{}"\nsignal = "{}"\n'


def test_a_sites_waveforms_add_to_the_built_in_ones_or_replace_their_own_match(tmp_path):
    added = site(tmp_path, SPIN + SCALED.format("spin", "tinj"))
    assert added.waveforms[:2] == DEVICE.waveforms and added.waveforms[2].setting == "spin"
    assert "torque" not in freeable(added)
    replaced = site(tmp_path, SCALED.format("beta_n", "beta_n_target") + "at = 3.0")
    assert [getattr(w, "at", None) for w in replaced.waveforms] == [None, 3.0]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[settings.ech_power]\nscale = "log"', "must start above 0"),
        ("[settings.beta_n]\nstep = 9", "longer than its range"),
        ("[settings.beta_n]\nwhole = true\nrange = [1.5, 4]", "whole numbers"),
        ("[settings.ech_center]\nstep = 0.1", "from the mirrors"),
    ],
)
def test_a_scale_that_cannot_work_is_refused(tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        site(tmp_path, text)


def test_a_setting_that_drives_nothing_is_named(tmp_path, tiny_model):
    def warned(text):
        device = site(tmp_path, text)
        scenario = SimpleNamespace(device=device, model=tiny_model, history=[])
        return [warning.split()[0] for warning in setting_warnings(scenario, ())]

    assert warned(SPIN) == warned(SPIN + SCALED.format("spin", "li")) == ["spin"]
    assert warned(SPIN + SCALED.format("spin", "tinj")) == []
