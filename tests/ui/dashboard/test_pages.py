"""Every control, worked without a browser."""

import html
import json
import re
import time
from unittest.mock import Mock

import numpy as np
import pytest
from campaigns import (
    CONTEXT,
    NEXT,
    OTHER_REFERENCE,
    SETTINGS,
    new_campaign,
    proposed_campaign,
    shared_archive,
    traced,
)
from mdsip_server import serving
from streamlit.components.v2.component_manager import BidiComponentManager
from streamlit.testing.v1 import AppTest

from nextshot import Archive, Campaign
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts
from nextshot.ui.dashboard import charts, room
from nextshot.ui.dashboard.frame import PAGES
from nextshot.ui.dashboard.room import Room
from nextshot.ui.dashboard.visit import Visit


def script():
    import streamlit as st

    from nextshot.ui.dashboard import start
    from nextshot.ui.dashboard.frame import PAGES

    visit = st.session_state.visit
    st.session_state.page, visit.goto = visit.goto or st.session_state.page, None
    visit.turn_to(st.session_state.page)
    (PAGES[st.session_state.page][1] if visit.room.campaign else start.draw)(visit)


class Screen:
    def __init__(self, room, page="next"):
        self.app, self.visit = (
            AppTest.from_function(script, default_timeout=120),
            Visit(room, "Ada"),
        )
        self.app.session_state.visit = self.visit
        self.turn_to(page)

    def turn_to(self, page):
        self.app.session_state.page = page
        return self.redraw()

    def redraw(self):
        assert not self.app.run().exception, self.app.exception[0].stack_trace
        return self

    def control(self, label):
        return [node for node in self.app if getattr(node, "label", None) == label][-1]

    def set(self, label, value):
        self.control(label).set_value(value)
        return self.redraw()

    def click(self, label):
        assert not self.control(label).disabled
        return self.set(label, True)

    @property
    def text(self):
        markup = " ".join(node.proto.body for node in self.app.get("html"))
        return html.unescape(re.sub("<[^>]*>", " ", markup))


@pytest.fixture
def campaign(tmp_path):
    return proposed_campaign(tmp_path)


@pytest.fixture(autouse=True)
def no_search_for_components(monkeypatch):
    """Each AppTest would read every installed package's metadata, and the dashboard uses none."""
    monkeypatch.setattr(BidiComponentManager, "discover_and_register_components", Mock())


def look_at(campaign, page="next", **places):
    return Screen(Room(campaign.folder, **places), page)


def test_looking_logs_nothing_and_every_page_works_before_the_first_proposal(tmp_path):
    campaign = new_campaign(tmp_path)
    screen = look_at(campaign)
    assert "No proposal yet" in screen.text
    assert all(screen.control(name).disabled for name in ("Accept", "Reject", "Repeat"))
    for page in PAGES:
        screen.turn_to(page)
    assert "no dynamics model" in screen.text
    assert campaign.revision == 1


def test_the_request_reaches_the_proposal(campaign):
    screen = look_at(campaign).set("Target βN", 3.1)
    assert screen.control("Accept").disabled
    moving = "Let the controls move between these times (s)"
    screen.set("Approach", "cautious").set("Shot number", 2000).set(moving, "2 to 5")
    assert "Can't read '2 to 5'" in screen.click("Propose").text
    screen.set(moving, "2, 5").click("Propose").set("At", 1)
    proposal = campaign.proposal
    assert (proposal.context, proposal.exploration, proposal.shot) == ({"beta_n": 3.1}, 0, 2000)
    assert ([knot[0] for knot in proposal.knots], proposal.who) == ([2, 5], "Ada")
    assert "Shot 2000" in screen.text
    assert f"{proposal.plan.steps[1].beams[0].power:.2f} MW" in screen.text


def test_the_first_screen_says_why_and_explains_the_last_shot(campaign):
    campaign.record(NEXT, SETTINGS | {"ech_center": 0.7}, onset=2.0)
    reasons = campaign.propose(CONTEXT).reasons
    screen = look_at(campaign)
    assert reasons and all(reason in screen.text for reason in reasons)
    assert "The beam missed" in screen.click(f"Explain shot {NEXT}").text


