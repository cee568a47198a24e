import re

from playwright.sync_api import expect

from tests.dashboards.browsing import fill, follow, settle, visit
from tests.dashboards.story import FORK_HEAD, MARKUP
from tests.history.timeline import Timeline, noisy


def title(page):
    return page.locator(".kt h1").last


def main(page):
    return page.get_by_test_id("stMain")


def tab(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).click()


def test_clicks_lead_from_the_overview_to_an_incident_a_series_and_a_commit(story, page):
    page.goto(story.address)
    expect(title(page)).to_have_text("2 open incidents on main")
    expect(main(page)).to_contain_text("1 case missing on h100")
    page.evaluate("window.neverReloaded = true")

    page.locator("a.incident", has_text="matmul").click()
    expect(title(page)).to_contain_text("3 series regressed")
    expect(page.locator(".shape.regressed")).to_have_count(3)
    expect(page.locator(".shape.quiet")).to_have_count(3)
    expect(main(page)).to_contain_text("Variant: big → small")
    expect(main(page)).to_contain_text("tracker bisect c19 c20 -k 'matmul[m=1024,")

    page.locator(".shape.regressed").first.click()
    expect(title(page)).to_have_text("matmul[m=1024,n=64]")
    expect(main(page)).to_contain_text("of the card's peak, 989.5 TFLOP/s")
    expect(page.locator("a.card", has_text="mi300x")).to_be_visible()
    settle(page)
    point = page.locator(".vega-embed").first.locator(".mark-symbol").last.locator("path").nth(20)
    point.click(force=True)
    expect(title(page)).to_have_text("Use smaller tiles")
    expect(page).to_have_url(f"{story.address}commit?id=c20")
    expect(page.locator("tr", has_text="regressed")).to_have_count(3)

    page.go_back()
    expect(title(page)).to_have_text("matmul[m=1024,n=64]")
    tab(page, "Overview")
    page.locator(".grid a.flaky").first.click()
    expect(title(page)).to_have_text("Change 4")
    assert page.evaluate("window.neverReloaded")


def test_triage_is_recorded_and_survives_a_reload(story, page):
    def incident():
        found = story.subject.json("triage")["incidents"]
        return next(incident for incident in found if incident["first_bad"] == "c20")

    visit(page, story.address, f"incident?id={incident()['id']}")
    page.get_by_role("button", name="Accept").click()
    expect(main(page)).to_contain_text("Give a reason")
    fill(page, "Reason", "Short matrices matter more")
    fill(page, "Your name", "Tester")
    page.get_by_role("button", name="Accept").click()
    expect(page.locator(".chip.accepted")).to_be_visible()
    decided = incident()
    assert (decided["state"], decided["decisions"][0]["author"]) == ("accepted", "Tester")

    page.reload()
    expect(main(page)).to_contain_text(re.compile(r"Accepted by Tester on \S+: Short matrices matter more"))
    fill(page, "Reason", "On second thoughts")
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator(".chip.open")).to_be_visible()


def test_search_and_compare_keep_their_state_in_the_address(story, page):
    visit(page, story.address, "series?page=2")
    fill(page, "Search", "MATMUL 1024 h100")
    page.keyboard.press("Enter")
    expect(page.locator(".tiles a.card")).to_have_count(3)
    page.reload()
    expect(page.get_by_label("Search")).to_have_value("MATMUL 1024 h100")
    expect(page.locator(".tiles a.card")).to_have_count(3)
    tab(page, "Flaky")
    expect(page.locator(".strip")).to_have_count(1)
    expect(page.get_by_label("Search")).to_have_value("")
    follow(page, "series?q=scan")
    expect(page.get_by_label("Search")).to_have_value("scan")
    expect(page.locator(".tiles a.card")).to_have_count(1)

    follow(page, "compare?base=c19")
    page.get_by_role("combobox", name="Head").click()
    page.keyboard.type("smaller")
    page.get_by_role("option", name="c20 Use smaller tiles").click()
    expect(title(page)).to_have_text("Blocked: 3 regressions")
    expect(page).to_have_url(f"{story.address}compare?base=c19&head=c20")
    expect(page.locator(".interval.regressed .range")).to_have_count(3)
    fill(page, "Only cases with", "n=64")
    page.keyboard.press("Enter")
    expect(title(page)).to_have_text("Blocked: 1 regression")
    settle(page)  # a script that is still running may draw the list again
    page.get_by_role("combobox", name="Head").click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type("Change 21")  # a click in a long list may land while that still scrolls
    page.get_by_role("option", name="c21 Change 21").click()
    expect(page).to_have_url(f"{story.address}compare?base=c19&q=n%3D64&head=c21")

    for query in (f"base=c29&head={FORK_HEAD}", "pr=7"):  # the first is the link in the bot's comment
        follow(page, "compare")
        expect(main(page)).to_contain_text("Choose two commits")
        follow(page, f"compare?{query}")
        expect(main(page)).to_contain_text("Measured in pairs for example/kernels#7")
        expect(main(page)).to_contain_text("+6.0% to +8.0%")


