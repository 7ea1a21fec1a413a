from pathlib import Path

import numpy as np
import pytest
from players import Spy

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.data_pipeline.shot import Shot, ShotInfo
from nextshot.models.fast.model import BEFORE_REFIT, Model
from nextshot.models.training.pipeline import blind_to
from nextshot.sim.replay import OFFERS, replay_history
from nextshot.sim.scoring import summarize


def table_archive(folder, context=True, edit=lambda info: info):
    """120 shots without traces, which last longest at a coil current of 0.7."""
    settings = {"coil": {"role": "control", "unit": "kA", "range": (0, 1)}}
    if context:
        settings["load"] = {"role": "context", "unit": "1", "range": (0, 1)}
    clock = {"step": 0.1, "end": 6, "horizon": 5}
    device = Device(name="toy", time=clock, event={"name": "fault"}, signals={}, settings=settings)
    random, infos = np.random.default_rng(0), []
    for number in range(120):
        values = dict(zip(settings, random.random(2).tolist(), strict=False))
        time = 5.5 - 6 * abs(values["coil"] - 0.7) + 0.1 * random.normal()
        outcome = {"onset": time} if time < 5 else {"stable_until": 5.0}
        infos.append(edit(ShotInfo(shot=number, settings=values, **outcome)))
    archive = Archive.create(folder, device)
    archive.add(map(Shot, infos))
    return archive


def spied(archive, *args, **options):
    Spy.made.clear()
    replay = replay_history(archive, *args, workers=SERIAL, **options)
    return replay, list(Spy.made)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return table_archive(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def watched(toy):
    return spied(toy, None, ["players:Spy", "players:Last"], rounds=30, seeds=1)


def test_outcomes_and_regret_come_from_the_log(toy, watched):
    replay, (spy, _) = watched
    by_coil = {info.settings["coil"]: info for info in toy.infos}
    for turn, request, told in zip(replay.runs[0].turns, spy.requests, spy.told, strict=True):
        offered = [by_coil[offer["coil"]] for offer in request.offers]
        chosen = offered[0]
        assert (turn.shot, turn.stable) == (chosen.shot, chosen.onset is None)
        assert (told.time, told.event) == (chosen.survived, chosen.onset is not None)
        assert turn.regret == max(info.survived for info in offered) - chosen.survived


def test_offers_are_the_nearest_shots_not_yet_known(toy, watched):
    _, (spy, _) = watched
    known = {seen.settings["coil"] for seen in spy.scenario.history}
    assert len(known) == 60
    for request in spy.requests:
        left = [info.settings for info in toy.infos if info.settings["coil"] not in known]
        left.sort(key=lambda settings: abs(settings["load"] - request.context["load"]))
        assert {o["coil"] for o in request.offers} == {s["coil"] for s in left[:OFFERS]}
        known.add(request.offers[0]["coil"])


def test_a_shot_that_ended_early_does_not_count_as_stable(tmp_path):
    def cut_short(info):
        return info.model_copy(update={"onset": None, "stable_until": 2.0})

    archive = table_archive(tmp_path, edit=cut_short)
    (run,) = replay_history(archive, None, ["nextshot"], rounds=2, seeds=1, workers=SERIAL).runs
    assert [(turn.stable, turn.forecast) for turn in run.turns] == [(False, None)] * 2


def test_optimizers_meet_the_same_contexts(watched):
    _, (first, last) = watched
    assert [r.context for r in first.requests] == [r.context for r in last.requests]
    assert [r.shots_left for r in first.requests] == list(range(30, 0, -1))


def test_gps_beat_chance_with_no_model_and_no_context(tmp_path):
    archive = table_archive(tmp_path, context=False)
    replay = replay_history(archive, rounds=5, seeds=3, workers=SERIAL)
    regret = {r["optimizer"]: r["cumulative_regret"] for r in summarize(replay.runs)["results"]}
    assert list(regret) == ["nextshot", "textbook", "gp-zero", "gp-constant", "random"]
    assert (
        max(regret["nextshot"]["mean"], regret["gp-constant"]["mean"])
        < 0.3 * regret["random"]["mean"]
    )


def test_altering_an_unchosen_outcome_changes_no_choice_or_forecast(toy, tmp_path):
    def played(archive):
        (run,) = replay_history(archive, None, ["nextshot"], rounds=4, seeds=1, workers=SERIAL).runs
        return [(turn.shot, turn.forecast) for turn in run.turns]

    before = played(toy)
    hidden = set(range(60, 120)) - {shot for shot, _ in before}
    spoiled = {"onset": 0.3, "stable_until": None}
    altered = table_archive(
        tmp_path, edit=lambda info: info.model_copy(update=spoiled) if info.shot in hidden else info
    )
    assert played(altered) == before


def test_the_pool_is_one_scenario_that_the_model_never_saw(virtual_archive, tiny_model):
    replay, (spy,) = spied(virtual_archive, tiny_model, ["players:Spy"], seeds=1)
    infos = {info.shot: info for info in virtual_archive.infos}
    recipe = infos[replay.about["reference"]].provenance["recipe"]
    tested = Model.load(tiny_model.folder / BEFORE_REFIT)
    later = [i for n, i in infos.items() if n > max(tested.trained_on)]
    assert replay.about["pool"] == sum(info.provenance["recipe"] == recipe for info in later)
    assert spy.scenario.model.digest == tested.digest
    assert {seen.shot for seen in spy.scenario.history} <= tested.trained_on
    assert not {turn.shot for turn in replay.runs[0].turns} & tested.trained_on
    assert all(0 <= turn.expected_regret < 1 for turn in replay.runs[0].turns)
    with pytest.raises(InputError, match="trained on shots up to"):
        replay_history(virtual_archive, tiny_model, until=min(tiny_model.trained_on))


@pytest.mark.slow
def test_what_a_released_model_took_from_its_cards_shots_stays_out_of_a_replay(tmp_path):
    release = Path(__file__).parents[1] / "release" / "399fc8e"
    archive, found = Archive.open(release / "archive"), []
    for slope in (0.1, 0.9):
        model = Model.load(release / "model")
        model.card["hazard"]["rollout"]["slope"], model.folder = slope, tmp_path / str(slope)
        model.scatter *= slope
        model.save()
        blind = blind_to(model, archive, max(model.trained_on), tmp_path / f"blind-{slope}")
        found.append((blind.trust, blind.scatter.tolist()))
    assert found[0] == found[1]


def test_history_and_kernels_are_swept(toy):
    options = {"history": [0, 10], "kernel": ["rbf", "matern32"], "rounds": 2, "seeds": 1}
    replay, spies = spied(toy, None, ["players:Spy"], **options)
    started = [(spy.scenario.kernel, [o.shot for o in spy.scenario.history]) for spy in spies]
    assert started == [(k, list(shots)) for k in options["kernel"] for shots in ([], range(50, 60))]
    rows = summarize(replay.runs)["results"]
    assert [(row["kernel"], row["history"]) for row in rows] == [(k, len(s)) for k, s in started]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"rounds": 31}, "up to 30"),
        ({"until": 118}, "the archive has 1"),
        ({"reference": 100}, "in the pool"),
        ({"optimizers": ["plain"]}, "needs a dynamics model"),
        ({"optimizers": ["nexshot"]}, "no optimizer 'nexshot'"),
        ({"optimizers": ["players:Unruly"]}, "not on offer"),
    ],
)
def test_bad_requests_are_refused(toy, options, complaint):
    with pytest.raises(InputError, match=complaint):
        replay_history(toy, workers=SERIAL, **options)
