"""A shot is tied to the plan that was accepted for it, and its record can be put right."""

import pytest
from campaigns import CONTEXT, NEXT, SETTINGS, traced

from nextshot import ConflictError, InputError

OTHER = SETTINGS | {"ech_center": 0.55}


def test_a_proposal_that_nobody_accepted_displaces_nothing(campaign):
    accepted = campaign.edit(SETTINGS)
    campaign.set_gyrotron("G4", out=True)
    campaign.configure(horizon=5.0)
    campaign.propose({"beta_n": 3.2})
    record = campaign.record(NEXT, onset=2.5, trip=2.0)
    assert (record.proposal, record.settings) == (accepted.id, accepted.settings)
    assert record.scenario == accepted.setup.scenario.name


def test_a_jump_in_number_outlasts_a_rejection(campaign):
    campaign.reject(campaign.propose(CONTEXT, shot=NEXT + 5))
    edit = campaign.edit(OTHER)
    assert edit.shot == NEXT + 5
    assert campaign.record(NEXT + 5, onset=2.5).settings == edit.settings


def test_a_shot_that_comes_one_number_early_has_the_accepted_plan(campaign, proposal):
    accepted = campaign.accept(campaign.propose({"beta_n": 3.2}, shot=NEXT + 1))
    record = campaign.record(NEXT, onset=2.5)
    assert record.proposal == accepted.id
    assert f"made for shot {NEXT + 1}" in record.warnings[0]
    assert campaign.next_shot == NEXT + 1


def test_between_two_accepted_plans_it_asks(campaign):
    first = campaign.edit(SETTINGS)
    campaign.propose(CONTEXT, shot=NEXT + 1)
    second = campaign.edit(OTHER)
    assert campaign.proposals_in_doubt(NEXT) == [first, second]
    with pytest.raises(InputError, match=f"proposal {first.id} .* or proposal {second.id} "):
        campaign.record(NEXT, onset=2.5)
    for said, tied in (
        ({"proposal": second}, second.id),
        ({"source": traced(NEXT, OTHER)}, second.id),
        ({"settings": SETTINGS}, first.id),
        ({"settings": SETTINGS | {"ech_center": 0.3}}, None),
    ):
        record = campaign.record(NEXT, onset=2.5, **said)
        assert record.proposal == tied
        campaign.withdraw(NEXT, "to try the next")
    assert "until you name one" in record.warnings[0]


def test_the_tie_is_corrected_but_never_to_a_plan_that_knew_the_outcome(campaign):
    first, second = campaign.edit(SETTINGS), campaign.edit(OTHER)
    assert campaign.record(NEXT, onset=2.5).proposal == second.id
    with pytest.raises(ConflictError, match=f"ran proposal {first.id}"):
        campaign.record(NEXT, proposal=first.id)
    record = campaign.record(NEXT, proposal=first.id, correct=True)
    assert (record.settings, record.p_stable) == (first.settings, first.forecast.p_stable)
    with pytest.raises(InputError, match="made after"):
        campaign.record(NEXT, proposal=campaign.edit(OTHER), correct=True)
    assert campaign.record(NEXT, SETTINGS, proposal=0, correct=True).planned is None


@pytest.mark.parametrize("said", [{"trip": 2.0}, {"source": traced(NEXT, trip=2.0)}])
def test_a_wrong_trip_or_reason_is_removed_for_good(campaign, said):
    assert campaign.record(NEXT, SETTINGS, onset=3.0, off_scenario="gas", **said).tripped
    with pytest.raises(ConflictError):
        campaign.record(NEXT, clear=["trip"])
    assert campaign.record(NEXT, clear=["trip"], correct=True).off_scenario == "gas"
    record = campaign.record(NEXT, clear=["off_scenario"], correct=True)
    assert (record.trip, record.off_scenario) == (None, None)
    assert [(seen.time, seen.event) for seen in campaign.observations()[1]] == [(3.0, True)]