def test_failures_flakes_and_gaps_come_with_their_evidence(story, page):
    visit(page, story.address, "commit?id=c28")
    expect(page.locator("h3")).to_have_text([re.compile("Flaky"), re.compile("Broken on the trunk")])
    page.get_by_text("The end of the log").first.click()
    expect(page.locator("pre").first).to_have_text("last words\nRuntimeError: the workspace is busy")
    page.get_by_role("link", name="Newer").click()
    expect(main(page)).to_contain_text("1 case on h100: planned, but the run stored no attempt")
    follow(page, "commit?id=c10")
    expect(main(page)).to_contain_text("driver 575 → 580")

    tab(page, "Flaky")
    expect(page.locator(".strip .flaky")).to_have_count(5)
    expect(page.locator(".strip .passed")).to_have_count(25)
    expect(main(page)).to_contain_text("5 of 65 attempts failed")
    expect(main(page)).to_contain_text("gpu-2 (5)")


def test_users_text_stays_text(story, page):
    visit(page, story.address)
    expect(main(page)).to_contain_text(f"Began at c26 {MARKUP}")
    page.locator("a.incident", has_text="norm").click()
    expect(page.locator(".kt pre")).to_contain_text(MARKUP)
    page.locator("a.shape").click()
    expect(title(page)).to_have_text(f"norm[{MARKUP}]")
    expect(page.locator(".vega-embed .mark-rect path")).to_have_count(30)
    page.get_by_role("link", name="Plot the whole benchmark").click()
    expect(page.locator(".sweep")).to_contain_text("crashed")
    follow(page, "commit?id=c26")
    expect(title(page)).to_have_text(MARKUP)
    page.get_by_role("link", name="Compare with").click()
    expect(page.locator(".card code")).to_have_text(MARKUP)
    settle(page)


def test_an_unknown_link_says_so(story, page):
    page.goto(f"{story.address}nowhere")
    expect(page.get_by_text("Page not found")).to_be_visible()
    page.keyboard.press("Escape")
    for address, words in {
        "incident?id=12345678": "No incident or alarm has the id '12345678'",
        "incident?state=lost": "not 'lost'",
        "commit?id=<b>no</b>": "has no commit '<b>no</b>'",
        "series?case=absent": "no figure of time for 'absent'",
        "series?case=scan&target=h200": "for 'scan' on h200",
        "series?case=scan&last=-1": "must be a whole number",
        "compare?base=c1&head=gone": "has no commit 'gone'",
        "benchmark?name=matmull": "Did you mean 'matmul'?",
        "benchmark?name=matmul&with.m=7": "No case of this benchmark has m=7",
        "benchmark?name=matmul&base=lost": "has no commit 'lost'",
        "compare?pr=8": "no comparison of pull request '8'",
        "./?until=c99": "has no commit 'c99'",
    }.items():
        follow(page, address)
        expect(page.locator(".banner.warn")).to_contain_text(words)
        assert str(story.subject.root) not in main(page).inner_text()
        if address.startswith("compare"):
            expect(page.get_by_role("combobox", name="Head")).to_be_visible()


def test_an_empty_read_only_dashboard_says_what_to_do_and_fills_in_by_itself(subject, serving, page):
    subject.write("tracker.toml", 'dashboard_url = "https://perf.example.invalid/kernels"')
    with serving(subject, "dashboard", "--no-triage") as address:
        assert address.endswith("/kernels/")
        page.clock.install()
        page.goto(address)
        expect(main(page)).to_contain_text("tracker init")
        for name, words in {
            "Incidents": "no results to judge",
            "Commits": "No results on main yet",
            "Flaky": "no results to judge",
            "Benchmarks": "no benchmarks yet",
            "Series": "no series yet",
            "Compare": "Choose two commits",
            "Overview": "The store is empty",
        }.items():
            tab(page, name)
            expect(main(page)).to_contain_text(words)
        assert not (subject.root / ".tracker").exists()

        Timeline(subject.root, 30).add("scan", noisy((20, 1.0), (10, 1.1)))
        settle(page)
        page.clock.fast_forward(10_000)  # to the next check for new runs
        expect(title(page)).to_have_text("1 open incident on main")
        page.locator("a.incident").click()
        expect(main(page)).to_contain_text("This dashboard is read-only")
        expect(page.get_by_role("button", name="Accept")).to_have_count(0)
