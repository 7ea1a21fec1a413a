import shutil
from dataclasses import replace

import numpy as np
import pytest
from campaigns import CONTEXT, END, NEXT, SETTINGS, new_campaign, shared_archive, traced
from kettles import kettle, trained

from nextshot import Archive, Campaign, InputError, Model, ingest
from nextshot.models.training.fine_tuning import fine_tune, log_scores
from nextshot.sim.practice import fire_practice_shot


@pytest.mark.slow
def test_fine_tuning_learns_new_shots_and_keeps_a_member_blind_to_each(tmp_path):
    def cooler(number):
        shot = kettle(number)
        calm = shot.info.model_copy(update={"onset": None, "stable_until": 3.0})
        return replace(shot, info=calm)

    old, new = [kettle(n) for n in range(60)], [cooler(n) for n in range(60, 160)]
    base = trained(tmp_path, old)
    tuned = Model.load(fine_tune(base, old + new, tmp_path / "tuned").folder)
    assert log_scores(tuned, new).mean() > log_scores(base, new).mean() + 0.03
    assert tuned.left_out_by.items() >= base.left_out_by.items()

    torn = replace(new[0], info=new[0].info.model_copy(update={"onset": 0.5, "stable_until": None}))
    other = fine_tune(base, [*old, torn, *new[1:]], tmp_path / "other")
    blind = tuned.left_out_by[60]
    same = (other.hazard.output == tuned.hazard.output).flatten(1).all(1).tolist()
    assert same == [member == blind for member in range(2)]


def test_an_update_keeps_the_log_and_earlier_proposals(tmp_path, virtual_archive, tiny_model):
    campaign = Campaign.create(tmp_path / "c", virtual_archive, tiny_model)
    watcher = Campaign.open(campaign.folder)
    assert "nothing to fine-tune on" in campaign.update().text and campaign.revision == 1
    for _ in range(3):
        proposal = campaign.accept(campaign.propose(CONTEXT))
        campaign.record(proposal.shot, source=fire_practice_shot(campaign))
    campaign.withdraw(proposal.shot, "another experiment's")
    before, shots = campaign.propose(CONTEXT), campaign.shots

    update = campaign.update(force=True)
    assert update.new_model and update.tuned_on == tuple(shot.shot for shot in shots)
    assert Model.load(watcher.model_folder).digest == watcher.setup.model != tiny_model.digest
    assert watcher.shots == shots and "updated model" in before.stale[0]
    assert watcher.recompute(before).matches(before) and before.setup.model == tiny_model.digest
    after = watcher.propose(CONTEXT)
    assert after.shots_used == before.shots_used and not after.matches(before)
    assert not campaign.update().new_model and not after.stale

    worse = Model.load(shutil.copytree(tiny_model.folder, tmp_path / "worse"))
    worse.hazard.usual += 3
    worse.save()
    kept = campaign.update(model=worse.folder)
    assert not kept.new_model and kept.comparison.new < kept.comparison.old
    assert not after.stale and "Kept the old model" in campaign.logbook()[-1].text


def test_a_newer_archive_that_holds_the_campaigns_shots_counts_them_once(tmp_path):
    campaign = new_campaign(tmp_path)
    for shot in (NEXT, NEXT + 1):
        campaign.record(shot, source=traced(shot, onset=3.0))
    before = campaign.propose(CONTEXT)
    assert "no model to fine-tune" in campaign.update().text
    assert not campaign.update(shared_archive(tmp_path)).new_archive
    newer = shutil.copytree(shared_archive(tmp_path).folder, tmp_path / "newer")
    ingest(newer, campaign.folder)
    assert campaign.update(newer).new_archive
    assert campaign.propose(CONTEXT).matches(before)

    Archive.open(newer).add([traced(900)])
    campaign.update(newer)
    shutil.rmtree(newer)
    campaign = Campaign.open(campaign.folder)
    campaign.configure(kernel="rbf")
    archived, own = ([seen.shot for seen in part] for part in campaign.observations())
    assert archived == [900, *range(1000, 1030)] and own == [NEXT, NEXT + 1]
    assert campaign.recompute(before).matches(before)

    ingest(tmp_path / "only-new", campaign.folder)
    with pytest.raises(InputError, match="lacks the reference shot"):
        campaign.update(tmp_path / "only-new")


@pytest.mark.parametrize("part", [".", "shots"])
def test_a_campaign_is_ingested_as_its_log_has_it(tmp_path, part):
    campaign = new_campaign(tmp_path)
    for shot in range(1, 5):
        campaign.record(shot, source=traced(shot, onset=3.0), day="2025-03-04")
    campaign.record(1, {"ech_center": 0.5}, onset=2.5, correct=True)
    campaign.withdraw(2, "wrong number")
    campaign.record(3, fault="no beams", correct=True)
    campaign.record(5, SETTINGS, stable_until=END, trip=4.0)
    campaign.record(6, not_fired="vacuum leak")

    report = ingest(tmp_path / "a", campaign.folder / part)
    assert report.skipped == {2: "it was withdrawn", 6: "it was not fired"}
    archive = Archive.open(tmp_path / "a")
    for record in campaign.shots[:-1]:
        info, fields = archive.shot(record.shot).info, {"settings", "onset", "stable_until", "day"}
        assert info.model_dump(include=fields) == record.model_dump(include=fields)
    assert archive.shot(5).info.heating_lost == 4.0
    assert np.array_equal(archive.shot(1).signals["n1rms"], campaign.traces(1).signals["n1rms"])

    campaign.withdraw(4, "found out later")
    assert ingest(tmp_path / "a", campaign.folder).summary()["unchanged"] == 3
    ingest(tmp_path / "b", tmp_path / "a")  # which labels each shot anew
    onsets = {info.shot: info.onset for info in Archive.open(tmp_path / "b").infos}
    assert onsets == {1: 2.5, 3: None, 4: None, 5: None}


def test_a_persons_label_in_the_archive_outlasts_the_event_rules_in_a_campaign(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.record(1, source=traced(1, onset=3.0))
    (tmp_path / "labels.csv").write_text("shot,onset\n1,2.2\n")
    ingest(tmp_path / "a", campaign.folder, labels=tmp_path / "labels.csv")
    ingest(tmp_path / "a", campaign.folder)
    assert Archive.open(tmp_path / "a").shot(1).info.onset == 2.2
    campaign.record(1, onset=2.6, correct=True)
    ingest(tmp_path / "a", campaign.folder)
    assert Archive.open(tmp_path / "a").shot(1).info.onset == 2.6


def test_a_campaign_with_a_goal_and_a_freed_actuator_has_every_step(tmp_path):
    campaign = new_campaign(tmp_path)
    campaign.enqueue("control")
    campaign.configure(maximize="beta_n", free=["ech_on"])
    control = campaign.accept(campaign.propose())
    campaign.record(control.shot, onset=2.0)
    (rung,) = campaign.plan("beta_n=3.1", shots=2, without=[]).rungs
    assert rung.settings["beta_n"] == pytest.approx(3.1) and "ech_on" in rung.settings
    assert "Role" in campaign.report()
    newer = shutil.copytree(shared_archive(tmp_path).folder, tmp_path / "newer")
    ingest(newer, campaign.folder)
    assert "ech_on" not in Archive.open(newer).shot(control.shot).info.settings
    assert campaign.update(newer).new_archive and campaign.propose().shots_used == [control.shot]
