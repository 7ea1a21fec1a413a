"""Every bad ending counts, in a campaign that says so."""

from dataclasses import replace

import numpy as np
import pytest
from campaigns import CONTEXT, DEVICE, END, NEXT, SETTINGS, START, signals
from hypothesis import given
from hypothesis import strategies as st

import nextshot
from nextshot import Archive, ConflictError, Forecast, InputError
from nextshot.control.campaign import questions
from nextshot.control.campaign.bounds import make_request
from nextshot.control.goals.endings import cap_texts, split_caps
from nextshot.control.log.entries import RecordedShot
from nextshot.control.log.store import Log
from nextshot.control.optimizers.default import Advisor
from nextshot.control.wording import forecast_text
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts

THREE_TWO = "tearing-3/2"


def ending_in(number, *, onset=None, three_two=99, collapse=99, lost=99):
    """With a 25 G 3/2 mode, a halved pressure or no current from those times."""
    traces, times = signals(onset=onset), DEVICE.times
    traces["n2rms"] = np.where(times < three_two - 1e-9, 0.5, 25.0)
    traces["beta_n"] = np.where(times < collapse, 3.0, 1.5) * (times < lost)
    traces["ip"] *= times < lost
    return prepare_shot(DEVICE, number, traces, stated=Facts(start=START, end=END, launch="co"))


def taught(campaign):
    return [(round(seen.time, 1), seen.ending) for seen in campaign.observations()[1]]


def test_traces_give_each_ending_and_all_of_them_count(campaign):
    shots = [{"three_two": 3.0}, {"lost": 2.0}, {"collapse": 4.0}, {"onset": 3.0, "lost": 3.5}, {}]
    for number, how in enumerate(shots, NEXT):
        assert not campaign.record(number, source=ending_in(number, **how)).departures
    disruptions = [(2.0, "disruption"), (4.0, "disruption"), (3.0, "disruption")]
    assert taught(campaign) == [(3.0, THREE_TWO), *disruptions, (END, None)]
    assert [shot.outcome for shot in campaign.shots] == ["ended"] * 3 + ["event", "stable"]
    assert "tearing mode at 3 s, then disruption at 3." in campaign.shots[3].result(DEVICE)
    report = campaign.report()
    assert "Stable shots: 1 of 5" in report and "locked mode 0, disruption 3." in report
    assert campaign.shots_frame()["ending"][NEXT] == THREE_TWO
    forecast = campaign.propose(CONTEXT).forecast
    assert forecast.p_stable + sum(forecast.endings.values()) == pytest.approx(1)
    assert forecast.endings["disruption"] > forecast.endings["locked"]


def test_a_person_names_an_ending_or_each_that_came(campaign, tmp_path):
    campaign.record(NEXT, SETTINGS, onset=2.5, ending="Locked mode")
    campaign.record(NEXT + 1, SETTINGS, onset=3.0, ending={"locked": 3.2, "disruption": 3.4})
    revision = campaign.revision
    campaign.record(NEXT, SETTINGS, onset=2.5, ending="locked")
    assert campaign.revision == revision
    assert taught(campaign) == [(2.5, "locked"), (3.0, "disruption")]
    with pytest.raises(ConflictError, match="recorded: locked mode at"):
        campaign.record(NEXT, onset=2.5, ending="disruption")
    campaign.record(NEXT + 1, onset=3.0, correct=True)
    assert taught(campaign)[1] == (3.0, "tearing")
    for said, refusal in (
        ({"ending": "disruption"}, "Say when the disruption began"),
        ({"ending": "elm", "onset": 2}, "Choose from tearing"),
        ({"ending": {"disruption": 2500}}, "milliseconds"),
        ({"ending": {"disruption": 2.5}, "stable_until": END}, "one outcome"),
    ):
        with pytest.raises(InputError, match=refusal):
            campaign.record(NEXT + 2, SETTINGS, **said)
    nextshot.ingest(tmp_path / "next", campaign.folder)
    assert Archive.open(tmp_path / "next").shot(NEXT).info.began(DEVICE) == {"locked": 2.5}


def test_a_collapse_counts_until_someone_explains_it(campaign):
    campaign.record(NEXT, source=ending_in(NEXT, collapse=4.0))
    campaign.record(NEXT, fault="a beam dropped", correct=True)
    assert taught(campaign) == []
    campaign.record(NEXT, onset=3.9, correct=True)
    assert taught(campaign) == [(3.9, "tearing")]


def test_a_typed_outcome_keeps_what_followed_but_wins_where_it_denies_it(campaign):
    campaign.record(NEXT, SETTINGS, onset=3.0)
    campaign.record(NEXT, source=ending_in(NEXT, onset=3.0, lost=3.5))
    denied = campaign.record(NEXT + 1, stable_until=END, source=ending_in(NEXT + 1, three_two=3))
    assert "Its traces show a 3/2 mode. Your outcome wins." in denied.warnings
    campaign.record(NEXT + 1, off_scenario="more gas", correct=True)
    assert taught(campaign) == [(3.0, "disruption"), (END, None)]


