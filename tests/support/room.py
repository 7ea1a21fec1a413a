"""Real servers on loopback, and an operator who works the dashboard in Chromium."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def server(*arguments, token=None, program=("-m", "nextshot.ui")):
    """Run `nextshot ARGUMENTS` on a free port, and yield its address. It is killed, not asked."""
    command = [sys.executable, *program, *map(str, arguments)]
    command += [] if "--port" in command else ["--port", "0"]
    environment = os.environ | {"NEXTSHOT_TOKEN": token or "", "NEXTSHOT_SOURCE": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), "the server did not start"
            yield address
        finally:
            process.kill()


def find_chromium():
    named = os.environ.get("NEXTSHOT_CHROMIUM")
    names = [named] if named else ["chromium", "chromium-browser", "google-chrome"]
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    stop = pytest.fail if os.environ.get("CI", "").lower() == "true" else pytest.skip
    return stop(f"No Chromium at {', '.join(names)}. Install it, or set NEXTSHOT_CHROMIUM.")


class Operator:
    """One browser. Each step waits until the page has been redrawn."""

    def __init__(self, browser, address, **options):
        context = browser.new_context(viewport={"width": 1440, "height": 900}, **options)
        self.page = context.new_page()
        self.page.set_default_timeout(PATIENCE_MS)
        self.requests = []
        self.page.on("request", lambda request: self.requests.append(request.url))
        self.page.goto(address)

    def settle(self):
        self.page.wait_for_timeout(200)
        self.page.locator('[data-test-script-state="notRunning"]').wait_for()
        expect(self.page.locator('[data-stale="true"]')).to_have_count(0)

    def button(self, name):
        return self.page.get_by_role("button", name=name).filter(visible=True).last

    def click(self, name):
        self.button(name).click()
        self.settle()

    def choose(self, text):
        options = self.page.locator("label, button, summary, [role=tab], [role=option]")
        options.filter(has=self.page.get_by_text(text, exact=True)).last.click()
        self.settle()

    def pick(self, label, option):
        box = self.page.get_by_role("combobox", name=label)
        box.scroll_into_view_if_needed()  # first, because scrolling closes an open list
        self.settle()
        box.click()
        self.page.get_by_role("option", name=option).click()
        self.settle()

    def field(self, label):
        return self.page.get_by_label(label, exact=True)

    def type(self, label, value):
        field = self.field(label)
        field.fill(str(value))
        field.press("Enter")
        self.settle()

    def turn_to(self, title):
        self.page.get_by_role("link", name=title).click()
        self.settle()

    def sees(self, text):
        expect(self.page.get_by_text(text).filter(visible=True).first).to_be_visible()

    def download(self, name):
        with self.page.expect_download() as started:
            self.button(name).click()
        return started.value.suggested_filename, started.value.path().read_bytes()

    def overflow(self):
        """The pixels by which the page would scroll, down or across."""
        return self.page.get_by_test_id("stMain").evaluate(
            "e => Math.max(e.scrollHeight - e.clientHeight, e.scrollWidth - e.clientWidth)"
        )
