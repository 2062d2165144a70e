"""Chromium, for the console's tests."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

LAPTOP = {"width": 1366, "height": 657}  # what a browser leaves of a screen of 1366 x 768


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextmanager
def watched_page(browser, base):
    """A page that fails its test on a script's error, a breach of the security policy, or a request to another site."""
    page, problems = browser.new_page(base_url=base, viewport=LAPTOP), []
    page.set_default_timeout(30_000)
    expect.set_options(timeout=30_000)
    page.on("pageerror", problems.append)
    page.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    page.on("request", lambda request: request.url.startswith(base) or problems.append(request.url))
    yield page
    page.close()
    assert problems == []


def downloaded(page, link):
    """Click a link, and return the name and the bytes of the file that it saves."""
    with page.expect_download() as download:
        link.click()
    return download.value.suggested_filename, download.value.path().read_bytes()
