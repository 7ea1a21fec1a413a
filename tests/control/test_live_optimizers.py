import campaigns
import pytest
from campaigns import CONTEXT

from nextshot import Campaign, InputError
from nextshot.control.campaign import draft
from nextshot.control.log.entries import Setup
from nextshot.control.log.store import Log
from nextshot.control.optimizers.registry import OPTIMIZERS

OWN_CODE = """
open({ran!r}, "w").close()
from nextshot.control.optimizers.simple import Random as optimizer

def prior(settings, times):
    return 0 * settings["beta_n"] + 0.5
"""


class Stepping:
    """Aims a little further out for each shot that it is told of."""

    def __init__(self, scenario, seed):
        self.aim = 0.4

    def ask(self, request):
        return {"ech_center": self.aim, "ech_width": 0.06, "ech_power": 2.0}

    def tell(self, observation):
        self.aim += 0.3 if observation.event else 0.1


def test_another_optimizer_runs_a_campaign_and_the_log_says_so(tmp_path, monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "stepping", Stepping)
    campaign = campaigns.new_campaign(tmp_path)
    earlier = campaign.propose(CONTEXT)
    campaign.configure(optimizer="stepping")
    assert earlier.stale
    first = campaign.accept(campaign.propose(CONTEXT))
    campaign.record(first.shot, stable_until=5.5)
    second = campaign.propose(CONTEXT)
    assert [p.wanted["ech_center"] for p in (first, second)] == pytest.approx([0.4, 0.5])
    assert (earlier.optimizer, second.optimizer) == ("nextshot", "stepping")
    assert campaign.recompute(first).matches(first)
    campaign.record(second.shot, onset=2.0)
    with pytest.raises(InputError, match=r"within request\.bounds"):
        campaign.propose(CONTEXT)


def test_an_optimizer_that_cannot_run_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs a dynamics model"):
        campaigns.new_campaign(tmp_path).configure(optimizer="plain")


def test_recompute_puts_a_difference_down_to_the_method_only_if_that_changed(tmp_path, monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "stepping", Stepping)
    campaign = campaigns.new_campaign(tmp_path)
    campaign.configure(optimizer="stepping")
    logged = campaign.propose(CONTEXT)
    assert campaign.recompute().why_it_differs(logged) is None
    monkeypatch.setitem(OPTIMIZERS, "stepping", OPTIMIZERS["random"])
    assert "The method is the same" in campaign.recompute().why_it_differs(logged)
    monkeypatch.setattr(draft, "METHOD_VERSION", 99)
    assert "this release has version 99" in campaign.recompute().why_it_differs(logged)


@pytest.mark.parametrize("option", ["optimizer", pytest.param("prior", marks=pytest.mark.slow)])
def test_a_colleague_s_campaign_runs_no_code_that_this_user_has_not_allowed(
    tmp_path, monkeypatch, option
):
    module, ran = f"own_{option}", tmp_path / "ran"
    (tmp_path / f"{module}.py").write_text(OWN_CODE.format(ran=str(ran)))
    monkeypatch.syspath_prepend(tmp_path)
    campaign = campaigns.new_campaign(tmp_path)
    named, setup = {option: f"{module}:{option}"}, campaign.setup.model_dump()
    (setup if option == "optimizer" else setup["scenario"]["recipe"]).update(named)
    Log(campaign.folder / "log.sqlite").append("colleague", lambda _: [Setup(**setup)])

    received = Campaign.open(campaign.folder)
    with pytest.raises(InputError, match=f"not allowed .* `nextshot configure --{option} "):
        received.configure(horizon=5.0)
        received.propose(CONTEXT)
    assert not ran.exists()
    received.configure(**named, horizon=5.0)
    assert received.propose(CONTEXT).id and ran.exists()
