"""Operators do anything in any order, and a plain model of the control room checks the campaign."""

import json
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
from campaigns import CONTEXT, NEXT, SETTINGS, new_campaign
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from nextshot import Campaign, Forecast, InputError
from nextshot.control.campaign.proposing import Proposer

GYROTRONS = st.sampled_from(["G4", "G9", "G11"])
AIMS = st.sampled_from([0.353, 0.45, 0.505, 0.56])
AGE = st.sampled_from([0, 0, 0, 1, 2])  # how many proposals back a button points


class Room(RuleBasedStateMachine):
    def __init__(self, parent, meanwhile):
        super().__init__()
        self.folder, self.meanwhile = Path(tempfile.mkdtemp(prefix="room-", dir=parent)), meanwhile
        self.campaign = new_campaign(self.folder)
        self.colleague = Campaign.open(self.campaign.folder)
        self.out, self.limit, self.shots = frozenset(), None, ()
        self.made_in = {}  # by proposal id, the world that it was made for
        self.accepted = []  # since the last shot; the last is on the machine
        self.rejected, self.spent, self.coming = set(), set(), NEXT

    @property
    def world(self):
        return self.out, self.limit, self.shots

    def pick(self, age):
        return sorted(self.made_in)[max(-1 - age, -len(self.made_in))]

    def let_through(self, act):
        """Try to accept or export. A refusal leaves no trace, and what passes is right."""
        world, before = self.world, self.traces()
        try:
            plan = act()
        except InputError:
            assert self.traces() == before
            return None
        finally:
            self.meanwhile.clear()
        assert self.made_in.setdefault(plan.id, world) == self.world, "stale"
        assert plan.id in (max(self.made_in), *self.accepted[-1:]), "replaced"
        assert plan.decision == "accepted"
        beams = [beam for beam in plan.plan.steps[0].beams if beam.power]
        assert self.out.isdisjoint(beam.name for beam in beams)
        # A beam's area against rho is its power over the volume's slope, which goes as rho.
        aim = np.average([b.center for b in beams], weights=[b.power / b.center for b in beams])
        low, high = self.limit or (0, 1)
        assert low - 2e-4 <= aim <= high + 2e-4
        self.rejected.discard(plan.id)
        self.accepted = sorted({*self.accepted, plan.id})
        return plan

    def traces(self):
        entries = [row for row in self.campaign.logbook() if row.kind != "change"]
        return entries, {path: path.read_bytes() for path in self.folder.glob("*.*")}

    @rule(jump=st.sampled_from([0, 0, 1, 4]))
    def propose(self, jump):
        self.coming += jump
        proposal = self.campaign.propose(CONTEXT, shot=self.coming if jump else None)
        assert proposal.shot == self.coming
        self.made_in.setdefault(proposal.id, self.world)

    @rule(aim=AIMS, fails=st.none() | GYROTRONS, exported=st.booleans())
    def edit(self, aim, fails, exported):
        own = SETTINGS | {"ech_center": aim, "ech_power": 1.0}
        if fails:
            self.meanwhile.append(lambda: self.toggle(fails))
        act = self.export_own if exported else self.campaign.edit
        if plan := self.let_through(lambda: act(own)):
            assert plan.shot == self.coming

    def export_own(self, own):
        _, sidecar = self.campaign.export(self.folder / "target.txt", practice=True, settings=own)
        return self.campaign.get_proposal(json.loads(sidecar.read_text())["proposal"]["id"])

    @precondition(lambda self: self.made_in)
    @rule(age=AGE, download=st.booleans())
    def accept(self, age, download):
        number = self.pick(age)

        def act():
            if download:
                assert self.campaign.export_files("pcs", practice=True, proposal=number)
                assert number not in self.rejected
                return self.campaign.get_proposal(number)
            return self.campaign.accept(number)

        sound = age == 0 and self.made_in[number] == self.world and number not in self.rejected
        assert self.let_through(act) or not sound

    @precondition(lambda self: self.made_in)
    @rule(age=AGE)
    def reject(self, age):
        self.rejected.add(self.campaign.reject(self.pick(age)).id)
        self.accepted = [number for number in self.accepted if number not in self.rejected]

    @rule(name=GYROTRONS)
    def toggle(self, name):
        self.out ^= {name}
        self.colleague.set_gyrotron(name, out=name in self.out)

    @rule(limit=st.sampled_from([None, (0.3, 0.505), (0.353, 0.6)]))
    def set_limit(self, limit):
        self.limit = limit
        self.colleague.set_limits({"ech_center": limit})

    @precondition(lambda self: self.made_in)
    @rule(slip=st.sampled_from([0, 0, -1, 1]))
    def record(self, slip):
        ran = self.campaign.get_proposal(self.accepted[-1]) if self.accepted else None
        shot = max((ran.shot if ran else self.coming) + slip, max(self.shots, default=0) + 1)
        record = None
        with suppress(InputError):
            record = self.campaign.record(shot, onset=2.5)
        if record is None:
            assert ran is None or ran in self.campaign.proposals_in_doubt(shot)
            record = self.campaign.record(shot, SETTINGS, onset=2.5, proposal=ran or 0)
        elif ran:
            assert (record.proposal, record.settings) == (ran.id, ran.settings)
        assert record.proposal not in self.rejected | self.spent
        self.spent |= {record.proposal} - {None}
        self.shots, self.accepted = (*self.shots, shot), []
        newest = self.campaign.proposals[-1]
        ahead = newest.shot > shot and newest.id not in self.spent
        self.coming = newest.shot if ahead else shot + 1


def test_no_order_of_events_lets_a_wrong_plan_out_or_misties_a_shot(tmp_path, monkeypatch):
    meanwhile = []

    def suggest(request, count):
        return [{**request.context, **{n: high for n, (_, high) in request.bounds.items()}}]

    @contextmanager
    def quick_advisor(proposer, state):
        """The forecasts are not what is tested. It always asks for the edge of what is allowed."""
        advisor = Mock(warnings=[], suggest=suggest)
        advisor.forecast.return_value = Forecast((0.0, 5.5), (1.0, 0.5), 5.5, (0.3, 0.7))
        advisor.hypotheses.return_value, advisor.outside_data.return_value = [], None
        yield advisor
        while meanwhile:
            meanwhile.pop()()

    monkeypatch.setattr(Proposer, "advisor", quick_advisor)
    run_state_machine_as_test(
        lambda: Room(tmp_path.parent, meanwhile),
        settings=settings(
            max_examples=60,
            stateful_step_count=25,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
