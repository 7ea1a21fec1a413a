"""The real servers, worked from real Chromium."""

import io
import re
import subprocess
import sys
import zipfile

import httpx
from campaigns import NEXT, new_campaign, proposed_campaign, traced
from native_layouts import long_frame
from playwright.sync_api import expect
from room import Operator, server

from nextshot import Campaign

UNDECIDED = "Waiting for your decision"
NOTE = "=SUM(A1) <img src=x onerror=alert(1)> **bold** [link](x) :red[red] $x$"


def test_a_three_shot_day(browser, tmp_path, virtual_archive, tiny_model):
    campaign = Campaign.create(tmp_path / "day", virtual_archive, tiny_model)
    first = campaign.next_shot
    with server("dashboard", campaign.folder) as address:
        operator = Operator(browser, address)
        operator.sees("Simulated")
        operator.type("Your name, for the logbook", "Zoë")
        operator.type("Target βN", 3.1)
        operator.click("Propose")
        operator.sees("q=2")

        operator.click("Change gyrotrons")
        operator.choose("G9")
        operator.click("Save and propose again")
        operator.sees("5 of 6")
        operator.sees(UNDECIDED)
        operator.click("Accept")
        operator.sees("Accepted")
        name, target = operator.download("Practice target")
        assert {name: target}.items() <= campaign.export_files("pcs", practice=True).items()

        operator.click("Fire the shot")
        operator.sees("simulated, not yet saved")
        operator.choose("Tearing mode")
        operator.type("Onset (s)", 2.5)
        operator.button(f"Record shot {first}").dblclick()
        operator.sees("7 left today")
        operator.sees(UNDECIDED)

        operator.click("More files")
        _, bundle = operator.download("Waveforms as a table")
        assert len(zipfile.ZipFile(io.BytesIO(bundle)).namelist()) == 2
        operator.sees("Accepted")
        operator.page.keyboard.press("Escape")
        operator.click("Fire the shot")
        operator.sees("simulated, not yet saved")
        operator.page.reload()
        operator.sees("simulated, not yet saved")
        operator.choose("Hardware fault")
        operator.type("What failed?", "a beam dropped")
        operator.click(f"Record shot {first + 1}")
        operator.sees("6 left today")
        operator.sees(UNDECIDED)

        operator.turn_to("Record")
        operator.choose("Stable")
        operator.type("Stable until (s)", 5.5)
        operator.click(f"Record shot {first + 2}")
        operator.sees("5 left today")
        operator.sees(UNDECIDED)

        operator.turn_to("Record")
        operator.choose("Correct a shot")
        operator.pick("Recorded shot", str(first))
        operator.sees("Tearing mode at 2.5 s")
        operator.type("Onset (s)", 3.1)
        operator.click(f"Save the correction to {first}")
        operator.sees(UNDECIDED)
        operator.page.reload()
        operator.sees("q=2")
        operator.sees("Past shot")
        assert operator.overflow() == 0
        operator.turn_to("Logbook")
        operator.sees("Tearing mode at 3.1 s")

        operator.turn_to("Why")
        operator.pick("Signal", "Internal inductance")
        expect(operator.page.locator(".ytitle").last).to_have_text("Internal inductance")
        operator.turn_to("Model")
        operator.sees("Whole-shot rollouts")
        assert all(address in url for url in operator.requests if url.startswith("http"))
    operator.page.close()

    assert [(shot.outcome, shot.survived) for shot in campaign.shots] == [
        ("event", 3.1),
        ("fault", None),
        ("stable", 5.5),
    ]
    rows = campaign.logbook()[1:]
    assert [row.kind for row in rows].count("outcome") == 3
    assert {row.who for row in rows} == {"Zoë"}
    assert campaign.proposal.context == {"beta_n": 3.1}
    assert not campaign.proposal.stale


def test_two_browsers_the_cli_and_the_service_share_one_guarded_campaign(browser, tmp_path):
    campaign, token = proposed_campaign(tmp_path), "a-long-secret"
    long_frame([traced(NEXT, onset=3.0)]).to_csv(tmp_path / "shot.csv", index=False)
    with (
        server("dashboard", campaign.folder, token=token) as address,
        server("serve", campaign.folder, token=token) as service,
    ):
        for path in ("/", "/_stcore/metrics", "/_stcore/host-config", "/media/x", "/favicon.png"):
            assert httpx.get(address + path).status_code == 401
        assert httpx.put(f"{address}/_stcore/upload_file/a/b").status_code == 401
        assert httpx.get(f"{address}/_stcore/health").status_code == 200
        one, other = operators = [Operator(browser, address) for _ in range(2)]
        for operator in operators:
            operator.page.get_by_label("token").fill(token)
            operator.button("Sign in").click()
            operator.sees(UNDECIDED)

        one.turn_to("Record")
        one.click("Upload")
        one.page.locator("input[type=file]").set_input_files(tmp_path / "shot.csv")
        one.click("Read the file")
        one.sees(re.compile("Detected onset (3|2.98) s"))
        other.sees(f"Shot {NEXT} has arrived")
        one.page.keyboard.press("Escape")
        one.click(f"Record shot {NEXT}")
        other.sees(f"Shot {NEXT + 1}")

        client = httpx.Client(base_url=service, headers={"authorization": f"Bearer {token}"})
        assert [shot["shot"] for shot in client.get("/history").json()] == [NEXT]
        client.post("/hardware", json={"name": "G4", "out": True})
        other.sees("5 of 6")
        other.page.close()

        one.turn_to("Logbook")
        one.type("Add a note", NOTE)
        expect(one.page.get_by_role("cell", name=NOTE, exact=True)).to_have_text(NOTE)
        command = [sys.executable, "-m", "nextshot.ui", "note", campaign.folder, "from a terminal"]
        subprocess.run(command, check=True)
        one.sees("from a terminal")
        assert f"'{NOTE}" in one.download("Logbook as CSV")[1].decode()
        report = one.download("Report")[1].decode()
        assert f"{NEXT}" in report
        assert "<img src=x" not in report
    one.page.close()


def test_a_goal_is_set_and_a_point_of_its_trade_off_is_chosen(browser, tmp_path):
    campaign = new_campaign(tmp_path)
    with server("dashboard", campaign.folder) as address:
        operator = Operator(browser, address)
        operator.turn_to("Setup")
        operator.choose("The highest")
        operator.pick("Of", "βN")
        operator.choose("ECH on at")
        operator.click("Save the goal")
        operator.sees("Free already")
        campaign.enqueue("optimized")
        operator.turn_to("Next shot")
        operator.click("Propose")
        operator.sees("Best on offer")
        assert campaign.proposal.outlook.goal.chance == 0.7
        assert operator.overflow() == 0
        operator.page.locator(".scatterlayer .trace .point").first.click(force=True)
        expect(operator.page.get_by_label("Least chance (%)")).to_have_value("30")
        assert campaign.proposal.outlook.goal.chance == 0.3
        assert [campaign.proposal.queued] == list(campaign.queue)
