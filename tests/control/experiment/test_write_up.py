import re

import numpy as np
import pytest
from campaigns import CONTEXT, DEVICE, END, NEXT, SETTINGS, new_campaign, shared_archive, traced

from nextshot import Archive, InputError, rank_references, replay
from nextshot.data_pipeline.archive.listing import archive_row, select
from nextshot.data_pipeline.parallel import SERIAL


def test_the_report_and_the_frames_break_an_experiment_down(tmp_path):
    campaign = new_campaign(tmp_path)
    assert campaign.shots_frame().empty and campaign.proposals_frame().empty
    shots = [(3.0, None, "04"), (3.01, 2.0, "04"), (3.4, 2.0, "06"), (3.0, None, "06")]
    for number, (beta_n, onset, day) in enumerate(shots, NEXT):
        outcome = {"onset": onset} if onset else {"stable_until": END}
        campaign.record(number, SETTINGS | {"beta_n": beta_n}, **outcome, day=f"2025-03-{day}")
    campaign.tell(changed=True, why="<new> tiles")
    campaign.enqueue("control")
    control = campaign.accept(campaign.propose())
    campaign.record(control.shot, onset=1.8, day="2025-03-06")

    page = campaign.report()
    counts = dict(re.findall(r"<td>([^<]+)</td><td>(\d of \d)", page))
    assert counts == {
        **{"2025-03-04": "1 of 2", "2025-03-06": "1 of 2", "3": "2 of 3", "3.4": "0 of 1"},
        **{"operators&#39; choice": "2 of 4", "control": "0 of 1"},
    }
    assert "with ECH: 2 of 3" in page and "Controls, without: 0 of 1" in page
    assert "&lt;new&gt; tiles" in page and 'download="map.csv"' in page

    frame = campaign.shots_frame()
    assert frame.groupby("role")["stable"].sum().to_dict() == {"control": 0, "optimized": 2}
    assert frame.loc[control.shot, "p_stable"] == control.forecast.p_stable
    assert campaign.proposals_frame().loc[control.id, "ran_as"] == control.shot
    assert len(campaign.plot().axes) == 4 and control.forecast.plot()._repr_png_()


def test_the_sheet_gives_the_plasma_that_the_beams_meet(tmp_path):
    proposal = new_campaign(tmp_path).propose(CONTEXT)
    (table,) = {
        DEVICE.hardware.tables[g.table].cutoff_density for g in DEVICE.hardware.gyrotrons.values()
    }
    texts = {text.get_text() for text in proposal.plot().texts}
    assert {"1 MA", "rho 0.500", f"{int(100 * (1 - 4.0 / table))}%"} <= texts
    assert texts & {"1.9 T", "-1.9 T"}


def test_shots_are_filtered_by_date_scenario_and_outcome():
    days = {1: "2025-03-04", 2: "2025-03-06", 3: None}
    rows = [
        archive_row(DEVICE, traced(n, day=day, ip=n, onset=3.0 if n == 2 else None).info)
        for n, day in days.items()
    ]

    def kept(**filters):
        return [row["shot"] for row in select(DEVICE, rows, **filters)]

    assert (kept(dates="2025-03-05:"), kept(dates="2025-03-04")) == ([2], [1])
    assert kept(where={"current": (1.5, 3), "field": (1.8, 2)}) == [2, 3]
    assert kept(where={"ip": (1.5, 3)}, outcome="stable") == [3]
    assert kept(where={"torque": (-99, 99)}) == []
    for bad in ({"dates": "March"}, {"where": {"colour": (0, 1)}}, {"outcome": "good"}):
        with pytest.raises(InputError):
            kept(**bad)


def test_references_are_near_well_known_and_long_lived(tmp_path):
    archive = shared_archive(tmp_path)
    assert 1030 <= rank_references(archive, {"ip": 1.4})[0].shot < 1040
    between = rank_references(archive, {"ip": 1.2})
    assert between[0].similar == 30 and archive.shot(between[0].shot).info.onset is None


def test_a_model_ranks_a_shot_that_it_cant_follow_lower(tmp_path, virtual_archive, tiny_model):
    like = {"ip": virtual_archive.infos[-1].scenario["ip"]}
    best = rank_references(virtual_archive, like, tiny_model)[0]
    odd = virtual_archive.shot(best.shot)
    odd.signals["te"][:] *= 3
    archive = Archive.create(tmp_path / "a", DEVICE)
    archive.add([odd])
    assert rank_references(archive, like, tiny_model)[0].error > 1.5 * best.error


def test_a_compressed_archive_is_smaller_and_the_same(tmp_path):
    archive = Archive.create(tmp_path / "a", DEVICE)
    archive.add(shots := [traced(number) for number in range(12)])
    size, digest = archive.size, archive.digest
    archive.compress()
    again = Archive.open(archive.folder)
    assert again.size < size / 2 and again.digest == digest
    for name, values in shots[11].signals.items():
        assert np.array_equal(again.shot(11).signals[name], values, equal_nan=True)


def test_a_replay_from_python_has_a_frame_and_the_points_of_its_figure(tmp_path):
    folder = shared_archive(tmp_path).folder
    result = replay(folder, None, "random", seeds=2, rounds=3, until=1015, workers=SERIAL)
    frame, files = result.to_frame(), result.save(tmp_path / "out")
    assert len(frame) == 6 and "random" in repr(result)
    points = np.genfromtxt(files["csv"], delimiter=",", names=True, dtype=None)
    regret = points["y"][points["panel"] == "cumulative_regret"]
    assert regret == pytest.approx(frame.groupby("turn")["regret"].mean().cumsum().to_numpy())
    assert result.plot().axes[0].lines[0].get_ydata() == pytest.approx(regret)
    assert files["svg"].read_text().startswith("<?xml")