def test_accept_reject_and_repeat(campaign):
    screen = look_at(campaign).click("Accept")
    assert campaign.proposal.decision == "accepted"
    screen.click("Reject").set("Why? This goes in the logbook.", "too hot").click("Reject it")
    assert campaign.logbook()[-1].text.endswith("too hot")
    assert "Rejected" in screen.text
    campaign.record(NEXT, SETTINGS, stable_until=5.5)
    campaign.record(NEXT + 1, SETTINGS | {"ech_power": 0}, fault="no gyrotron came on")
    screen.redraw().set("Shot number", NEXT + 5).click(f"Repeat {NEXT}")
    assert (campaign.proposal.origin, campaign.proposal.shot) == ("repeat", NEXT + 5)
    assert f"Accepted: a repeat of shot {NEXT}" in screen.text
    assert f"proposal {campaign.proposal.id} " in screen.text
    screen.set("Shot to repeat", NEXT + 1).click("Repeat it")
    assert campaign.proposal.repeats == NEXT + 1


def test_a_click_never_accepts_a_proposal_that_was_not_on_the_screen(campaign):
    screen = look_at(campaign)
    campaign.propose({"beta_n": 3.1})
    assert "the proposal had just changed" in screen.click("Accept").text
    assert [proposal.decision for proposal in campaign.proposals] == [None, None]


def test_a_stale_proposal_says_why_and_cannot_be_taken(campaign):
    campaign.set_gyrotron("G4", out=True)
    screen = look_at(campaign)
    assert re.search("Out of date .*G4 is out", screen.text)
    assert screen.control("Accept").disabled
    assert screen.control("Practice target").disabled


def test_gyrotron_changes_are_saved_together_or_not_at_all(campaign):
    screen = look_at(campaign).click("Change gyrotrons").set("G4", False)
    screen.set("G11 stuck at (°)", 110.0).set("G9 power (MW)", 9.0).click("Save and propose again")
    assert "G9 is rated at" in screen.text
    assert campaign.hardware_state.describe() == []
    screen.set("G9 power (MW)", 0.3).click("Save and propose again")
    assert len(campaign.hardware_state.describe()) == 3
    assert not campaign.proposal.stale
    assert "5 of 6" in screen.text
    screen.click("Change gyrotrons").set("G4", True).set("G11 stuck at (°)", None)
    screen.click("Save and propose again")
    assert campaign.hardware_state.describe() == ["G9 is derated to 0.3 MW"]


def test_a_gyrotron_lost_during_a_shot_leaves_that_shot_its_own_plan(campaign):
    screen = look_at(campaign).click("Accept")
    ran = campaign.proposal.id
    screen.visit.room.inbox.hold(traced(NEXT, onset=3.0), "fetched")
    screen.click("Change gyrotrons").set("G4", False).click("Save")
    screen.turn_to("record").click(f"Record shot {NEXT}")
    assert campaign.shots[0].proposal == ran
    assert not campaign.proposal.stale


def test_what_if_forecasts_without_logging_and_then_edits(campaign):
    campaign.record(NEXT, SETTINGS, stable_until=5.5)
    campaign.set_limits({"ech_center": (0.3, 0.62)})
    screen, revision = look_at(campaign).click("Edit"), campaign.revision
    screen.set("Start from", "Last shot").set("ECH aim (ρ)", 0.6)
    assert (
        f"{campaign.what_if(SETTINGS | {'ech_center': 0.6}).forecast.p_stable:.0%}" in screen.text
    )
    screen.set("Least chance of staying stable (%)", 99).click("Find it")
    assert "No shot was found" in screen.text
    screen.set("Least chance of staying stable (%)", 10).click("Find it")
    assert screen.text.count("Chance of staying stable") == 2
    assert "0.62" in screen.set("ECH aim (ρ)", 0.66).click("Accept these settings").text
    assert campaign.revision == revision
    screen.set("ECH aim (ρ)", 0.5).set("Why these? For the logbook.", "a hunch")
    assert "Accepted: your own" in screen.click("Accept these settings").text
    assert campaign.proposal.wanted["ech_center"] == 0.5
    assert campaign.logbook()[-1].text.endswith("a hunch")


