import contextlib
import sys
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.dashboards.browsing import find_chromium, launch
from tests.dashboards.story import write_story
from tests.ports import free_port
from tracker.bundled import bundled_folder

sys.path.insert(0, str(bundled_folder("dashboards")))
PATIENCE = 40_000  # milliseconds


@contextlib.contextmanager
def _serving(subject, *arguments, env=None):
    process = subject.start(*arguments, "--port", free_port(), env=env)
    try:
        address = process.stdout.readline().strip()
        assert address.startswith("http://127.0.0.1:"), process.communicate()[1]
        yield address
    finally:
        process.terminate()
        errors = process.communicate(timeout=30)[1]
    assert "Traceback" not in errors, errors
    assert process.returncode == 0, errors


@pytest.fixture(scope="session")
def serving():
    """Runs a command that serves, and gives its address. It must stop cleanly."""
    return _serving


@pytest.fixture
def reader(monkeypatch):
    """Takes a project, and reads its pages without a browser."""
    from tests.dashboards.reading import Reader

    # For every page, AppTest would search all installed packages for components, of which we use none.
    monkeypatch.setattr("streamlit.components.v2.manifest_scanner.scan_component_manifests", list)
    return Reader


@pytest.fixture(scope="module")
def story(browser, make_subject):
    subject = make_subject()
    timeline = write_story(subject.root)
    with _serving(subject, "dashboard") as address:
        yield SimpleNamespace(address=address, subject=subject, timeline=timeline)


@pytest.fixture(scope="module")
def browser():
    if not find_chromium():
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=PATIENCE)
    with sync_playwright() as playwright:
        yield launch(playwright)


@pytest.fixture(scope="module")
def _page(browser):
    """Shared, because loading Streamlit's scripts takes seconds."""
    page = browser.new_page(viewport={"width": 1360, "height": 1000})
    page.set_default_timeout(PATIENCE)
    faults = []
    own = ("http://127.0.0.1:", "data:", "blob:")
    page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    return page, faults


@pytest.fixture
def page(_page):
    """Every test also checks that its pages ask nothing of any other host, and raise no error."""
    page, faults = _page
    faults.clear()
    yield page
    assert not faults
