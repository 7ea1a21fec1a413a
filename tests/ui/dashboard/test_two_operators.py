"""A button acts on what its user saw, typed text survives, and slow work is never dropped.

The cases are steps of one day, because a server and two browsers are slow to start.
"""

from types import SimpleNamespace

import held_dashboard
from campaigns import NEXT, OTHER_REFERENCE, REFERENCE, SETTINGS, shared_archive, traced
from native_layouts import long_frame
from playwright.sync_api import expect
from room import Operator, server
from streamlit.proto.BackMsg_pb2 import BackMsg

from nextshot import Campaign

TOKEN = "a-long-secret"


def test_a_day_with_two_operators(browser, tmp_path, monkeypatch):
    day = SimpleNamespace(folder=tmp_path, hold=tmp_path / "hold", refreshes=[])
    day.paused, day.delayed = False, None
    monkeypatch.setenv("HOLD", str(day.hold))
    (tmp_path / "shots").mkdir()
    options = ["--archive", shared_archive(tmp_path).folder, "--source", tmp_path / "shots"]
    program = [held_dashboard.__file__]
    with server("dashboard", tmp_path / "c", *options, token=TOKEN, program=program) as address:
        ada = sign_in(Operator(browser, address), "Ada", day)
        starting_survives_a_touch_and_is_signed(day, ada)
        bob = sign_in(Operator(browser, address), "Bob")
        for step in (
            a_download_sees_what_was_typed,
            rejecting_stays_with_its_proposal,
            what_if_follows_the_proposal,
            a_late_refresh_does_not_blank_the_next_page,
            recording_keeps_what_was_typed,
            a_correction_removes_a_trip_and_keeps_the_accepted_plan,
            a_refused_note_stays,
            setup_keeps_what_was_typed_and_rebuilds,
            the_gyrotrons_reopen_as_they_are_on_a_slow_server,
            a_downloaded_target_is_said_to_be_out_of_date,
            the_queue_keeps_its_selection_and_its_refusal,
            a_reload_shows_what_slow_work_gave,
            a_new_token_asks_for_signing_in,
        ):
            step(day, ada, bob)
    for operator in (ada, bob):
        operator.page.close()


def sign_in(operator, name, day=None):
    def tap(socket):
        day.server = socket.connect_to_server()

        def forward(message):
            if BackMsg.FromString(message).rerun_script.is_auto_rerun:
                day.refreshes.append(message)
                if day.paused:
                    return
            (day.server.send if day.delayed is None else day.delayed.append)(message)

        socket.on_message(forward)

    if day:
        operator.page.route_web_socket("**/_stcore/stream", tap)
        operator.page.reload()
    operator.page.get_by_label("token").fill(TOKEN)
    operator.button("Sign in").click()
    operator.type("Your name, for the logbook", name)
    return operator


def starting_survives_a_touch_and_is_signed(day, ada):
    day.hold.touch()
    ada.type("Reference shot", REFERENCE)
    ada.button("Start the campaign").click()
    ada.sees("Held")
    ada.type("Shots a day", 9)
    ada.sees("Starting the campaign")
    day.hold.unlink()
    ada.sees("No proposal yet")
    day.campaign = Campaign.open(day.folder / "c")
    assert day.campaign.logbook()[0].who == "Ada"


def a_download_sees_what_was_typed(day, ada, bob):
    downloads = []
    ada.page.on("download", lambda download: downloads.append(download))
    ada.click("Propose")
    ada.sees("Waiting for your decision")
    ada.field("Target βN").fill("3.2")
    ada.button("Practice target").click()
    ada.sees("The target has changed")
    ada.type("Target βN", 3)
    ada.choose("Cautious")
    ada.sees("The approach has changed")
    ada.choose("Balanced")
    ada.click("Options")
    ada.type("Shot number", NEXT + 5)
    ada.sees("The shot number has changed")
    ada.type("Shot number", NEXT)
    ada.page.keyboard.press("Escape")
    assert (downloads, day.campaign.proposal.decision) == ([], None)


def rejecting_stays_with_its_proposal(day, ada, bob):
    ada.click("Reject")
    ada.type("Why? This goes in the logbook.", "too hot")
    bob.type("Target βN", 3.1)
    bob.click("Propose")
    ada.sees("Bob proposed")
    ada.click("Reject it")
    ada.sees("Proposed by Bob")
    assert [proposal.decision for proposal in day.campaign.proposals] == ["rejected", None]
    assert day.campaign.logbook()[-1].text.endswith("too hot")


def what_if_follows_the_proposal(day, ada, bob):
    ada.click("Edit")
    ada.type("ECH power (MW)", 1.5)
    bob.type("Target βN", 2.9)
    bob.click("Propose")
    ada.sees("Bob proposed")
    expect(ada.field("βN")).to_have_value("2.90")
    expect(ada.field("ECH power (MW)")).to_have_value("1.50")


def a_late_refresh_does_not_blank_the_next_page(day, ada, bob):
    day.refreshes.clear()
    while not day.refreshes:
        ada.page.wait_for_timeout(100)
    ada.click("Accept these settings")
    ada.sees("Accepted: your own")
    day.server.send(day.refreshes[0])  # as if the network had held it up
    ada.page.wait_for_timeout(500)
    ada.sees("Accepted: your own")


