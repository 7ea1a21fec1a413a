from dataclasses import replace

import numpy as np
import pytest
import toy

from nextshot.control.optimizers.default import Advisor
from nextshot.models.observation import Observation
from nextshot.models.slow.config import Assumptions
from nextshot.models.slow.gp import likelihood
from nextshot.models.slow.gp import posterior as slow
from nextshot.models.space import as_points

FIXED_VARIANCE = Assumptions().level_spread ** 2
EXACT_PRIOR = Assumptions(
    change_chance=0, standing_shift=0, trust_spread=0, slope_spread=0, confounding=0
)
ON_TARGET = {"load": 0.5, "aim": 0.5}


def told(observations, scenario=None, **options):
    advisor = Advisor(scenario or toy.scenario(), **options)
    for observation in observations:
        advisor.tell(observation)
    return advisor


def tore(count, **options):
    return [Observation(shot, ON_TARGET, 0.1, True, "today", **options) for shot in range(count)]


def test_with_no_data_the_posterior_is_the_prior():
    advisor = told([], assumptions=EXACT_PRIOR)
    spread = np.sqrt(3 * 0.3**2 + 2 * 0.25**2 + FIXED_VARIANCE)
    multipliers = np.random.default_rng(0).lognormal(0, spread, 200_000)
    for aim in (0.3, 0.42, 0.5):
        forecast = advisor.forecast({"load": 0.5, "aim": aim}, 1)
        onsets = np.exp(toy.log_onsets(0.5, aim)) * multipliers
        for time in (0.25, 1.0):
            expected = np.exp(-onsets * time).mean()
            assert float(forecast.survival.interp(time=time)) == pytest.approx(expected, abs=0.005)


def test_the_posterior_agrees_with_importance_sampling():
    """Repeats of one shot share one residual but for each shot's own part, which is tiny here."""
    scenario = toy.scenario(carry_over=(0, 0), shot=1e-3, fading_shots=1e9, drift_shots=1e9)
    shots = [*tore(2), Observation(2, ON_TARGET, 1.0, False, "today")]
    advisor = told(shots, scenario, assumptions=EXACT_PRIOR)
    spread = np.sqrt(3 * 0.3**2 + 0.25**2 + FIXED_VARIANCE)
    rate = np.exp(toy.log_onsets(0.5, 0.5)) * np.random.default_rng(0).lognormal(0, spread, 400_000)
    expected = np.average(np.exp(-rate), weights=rate**2 * np.exp(-1.2 * rate))
    assert advisor.forecast(ON_TARGET, 3, "today").p_stable == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("best", [0.35, 0.65])
def test_a_wrong_prior_is_corrected_within_a_day(best):
    late = [np.mean(toy.play(told([]), 8, best, seed)[-3:]) for seed in range(10)]
    assert toy.true_chance(ON_TARGET, best) < 0.1
    assert np.mean(late) > 0.6


def good_day(day="yesterday"):
    return [Observation(shot - 16, ON_TARGET, 1.0, False, day) for shot in range(16)]


def test_a_good_day_does_not_rule_out_a_change_overnight():
    late = [np.mean(toy.play(told(good_day()), 8, 0.65, seed)[-3:]) for seed in range(6)]
    assert np.mean(late) > 0.5


def test_a_change_is_likelier_overnight_than_between_two_shots():
    overnight, midday = (told([*good_day(day), *tore(1)]) for day in ("yesterday", "today"))
    chances = [advisor.forecast(ON_TARGET, 1, "today").p_stable for advisor in (overnight, midday)]
    assert chances[0] < chances[1] - 0.1


def test_a_change_that_the_archives_last_day_shows_is_carried_on():
    random = np.random.default_rng(0)
    days = [(day, 0.5) for day in "abc" for _ in range(20)] + [("last", 0.65)] * 24
    history = [
        replace(
            toy.fire(n - 100, {"load": 0.5, "aim": random.uniform(0.4, 0.75)}, random, best),
            day=day,
        )
        for n, (day, best) in enumerate(days)
    ]
    log_rates = toy.toy_prior(as_points(toy.DEVICE, [seen.settings for seen in history])).double()
    advisor = told([], replace(toy.scenario(), history=history, history_log_rates=log_rates))
    assert advisor.ask(toy.request())["aim"] == pytest.approx(0.65, abs=0.05)
    assert "last day showed a change" in advisor.hypotheses(1, "today")[0]


def test_nothing_is_staked_on_repeating_an_offer():
    offers = tuple({"load": 0.5, "aim": aim} for aim in np.linspace(0.3, 0.7, 10).tolist())
    advisor = told(tore(2))
    keen, last = (toy.request(2, offers=offers, shots_left=n, exploration=1.0) for n in (9, 1))
    assert advisor.suggest(keen, 3) == advisor.suggest(last, 3)


def test_a_fit_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(likelihood, "MAX_ITERATIONS", 1)
    advisor = told(tore(2))
    advisor.forecast(ON_TARGET, 2)
    assert "did not converge" in advisor.warnings[0]


def test_a_right_prior_is_kept():
    assert np.mean([toy.play(told([]), 8, 0.5, seed) for seed in range(4)]) > 0.87


def test_learns_with_no_prior():
    random = np.random.default_rng(0)
    shots = [toy.fire(n, {"load": 0.5, "aim": random.random()}, random, 0.7) for n in range(60)]
    assert told(shots, toy.scenario(None)).ask(toy.request(60))["aim"] == pytest.approx(
        0.7, abs=0.08
    )


