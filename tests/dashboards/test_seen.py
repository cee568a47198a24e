"""What a visitor sees of plots, decisions and old or absent results, in Chromium."""

import re
import struct
import time
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.dashboards.browsing import chart, fill, look_at, settle
from tests.history.timeline import Timeline, noisy
from tracker.model.facts import Outcome
from tracker.model.records import IncidentSeen

DESK, PHONE = {"width": 1280, "height": 1000}, {"width": 390, "height": 800}
TIP = 29


def write_table(subject):
    rows = ["kernel,provider,x_name,x_label,x_value,ms,commit,target"]
    for provider, factor in (("ours", 1), ("torch", 2)):
        rows += [f"rope,{provider},H,hidden size,{n},{factor * n / 1e4},c{TIP},h100" for n in (512, 1024)]
    columns = ["case=kernel", "param=provider", "param=x_value", "value=ms"]
    options = [word for column in columns for word in ("--column", column)]
    subject.tracker("import", subject.write("table.csv", "\n".join(rows)), "--unit", "ms", *options)


@pytest.fixture(scope="module")
def site(browser, make_subject, serving):
    subject = make_subject()
    line = Timeline(subject.root, TIP + 1)
    write_table(subject)
    for size in (8, 64, 512):
        line.add(f"BM_copy/{size}/real_time", [size * 1e-6] * 30, repeats=3)
        line.add(f"BM_copy/{size}/real_time", [size * 1e-6] * 20, target="h200", repeats=3)
        line.add(
            f"BM_copy/{size}/real_time", [size] * 30, metric="bytes_per_second", unit="B/s", better="higher"
        )
    line.add("idle", [1.0] * 5, target="mi300x", started=time.time() - 9 * 86_400)
    line.add("fresh", noisy((29, 1), (1, 14)))
    line.add("stops", noisy((8, 1), (10, 1.3)))
    line.add("breaks", noisy((11, 1), (10, 1.2)) + [Outcome.CRASHED] * 9)
    line.add("twice", noisy((14, 1), (16, 1.1)))
    line.add("contested", noisy((17, 1), (13, 1.1)))
    line.add("too_fast", [1e-6] * 30, details={"bytes": "5e6"})
    for metric in ("time", "latency"):
        line.add("both", [1.0] * 4 + [2.0] * 26, metric=metric, repeats=5)
    with serving(subject, "dashboard") as address:
        yield SimpleNamespace(address=address, line=line)


@pytest.fixture
def look(site, page):
    return lambda address, words: look_at(page, site.address, address, words, DESK)


def incident_of(site, case):
    found = site.line.history().incidents([case])
    return next(f"incident?id={incident.id}" for incident in found if incident.changes)


def test_a_saved_plot_explains_itself(look, page):
    look("benchmark?name=rope", "Figures")
    expect(chart(page).locator(".role-title-text")).to_have_text("rope")
    expect(chart(page).locator(".role-title-subtitle")).to_have_text(f"h100 at c{TIP}")
    expect(chart(page).locator(".role-legend-label")).to_have_text(["ours", "torch"])
    titles = sorted(chart(page).locator(".role-axis-title").all_text_contents())
    assert titles == ["hidden size", "time (µs), lower is better"]
    chart(page).hover()
    with page.expect_download() as download:
        page.get_by_role("button", name="Download as PNG").first.click()
    _, height = struct.unpack(">II", download.value.path().read_bytes()[16:24])
    assert height >= chart(page).locator("svg").first.bounding_box()["height"]


def test_a_google_benchmarks_sizes_are_one_plot(look, page):
    look("benchmark?q=BM_copy", "3 cases on h100, h200").locator("a.card").click()
    expect(page.locator(".sweep .at strong")).to_have_text(["8", "64", "512"])
    expect(chart(page).locator(".mark-line")).to_have_count(2)


def test_compare_gets_the_pair_and_the_target_that_were_plotted(look, page):
    main = look(f"benchmark?name=BM_copy&target=h200&base=c5&commit=c{TIP}", "10 commits older")
    main.get_by_role("link", name="Compare").click()
    expect(page).to_have_url(re.compile(r"compare\?base=c5&head=c19&target=h200&q=BM_copy$"))
    expect(main).to_contain_text("3 of 3 compared")
    expect(page.locator(".place")).to_have_text(["time on h200"] * 3)


