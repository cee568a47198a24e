"""A changed result on the dashboard, in Chromium."""

from playwright.sync_api import expect

from tests.dashboards.browsing import fill, settle, visit
from tests.history.timeline import Timeline, noisy
from tracker.model.records import ResultChanged, ResultRestored

HOW = "the result differs in 96 of 6,144 elements, by up to 9 at [3, 0]"
HOSTILE = "the result['<img src=//example.invalid/a onerror=alert(1)> **b**'] is missing"


def test_it_keeps_the_trunk_red_until_it_is_accepted(subject, serving, page):
    line = Timeline(subject.root, 30, {20: "Skip the <b>last</b> row"})
    cases = [f"rms_norm[rows={rows}]" for rows in (64, 512, 4096)]
    for case, how in zip(cases, (HOW, HOSTILE, HOW), strict=True):
        line.add(case, noisy((30, 1e-4)))
        line.store.add_record(ResultChanged("c20", "c19", case, "h100", how))
    line.store.add_record(ResultRestored("c25", "c24", cases[2], "h100", "c20"))
    main = page.get_by_test_id("stMain")
    with serving(subject, "dashboard") as address:
        for path in ("commit?id=c20", "incident", "./"):
            visit(page, address, path)
            expect(page.locator("a.incident")).to_contain_text("2 results changed on h100")
            expect(page.locator("a.incident")).to_contain_text(HOW)
            settle(page)
        expect(page.locator(".banner")).to_contain_text("1 open incident on main")

        page.locator("a.incident").click()
        expect(page.locator(".result")).to_contain_text([HOW, HOSTILE, "restored"])
        expect(main).to_contain_text("Skip the <b>last</b> row")
        assert not page.locator(".result img").count()

        fill(page, "Reason", "The old answer was wrong")
        fill(page, "Your name", "Ann")
        page.get_by_role("button", name="Accept").click()
        expect(main).to_contain_text("Accepted by Ann")
        visit(page, address, "./")
        expect(page.locator(".banner")).to_contain_text("main is healthy")