@pytest.mark.parametrize(
    ("outcome", "field", "value"),
    [
        ("event", "Onset (s)", 2.84),
        ("stable", "Stable until (s)", 5.4),
        ("fault", "What failed?", "beam 30L"),
        ("not_fired", "Why not?", "interlock"),
    ],
)
def test_each_outcome_is_its_own(campaign, outcome, field, value):
    screen = look_at(campaign, "record")
    assert "Choose how the shot went" in screen.click(f"Record shot {NEXT}").text
    screen.set("How did it go?", outcome).click(f"Record shot {NEXT}")
    assert f"Fill in '{field.removesuffix(' (s)')}'" in screen.text
    screen.set(field, value).click(f"Record shot {NEXT}")
    (shot,) = campaign.shots
    assert (shot.outcome, shot.survived or shot.why) == (outcome, value)
    assert campaign.proposal.shot == NEXT + 1


def test_endings_are_recorded_chosen_and_capped(campaign):
    screen = look_at(campaign, "record").set("How did it go?", "ended")
    assert "Fill in" in screen.click(f"Record shot {NEXT}").text
    screen.set("Locked mode (s)", 3.0).set("Disruption (s)", 3.2).click(f"Record shot {NEXT}")
    assert "Locked mode at 3 s, then disruption at 3.2 s" in screen.text
    screen.turn_to("record").set("Record", "Correct a shot").set("Disruption (s)", None)
    screen.click(f"Save the correction to {NEXT}")
    assert campaign.shots[0].endings == {"locked": 3.0}
    screen.turn_to("setup").set("Requirements, one on each line", "disruption <= 10%")
    screen.click("Save the goal").set("Endings that spoil a shot", ["tearing", "disruption"])
    assert "does not count a locked mode" in screen.click("Rebuild the scenario").text
    assert campaign.setup.caps == {"disruption": 0.1}


def test_typed_details_a_correction_and_a_withdrawal(campaign):
    screen = look_at(campaign, "record").set("How did it go?", "event").set("Onset (s)", 2840.0)
    assert "not milliseconds" in screen.click(f"Record shot {NEXT}").text
    screen.set("Onset (s)", 2.84).set("Delivered ECH power (MW)", 1.1)
    screen.set("A gyrotron tripped at (s)", 2.5).set("It left the scenario, because", "gas")
    screen.click(f"Record shot {NEXT}")
    (shot,) = campaign.shots
    assert (shot.settings["ech_power"], shot.trip, shot.off_scenario) == (1.1, 2.5, "gas")

    screen.turn_to("record").set("Record", "Correct a shot").set("Recorded shot", NEXT)
    screen.set("Delivered ECH power (MW)", 1.2).click(f"Save the correction to {NEXT}")
    assert (campaign.shots[0].settings["ech_power"], campaign.shots[0].onset) == (1.2, 2.84)
    screen.turn_to("record").set("Record", "Correct a shot").set("Why withdraw it?", "a typo")
    screen.click(f"Withdraw shot {NEXT}")
    assert campaign.shots == []


def test_a_mistyped_shot_number_is_queried_and_its_withdrawal_restores_the_numbering(campaign):
    screen, typo = look_at(campaign, "record"), 10 * NEXT
    assert "Check it" not in screen.text
    assert f"due is {NEXT}, not {typo}" in screen.set("Shot number", typo).text
    screen.set("How did it go?", "event").set("Onset (s)", 3.0).click(f"Record shot {typo}")
    assert campaign.proposal.shot == typo + 1
    screen.turn_to("record").set("Record", "Correct a shot").set("Why withdraw it?", "a typo")
    screen.click(f"Withdraw shot {typo}")
    assert campaign.proposal.shot == NEXT


def test_a_past_shot_gets_no_proposal(campaign):
    campaign.record(NEXT, stable_until=5.5)
    assert "are past" in look_at(campaign).set("Shot number", NEXT).click("Propose").text
    assert len(campaign.proposals) == 1


def test_refusals_speak_of_fields_and_not_of_flags(tmp_path):
    screen = look_at(new_campaign(tmp_path), "record").set("How did it go?", "stable")
    screen.set("Stable until (s)", 5500.0).click(f"Record shot {NEXT}")
    assert "'Stable until' is 5500 s" in screen.text
    screen.set("Stable until (s)", 5.5).click(f"Record shot {NEXT}")
    assert "has no value for βN" in screen.text
    assert "--" not in screen.text
    screen.turn_to("queue").click("Tell the model")
    assert "comes out or the radius of q=2" in screen.text
    screen.click("Add to the queue").visit.campaign.set_limits({"ech_power": (1, 2)})
    refusal = screen.turn_to("next").click("Propose").text
    assert "the Queue page, or propose with 'Skip the queue'" in refusal


