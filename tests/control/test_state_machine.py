"""Operators do anything in any order, and a plain model of the control room checks the campaign."""

import json
import shutil
import tempfile
import uuid
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from unittest.mock import MagicMock, Mock

import numpy as np
import pytest
from campaigns import CONTEXT, NEXT, SETTINGS, new_campaign, shared_archive, traced
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from nextshot import Archive, Campaign, Forecast, InputError
from nextshot.control.campaign import reasons
from nextshot.control.campaign.proposing import Proposer
from nextshot.control.log.folder import Sources

GYROTRONS = st.sampled_from(["G4", "G9", "G11"])
AIMS = st.sampled_from([0.353, 0.45, 0.505, 0.56])
AGE = st.sampled_from([0, 0, 0, 1, 2])  # how many proposals back a button points
WRITERS = st.sampled_from(["campaign", "colleague"])
CHANGES = st.sampled_from(["horizon", "archive", "shots_per_day"])


class Room(RuleBasedStateMachine):
    def __init__(self, parent, meanwhile, archives):
        super().__init__()
        self.folder, self.meanwhile = Path(tempfile.mkdtemp(prefix="room-", dir=parent)), meanwhile
        self.campaign = new_campaign(self.folder)
        self.colleague = Campaign.open(self.campaign.folder)
        self.out, self.limit, self.shots = frozenset(), None, ()
        self.made_in = {}  # by proposal id, the world that it was made for
        self.accepted = []  # since the last shot; the last is on the machine
        self.rejected, self.spent, self.coming = set(), set(), NEXT
        self.archives, self.acknowledged, self.rebuilds, self.told = archives, {}, 0, frozenset()
        self.turns = count()
        self.queue, self.removed = {}, set()  # each waiting entry's role
        self.purpose = {}  # by proposal id, its role and its entry in the queue

    @property
    def world(self):
        return self.out, self.limit, self.shots, self.rebuilds, self.told

    def pick(self, age):
        return sorted(self.made_in)[max(-1 - age, -len(self.made_in))]

    @invariant()
    def no_acknowledged_change_is_lost(self):
        for campaign in (self.campaign, self.colleague):
            setup, recipe = campaign.setup, campaign.setup.scenario.recipe
            now = {"horizon": recipe.horizon, "archive": recipe.archive}
            assert (
                self.acknowledged.items() <= (now | {"shots_per_day": setup.shots_per_day}).items()
            )
            assert setup.limits.get("ech_center") == self.limit
            assert {
                row["name"] for row in setup.hardware.table(campaign.device) if row["out"]
            } == self.out
            assert {entry: shot.role for entry, shot in campaign.queue.items()} == self.queue
            assert {told.since for told in campaign.told.values()} == self.told

    def let_through(self, act, purpose=None):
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
        assert self.purpose.setdefault(plan.id, purpose) == (plan.role, plan.queued)
        assert plan.queued not in self.removed
        beams = [beam for beam in plan.plan.steps[0].beams if beam.power]
        assert self.out.isdisjoint(beam.name for beam in beams)
        # A beam's area against rho is its power over the volume's slope, which goes as rho.
        if beams:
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
        shot = self.coming if jump else None
        try:
            proposal = self.campaign.propose(CONTEXT, shot=shot)
            assert self.accepted or proposal.queued == next(iter(self.queue), None)
        except InputError as refusal:
            assert self.limit and "of the queue" in str(refusal)
            proposal = self.campaign.propose(CONTEXT, shot=shot, skip_queue=True)
        role = self.queue[proposal.queued] if proposal.queued else "optimized"
        assert (proposal.shot, proposal.role) == (self.coming, role)
        assert role != "control" or proposal.settings["ech_power"] == 0
        self.made_in.setdefault(proposal.id, self.world)
        self.purpose[proposal.id] = role, proposal.queued

    @rule(
        writer=WRITERS, role=st.sampled_from(["control", "scan", "optimized"]), asks=st.booleans()
    )
    def enqueue(self, writer, role, asks):
        given = {"ech_power": 1.0} if role == "scan" else {}
        self.queue[max(getattr(self, writer).enqueue(role, given))] = role
        if asks:
            self.propose(0)

    @precondition(lambda self: self.queue)
    @rule(writer=WRITERS, end=st.sampled_from([min, max]))
    def remove(self, writer, end):
        entry = end(self.queue)
        getattr(self, writer).dequeue(entry)
        self.removed.add(entry)
        del self.queue[entry]
        if entry in (self.purpose[number][1] for number in sorted(self.purpose)[-1:]):
            self.accept(age=0, download=False)

    @precondition(lambda self: self.shots)
    @rule(writer=WRITERS)
    def repeat(self, writer):
        last = self.campaign.shots[-1]
        if plan := self.let_through(getattr(self, writer).repeat, (last.role, None)):
            assert (plan.shot, plan.repeats) == (self.coming, last.shot)

    @rule(writer=WRITERS)
    def tell(self, writer):
        getattr(self, writer).tell(changed=True)
        self.told |= {self.coming}

    @rule(own=CHANGES, overtaking=st.none() | CHANGES)
    def configure_or_update(self, own, overtaking):
        if overtaking:
            self.meanwhile.append(lambda: self.change(self.colleague, overtaking))
        try:
            self.change(self.campaign, own)
        except InputError as refusal:
            assert overtaking and "again" in str(refusal)
        self.meanwhile.clear()

    def change(self, campaign, name):
        """Always to another value, so that every change can be lost."""
        before, turn = self.acknowledged.get(name), next(self.turns)
        if name == "archive":
            archive = next(each for each in self.archives if each.digest != before)
            campaign.update(archive)
            value = archive.digest
        else:
            value = 4 + turn / 100 if name == "horizon" else 20 + turn
            campaign.configure(**{name: value})
        self.rebuilds += name != "shots_per_day" and self.acknowledged.get(name) != value
        self.acknowledged[name] = value

    @rule(aim=AIMS, fails=st.none() | GYROTRONS, exported=st.booleans())
    def edit(self, aim, fails, exported):
        own = SETTINGS | {"ech_center": aim, "ech_power": 1.0}
        if fails:
            self.meanwhile.append(lambda: self.toggle(fails))
        act = self.export_own if exported else self.campaign.edit
        purpose, newest = ("optimized", None), max(self.made_in, default=None)
        if newest and newest not in self.rejected | self.spent:
            waits = self.campaign.get_proposal(newest).shot == self.coming
            if waits and self.purpose[newest][1] not in self.removed:
                purpose = self.purpose[newest]
        if plan := self.let_through(lambda: act(own), purpose):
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
                files = self.campaign.export_files("pcs", practice=True, proposal=number)
                assert number not in self.rejected
                assert all(str(self.campaign.get_proposal(number).shot) in name for name in files)
                return self.campaign.get_proposal(number)
            return self.campaign.accept(number)

        sound = age == 0 and self.made_in[number] == self.world and number not in self.rejected
        assert self.let_through(act) or not sound or self.purpose[number][1] in self.removed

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
    @rule(writer=WRITERS, slip=st.sampled_from([0, 0, -1, 1]))
    def record(self, writer, slip):
        ran = self.campaign.get_proposal(self.accepted[-1]) if self.accepted else None
        shot = max((ran.shot if ran else self.coming) + slip, max(self.shots, default=0) + 1)
        record = None
        with suppress(InputError):
            record = getattr(self, writer).record(shot, onset=2.5)
        if record is None:
            assert ran is None or ran in self.campaign.proposals_in_doubt(shot)
            record = self.campaign.record(shot, SETTINGS, onset=2.5, proposal=ran or 0)
        elif ran:
            assert (record.proposal, record.settings) == (ran.id, ran.settings)
        assert record.proposal not in self.rejected | self.spent
        if record.proposal:
            role, entry = self.purpose[record.proposal]
            assert (record.shot, record.role) == (shot, role)
            self.queue.pop(entry, None)
        self.spent |= {record.proposal} - {None}
        self.shots, self.accepted = (*self.shots, shot), []
        newest = self.campaign.proposals[-1]
        ahead = newest.shot > shot and newest.id not in self.spent
        self.coming = newest.shot if ahead else shot + 1


