"""Drives the dashboard in the machine's own Chromium."""

import shutil

from playwright.sync_api import expect

_OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


def launch(playwright):
    return playwright.chromium.launch(executable_path=find_chromium(), args=_OFF_THE_NETWORK)


def settle(page):
    """Waits until the page's script has ended, and checks that it did not crash."""
    page.wait_for_selector(".kt h1, .kt .banner, [data-testid=stException]")
    page.wait_for_selector("[data-testid=stApp][data-test-script-state=notRunning]")
    assert not page.locator("[data-testid=stException]").count(), page.inner_text("body")


def fill(page, label, text):
    """Until the page's script has ended, the fields of the page before may stand beside the new ones."""
    settle(page)
    page.get_by_label(label).fill(text)


def visit(page, site, path=""):
    """Loads the dashboard only if the page is not in it yet."""
    if page.url.startswith(site):
        follow(page, site + path)
    else:
        page.goto(site + path)


def follow(page, address):
    """Goes there as a link inside the dashboard does, which is much quicker than loading it again."""
    page.evaluate(
        "to => { history.pushState({}, '', to); dispatchEvent(new PopStateEvent('popstate')) }", address
    )


def look_at(page, site, path, words, size):
    """Opens an address, and waits for words that only its page has."""
    page.set_viewport_size(size)
    visit(page, site, path)
    expect(main := page.get_by_test_id("stMain")).to_contain_text(words)
    settle(page)
    return main


def chart(page):
    return page.locator(".vega-embed").first