def test_an_unheated_shot_is_not_offered_a_plan_that_nobody_accepted(campaign):
    screen = look_at(campaign, "record").set("How did it go?", "event").set("Onset (s)", 2.0)
    screen.set("Delivered βN", 3.0).set("Delivered ECH power (MW)", 0.0)
    screen.click(f"Record shot {NEXT}")
    assert campaign.shots[0].proposal is None


@pytest.mark.parametrize(
    ("choice", "onset"), [("Keep the record", 2.0), ("Replace it with mine", 3.0)]
)
def test_a_conflict_shows_both_versions(campaign, choice, onset):
    screen = look_at(campaign, "record").set("How did it go?", "event").set("Onset (s)", 3.0)
    campaign.record(NEXT, onset=2.0)
    screen.click(f"Record shot {NEXT}")
    assert re.search(
        "On record +tearing mode at 2 s.*Yours +tearing mode at 3 s", screen.text, re.S
    )
    screen.click(choice)
    assert [shot.onset for shot in campaign.shots] == [onset]


def test_fetching_and_watching_over_mdsplus(campaign, virtual_archive, monkeypatch):
    monkeypatch.setattr(room, "WATCH_INTERVAL_S", 0.05)
    shot = virtual_archive.shot(next(i.shot for i in virtual_archive.infos if i.onset))
    number = campaign.propose(CONTEXT, shot=shot.info.shot).shot
    with serving([shot]) as server:
        screen, later, server.shots = (
            look_at(campaign, "record", source=server.url),
            server.shots,
            {},
        )
        assert re.search(f"[Ss]hot {number}", screen.click("Fetch").text)
        screen.set("Watch for it", True)
        server.shots, deadline = later, time.monotonic() + 60
        while not screen.visit.room.inbox.waiting and time.monotonic() < deadline:
            time.sleep(0.05)
        assert "fetched, not yet saved" in screen.redraw().text
        assert "No traces yet" in screen.set("Watch for it", False).click("Discard traces").text
        screen.click("Fetch")
    assert campaign.shots == []
    assert screen.control("Onset (s)").value == pytest.approx(shot.info.onset, abs=0.05)
    screen.set("Onset (s)", shot.info.onset + 0.2).click(f"Record shot {number}")
    assert campaign.traces(number).info.onset == shot.info.onset + 0.2


def test_why_maps_any_two_settings(campaign):
    screen = look_at(campaign, "why").set("Across", "beta_n").set("Up", "ech_width")
    assert re.search("The maps hold ECH aim .* ECH power", screen.text)
    assert str(campaign.nearest(campaign.proposal.settings)[0].shot) in screen.text


def test_why_shows_the_limits_and_a_trip(campaign):
    campaign.record(NEXT, onset=3.0, trip=2.2)
    campaign.set_limits({"ech_center": (0.3, 0.6)})
    screen = look_at(campaign, "why")
    assert re.search(f"{NEXT} [^A-Z]*Unknown after a gyrotron trip at 2.2 s", screen.text)
    shapes = json.loads(screen.app.get("plotly_chart")[0].proto.spec)["layout"]["shapes"]
    assert [(shape["x0"], shape["x1"]) for shape in shapes] == [(0.1, 0.3), (0.6, 0.8)]


def test_setup_says_what_a_largest_step_binds(campaign):
    campaign.record(NEXT, SETTINGS, onset=3.0)
    campaign.configure(max_step={"ech_power": 0.1})
    assert "largest step" in " ".join(campaign.edit(SETTINGS | {"ech_power": 1.0}).warnings)
    assert "Your own settings may exceed one" in look_at(campaign, "setup").text


