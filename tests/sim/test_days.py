import json
import re

import numpy as np
import pytest
from players import AIMED, Spy

from nextshot.data_pipeline.archive import Archive
from nextshot.data_pipeline.errors import InputError
from nextshot.data_pipeline.parallel import SERIAL
from nextshot.sim.days import replay_days
from nextshot.sim.plants.tokamak.plant import VirtualPlant
from nextshot.sim.plants.tokamak.program import Program
from nextshot.sim.plants.tokamak.run_day import run_day
from nextshot.sim.report import write_report
from nextshot.sim.runs import Replay
from nextshot.sim.scoring import gap_closed, grouped


def play(archive, names, **options):
    Spy.made.clear()
    return replay_days(archive, None, names, workers=SERIAL, **options), list(Spy.made)


@pytest.fixture(scope="module")
def played(virtual_archive):
    names = ["players:Spy", "players:Last"]
    return play(virtual_archive, names, days=2, kinds=["familiar", "changed"], shots=3, seed=5)


def test_days_are_scored_by_the_true_chance(played):
    aimed, unheated = grouped(played[0].runs, "optimizer").values()
    day = run_day("changed", 1, seed=5)
    score = day.score([Program.of({"beta_n": day.beta_n, **AIMED})]).item()
    # What is fired is the gyrotrons' summed beams, which come close to the Gaussian asked for.
    assert [turn.score for turn in aimed[3].turns] == pytest.approx([score] * 3, abs=0.01)
    assert gap_closed(aimed[:2]).mean > 0.95
    assert gap_closed(aimed[2:]).mean < 0.5
    assert gap_closed(unheated).mean < 0


def test_an_optimizer_sees_a_day_as_the_control_room_would(played, virtual_archive):
    spy, latest = played[1][0], virtual_archive.infos[-1]
    assert [request.shots_left for request in spy.requests] == [3, 2, 1]
    assert [seen.shot - latest.shot for seen in spy.told] == [1, 2]
    for seen, request in zip(spy.told, spy.requests, strict=False):
        assert seen.day == request.day > latest.day
        assert seen.time == seen.traces.info.survived
        assert not seen.off_scenario


def test_a_rare_day_can_hide_its_traces(virtual_archive):
    _, (spy,) = play(
        virtual_archive, ["players:Spy"], days=1, kinds=["rare"], shots=2, traces=False
    )
    assert len(spy.scenario.history) == 1
    assert spy.told[0].traces is None


def test_settings_beyond_the_limits_are_refused(virtual_archive, monkeypatch):
    monkeypatch.setattr(VirtualPlant, "yardsticks", lambda *_: (0.2, 0.9))  # no day gets scored
    with pytest.raises(InputError, match=r"ech_power = 9\.0"):
        play(virtual_archive, ["players:Unruly"], days=1, kinds=["rare"])


def test_days_need_a_virtual_archive(virtual_archive, tmp_path):
    with pytest.raises(InputError, match="nextshot simulate"):
        play(Archive.create(tmp_path, virtual_archive.device), ["random"])


def test_the_report_stands_alone_and_keeps_text_as_text(played, tmp_path):
    replay = played[0]
    hostile = Replay(replay.runs, replay.about | {"device": "<b>$x^$</b>"}, replay.description)
    files = write_report(hostile, tmp_path)
    page = files["report"].read_text()
    assert "Simulated" in page and "aim-outward" in page and "<b>" not in page
    assert re.findall(r'(?:src|href)="(\w+):', page) == ["data"]
    stored = json.loads(files["json"].read_text())
    stable = np.mean([turn["stable"] for run in stored["runs"][:2] for turn in run["turns"]])
    assert stored["results"][0]["stable_rate"]["mean"] == pytest.approx(stable)
