import csv
import io
import re
from dataclasses import replace
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest
from campaigns import CONTEXT, SETTINGS, new_campaign, proposed_campaign, shared_archive, traced
from scipy.stats import binom

from nextshot.control.report.statistics import Rate

HOSTILE = '=HYPERLINK("x")\n<script>alert(1)</script> **bold**, {{ 7*7 }}'


def rows(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"), newline="")))


def download(page, name):
    return unquote(re.search(f'download="{name}" href="data:[^,]*,([^"]*)"', page)[1])


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """Two stable shots and one that tore, then five that don't count. Tests only read it."""
    campaign = proposed_campaign(tmp_path_factory.mktemp("day"))
    campaign.record(1040, stable_until=5.5)
    campaign.propose(CONTEXT)
    campaign.record(1041, SETTINGS | {"ech_center": 0.65}, onset=2.0)
    campaign.record(1042, SETTINGS, onset=5.8)
    campaign.record(1043, SETTINGS, stable_until=3.0)
    campaign.record(1044, SETTINGS, onset=3.0, trip=2.0)
    campaign.record(1045, fault=HOSTILE)
    campaign.record(1046, source=traced(1046, ip=1.4))
    campaign.record(1047, not_fired="door")
    campaign.as_user("@Ada").note(HOSTILE, 1041)
    return campaign


@pytest.fixture(scope="module")
def page(day):
    return day.report()


@pytest.mark.parametrize(("stable", "shots"), [(4, 8), (1, 3), (23, 100)])
def test_the_interval_is_exact(stable, shots):
    low, high = Rate("", stable, shots).interval
    assert binom.sf(stable - 1, shots, low) == pytest.approx(0.025)
    assert binom.cdf(stable, shots, high) == pytest.approx(0.025)


def test_the_report_counts_shots_and_keeps_the_forecasts_made_before_firing(day, page, tmp_path):
    shots = rows(download(page, "forecasts.csv"))
    assert [(shot["stable"], shot["excluded"]) for shot in shots] == [
        ("True", ""),
        ("False", ""),
        ("True", ""),
        ("", "ended before the horizon"),
        ("", "gyrotron trip"),
        ("", "hardware fault"),
        ("", "off scenario"),
        ("", "not fired"),
    ]
    assert [shot["choice"] for shot in shots[:3]] == ["followed", "overridden", "no proposal"]
    forecasts = [proposal.forecast.p_stable for proposal in day.proposals]
    assert [float(shot["p_stable"]) for shot in shots[:2]] == pytest.approx(forecasts)
    assert "Stable shots: 1 of 1 (100%; 95% interval 2% to 100%)" in page
    assert "not counted above: 1 of 2 (50%; 95% interval 1% to 99%)" in page
    infos = shared_archive(tmp_path).infos[:30]
    similar = [info for info in infos if abs(info.settings["beta_n"] - 3) <= 0.16]
    stable = sum(info.onset is None for info in similar)
    assert f"Similar archive shots: {stable} of {len(similar)}" in page
    assert ElementTree.fromstring(download(page, "rates.svg")).tag.endswith("svg")
    assert not re.search(r'(src|href)="(?!data:)', page)


def test_what_people_write_stays_text(day, page):
    sheet = rows(day.logbook_csv())
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; **bold**, {{ 7*7 }}" in page
    assert (sheet[-1]["text"], sheet[-1]["who"]) == ("'" + HOSTILE, "'@Ada")
    assert day.logbook()[-1].text == HOSTILE


def test_the_logbook_sets_each_forecast_against_its_result(day):
    proposals = [row for row in day.logbook() if row.kind == "proposal"]
    assert [(row.shot, row.result) for row in proposals] == [
        (1040, "stable until 5.5 s"),
        (1041, "tearing mode at 2 s"),
    ]


def test_a_rounding_difference_is_not_magnified(tmp_path):
    campaign = new_campaign(tmp_path)
    planned = campaign.edit(SETTINGS).settings
    campaign.record(1040, planned | {"ech_width": planned["ech_width"] + 1e-6}, onset=2.0)
    assert not re.search(r">1e−\d", download(campaign.report(), "settings.svg"))


def test_a_simulated_shot_marks_the_page_and_each_figure(tmp_path):
    campaign, shot = new_campaign(tmp_path), traced(1040)
    assert "Simulated" not in campaign.report()
    campaign.record(
        1040, source=replace(shot, info=shot.info.model_copy(update={"simulated": True}))
    )
    page = campaign.report()
    assert "<strong>Simulated." in page
    assert "Simulated" in download(page, "settings.svg")