def test_a_metric_that_the_target_lacks_is_drawn_for_another(look, page):
    main = look("benchmark?name=BM_copy&target=h200", "Figures")
    main.get_by_role("link", name="bytes_per_second").click()
    expect(main).to_contain_text("h200 has no bytes_per_second so this is h100")
    expect(chart(page).locator(".mark-line")).to_have_count(1)


def test_a_double_click_is_stored_once(site, look, page):
    main = look(incident_of(site, "twice"), "twice: 1 series")
    fill(page, "Reason", "Clicked twice")
    fill(page, "Your name", "One")
    page.get_by_role("button", name="Accept").dblclick(delay=30)
    expect(main).to_contain_text("Accepted by One")
    settle(page)
    assert [own.reason for own in site.line.store.records(IncidentSeen)].count("Clicked twice") == 1


def test_the_second_to_decide_is_told(site, browser, look, page):
    other = browser.new_page()
    other.goto(site.address + incident_of(site, "contested"))
    fill(other, "Reason", "A bad node")
    fill(other, "Your name", "Other")
    other.evaluate("for (let id = setInterval(() => {}); id; id--) clearInterval(id)")  # no watch for news
    main = look(incident_of(site, "contested"), "contested: 1 series")
    fill(page, "Reason", "Wanted")
    fill(page, "Your name", "One")
    page.get_by_role("button", name="Accept").click()
    expect(main).to_contain_text("Accepted by One")
    other.get_by_role("button", name="Call it noise").click()
    expect(other.locator(".banner.warn")).to_contain_text("Someone decided first. Accepted by One")
    other.close()
    assert "Other" not in {record.author for record in site.line.store.records(IncidentSeen)}


def test_what_has_stopped_fails_or_is_silent_is_said(site, look, page):
    look(incident_of(site, "stops"), "No longer running, so a fix cannot show: stops on h100")
    look(incident_of(site, "breaks"), "Now failing, so the figures are from before that: breaks on h100")
    main = look("commit?id=c6", "mi300x has sent no result since c4, 9 days ago")
    expect(main.locator(".marks .chip.warn")).to_have_text("mi300x is silent")
    expect(main).not_to_contain_text("not planned")


def test_the_order_of_incidents_is_explained(look, page):
    look("./", "provisional ones last")
    look("incident", "In order: failures, changed results, then the largest slowdowns; provisional ones last")
    expect(page.locator("a.incident").last).to_contain_text("14×")


def test_a_rate_above_the_peak_and_a_comparisons_counts_are_explained(look):
    look("series?case=too_fast", "Above the datasheet")
    main = look("compare?base=c3&head=c4&q=both", "Blocked: 2 regressions in 1 case")
    expect(main).to_contain_text("1 of 1 compared from stored attempts, in 2 series: 2 regressed.")


def test_the_phones_menu_closes_after_a_choice(look, page):
    look("./", "open incidents")
    page.set_viewport_size(PHONE)
    menu = page.get_by_test_id("stSidebar")
    for name, words in (("Flaky", "Flaky cases"), ("Series", "counting each target")):
        if menu.get_attribute("data-collapsed") == "true":
            page.get_by_test_id("stExpandSidebarButton").click()
        page.get_by_test_id("stSidebarNavLink").filter(has_text=name).click()
        expect(page.get_by_test_id("stMain")).to_contain_text(words)
        expect(menu).to_have_attribute("data-collapsed", "true")


def test_the_grid_opens_on_the_measured_commits(subject, serving, page):
    Timeline(subject.root, 200).add("a", [1.0] * 70)
    page.set_viewport_size(DESK)
    with serving(subject, "dashboard") as address:
        page.goto(address)
        expect(page.locator(".grid a.passed")).to_have_count(50)
        expect(page.get_by_test_id("stMain")).to_contain_text("130 commits not measured")
        page.get_by_role("link", name="Older").click()
        expect(page.locator(".grid a.passed")).to_have_count(20)
