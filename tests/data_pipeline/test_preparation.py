import numpy as np
import pytest

from nextshot.data_pipeline.deposition import cell_volumes
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.outcome import Outcome
from nextshot.data_pipeline.prepare.heating import fit_gaussian
from nextshot.data_pipeline.prepare.preparation import flat_top_means, prepare_shot
from nextshot.data_pipeline.shot import Facts, enclosed_volume
from nextshot.data_pipeline.traces import Trace

DEVICE = load_device()
TIMES = DEVICE.times
FAST = np.arange(7000) / 1000


def wave(*corners, times=TIMES):
    return np.interp(times, *zip(*corners, strict=True))


def shot(label=None, native=None, **changes):
    """A stable shot with flat-top from 1 to 5.5 s, but for the changes. None removes a signal."""
    current = wave((0, 0), (1, 1), (5.5, 1), (6.8, 0))
    beta = wave((1, 0.5), (2, 3), (5.5, 3), (6, 0))
    signals = {
        "ip": current + np.random.default_rng(0).normal(0, 0.004, len(TIMES)),
        "ip_target": current,
        "beta_n": 0.97 * beta,
        "beta_n_target": beta,
        "pinj": 2 * beta,
        "n1rms": np.ones(len(TIMES)),
        "ech_power": wave((1.5, 0), (1.52, 2), (5.5, 2), (5.52, 0)),
    } | changes
    signals = {name: values for name, values in signals.items() if values is not None}
    return prepare_shot(DEVICE, 1, signals, label=label or Facts(), native=native)


def mode(onset):
    return wave((onset - 0.01, 1), (onset, 3), (onset + 0.1, 30))


@pytest.mark.parametrize("target", [{}, {"ip_target": None}])
def test_a_quiet_shot_is_stable_to_the_end_of_flat_top(target):
    info = shot(**target).info
    assert (info.start, info.end) == pytest.approx((1.0, 5.5), abs=0.041)
    assert (info.stable_until, info.flags) == (info.end, ())
    assert info.settings == {"beta_n": 3.0, "ech_power": 2.0}


def test_the_onset_is_where_the_mode_reached_a_tenth_of_its_peak():
    amplitude = np.minimum(0.5 * np.exp(np.maximum(FAST - 3, 0) / 0.05), 40)
    info = shot(native={"n1rms": Trace(FAST, amplitude)}).info
    assert info.onset == pytest.approx(3 + 0.05 * np.log(8), abs=0.002)


@pytest.mark.parametrize(("size", "ms", "is_mode"), [(30, 49, 0), (11.9, 500, 0), (12.5, 50, 1)])
def test_a_mode_needs_12_gauss_for_50_ms(size, ms, is_mode):
    amplitude = np.ones(len(FAST))
    amplitude[3000 : 3000 + ms] = size
    assert shot(native={"n1rms": Trace(FAST, amplitude)}).info.onset == (3.0 if is_mode else None)


def test_a_weak_mode_s_onset_is_not_lost_in_the_noise():
    noise = np.random.default_rng(0).uniform(2, 3, len(TIMES))
    assert shot(n1rms=noise + wave((3, 0), (3.1, 13))).info.onset == pytest.approx(3.0, abs=0.06)


@pytest.mark.parametrize("when", [0.4, 5.8])
def test_a_mode_outside_flat_top_does_not_count(when):
    assert shot(n1rms=wave((when, 1), (when + 0.1, 30), (when + 0.3, 1))).info.stable_until == 5.5


def test_settings_come_from_before_the_onset():
    info = shot(
        n1rms=mode(3),
        beta_n=wave((1, 0.5), (2, 3), (3, 3), (3.3, 1.5)),
        beta_n_target=None,
        ech_power=wave((1.5, 0), (1.52, 2), (3.1, 2), (3.12, 3)),
    ).info
    assert info.settings == pytest.approx({"beta_n": 3.0, "ech_power": 2.0})


