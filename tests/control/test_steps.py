"""A device whose controls go in steps, and whose proposals are printed rounded."""

import numpy as np
import pytest

from nextshot import Archive, Campaign, InputError
from nextshot.control.wording import digits
from nextshot.data_pipeline.device import Device
from nextshot.data_pipeline.prepare.preparation import prepare_shot
from nextshot.data_pipeline.shot import Facts

SHARES = ["a", "b", "c"]
CONTROL = {"role": "control", "unit": "1"}
RIG = Device.model_validate(
    {
        "name": "Rig",
        "time": {"step": 0.01, "end": 1, "horizon": 1},
        "event": {"name": "trip"},
        "settings": {name: CONTROL | {"range": [0, 1]} for name in SHARES}
        | {"k": CONTROL | {"range": [0, 2], "step": 0.25}},
    }
)


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("rig"), np.random.default_rng(0)
    archive = Archive.create(folder / "archive", RIG)
    for number, shares in enumerate(random.random((16, 3)).tolist()):
        outcome = {"stable_until": 1} if sum(shares) > 1.5 else {"onset": 0.5}
        facts = Facts(settings=dict(zip(SHARES, shares, strict=True)) | {"k": 1}, **outcome)
        archive.add([prepare_shot(RIG, number + 1, {}, stated=facts)])
    return Campaign.create(folder / "campaign", archive)


def test_a_scan_off_the_steps_is_refused(campaign):
    with pytest.raises(InputError, match=r"steps of 0\.25"):
        campaign.scan({"k": [0.5, 0.6]})
    assert not campaign.queue


def test_a_largest_step_that_freezes_a_control_says_so(campaign):
    campaign.configure(max_step={"k": 0.1})
    assert "freezes it" in campaign.warnings[-1]


def test_a_proposal_on_a_requirement_s_edge_can_be_retyped_as_printed(campaign):
    campaign.configure(require=["a + b + c == 0.99996"])
    proposal = campaign.propose()
    printed = {name: float(digits(RIG, name, value)) for name, value in proposal.settings.items()}
    assert printed != proposal.settings
    assert campaign.edit(printed) == proposal