def test_record_asks_which_plan_ran_and_corrects_it(campaign):
    first = campaign.accept()
    second = campaign.accept(campaign.propose({"beta_n": 3.2}, shot=NEXT + 1))
    screen = look_at(campaign, "record").set("Shot number", NEXT).set("How did it go?", "event")
    assert "Name the one" in screen.set("Onset (s)", 3.0).click(f"Record shot {NEXT}").text
    screen.set("Plan that it ran", second.id).click(f"Record shot {NEXT}")
    assert campaign.shots[0].settings == second.settings
    screen.turn_to("record").set("Record", "Correct a shot").set("Plan that it ran", first.id)
    screen.click(f"Save the correction to {NEXT}")
    assert campaign.shots[0].settings == first.settings


def test_fire_keeps_a_jumped_number(tmp_path, virtual_archive):
    campaign = Campaign.create(tmp_path / "c", virtual_archive, reference=199000)
    campaign.accept(campaign.propose(CONTEXT, shot=200005))
    screen = look_at(campaign).click("Fire the shot")
    assert (
        list(screen.visit.room.inbox.waiting) == [screen.control("Shot number").value] == [200005]
    )


def test_no_page_shows_a_setting_s_key(campaign):
    campaign.set_limits({"ech_center": (0.3, 0.79)})
    campaign.configure(max_step={"ech_center": 0.01})
    campaign.record(NEXT, SETTINGS | {"ech_center": 0.1}, onset=2.0)
    campaign.edit(SETTINGS | {"beta_n": 4.0, "ech_center": 0.66})
    screen = look_at(campaign)
    screen.visit.room.inbox.hold(traced(NEXT + 1, trip=3.0), "fetched")
    assert "ECH power fell" in screen.turn_to("record").text
    for page in PAGES:
        assert not re.findall("|".join(SETTINGS), screen.turn_to(page).text), page


def test_a_map_of_slim_chances_still_has_contours(campaign):
    slim = campaign.stability_map(SETTINGS, "ech_center", "ech_power", 5)["posterior"] * 0.08
    figure = charts.stability_map(campaign.device, slim, 0.08, campaign.proposal, [], [])
    assert (figure.data[0].contours.start, figure.data[0].contours.end) == (1, 9)


def test_notes_and_the_logbooks_filter(campaign):
    screen = look_at(campaign, "logbook")
    screen.control("Add a note").set_value("beta_n = <b>high</b>")
    screen.control("About shot").set_value(NEXT)
    screen.click("Add")
    assert (campaign.logbook()[-1].shot, campaign.logbook()[-1].who) == (NEXT, "Ada")
    assert "beta_n = <b>high</b>" in screen.set("Show", "Notes").text
    assert "high" not in screen.set("Show", "Proposals").text


def test_limits_are_set_and_cleared(campaign):
    screen = look_at(campaign, "setup").set("Lowest ECH aim (ρ)", 0.5)
    assert "allows nothing" in screen.set("Highest ECH aim (ρ)", 0.4).click("Save the limits").text
    screen.set("Highest ECH aim (ρ)", None).set("Largest step in ECH power (MW)", -0.5)
    assert "above 0" in screen.click("Save the limits").text
    assert campaign.limits == {}
    screen.set("Largest step in ECH power (MW)", 0.5)
    screen.set("Shots a day", 12).click("Save the limits")
    setup = campaign.setup
    assert setup.limits == {"ech_center": (0.5, 0.8)}
    assert (setup.max_step, setup.shots_per_day) == ({"ech_power": 0.5}, 12)
    screen.set("Lowest ECH aim (ρ)", None).click("Save the limits")
    assert campaign.limits == {}


def test_a_time_zone_is_cleared_and_a_target_dictated_again(campaign):
    campaign.configure(time_zone="Europe/Paris", free=["beta_n"])
    screen = look_at(campaign, "setup").set("Time zone", "").click("Save the limits")
    screen.set("Let the optimizer choose as well", []).click("Save the goal")
    assert (campaign.setup.time_zone, campaign.setup.free) == (None, ())


def test_the_scenario_is_rebuilt(campaign):
    screen = look_at(campaign, "setup")
    assert "Nothing has changed" in screen.click("Rebuild the scenario").text
    screen.set("Reference shot", OTHER_REFERENCE).set("A shot must stay stable to (s)", 5.0)
    screen.set("ECH on at (s)", 1.4).set("ECH off at (s)", 5.2).click("Rebuild the scenario")
    now = campaign.setup.scenario
    assert (now.reference, now.horizon, now.heating_window) == (OTHER_REFERENCE, 5.0, (1.4, 5.2))