def test_an_onset_on_the_ramp_keeps_the_target_that_it_led_to():
    assert shot(n1rms=mode(1.7)).info.settings["beta_n"] == 3.0


def test_a_later_step_of_the_target_is_not_credited():
    stairs = wave((1, 2), (4, 2), (4.02, 3.5))
    assert shot(n1rms=mode(3), beta_n_target=stairs).info.settings["beta_n"] == 2.0


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"beta_n": wave((1, 3), (3, 3), (3.3, 1.7))}, "collapse at 3.06"),
        ({"ip": wave((0, 0), (1, 1), (3, 1), (3.02, 0))}, "disruption at 3 s"),
        ({"ip": wave((0, 0), (1, 1), (3, 1), (3.02, 0)), "ip_target": None}, "disruption at 3 s"),
        ({"n1rms": None}, "no n1rms"),
    ],
)
def test_what_could_hide_a_mode_is_unresolved_until_it_is_labelled(changes, why):
    info = shot(**changes).info
    assert info.outcome == "unresolved"
    assert why in info.flags[0]
    assert shot(Facts(onset=2.9), **changes).info.onset == 2.9


def test_beams_that_trip_after_a_collapse_do_not_excuse_it():
    info = shot(beta_n=wave((1, 3), (3, 3), (3.2, 1)), pinj=wave((1, 6), (3.2, 6), (3.22, 0))).info
    assert info.outcome == "unresolved"


@pytest.mark.parametrize(
    "changes",
    [
        {"pinj": wave((1, 6), (4, 6), (4.02, 0)), "beta_n": wave((1, 3), (4, 3), (4.3, 0.5))},
        dict.fromkeys(("ip", "ip_target"), wave((0, 0), (1, 1), (4, 1), (5, 0))),
    ],
)
def test_a_shot_ended_on_purpose_is_censored_there(changes):
    assert shot(**changes).info.stable_until == pytest.approx(4.0, abs=0.021)


def test_a_shot_is_stable_only_while_it_was_watched():
    assert shot(n1rms=np.where(TIMES < 4.01, 1.0, np.nan)).info.stable_until == 4.0


def test_an_n2_mode_is_flagged_and_a_harmonic_is_not():
    assert "n=2 mode" in shot(n2rms=mode(3)).info.flags[0]
    assert shot(n1rms=np.full(len(TIMES), 11.5), n2rms=np.full(len(TIMES), 6.2)).info.flags == ()


LOST = wave((0, 0), (1, 1), (3, 1), (3.02, 0))


@pytest.mark.parametrize(
    ("changes", "began"),
    [
        ({}, {}),
        ({"ip": LOST}, {"disruption": 3.0}),
        ({"beta_n": wave((1, 3), (3, 3), (3.3, 1.7))}, {"disruption": 3.06}),
        ({"beta_n": wave((1, 3), (3, 3), (3.3, 1.7)), "n1rms": mode(2.8)}, {"tearing": 2.8}),
        ({"beta_n": wave((1, 3), (3, 3), (3.3, 1.7)), "n2rms": mode(2.8)}, {"tearing-3/2": 2.82}),
        ({"n2rms": mode(3)}, {"tearing-3/2": 3.02}),
        ({"dusbradial": np.full(len(TIMES), 9.0)}, {}),
        (
            {"n1rms": mode(2), "dusbradial": wave((2.5, 9), (2.52, 2)), "ip": LOST},
            {"tearing": 2.0, "locked": 2.52, "disruption": 3.0},
        ),
    ],
)
def test_traces_give_each_ending_unless_the_shot_is_a_fault(changes, began):
    assert shot(**changes).info.began(DEVICE) == pytest.approx(began, abs=0.021)
    assert shot(Facts(fault="a power cut"), **changes).info.ended(DEVICE) is None


