"""Drives Chromium and Firefox through one small interface, so that each test of the report runs in both.

Playwright cannot drive the Firefox that Linux distributions ship, so that goes through Mozilla's own Marionette.
"""

import gc
import shutil
import socket
import time
from contextlib import contextmanager

from marionette_driver import By
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette
from playwright.sync_api import sync_playwright

WIDE = 1280, 860
TIMEOUT_S = 20


class Browser:
    """What both browsers do alike. `evaluate` takes a JavaScript expression."""

    def text(self, selector):
        return self.texts(selector)[0]

    def texts(self, selector):
        """Return the text of each visible element that matches."""
        return self.each(selector, "each.innerText")

    def each(self, selector, expression):
        found = f"[...document.querySelectorAll({selector!r})].filter((each) => each.checkVisibility())"
        return self.evaluate(f"{found}.map((each) => {expression})")

    def choose(self, words):
        """Filter the list, click its first row, and clear the filter."""
        self.type("#filter", words)
        self.click("#list button:not([hidden])")
        self.each("#filter", "(each.value = '', each.dispatchEvent(new Event('input')))")

    def wait_for(self, expression):
        wait_until(lambda: self.evaluate(f"Boolean({expression})"))


def wait_until(condition):
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Chromium(Browser):
    def __init__(self, browser):
        self.page = browser.new_page()
        # The page must raise no error, log nothing, and fetch nothing.
        self.complaints = []
        self.page.on("pageerror", lambda error: self.complaints.append(error))
        self.page.on("console", lambda message: self.complaints.append(message.text))
        self.page.on("request", lambda sent: sent.url.startswith("http") and self.complaints.append(sent.url))

    def open(self, path):
        self.page.goto(path.as_uri())

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def evaluate(self, expression):
        return self.page.evaluate(f"() => {expression}")

    def click(self, selector):
        self.page.locator(selector).first.click()

    def type(self, selector, text):
        self.page.fill(selector, text)

    def press(self, key, *, shift=False):
        self.page.keyboard.press(f"Shift+{key}" if shift else key)

    def download(self, selector, path):
        with self.page.expect_download() as download:
            self.click(selector)
        download.value.save_as(path)
        return path


class Firefox(Browser):
    def __init__(self, marionette, downloads):
        self.marionette = marionette
        self.downloads = downloads
        self.complaints = []

    def open(self, path):
        self.marionette.navigate(path.as_uri())
        # On a machine without a sound device, Firefox plays only what is muted.
        self.evaluate("document.querySelectorAll('audio').forEach((player) => (player.muted = true))")

    def resize(self, width, height):
        self.marionette.set_window_rect(width=width, height=height)

    def evaluate(self, expression):
        return self.marionette.execute_script(f"return {expression}")

    def click(self, selector):
        self.marionette.find_element(By.CSS_SELECTOR, selector).click()

    def type(self, selector, text):
        field = self.marionette.find_element(By.CSS_SELECTOR, selector)
        field.clear()
        field.send_keys(text)

    def press(self, key, *, shift=False):
        keys = self.marionette.actions.sequence("key", "keyboard")
        key = {"Tab": Keys.TAB}.get(key, key)
        pressed = keys.key_down(Keys.SHIFT).send_keys(key).key_up(Keys.SHIFT) if shift else keys.send_keys(key)
        pressed.perform()

    def download(self, selector, path):
        self.click(selector)
        wait_until(lambda: [file for file in self.downloads.glob("*.json") if file.read_bytes().endswith(b"}")])
        return shutil.move(next(self.downloads.glob("*.json")), path)


@contextmanager
def chromium(folder):
    with sync_playwright() as playwright:
        yield Chromium(playwright.chromium.launch(executable_path=shutil.which("chromium")))


@contextmanager
def firefox(folder):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    marionette = Marionette(
        bin=shutil.which("firefox-esr") or shutil.which("firefox"),
        port=port,
        headless=True,
        gecko_log=str(folder / "firefox.log"),
        prefs={"browser.download.folderList": 2, "browser.download.dir": str(folder)},
    )
    try:
        marionette.start_session()
        yield Firefox(marionette, folder)
    finally:
        marionette.cleanup()
        # Its profile would otherwise be deleted as Python exits, when that no longer works.
        gc.collect()
