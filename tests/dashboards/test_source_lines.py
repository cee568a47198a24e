"""The line behind an incident, in Chromium, with no git."""

from playwright.sync_api import expect

from tests.dashboards.browsing import visit
from tests.history.timeline import Timeline, noisy
from tracker.model.records import ChangeConfirmed
from tracker.model.source_lines import Gain, SourceLine

HUNK = ("-    y = x / d", "+ 7  y = x.to(tl.float64) / d  # <img src=//example.invalid/a onerror=alert(1)>")


def test_an_incident_shows_the_hunk_as_text(subject, serving, page):
    timeline = Timeline(subject.root, 30)
    timeline.add("softmax", noisy((20, 1e-4), (10, 2e-4)))
    gains = (Gain("fp64 instructions", 0, 496),)
    line = SourceLine(kernel="softmax", path="ops/<b>.py", line=7, edited=True, gains=gains, hunk=HUNK)
    timeline.store.add_record(ChangeConfirmed("c20", "c19", "softmax", "h100", "time", (line,)))
    with serving(subject, "dashboard") as address:
        visit(page, address, f"incident?id={timeline.history().incidents()[0].id}")
        source = page.locator(".source")
        expect(source).to_contain_text("ops/<b>.py:7 (edited) in softmax: fp64 instructions 0 → 496.")
        expect(source.locator("pre span")).to_have_text(list(HUNK))