def test_a_person_overrules_a_collapse_and_a_mode():
    changes = {"beta_n": wave((1, 3), (3, 3), (3.3, 1.7)), "n2rms": mode(4)}
    assert list(shot(Facts(stable_until=5.5), **changes).info.began(DEVICE)) == ["tearing-3/2"]
    assert shot(Facts(stable_until=5.5, endings={}), **changes).info.began(DEVICE) == {}


def test_a_mode_that_does_not_count_leaves_the_shot_stable_to_its_end():
    assert shot(n1rms=mode(3)).info.ended(DEVICE, ["disruption"]) == Outcome(5.5, False)


def test_a_disrupted_shot_is_measured_before_it_ended():
    alive = TIMES <= 2.6
    whole = shot()
    made = shot(**{name: whole.signals[name] * alive for name in ("ip", "beta_n", "ech_power")})
    assert made.info.scenario["ip"] == pytest.approx(1.0, abs=0.01)
    assert (made.info.settings["ech_power"], made.info.heating_lost) == (2.0, None)
    assert flat_top_means(DEVICE, made)["beta_n"] > 2


def test_heating_that_came_on_after_the_onset_is_no_heating():
    info = shot(n1rms=mode(1.2)).info
    assert info.settings["ech_power"] == 0
    assert "onset before ech_power came on" in info.flags


def test_no_heating_is_not_unknown_heating():
    off, unknown = shot(ech_power=np.zeros(len(TIMES))), shot(ech_power=None)
    assert off.info.settings["ech_power"] == 0
    assert not off.signals["ech_deposition"].any()
    assert "ech_power" not in unknown.info.settings
    assert "ech_deposition" not in unknown.signals


def test_the_time_at_which_the_heating_came_on_is_kept():
    assert shot().info.heating_on == 1.52
    assert shot(ech_power=wave((3, 0), (3.1, 2))).info.heating_on == 3.1
    for unheated in ({"ech_power": 0 * TIMES}, {"ech_power": None}, {"n1rms": mode(1.2)}):
        assert shot(**unheated).info.heating_on is None


def test_one_gyrotron_s_trip_is_marked_and_the_power_is_measured_before_it():
    noise = np.random.default_rng(0).normal(1, 0.01, len(TIMES))
    info = shot(ech_power=noise * wave((1.5, 0), (1.52, 3), (2.5, 3), (2.52, 2.5))).info
    assert info.heating_lost == 2.5
    assert info.settings["ech_power"] == pytest.approx(3.0, abs=0.02)


def test_modulated_power_is_its_mean_and_no_trip():
    info = shot(ech_power=2.0 * (np.arange(len(TIMES)) % 10 < 5)).info
    assert info.heating_lost is None
    assert info.settings["ech_power"] == pytest.approx(1.0, abs=0.03)


def test_a_labelled_aim_gives_a_deposition_that_follows_the_power():
    made = shot(Facts(settings={"ech_center": 0.5, "ech_width": 0.05}))
    deposition = made.signals["ech_deposition"]
    total = deposition @ cell_volumes(enclosed_volume(DEVICE))
    np.testing.assert_allclose(total, made.signals["ech_power"], atol=1e-5)
    assert DEVICE.rho[deposition[150].argmax()] == 0.5
    assert "ech_deposition is a Gaussian made from the settings" in made.info.flags


def test_two_peaks_are_far_from_one_gaussian():
    rho = np.linspace(0, 1, 201)
    one, other = (np.exp(-(((rho - center) / 0.03) ** 2) / 2) for center in (0.3, 0.6))
    assert fit_gaussian(rho, one) == pytest.approx((0.3, 0.03, 0), abs=1e-3)
    both = Trace(TIMES, np.tile(one + other, (len(TIMES), 1)), rho)
    info = shot(native={"ech_deposition": both}).info
    assert info.settings["ech_center"] == pytest.approx(0.45)
    assert "ech_deposition is far from one Gaussian" in info.flags
