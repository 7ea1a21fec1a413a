"""What the report, `highest` and a campaign on a bare table say is true."""

import re

from campaigns import CONTEXT, DEVICE, NEXT, OTHER_REFERENCE, SETTINGS

from nextshot import Archive, Campaign
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts

COMPARISON = r"Stable shots: (\d+ of \d+).*?archive shots: (\d+ of \d+).*?p = ([\d.]+)"


def table_archive(tmp_path, *outcomes):
    archive = Archive.create(tmp_path / "archive", DEVICE)
    facts = (Facts(settings=SETTINGS, **outcome) for outcome in outcomes)
    archive.add(prepare_shot(DEVICE, n, {}, stated=each) for n, each in enumerate(facts, 1))
    return archive


def test_shots_are_compared_under_the_setup_that_they_were_fired_under(campaign):
    for shot, onset in enumerate((3.5, 3.6, 5.8), NEXT):
        campaign.record(shot, SETTINGS, onset=onset)
    (before,) = re.findall(COMPARISON, campaign.report(), re.S)
    campaign.configure(reference=OTHER_REFERENCE, horizon=3.0)
    campaign.record(NEXT + 3, SETTINGS, onset=3.5)
    first, second = re.findall(COMPARISON, campaign.report(), re.S)
    assert (first, first[0]) == (before, "1 of 3")
    past = Archive.open(campaign.folder / "archive").infos[-10:]
    past = [info.survived >= 3 for info in past if abs(info.settings["beta_n"] - 3) <= 0.16]
    assert second[:2] == ("1 of 1", f"{sum(past)} of {len(past)}")


def test_a_proposal_that_is_accepted_unchanged_or_retyped_is_followed(campaign, proposal):
    assert campaign.edit(proposal.settings) == proposal
    campaign.record(NEXT, onset=2.5)
    retyped = {name: round(value, 3) for name, value in campaign.propose(CONTEXT).settings.items()}
    campaign.edit(retyped | {"beta_n": 3.001})
    campaign.record(NEXT + 1, onset=2.5)
    campaign.propose(CONTEXT)
    campaign.edit({"beta_n": 3.1})
    campaign.record(NEXT + 2, onset=2.5)
    assert "2 followed the proposal, 1 overrode it" in campaign.report()


def test_highest_looks_beyond_the_archive_and_says_where(campaign):
    for shot in range(NEXT, NEXT + 6):
        campaign.record(shot, SETTINGS | {"beta_n": 2.8}, onset=1.8)
    low = campaign.predict(SETTINGS | {"beta_n": 1.5}).p_stable
    assert low > campaign.predict(SETTINGS).p_stable, "or this would show nothing"
    found = campaign.search_highest(chance=low - 0.01)
    assert found.proposal.forecast == campaign.predict(found.proposal.settings)
    assert found.proposal.forecast.p_stable >= low - 0.01
    assert (found.interval[0] or 1) <= found.proposal.context["beta_n"] <= found.interval[1]
    assert re.search(r"from 1 to 4\.2.*80% interval.*shots had 2\.8 to 3\.\d", found.describe())
    campaign.set_limits({"beta_n": (3.5, 3.5)})
    assert "so a limit may lie higher" in campaign.search_highest(chance=0.001).describe()
    assert "No shot was found" in campaign.search_highest(chance=1.0).describe()


def test_the_horizon_is_not_the_last_onset_of_an_archive_that_always_tore(tmp_path):
    archive = table_archive(tmp_path, {"onset": 1.5}, {"onset": 2.0})
    campaign = Campaign.create(tmp_path / "c", archive, heating_window=(1, 5))
    campaign.record(3, SETTINGS, onset=2.7)
    assert campaign.setup.scenario.horizon == 5
    assert "Stable shots: 0 of 1" in campaign.report()
    unguided = Campaign.create(tmp_path / "d", archive).setup.scenario
    assert (unguided.horizon, "Set the horizon" in unguided.warnings[0]) == (7, True)
    assert unguided.heating_window[0] > 1


def test_a_horizon_from_short_stable_shots_is_queried(tmp_path):
    archive = table_archive(tmp_path, {"stable_until": 2.0}, {"onset": 4.0})
    warnings = Campaign.create(tmp_path / "c", archive).setup.scenario.warnings
    assert "count as stable" in warnings[0]


def test_there_is_risk_before_the_first_archived_onset(tmp_path):
    stable = {"stable_until": 5.5}
    archive = table_archive(tmp_path, {"onset": 4.6}, stable, {"onset": 4.9}, stable)
    campaign = Campaign.create(tmp_path / "c", archive, heating_window=(1, 5.5))
    for shot, onset in enumerate((1.3, 1.5, 1.6, 1.4, 1.7, 1.5), 5):
        campaign.record(shot, SETTINGS, onset=onset)
    forecast = campaign.predict(SETTINGS)
    assert forecast.survival.interp(time=2.0) < 0.9
    assert forecast.median_onset < 4
    assert "much earlier in shots 5-10" in campaign.doubts(SETTINGS)[-1]