def test_replay_reports_come_from_the_command_line(campaign, tmp_path):
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "replay.html").write_text(f"<p>the {name} replay</p>")
    screen = look_at(campaign, "model", replays=[tmp_path / "first", tmp_path / "second"])
    screen.set("Replay", tmp_path / "second" / "replay.html")
    assert "the second replay" in screen.app.get("iframe")[0].proto.srcdoc


def test_starting_a_campaign_from_one_of_the_servers_archives(tmp_path):
    screen = Screen(Room(tmp_path / "new", archives=[shared_archive(tmp_path).folder]))
    assert "77" in screen.set("Reference shot", 77).click("Start the campaign").text
    screen.set("Reference shot", OTHER_REFERENCE).set("Highest ECH power (MW)", 2.0)
    assert "No proposal yet" in screen.set("Shots a day", 5).click("Start the campaign").text
    setup = Campaign.open(tmp_path / "new").setup
    assert (setup.scenario.reference, setup.shots_per_day) == (OTHER_REFERENCE, 5)
    assert setup.limits == {"ech_power": (0.0, 2.0)}


def test_starting_a_practice_day(tmp_path, monkeypatch):
    monkeypatch.setattr(room, "start_practice", lambda folder, progress: new_campaign(folder))
    assert "Waiting for your decision" in Screen(Room(tmp_path)).click("Start a practice day").text


@pytest.mark.parametrize("controls", [2, 1])
def test_a_device_with_no_hardware_and_no_context(tmp_path, request, controls):
    device = load_device(request.config.rootpath / "examples" / "hbt-ep.toml")
    settings = dict(list(device.settings.items())[:controls])
    device = device.model_copy(
        update={"settings": settings, "waveforms": device.waveforms[:controls]}
    )
    archive = Archive.create(tmp_path / "archive", device)
    random = np.random.default_rng(0)

    def drawn():
        values = {name: random.uniform(*spec.range) for name, spec in settings.items()}
        return Facts(settings=values, onset=random.uniform(0.005, 0.01))

    archive.add([prepare_shot(device, number, {}, stated=drawn()) for number in range(1, 21)])
    campaign = Campaign.create(tmp_path / "campaign", archive)
    screen = look_at(campaign).click("Propose").click("Accept")
    assert "Ohmic coil current" in screen.text
    assert "Gyrotron" not in screen.text
    screen.turn_to("record").set("How did it go?", "event").set("Onset (s)", 0.007)
    assert "Disruption at" in screen.click("Record shot 21").text
    for page in PAGES:
        screen.turn_to(page)


def test_an_experiment_is_planned_queued_told_and_updated(campaign, tmp_path):
    screen = look_at(campaign, "plan", archives=[shared_archive(tmp_path).folder])
    screen.set("From βN", 3.0).set("To βN", 3.0).set("Gyrotrons out", ["G9"]).click("Rehearse")
    assert f"{campaign.proposal.forecast.p_stable:.0%}" in screen.text and "G9" in screen.text
    assert str(OTHER_REFERENCE) in screen.set("Plasma current (MA)", 1.4).text
    assert campaign.revision == 2

    screen.turn_to("queue").click("Add to the queue")
    screen.set("Role", "scan").click("Add to the queue")
    assert [shot.role for shot in campaign.queue.values()] == ["control", *["scan"] * 3]
    screen.set("Entry", list(campaign.queue)[-1]).click("Remove it")
    screen.set("Measured radius of q=2 (ρ)", 0.55).click("Tell the model")
    assert [told.radius for told in campaign.told.values()] == [0.55]
    assert "as a control shot" in screen.turn_to("next").click("Propose").text
    assert "3 queued" in screen.text and campaign.proposal.settings["ech_power"] == 0
    screen.turn_to("queue").click("Retract").click("Empty the queue")
    assert not (campaign.queue or campaign.told)

    assert "no model to fine-tune" in screen.turn_to("model").click("Fine-tune").text
    screen.set("A newer archive", shared_archive(tmp_path).folder).click("Take it")
    assert "The archive is up to date" in screen.text
