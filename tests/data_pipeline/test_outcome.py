import pytest

from nextshot.control.log.entries import RecordedShot
from nextshot.data_pipeline.device import load_device
from nextshot.data_pipeline.outcome import Outcome
from nextshot.data_pipeline.shot import ShotInfo
from nextshot.models.observation import observe

DEVICE = load_device()
SETTINGS = {"beta_n": 3.0, "ech_center": 0.45, "ech_width": 0.06, "ech_power": 2.0}


@pytest.mark.parametrize(
    ("time", "event", "stable"),
    [(2.0, True, False), (5.6, True, True), (5.46, False, True), (3.0, False, None)],
)
def test_stable_means_no_event_before_the_horizon(time, event, stable):
    assert Outcome(time, event).is_stable(DEVICE, 5.5) is stable


def test_a_trip_censors_archived_and_recorded_shots_alike():
    shot = {"shot": 1, "day": "2025-03-04", "settings": SETTINGS, "onset": 4.0}
    archived = observe(DEVICE, ShotInfo(**shot, heating_lost=3.0), (1.2, 5.5))
    recorded = RecordedShot(**shot, trip=3.0, outcome="event", scenario="any").observation(DEVICE)
    assert archived == recorded
    assert archived.outcome == Outcome(3.0, False)


def test_heating_that_ends_with_its_window_is_no_trip():
    info = ShotInfo(shot=1, settings=SETTINGS, onset=4.0, heating_lost=3.0)
    assert observe(DEVICE, info, (1.2, 3.0)).outcome == Outcome(4.0, True, "tearing")
