"""Time the dashboard's what-if in Chromium, from pressing Enter to the redrawn page.

    python benchmarks/dashboard.py CAMPAIGN

The campaign is only read. Chromium shares this machine's cores with the server.
"""

import argparse
import shutil
import statistics
import subprocess
import sys

from playwright.sync_api import Page, sync_playwright

from nextshot import Campaign
from nextshot.ui.dashboard import words

REPEATS = 15
# Measured in the page, so that Playwright's own polling doesn't count.
STOPWATCH = """() => {
    const text = () => document.querySelector(".tiles")?.innerText;
    const state = () => document.querySelector(".stApp").dataset.testScriptState;
    const before = text();
    window.lap = new Promise(done => addEventListener("keydown", () => {
        const start = performance.now();
        let answered;
        const timer = setInterval(() => {
            const seconds = (performance.now() - start) / 1000;
            if (text() && text() !== before) answered ??= seconds;
            if (answered && state() === "notRunning") {
                clearInterval(timer);
                done([answered, seconds]);
            }
        }, 10);
    }, {once: true, capture: true}));
}"""


def lap(page: Page, label: str, value: str) -> list[float]:
    field = page.get_by_label(label, exact=True)
    field.fill(value)
    page.evaluate(STOPWATCH)
    field.press("Enter")
    return page.evaluate("window.lap")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("campaign")
    parser.add_argument("--chromium", default=shutil.which("chromium"))
    arguments = parser.parse_args()
    campaign = Campaign.open(arguments.campaign)
    device, name = campaign.device, campaign.device.controls[0]
    usual = campaign.default_settings[name]
    values = [words.number(device, name, usual * (0.85 + 0.021 * i)) for i in range(REPEATS)]
    command = [sys.executable, "-m", "nextshot.ui", "dashboard", arguments.campaign, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=arguments.chromium).new_page()
                page.goto(f"{server.stdout.readline().strip()}/what-if")
                page.locator(".js-plotly-plot").first.wait_for(timeout=120_000)
                page.wait_for_timeout(3000)
                laps = [lap(page, words.label(device, name), value) for value in values]
        finally:
            server.kill()
    print(f"| What-if, {REPEATS} settings | Median (s) | Slowest (s) |\n|-|-|-|")
    rows = ("The chance is shown", "The page is complete")
    for row, seconds in zip(rows, zip(*laps, strict=True), strict=True):
        print(f"| {row} | {statistics.median(seconds):.2f} | {max(seconds):.2f} |")


if __name__ == "__main__":
    main()