def test_words_the_shift_that_it_inferred():
    random = np.random.default_rng(1)
    aims = np.tile(np.linspace(0.25, 0.6, 12), 2)
    shots = [toy.fire(n, {"load": 0.5, "aim": a}, random, 0.36) for n, a in enumerate(aims[::-1])]
    sentence = told(good_day() + shots).hypotheses(24, "today")[0]
    assert "higher than set" in sentence
    assert float(sentence.split("as if it were ")[1].split()[0]) == pytest.approx(0.13, abs=0.05)
    assert told([replace(o, time=1.0, event=False) for o in tore(3)]).hypotheses(3, "today") == []


@pytest.mark.parametrize("seed", range(3))
def test_a_machine_that_got_worse_everywhere_is_not_put_down_to_a_shift(seed):
    random, worse = np.random.default_rng(seed), 40
    aims = np.tile(np.linspace(0.4, 0.6, 6), 4)
    lives = random.exponential(size=24) / (worse * np.exp(toy.log_onsets(0.5, aims)))
    shots = [
        Observation(n, {"load": 0.5, "aim": aim}, min(life, 1.0), life < 1, f"day {n // 8}")
        for n, (aim, life) in enumerate(zip(aims.tolist(), lives.tolist(), strict=True))
    ]
    advisor = told(good_day() + shots)
    (sentence,) = advisor.hypotheses(24, "day 2")
    assert "no shift of a control explains" in sentence
    assert worse / 3 < float(sentence.split("about ")[1].split()[0]) < 3 * worse
    assert advisor.forecast(ON_TARGET, 24, "day 2").p_stable < 0.2


def test_the_same_seed_gives_the_same_proposal_however_often_it_was_asked():
    stepwise = told([])
    toy.play(stepwise, 35, 0.4, seed=0)
    at_once = told(stepwise.belief.observations)
    assert stepwise.suggest(toy.request(35)) == at_once.suggest(toy.request(35))


def test_suggestions_obey_the_bounds_and_really_differ():
    aims = [s["aim"] for s in told([]).suggest(toy.request(bounds={"aim": (0.55, 0.95)}))]
    assert aims[0] == 0.55
    assert max(aims) <= 0.95
    assert np.diff(sorted(aims)).min() > 0.08


def test_caution_takes_the_surer_shot():
    """Half of eight shots last at one aim. Further out the chance is as good, but unknown."""
    known = {"load": 0.5, "aim": 0.4}
    tried = [Observation(n, known, 1.0 if n % 2 else 0.5, not n % 2, "today") for n in range(1, 9)]
    advisor = told([*tore(1), *tried])
    chosen = [advisor.ask(toy.request(9, exploration=level)) for level in (0.0, 0.5, 1.0)]
    cautious, balanced, exploring = (advisor.forecast(s, 9, "today").p_range for s in chosen)
    assert cautious[0] > balanced[0] > exploring[0]
    assert np.ptp(cautious) < np.ptp(balanced)


def test_a_shot_off_scenario_counts_for_less():
    usual, flagged = (told(tore(1, off_scenario=flag)) for flag in (False, True))
    assert flagged.forecast(ON_TARGET, 1).p_stable > usual.forecast(ON_TARGET, 1).p_stable + 0.03


def test_a_shot_is_judged_by_the_prior_of_its_own_reference():
    hopeless = toy.scenario(lambda points: toy.toy_prior(points) * 0)
    expected = told(tore(3, reference=7), earlier={7: hopeless}).forecast(ON_TARGET, 3)
    assert expected.p_stable > told(tore(3)).forecast(ON_TARGET, 3).p_stable + 0.2


def test_a_failed_fit_keeps_the_last_good_one_and_says_so(monkeypatch):
    before, fit = told(tore(1)).forecast(ON_TARGET, 2), slow.fit_each

    def fragile(covariance, *arguments, **options):
        if len(covariance) == 2:
            raise ArithmeticError("no luck")
        return fit(covariance, *arguments, **options)

    monkeypatch.setattr(slow, "fit_each", fragile)
    advisor = told(tore(2))
    assert advisor.forecast(ON_TARGET, 2) == before
    assert "without shot 1" in advisor.warnings[0]


def test_knots_follow_a_moving_optimum_within_the_rate():
    def moving(points):
        best = np.linspace(0.45, 0.55, toy.BINS)
        aim = points[..., 1:] - toy.torch.from_numpy(best) + 0.5
        return (toy.log_onsets(points[..., :1], aim) - np.log(toy.BINS)).float()

    knots = told([], toy.scenario(moving)).suggest_knots(toy.request(), [0, 1], {"aim": 0.07})
    assert 0.03 < knots[1][1]["aim"] - knots[0][1]["aim"] <= 0.07


def test_warns_outside_the_data():
    advisor = told(tore(2))
    assert advisor.outside_data(ON_TARGET) is None
    assert "aim is 0.9 m" in advisor.outside_data({"load": 0.5, "aim": 0.9})


def test_warns_in_a_gap_of_the_data():
    habits = [{"load": 0.5, "aim": aim} for aim in [0.3, 0.32, 0.6, 0.62] * 6]
    advisor = told([Observation(n, habit, 1.0, False) for n, habit in enumerate(habits)])
    assert "between 0.32 and 0.6 m" in advisor.outside_data(ON_TARGET)
    assert advisor.outside_data({"load": 0.5, "aim": 0.59}) is None


@pytest.mark.parametrize(
    "name", ["level_spread", "trust_spread", "off_scenario_spread", "slope_spread"]
)
def test_what_is_assumed_is_what_was_passed_in(name):
    shots, elsewhere = tore(2, off_scenario=True), {"load": 0.5, "aim": 0.42}
    doubled = Assumptions(**{name: 2 * getattr(Assumptions(), name)})
    usual, other = (told(shots, assumptions=a).forecast(elsewhere, 2) for a in (None, doubled))
    assert abs(usual.p_stable - other.p_stable) > 1e-4