def test_an_older_campaign_keeps_its_meaning_and_warns_until_it_is_configured(campaign):
    setup = campaign.setup
    recipe = setup.scenario.recipe.model_copy(update={"endings": ()})
    older = setup.model_copy(
        update={"scenario": setup.scenario.model_copy(update={"recipe": recipe})}
    )
    log = Log(campaign.folder / "log.sqlite")
    log.append("earlier", lambda _: [older])
    assert "does not count a 3/2 mode, a locked mode or a disruption" in campaign.warnings[-1]
    flags = ("unresolved: disruption at 2.5 s with no tearing mode",)
    read = ending_in(NEXT, lost=2.5)
    as_then = {"endings": None, "flags": flags, "scenario": {"ip": 0.0}}
    flagged = RecordedShot(
        shot=NEXT,
        day="2025-03-14",
        outcome="unresolved",
        reviewed=False,
        settings=SETTINGS,
        origins=dict.fromkeys(SETTINGS, "traces"),
        flags=flags,
        departures=("ip was 0 MA, against 1 in the reference shot.",),
        traces=campaign._files.store_traces(
            replace(read, info=read.info.model_copy(update=as_then))
        ),
        scenario=setup.scenario.name,
    )
    log.append("earlier", lambda _: [flagged])
    record = campaign.record(NEXT + 1, source=ending_in(NEXT + 1, three_two=3.0))
    assert record.outcome == "stable" and "does not count a 3/2 mode" in record.warnings[-1]
    assert taught(campaign) == [(END, None)]
    assert f"as in shots {NEXT}-{NEXT + 1}" in campaign.propose(CONTEXT).warnings[-1]

    campaign.configure(endings="all")
    assert taught(campaign) == [(2.5, "disruption"), (3.0, THREE_TWO)]
    assert not campaign.shots[0].departures
    assert not any("does not count" in text for text in campaign.warnings)
    campaign.configure(endings=["disruption"])
    assert taught(campaign) == [(2.5, "disruption"), (END, None)]


def test_advice_is_to_stop_after_repeated_disruptions(campaign):
    campaign.record(NEXT, SETTINGS, onset=3.0, ending="disruption")
    assert campaign.advice().verdict == "go on"
    campaign.record(NEXT + 1, SETTINGS, fault="a beam dropped")
    campaign.record(NEXT + 2, SETTINGS, onset=2.0, ending={"disruption": 2.4}, role="control")
    assert campaign.advice().verdict == "stop"
    campaign.tell(changed=True)
    assert campaign.advice().verdict == "go on"


def test_a_campaigns_own_disruptions_outweigh_an_archive_that_had_none(campaign):
    assert campaign.predict(SETTINGS).endings["disruption"] < 0.03
    for shot in (NEXT, NEXT + 1):
        campaign.record(shot, SETTINGS, onset=2.5, ending="disruption")
    assert campaign.predict(SETTINGS).endings["disruption"] > 0.15


def test_a_cap_reaches_the_optimizer_and_needs_its_ending_to_count(campaign):
    campaign.configure(require=["ech_power <= 2", "Disruption ≤ 10%"])
    state = Log(campaign.folder / "log.sqlite").read()
    question = questions.for_optimizer(DEVICE, state, CONTEXT)
    assert make_request(campaign._files, state, question, {}).caps == {"disruption": 0.1}
    assert campaign.setup.required == ["ech_power <= 2", "disruption <= 10%"]
    with pytest.raises(InputError, match="remove its cap"):
        campaign.configure(endings=["tearing"])


@pytest.mark.parametrize(
    "text",
    ["disruption <= 10", "disruption >= 5%", "disruption <= 0", "locked + disruption <= 20%"],
)
def test_what_is_no_cap_is_refused(text):
    with pytest.raises(InputError, match="Cap one ending"):
        split_caps(DEVICE, [text])


@given(st.sampled_from(list(DEVICE.endings)), st.floats(1e-6, 0.999))
def test_a_cap_is_read_as_it_is_shown_or_as_a_share(key, chance):
    for text in (*cap_texts({key: chance}), f"P({DEVICE.endings[key].name}) < {chance}"):
        assert split_caps(DEVICE, [text]) == ([], {key: pytest.approx(chance)})


def test_a_plan_over_a_cap_says_so_and_gives_each_ending_s_chance(campaign, monkeypatch):
    chances = {"tearing": 0.28, "disruption": 0.12}
    forecast = Forecast((0.0, END), (1.0, 0.6), END, (0.5, 0.7), chances)
    monkeypatch.setattr(Advisor, "forecast", lambda *_, **__: forecast)
    campaign.configure(require=["disruption <= 10%", "tearing mode <= 30%"])
    proposal = campaign.edit(SETTINGS)
    over = [text for text in proposal.warnings if "cap" in text]
    assert over == ["The chance of a disruption is 12%, over its cap of 10%."]
    assert proposal.summary()["forecast"]["endings"] == chances
    assert proposal.bundle().summary()["forecast"]["endings"] == chances
    assert "tearing mode 28%, disruption 12%" in forecast_text(DEVICE, proposal.forecast)