def recording_keeps_what_was_typed(day, ada, bob):
    ada.turn_to("Record")
    ada.choose("Anything unusual?")
    ada.type("A gyrotron tripped at (s)", 2.5)
    ada.field("It left the scenario, because").fill("more gas")  # and no Enter
    plan = day.campaign.as_user("Bob").edit(SETTINGS)
    ada.sees(f"Bob accepted proposal {plan.id}. Check the plan")
    long_frame([traced(NEXT, onset=3.0)]).to_csv(day.folder / "shots" / "shot.csv", index=False)
    bob.turn_to("Record")
    bob.click("Fetch")
    ada.sees("fetched, not yet saved")
    ada.click(f"Record shot {NEXT}")
    ada.sees("Waiting for your decision")
    (record,) = day.campaign.shots
    assert (record.trip, record.off_scenario, record.proposal) == (2.5, "more gas", plan.id)


def a_correction_removes_a_trip_and_keeps_the_accepted_plan(day, ada, bob):
    accepted = day.campaign.edit({"ech_power": 1.0})
    bob.choose("Correct a shot")
    bob.choose("Anything unusual?")
    bob.type("A gyrotron tripped at (s)", "")
    bob.type("It left the scenario, because", "")
    bob.click(f"Save the correction to {NEXT}")
    bob.sees("Edit to keep these settings")
    (record,) = day.campaign.shots
    assert (record.trip, record.off_scenario, day.campaign.proposal) == (None, None, accepted)


def a_refused_note_stays(day, ada, bob):
    bob.turn_to("Logbook")
    bob.field("About shot").fill("-4")
    bob.type("Add a note", "the wall looks dirty")
    bob.sees("The shot number is -4")
    expect(bob.field("Add a note")).to_have_value("the wall looks dirty")
    bob.type("About shot", NEXT)
    expect(bob.page.get_by_role("cell", name="the wall looks dirty")).to_be_visible()
    expect(bob.field("Add a note")).to_have_value("")


def setup_keeps_what_was_typed_and_rebuilds(day, ada, bob):
    ada.turn_to("Setup")
    ada.type("Highest ECH aim (ρ)", 0.6)
    ada.type("Reference shot", OTHER_REFERENCE)
    bob.turn_to("Setup")
    bob.type("Highest ECH power (MW)", 2.5)
    bob.click("Save the limits")
    ada.sees("Bob changed limit on ECH power")
    ada.click("Save the limits")
    ada.sees("The limits are saved")
    assert day.campaign.limits == {"ech_center": (0.1, 0.6), "ech_power": (0, 2.5)}
    day.hold.touch()
    ada.button("Rebuild the scenario").click()
    ada.sees("Held")
    ada.turn_to("Logbook")
    bob.sees("Rebuilding the scenario")
    day.hold.unlink()
    ada.sees("The scenario is rebuilt")
    assert day.campaign.setup.scenario.reference == OTHER_REFERENCE


def the_gyrotrons_reopen_as_they_are_on_a_slow_server(day, ada, bob):
    ada.turn_to("Next shot")
    ada.click("Change gyrotrons")
    ada.choose("G9")
    day.hold.touch()
    ada.button("Save and propose again").click()
    ada.sees("Working out the proposal")
    ada.page.keyboard.press("Escape")
    day.delayed = []
    ada.button("Change gyrotrons").click()
    day.hold.unlink()
    ada.sees("✕ out")
    ada.settle()
    delayed, day.delayed = day.delayed, None
    for message in delayed:
        day.server.send(message)
    ada.sees("Mirror stuck at")
    ada.settle()
    expect(ada.page.get_by_role("switch", checked=True)).to_have_count(5)
    ada.click("Save and propose again")
    assert day.campaign.hardware_state.describe() == ["G9 is out"]


def a_downloaded_target_is_said_to_be_out_of_date(day, ada, bob):
    ada.download("Practice target")
    ada.turn_to("Queue")
    day.campaign.set_gyrotron("G9", restore=True)
    ada.sees("The files that Ada took")


def the_queue_keeps_its_selection_and_its_refusal(day, ada, bob):
    first, second = day.campaign.enqueue("control", count=2)
    ada.sees("Empty the queue")
    ada.pick("Entry", str(second))
    *_, third = day.campaign.enqueue("control", why="one more")
    ada.sees("one more")
    ada.click("Remove it")
    assert list(day.campaign.queue) == [first, third]

    day.paused = True
    day.campaign.dequeue(third)
    ada.click("Empty the queue")
    ada.sees("Nothing was done")
    day.paused = False
    day.campaign.enqueue("control", why="and another")
    ada.sees("and another")
    ada.settle()
    ada.sees("Nothing was done")


def a_reload_shows_what_slow_work_gave(day, ada, bob):
    def reload_during(button):
        day.hold.touch()
        ada.button(button).click()
        ada.sees("Held")
        ada.page.reload()
        ada.sees("Held")
        day.hold.unlink()

    ada.turn_to("Plan")
    for label, value in {"From βN": 3, "To βN": 3, "Shots in a day": 2}.items():
        ada.type(label, value)
    reload_during("Rehearse")
    ada.sees("each rung is a day of its own")
    ada.turn_to("Model")
    ada.choose("Update")
    reload_during("Fine-tune")
    ada.choose("Update")
    ada.sees("no model to fine-tune")


def a_new_token_asks_for_signing_in(day, ada, bob):
    (cookie,) = (c for c in bob.page.context.cookies() if c["name"] == "nextshot_session")
    bob.page.context.add_cookies([cookie | {"value": "made-from-the-old-token"}])
    expect(bob.button("Sign in")).to_be_visible()
