"""The screen, the files and the record agree on what is on the table and on what ran.

The cases are steps of one day, because a server and a browser are slow to start.
"""

from campaigns import CONTEXT, END, NEXT, SETTINGS, new_campaign
from playwright.sync_api import expect
from room import Operator, server


def test_a_day_with_one_operator(browser, tmp_path):
    campaign = new_campaign(tmp_path)
    with server("dashboard", campaign.folder) as address:
        operator = Operator(browser, address)
        for step in (
            repeat_passes_over_a_fault_and_keeps_a_typed_number,
            the_files_have_the_title_s_number_after_a_shot_is_not_fired,
            a_removed_control_is_out_of_date,
            an_edit_says_that_it_flattens_a_moving_plan,
            a_download_says_what_it_replaces,
            the_first_screen_gives_the_proposal_s_number_and_no_shot_left,
            record_asks_which_of_two_plans_ran,
            an_unheated_shot_is_not_tied_to_a_plan_that_nobody_accepted,
            a_refusal_names_fields_and_not_flags,
            the_time_zone_is_cleared,
            a_freed_target_is_dictated_again,
        ):
            step(campaign, operator)
    operator.page.close()


def repeat_passes_over_a_fault_and_keeps_a_typed_number(campaign, operator):
    campaign.record(NEXT, SETTINGS, stable_until=END)
    campaign.record(NEXT + 1, SETTINGS | {"ech_power": 0}, fault="no gyrotron came on")
    operator.sees(f"Shot {NEXT + 2}")
    operator.click("Options")
    operator.type("Shot number", NEXT + 5)
    operator.page.keyboard.press("Escape")
    operator.click("Repeat")
    operator.sees("Accepted: a repeat")
    assert (campaign.proposal.shot, campaign.proposal.wanted["ech_power"]) == (NEXT + 5, 2)
    operator.sees(f"a repeat of shot {NEXT}")


def the_files_have_the_title_s_number_after_a_shot_is_not_fired(campaign, operator):
    shot = campaign.edit(SETTINGS).shot
    campaign.record(shot, not_fired="interlock")
    expect(operator.page.get_by_role("heading", level=1)).to_have_text(f"Shot {shot + 1}")
    operator.settle()
    assert str(shot + 1) in operator.download("Practice target")[0]


def a_removed_control_is_out_of_date(campaign, operator):
    campaign.record(campaign.next_shot, SETTINGS, stable_until=END)
    campaign.propose(CONTEXT)
    (entry,) = campaign.enqueue("control")
    operator.sees("ahead of the queue")
    campaign.propose()
    operator.sees("as a control shot")
    campaign.dequeue(entry)
    operator.sees("taken out of the queue")
    expect(operator.button("Practice target")).to_be_disabled()


def an_edit_says_that_it_flattens_a_moving_plan(campaign, operator):
    campaign.propose(CONTEXT, knots=[2, 5])
    operator.click("Edit")
    operator.type("ECH power (MW)", 1)
    operator.sees("These are constant")
    operator.turn_to("Next shot")


def a_download_says_what_it_replaces(campaign, operator):
    accepted = campaign.edit(SETTINGS)
    operator.sees("own settings")
    operator.click("Propose")
    operator.sees("Waiting for your decision")
    operator.download("Practice target")
    operator.sees(f"in place of {accepted.id}")


def the_first_screen_gives_the_proposal_s_number_and_no_shot_left(campaign, operator):
    campaign.record(campaign.next_shot, SETTINGS, stable_until=END, proposal=0)
    campaign.configure(shots_per_day=1)
    operator.sees(f"proposal {campaign.edit(SETTINGS).id} · 0 left today")


def record_asks_which_of_two_plans_ran(campaign, operator):
    fired = campaign.edit(SETTINGS)
    campaign.set_gyrotron("G4", out=True)
    later = campaign.edit(SETTINGS | {"ech_power": 1.0})
    operator.turn_to("Record")
    operator.sees(f"It may have run proposal {fired.id} or proposal {later.id}")
    campaign.record(fired.shot, SETTINGS, onset=3.0)
    operator.turn_to("Next shot")


def an_unheated_shot_is_not_tied_to_a_plan_that_nobody_accepted(campaign, operator):
    shot = campaign.propose(CONTEXT).shot
    operator.turn_to("Record")
    operator.choose("Tearing mode")
    for label, value in {"Onset (s)": 2, "Delivered βN": 3, "Delivered ECH power (MW)": 0}.items():
        operator.type(label, value)
    operator.click(f"Record shot {shot}")
    operator.sees("Waiting for your decision")
    assert (campaign.shots[-1].shot, campaign.shots[-1].proposal) == (shot, None)


def a_refusal_names_fields_and_not_flags(campaign, operator):
    operator.turn_to("Queue")
    operator.click("Tell the model")
    operator.sees("comes out or the radius of q=2")


def the_time_zone_is_cleared(campaign, operator):
    campaign.configure(time_zone="Europe/Paris")
    operator.turn_to("Setup")
    expect(operator.field("Time zone")).to_have_value("Europe/Paris")
    operator.type("Time zone", "")
    operator.click("Save the limits")
    operator.sees("The limits are saved")
    assert campaign.setup.time_zone is None


def a_freed_target_is_dictated_again(campaign, operator):
    campaign.configure(free=["beta_n"])
    operator.turn_to("Next shot")
    operator.turn_to("Setup")
    operator.sees("A target can be dictated again")
    operator.choose("βN")
    operator.click("Save the goal")
    operator.sees("The goal is saved")
    assert campaign.setup.free == ()