@pytest.mark.filterwarnings("ignore:This export accepted")
def test_no_order_of_events_lets_a_wrong_plan_out_or_misties_a_shot(tmp_path, monkeypatch):
    meanwhile = []

    def suggest(request, number):
        return [{**request.context, **{n: high for n, (_, high) in request.bounds.items()}}]

    @contextmanager
    def quick_advisor(proposer, state):
        """The forecasts are not what is tested. It always asks for the edge of what is allowed."""
        advisor = Mock(warnings=[], suggest=suggest, choose=lambda *asked: (suggest(*asked), 0.0))
        advisor.carry_over.return_value, advisor.scenario.reference = [], None
        advisor.forecast.return_value = Forecast((0.0, 5.5), (1.0, 0.5), 5.5, (0.3, 0.7))
        advisor.hypotheses.return_value, advisor.outside_data.return_value = [], None
        yield advisor
        while meanwhile:
            meanwhile.pop()()

    def quick_scenario(folder, recipe, *_):
        name = uuid.uuid4().hex
        (folder.path / "scenarios" / name).symlink_to(built.name)
        while meanwhile:
            meanwhile.pop()()
        return built.model_copy(update={"name": name, "recipe": recipe})

    built, archives = new_campaign(tmp_path).setup.scenario, []
    for number in (1, 2):
        copy = shutil.copytree(shared_archive(tmp_path).folder, tmp_path / f"newer-{number}")
        archives.append(Archive.open(copy))
        archives[-1].add([traced(number)])
    monkeypatch.setattr(Proposer, "advisor", quick_advisor)
    monkeypatch.setattr(reasons, "find_landing", lambda *_: None)
    monkeypatch.setattr(reasons, "Reasons", MagicMock())
    monkeypatch.setattr(Sources, "build_scenario", quick_scenario)
    run_state_machine_as_test(
        lambda: Room(tmp_path.parent, meanwhile, archives),
        settings=settings(
            max_examples=25,
            stateful_step_count=40,
            derandomize=True,
            deadline=None,
            suppress_health_check=list(HealthCheck),
        ),
    )
